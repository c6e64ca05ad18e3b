"""Trees, forests and neighbours for classes."""

import dataclasses
import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from support import close
from trees import naive

import betahat as bh
from betahat.model.votes import VoteCalibration, calibration_rows
from betahat.trees.forest.out_of_bag import bootstrap

FORMULA = "y ~ a + b + c"
FOREST = functools.partial(bh.forest, n_estimators=60, max_features=2, min_samples_leaf=2)
FITS = {"tree": bh.tree, "forest": FOREST, "knn": bh.knn}


def sample(rows, n_classes, seed=0, rarity=0.0):
    """A table, and each row's true probabilities. `rarity` lowers the last class's log odds."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3)).astype(np.float32).astype(float)
    angles = 2 * np.pi * np.arange(n_classes) / n_classes
    logits = 1.2 * (x[:, :1] * np.cos(angles) + x[:, 1:2] * np.sin(angles))
    logits[:, -1] -= rarity
    truth = special.softmax(logits, axis=1)
    labels = np.array(list("pqrstu"))[(rng.random((rows, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    frame = pd.DataFrame(x, columns=list("abc"))
    return frame.assign(y=labels, w=rng.uniform(0.3, 3, rows)), truth


def by_class(probabilities):
    return np.c_[1 - probabilities, probabilities] if probabilities.ndim == 1 else probabilities


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3, 6])
def test_a_tree_has_scikit_learns_gini_splits_and_pruning(n_classes, weighted):
    data = sample(1500, n_classes)[0]
    x, weights = data[list("abc")], data.w if weighted else None
    for options in ({"max_depth": 3}, {"max_leaf_nodes": 12}, {"ccp_alpha": 0.003}):
        peer = DecisionTreeClassifier(min_samples_leaf=15, **options).fit(x, data.y, weights)
        model = bh.tree(FORMULA, data, min_samples_leaf=15, weights=weights, **options)
        pairs = set(zip(peer.apply(x), model._trees.leaves(x.to_numpy().T.copy()), strict=True))
        assert len(pairs) == model.n_leaves == peer.get_n_leaves()


def test_a_split_of_levels_or_gaps_is_the_best_by_gini():
    def impurity(sides):
        return sum(len(y) * (1 - (y.value_counts(normalize=True) ** 2).sum()) for _, y in sides)

    data = sample(400, 3)[0]
    data["g"] = pd.qcut(data.a * data.b + data.b, 5, labels=list("zxwyv")).astype(str)
    data["c"] = data.c.round().mask((data.y == "q") & (data.a < 0))
    subsets = (data.g.isin(s) for size in (1, 2) for s in itertools.combinations("vwxyz", size))
    cuts = ((data.c > cut) | (data.c.isna() & right) for cut in range(-4, 4) for right in (0, 1))
    for name, splits in (("g", subsets), ("c", cuts)):
        fitted = bh.tree(f"y ~ {name}", data, max_depth=1).fitted
        close(
            impurity(data.y.groupby(fitted[:, 0])), min(impurity(data.y.groupby(s)) for s in splits)
        )


@pytest.mark.parametrize(("n_classes", "rarity"), [(2, 0), (2, 5), (4, 0)])
@pytest.mark.parametrize("name", FITS)
def test_probabilities_are_calibrated(name, n_classes, rarity):
    (data, _), (new, truth) = (sample(4000, n_classes, seed, rarity) for seed in range(2))
    found = by_class(getattr(bh, name)(FORMULA, data).predict(new))
    close(found.sum(axis=1), np.ones(4000))
    assert 0 < found.min() < found.max() < 1
    close(found.mean(axis=0), data.y.value_counts(normalize=True).sort_index(), rtol=0.15)
    fifths = np.array_split(np.argsort(found.ravel()), 5)
    close(*([each.ravel()[fifth].mean() for fifth in fifths] for each in (found, truth)), atol=0.03)
    assert special.rel_entr(truth, found).sum(axis=1).mean() < 0.07


@pytest.mark.parametrize(
    "fit",
    [
        functools.partial(bh.tree, min_samples_leaf=1),
        functools.partial(bh.forest, n_estimators=3, min_samples_leaf=1),
        functools.partial(bh.knn, n_neighbors=1),
    ],
)
def test_small_leaves_and_few_neighbours_claim_nothing_from_noise(fit):
    data, new = sample(1000, 2)[0], sample(3000, 2, 1)[0]
    assert log_loss(new.y, fit("y ~ c", data).predict(new)) < np.log(2) + 0.015


@pytest.mark.parametrize("fit", [FOREST, functools.partial(bh.knn, n_neighbors=5)])
def test_related_rows_do_not_make_the_votes_look_sure(fit):
    data, new = sample(150, 2)[0].assign(firm=range(150)), sample(2000, 2, 1)[0]
    data = data.loc[data.index.repeat(8)]
    assert log_loss(new.y, fit("y ~ c + w", data, group="firm").predict(new)) < np.log(2) + 0.03


@pytest.mark.parametrize("name", FITS)
def test_a_class_of_one_row_does_no_harm(name):
    data, new = sample(600, 3)[0], sample(2000, 3, 1)[0]
    plain = log_loss(new.y, FITS[name](FORMULA, data).predict(new))
    data.loc[7, "y"] = "z"
    found = FITS[name](FORMULA, data).predict(new)
    assert 0 < found[:, 3].mean() < 0.01
    assert log_loss(new.y, found, labels=list("pqrz")) < 1.03 * plain


@pytest.mark.parametrize("name", FITS)
def test_booleans_are_classes_and_zeros_and_ones_are_numbers(name):
    data = sample(200, 2)[0]
    labelled, flagged = (FITS[name](f"{y} ~ a + b + c", data) for y in ("y", 'y == "q"'))
    assert (labelled.classes, flagged.classes) == (("p", "q"), (False, True))
    close(flagged.fitted, labelled.fitted)
    assert list(flagged.predict_class(data)) == list(flagged.fitted > 0.5)
    numbers = FITS[name](FORMULA, data.assign(y=(data.y == "q") * 1))
    assert (numbers.family, numbers.classes, flagged.family) == ("gaussian", (), "binomial")


@pytest.mark.parametrize("n_classes", [2, 4])
def test_votes_out_of_bag_come_from_the_leaves_of_the_other_trees(n_classes):
    data = sample(90, n_classes)[0]
    model = bh.forest(FORMULA, data, n_estimators=4, min_samples_leaf=4, weights="w")
    counts, indicators = bootstrap(model._seeds, 90, 90), pd.get_dummies(data.y).to_numpy(float)
    matrix, each = data[list("abc")].to_numpy().T.copy(), []
    for tree, drawn in zip(model._trees.each(), counts, strict=True):
        leaves = tree.leaves(matrix)
        weights = (leaves[:, None] == leaves) * drawn * data.w.to_numpy()
        each.append(weights @ indicators / weights.sum(axis=1, keepdims=True))
    close(by_class(model.fitted), model._vote_calibration(np.mean(each, axis=0).T).T, 1e-7)
    is_out = (counts == 0).any(axis=0)
    votes = np.einsum("trc,tr->cr", each, counts == 0)[:, is_out]
    expected = model._vote_calibration(votes / votes.sum(axis=0)).T
    close(by_class(model.oob_predictions)[is_out], expected, 1e-7)
    assert np.isnan(model.oob_predictions[~is_out]).all()
    close(
        [model.oob.log_loss, model.oob_curve["log_loss"].iloc[-1]],
        [log_loss(data.y[is_out], expected, sample_weight=data.w[is_out])] * 2,
        1e-7,
    )


@pytest.mark.parametrize("weighting", ["uniform", "distance"])
def test_neighbours_votes_are_scikit_learns(weighting):
    data, new = sample(300, 4)[0], sample(50, 4, 1)[0]
    model = bh.knn(FORMULA, data, n_neighbors=9, weighting=weighting, standardize=False)
    peer = KNeighborsClassifier(9, weights=weighting).fit(data[list("abc")], data.y)
    close(model.predict(new), model._vote_calibration(peer.predict_proba(new[list("abc")]).T).T)


def test_a_trees_contributions_are_shapley_values_for_each_class():
    data = sample(300, 3)[0]
    model = bh.tree(FORMULA, data, max_depth=4)
    table = model.contributions(data.head(4))
    for label, values in zip(model.classes, model._trees.node_values(), strict=True):
        tree = dataclasses.replace(model._trees, values=values, shares=None)
        expected = [naive.shapley_values(tree, row) for row in data[list("abc")].to_numpy()[:4]]
        close(table[table["class"] == label][list("abc")], expected, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("fit", [bh.tree, FOREST, functools.partial(bh.boost, n_estimators=5)])
def test_explanations_add_up_and_find_the_signal(fit, n_classes, tmp_path):
    data = sample(800, n_classes)[0].assign(town=[f"t{row % 97}" for row in range(800)])
    model = fit(FORMULA + " + town", data)
    sums = model.contributions(data[:9])[["(Baseline)", "a", "b", "c", "town"]].sum(axis=1)
    sums = sums.to_numpy().reshape(model.fitted[:9].shape)
    close(model._inverse_link(sums.T).T if model.kind == "boost" else sums, model.fitted[:9])
    assert list(model.error_reduction()) == ["a", "b", "c", "town"]
    assert model.importance().names[0] in ("a", "b")
    model.save(tmp_path / "m.bh", calibrate=False)
    close(bh.load(tmp_path / "m.bh").predict(data), model.fitted, 0)


def test_rules_give_each_leafs_probabilities_and_class():
    data = sample(500, 3)[0]
    model = bh.tree(FORMULA, data)
    rules, curve = model.rules, model.pruning
    assert list(rules) == ["rule", "rows", "p_p", "p_q", "p_r", "class"]
    close(np.sort(rules.p_q), np.unique(model.fitted[:, 1]))
    assert list(model.path(data[:1])["class"])[-1] == model.predict_class(data[:1])[0]
    good = curve[curve.log_loss <= 1.005 * curve.log_loss.min()]
    assert model.n_leaves == good.n_leaves.min()
    assert str(model).startswith("Classification tree")


def test_threads_change_nothing():
    data = sample(3000, 4)[0]
    close(*(FOREST(FORMULA, data, n_jobs=jobs).fitted for jobs in (1, 2)), 0)


def test_calibration_recovers_a_known_distortion():
    data, truth = sample(60_000, 3, rarity=3)
    classes, votes = pd.factorize(data.y, sort=True)[0] * 1.0, truth.T**0.5 * [[1], [2], [1]]
    votes /= votes.sum(axis=0)
    rows, weights = calibration_rows(classes, np.ones(60_000))
    close(np.bincount(classes[rows].astype(int), weights), data.y.value_counts().sort_index())
    close(VoteCalibration.of(votes[:, rows], classes[rows], weights)(votes), truth.T, atol=0.04)


def test_a_damaged_leaf_is_refused():
    model = bh.tree(FORMULA, sample(100, 3)[0], max_depth=2)
    for field in ("label", "count"):
        entries = model._trees.shares.entries.copy()
        entries[field][-1] = 3
        shares = dataclasses.replace(model._trees.shares, entries=entries)
        with pytest.raises(ValueError, match="outside the file"):
            dataclasses.replace(model._trees, shares=shares).validate(model._n_codes)


@pytest.mark.parametrize(
    ("formula", "labels", "message"),
    [
        ("y ~ a + offset(b)", "pq" * 50, "offset"),
        (FORMULA, "p" * 100, "nothing to explain"),
        (FORMULA, [f"id{row}" for row in range(100)], "100 different labels"),
        (FORMULA, [*(str(row % 40) for row in range(99)), "lost"], "looks like numbers.*lost"),
    ],
)
@pytest.mark.parametrize("name", FITS)
def test_outcomes_that_are_no_classes_are_refused(name, formula, labels, message):
    with pytest.raises(bh.BetahatError, match=message):
        FITS[name](formula, sample(100, 2)[0].assign(y=list(labels)))
