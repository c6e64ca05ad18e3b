"""Each fast kernel against a naive version, or against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor
from support import close
from trees import naive

import betahat as bh
from betahat.trees.binning.cuts import BinEdges, byte_table, plain
from betahat.trees.boosting import run as boosting_run
from betahat.trees.cart import pruning
from betahat.trees.engine.kernels.coding import code_bytes

FORMULA = "y ~ a + b + g"


def awkward(rows, seed):
    """Ties, gaps and a category; and the same predictors as the engine's numbers."""
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [rng.normal(size=rows).round(1), rng.integers(6, size=rows), rng.integers(1, 6, size=rows)]
    )
    y = x[:, 0] * (x[:, 2] % 2) + np.sin(x[:, 1]) + rng.normal(size=rows)
    x[rng.random(rows) < 0.15, 0] = np.nan
    frame = pd.DataFrame(
        {"a": x[:, 0], "b": x[:, 1], "g": np.array(list("_vwxyz"))[x[:, 2].astype(int)], "y": y}
    )
    return frame.assign(w=rng.uniform(0.2, 3, rows)), x


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_both_searches_find_the_best_splits(seed, weighted):
    data, x = awkward(150, seed)
    weights, y = data.w.to_numpy() if weighted else np.ones(150), data.y.to_numpy()
    options = {"max_leaf_nodes": 9, "min_samples_leaf": 1, "weights": "w" if weighted else None}
    close(bh.tree(FORMULA, data, **options).fitted, naive.grown(x, {2}, y, weights, 9, 1))
    expected = np.full(150, np.average(y, weights=weights))
    for _ in range(3):
        expected += 0.5 * naive.grown(x, {2}, y - expected, weights, 9, 1)
    close(
        bh.boost(FORMULA, data, n_estimators=3, learning_rate=0.5, **options).fitted,
        expected,
        1e-8,
        1e-9,
    )


@pytest.mark.parametrize("rows", [3_000, 70_000])
def test_the_exact_tree_and_its_pruning_agree_with_scikit_learn(rows):
    rng = np.random.default_rng(0)
    x = pd.DataFrame({name: rng.permutation(rows) * 1.0 for name in "abc"})
    y = np.sin(x.a * 9 / rows) * x.b / rows + 0.2 * rng.normal(size=rows)
    for alpha in (0.0, 2e-5, 1e-3):
        peer = DecisionTreeRegressor(min_samples_leaf=rows // 400, ccp_alpha=alpha).fit(x, y)
        model = bh.tree("y ~ .", x.assign(y=y), min_samples_leaf=rows // 400, ccp_alpha=alpha)
        close(model.predict(x + 0.3), peer.predict(x + 0.3), 1e-9, 1e-12)


def test_held_out_errors_along_the_pruning_path():
    (data, _), (new, x) = awkward(300, 0), awkward(100, 1)
    tree, costs = bh.tree(FORMULA, data, min_samples_leaf=2)._trees, np.geomspace(1, 1e-4, 12)
    matrix, y, w = np.ascontiguousarray(x.T), new.y.to_numpy(), new.w.to_numpy()
    pruned = [pruning.prune(tree, cost, tree.node_values()) for cost in costs]
    expected = [w @ (each.sums(matrix)[0, 0] - y) ** 2 for each in pruned]
    close(pruning.held_out_squares(tree, matrix, y, w, costs), [expected])


@pytest.mark.parametrize("fit", [bh.boost, bh.forest])
def test_both_predictors_follow_the_nodes(fit):
    (data, _), (new, x) = awkward(400, 0), awkward(5_000, 1)
    model = fit(FORMULA, data, n_estimators=10, max_leaf_nodes=40)
    trees = [model._trees.between(index, index + 1) for index in range(10)]
    expected = [
        model._base + model._scale * sum(naive.expected_value(t, row, range(3)) for t in trees)
        for row in x[-60:]
    ]
    close(model.predict(new)[-60:], expected)
    close(model.predict(new.tail(60)), expected)


@pytest.mark.parametrize("fit", [bh.boost, bh.forest])
def test_contributions_are_shapley_values(fit):
    data, x = awkward(200, 0)
    model = fit(FORMULA, data, n_estimators=2, min_samples_leaf=3)
    table = model.contributions(data.head(12))
    expected = [
        sum(naive.shapley_values(model._trees.between(i, i + 1), row) for i in range(2))
        * model._scale
        for row in x[:12]
    ]
    close(table[["a", "b", "g"]], expected, atol=1e-12)
    close(table.sum(axis=1), model.fitted[:12], atol=1e-12)


def test_byte_codes_are_a_binary_search():
    rng = np.random.default_rng(0)
    for count in (0, 1, 100, 254):
        cuts = np.sort(rng.normal(size=count))
        values = np.concatenate([rng.normal(size=2000), cuts, [np.nan]])
        code_bytes(plain(values), byte_table(cuts), codes := np.empty(values.size, np.uint8))
        assert list(codes) == [*(1 + np.searchsorted(cuts, values[:-1])), 0]


def test_fine_codes_are_a_search_among_the_sampled_bins():
    rng = np.random.default_rng(0)
    edges, values = BinEdges.of(np.arange(1_000.0), "fine"), rng.uniform(-5, 1_005, 3_000).round(1)
    edges.code(np.append(values, np.nan), codes := np.empty(3_001, np.uint16))
    assert list(codes) == [*(1 + np.searchsorted(np.arange(999) + 0.5, values)), 0]


def test_carried_histograms_give_the_trees_that_fresh_ones_do(monkeypatch):
    data, _ = awkward(40_000, 0)
    carried = bh.boost(FORMULA, data, n_estimators=40, max_leaf_nodes=12)
    monkeypatch.setattr(boosting_run, "_ROWS_PER_LEAF_TO_CARRY", 10**9)
    close(
        carried.fitted,
        bh.boost(FORMULA, data, n_estimators=40, max_leaf_nodes=12).fitted,
        atol=1e-7,
    )


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_quantile_step_is_each_leafs_quantile(weights):
    data, _ = awkward(501, 0)
    model = bh.boost(
        FORMULA,
        data,
        n_estimators=1,
        learning_rate=1,
        quantile=0.77,
        weights=weights,
        max_leaf_nodes=5,
    )
    shifts = [
        value
        - np.quantile(leaf.y, 0.77, weights=leaf.w if weights else None, method="inverted_cdf")
        for value, leaf in data.groupby(model.fitted)
    ]
    close(shifts, [shifts[0]] * 5)  # calibration moves all five alike


def test_out_of_bag_predictions_come_from_the_trees_that_left_the_row_out():
    from betahat.trees.forest.out_of_bag import bootstrap

    data, x = awkward(40, 0)
    model = bh.bagging(FORMULA, data.assign(y=data.y + 100), n_estimators=3)
    is_out = bootstrap(model._seeds, 40, model._plan.draws) == 0
    each = np.array(
        [
            [naive.expected_value(model._trees.between(t, t + 1), row, range(3)) for row in x]
            for t in range(3)
        ]
    )
    expected = np.ma.array(each, mask=~is_out).mean(axis=0).filled(np.nan)
    close(model.oob_predictions, expected)
    assert 0 < model.oob.nobs == np.isfinite(expected).sum() < 40
    close(
        [model.oob.rmse, model.oob_curve["rmse"].iloc[-1]],
        np.sqrt(np.nanmean((expected - data.y - 100) ** 2)),
    )
    assert f"on {model.oob.nobs} rows" in str(model)
