"""Comparisons of classes, counts and quantiles: their losses, tables, plots and awkward inputs."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from support import close

import betahat as bh
from betahat.model.registry import MODELS

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=200), "z": RNG.normal(size=200)}).assign(
    i=np.arange(200),
    firm=np.arange(200) % 10,
    w=RNG.uniform(0.5, 2, 200),
    y=lambda d: 2 * d.x + RNG.logistic(size=200),
    flag=lambda d: d.y > 1,
    bit=lambda d: d.flag * 1,
    answer=lambda d: np.where(d.flag, "yes", "no"),
    grade=lambda d: np.array(list("abc"))[np.digitize(d.y, [-1, 1.5])],
    count=lambda d: RNG.poisson(np.exp(d.x / 2)),
)


@pytest.mark.parametrize("outcome", ["flag", "bit", "answer"])
def test_the_scores_of_two_classes_are_the_textbook_ones(outcome):
    race = bh.compare(f"{outcome} ~ x", DATA, ["glm", f"{outcome} ~ z"], weights="w")
    found, board, weights = race.predictions, race.leaderboard.set_index("model"), DATA.w
    assert found.row.tolist() == list(range(200))
    assert (found.outcome == DATA[outcome]).all()
    for name in ("glm", f"{outcome} ~ z"):
        scorers = (peer.log_loss, peer.brier_score_loss, peer.roc_auc_score)
        expected = [scorer(DATA.bit, found[name], sample_weight=weights) for scorer in scorers]
        expected.append(peer.accuracy_score(DATA.flag, found[name] > 0.5, sample_weight=weights))
        close(board.loc[name, ["log_loss", "brier", "auc", "accuracy"]], expected)
    others = [DATA[found.fold != fold] for fold in range(5)]
    shares = np.array([np.average(rows.bit, weights=rows.w) for rows in others])
    close(found["mean"], shares[found.fold], 1e-7)
    assert (board.auc["mean"], race.recommended) == (pytest.approx(0.5), "glm")
    assert len(race.best.classes) == 2


def test_the_confusion_table_follows_the_threshold():
    result = bh.cross_validate("answer ~ x", DATA)
    table, called = result.confusion(threshold=0.2), result.predictions > 0.2
    close(table[["as_no", "as_yes"]], peer.confusion_matrix(DATA.flag, called))
    close(table.recall, peer.recall_score(DATA.flag, called, average=None))
    close(table.precision, peer.precision_score(DATA.flag, called, average=None))
    assert table.equals(result.confusion(costs={"yes": 4}))


def test_the_curves_are_the_textbook_ones():
    race = bh.compare("answer ~ x", DATA, ["glm"])
    chances = race["glm"].predictions

    def drawn(kind):
        return race.plot(kind=kind).axes[0].lines[0].get_data()

    close(drawn("roc"), peer.roc_curve(DATA.flag, chances, drop_intermediate=False)[:2])
    recall, precision = drawn("precision_recall")
    close(np.diff(recall) @ precision[1:], peer.average_precision_score(DATA.flag, chances))
    close(*drawn("calibration"), atol=0.15)
    assert len(bh.cross_validate("grade ~ x", DATA).plot(kind="roc").axes[0].legend_.texts) == 3
    with pytest.raises(bh.BetahatError, match="for classes"):
        bh.cross_validate("y ~ x", DATA).plot(kind="roc")


def test_a_metric_that_rises_ranks_from_the_top():
    race = bh.compare("grade ~ x + z", DATA, ["grade ~ z", "glm"], metric="auc")
    board, chances = race.leaderboard, race.predictions[["glm:p_a", "glm:p_b", "glm:p_c"]]
    close(board.auc[0], peer.roc_auc_score(DATA.grade, chances, multi_class="ovr"))
    assert board.auc.is_monotonic_decreasing
    assert ((board.gap_low < board.gap) & (board.gap < board.gap_high))[1:].all()
    assert race.tied == ["glm"]
    curve = bh.validation_curve("flag ~ I(x + {k} * z)", DATA, values=[0, 9], metric="accuracy")
    assert curve.best == 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"metric": "auc"}, "does not suit"),
        ("y ~ x", {"metric": "pinball"}, "add quantile="),
        ("grade ~ x", {"metric": "rmse"}, "does not suit"),
        ("y ~ x", {"family": "poisson"}, "0 or more"),
        ("grade ~ x", {"family": "binomial"}, "two classes"),
        ("y ~ x", {"family": "gamma", "quantile": 0.5}, "not both"),
        ("y ~ x", {"quantile": 90}, "quantile must be"),
        ("factor(i) ~ x", {}, "200 different labels"),
        ("factor(0 * i) ~ x", {}, "nothing to explain"),
    ],
)
def test_an_aim_that_does_not_suit_is_refused(formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.compare(formula, DATA, **options)


@pytest.mark.parametrize("roles", [{}, {"group": "firm"}, {"time": "i"}])
@pytest.mark.parametrize("outcome", ["grade", "answer"])
def test_a_class_of_one_row_costs_every_model_the_same(outcome, roles):
    data = DATA.assign(**{outcome: DATA[outcome].mask(DATA.i == 190, "aa")})
    race = bh.compare(f"{outcome} ~ x", data, ["glm", "ridge", LogisticRegression()], **roles)
    assert not race.failures
    row = race.predictions.set_index("row").loc[190]
    given = row.filter(like="p_aa").astype(float)
    close(given, np.full(4, given.iloc[0]))
    assert 1e-3 < given.iloc[0] < 1e-2
    assert not race.recommends_baseline
    assert race["glm"].auc > 0.7


def test_a_fold_that_has_only_one_class_does_no_harm():
    race = bh.compare("i == 7 ~ x", DATA, ["glm", LogisticRegression()])
    assert (race.failures, race.recommended) == ({}, "mean")


def test_foreign_classifiers_take_part():
    unpenalised = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
    models = {"glm": "glm", "peer": unpenalised, "a": RidgeClassifier(), "b": LinearRegression()}
    race = bh.compare("grade ~ x", DATA, models)
    close(race["peer"].predictions, race["glm"].predictions, 1e-6)
    assert "CalibratedClassifierCV" in race.failures["a"]
    assert "labels" in race.failures["b"]
    best = bh.compare("I(2 + bit) ~ x", DATA, [unpenalised]).best
    assert set(best.predict_class(DATA)) == {2, 3}
    assert best.predict_interval(DATA, level=0.8)["size"].between(1, 2).all()


@pytest.mark.parametrize(
    ("formula", "kind", "metric"),
    [("grade ~ x", "classes", "log_loss"), ("count ~ x + offset(log(w))", "count", "deviance")],
)
def test_the_default_models_are_those_of_the_registry_that_take_the_outcome(formula, kind, metric):
    race = bh.compare(formula, DATA[:80], cv=2)
    taken = [s.name for s in MODELS.values() if kind in s.outcomes and s.compared == "by default"]
    assert set(race.leaderboard.model) == {"mean", "glm", *taken}
    assert (race.metric, race.failures) == (metric, {})


def test_least_squares_can_still_be_asked_for():
    assert bh.compare("flag ~ x", DATA, ["ols"]).metric == "rmse"
    assert bh.compare("count ~ x", DATA, ["ridge"]).metric == "rmse"
    race = bh.compare("flag ~ x", DATA, ["ridge"], family="gaussian")
    assert (race.metric, race.best.family) == ("rmse", "gaussian")


def test_quantile_models_are_ranked_by_pinball_loss():
    high = partial(bh.boost, quantile=0.9, n_estimators=20, max_depth=2)
    race = bh.compare("y ~ x", DATA, {"high": high, "ols": "ols"})
    found = race.predictions
    for name in ("high", "ols", "mean"):
        close(race[name].score, peer.mean_pinball_loss(DATA.y, found[name], alpha=0.9))
    assert race.leader == "high"
    close(race["mean"].scores()["below_0.9"], 0.9, atol=0.02)
    close(race["mean"].r2, 0, atol=0.01)
    with pytest.raises(bh.BetahatError, match="different quantiles"):
        bh.compare("y ~ x", DATA, [high, partial(high, quantile=0.1)])
    hidden = bh.compare("y ~ x", DATA, {"hidden": lambda formula, data: high(formula, data)})
    assert "quantile=0.9" in hidden.failures["hidden"]


def test_predictions_have_their_keys_and_a_row_for_each_test():
    data = DATA.assign(year=DATA.i // 10).sample(frac=1, random_state=0)
    found = bh.compare("y ~ x", data, ["ols"], time="year", unit="firm").predictions
    assert list(found)[:5] == ["row", "fold", "year", "firm", "outcome"]
    close(found[["year", "firm", "outcome"]], data.iloc[found.row][["year", "firm", "y"]])
    assert found.index.equals(data.index[found.row])
    close(found.fold, (found.year - 10) // 2)
    assert len(bh.compare("y ~ x", DATA, ["ols"], cv=bh.KFold(2, repeats=3)).predictions) == 600


def test_the_log_loss_splits_into_a_variance_that_grows_and_the_rest():
    table = bh.bias_variance("answer ~ x", DATA, values=[1, 6], repeats=4).table
    assert table.variance[1] > 2 * table.variance[0] > 0
    close(table.error[0], bh.cross_validate("answer ~ x", DATA).log_loss, atol=0.12)
