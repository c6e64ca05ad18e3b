from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from support import close, printed, wave

import betahat as bh


def test_leave_one_out_pools_its_errors():
    quick, refitted = (
        bh.cross_validate("y ~ x + z", wave(), model, cv="loo")
        for model in ("ols", LinearRegression())
    )
    printed([quick.mse, quick.r2], (0.1165087, 0.955073))
    close(list(quick.scores().values()), list(refitted.scores().values()))
    close(quick.correlation, np.corrcoef(quick.predictions, wave().y)[0, 1])


def test_folds_are_shuffled_and_repeat():
    ordered = wave().sort_values("y")
    assert (
        0.93
        < bh.cross_validate("y ~ x + z", ordered).r2
        == bh.cross_validate("y ~ x + z", ordered).r2
    )
    assert bh.cross_validate("y ~ x", ordered, cv=bh.KFold(4, repeats=3))._trial.tested.size == 120


@pytest.mark.parametrize("model", ["ols", "lasso", "knn", "tree", "boost"])
def test_a_level_that_only_a_test_fold_has_does_not_stop_the_run(model):
    data = wave().assign(g=lambda d: d.g.where(d.i > 0, "rare"))
    result = bh.cross_validate("y ~ x + g", data, model)
    assert (result.n_unseen, np.isfinite(result.predictions).all()) == (1, True)


def test_an_unseen_level_gets_the_average_effect():
    data = wave().assign(g=lambda d: d.g.where(d.i > 0, "rare"))
    expected = (
        smf.ols("y ~ x + g", data[1:])
        .fit()
        .predict(pd.DataFrame({"x": 0.0, "g": list("abcd")}))
        .mean()
    )
    close(bh.cross_validate("y ~ x + g", data, cv="loo").predictions[0], expected)


@pytest.mark.parametrize("model", ["ols", "ridge", "lasso", "knn", "tree", "forest", "boost"])
def test_nothing_is_learned_from_a_folds_test_rows(model):
    data, formula = wave(120), "y ~ ns(x, 3) + scale(z)"
    result = bh.cross_validate(formula, data, model, cv="holdout")
    is_test = np.isfinite(result.predictions)
    close(
        result.predictions[is_test],
        getattr(bh, model)(formula, data[~is_test]).predict(data[is_test]),
        1e-7,
    )


def test_groups_stay_whole():
    data = wave(200).assign(c=lambda d: d.i // 10, y=lambda d: np.sin((d.i // 10) ** 2))
    assert (
        bh.cross_validate("y ~ i", data, "knn", group="c").r2
        < 0.2
        < 0.7
        < bh.cross_validate("y ~ i", data, "knn").r2
    )


def test_a_panel_walks_forward_by_date():
    data = wave(30).assign(
        firm=np.repeat(list("abc"), 10), date=np.tile(pd.date_range("2020-01-01", periods=10), 3)
    )
    predictions = bh.cross_validate("y ~ x", data, time="date", unit="firm").predictions
    for date, rows in data.groupby("date"):
        expected = (
            smf.ols("y ~ x", data[data.date < date]).fit().predict(rows) if date.day > 5 else np.nan
        )
        close(predictions[rows.index], expected)
    folds = list(bh.WalkForward(2, window=3, gap=1).split(data, groups=data.date))
    assert [(sorted({*train % 10}), sorted({*test % 10})) for train, test in folds] == [
        ([0, 1, 2], [4, 5, 6]),
        ([3, 4, 5], [7, 8, 9]),
    ]
    with pytest.raises(bh.BetahatError, match="train on the future"):
        bh.cross_validate("y ~ x", data, time="date", unit="firm", cv="loo")


def noise(seed, rows=150):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 4)), columns=list("abcy"))


@pytest.mark.simulation
def test_on_noise_the_mean_is_recommended():
    assert sum(bh.compare("y ~ .", noise(seed)).recommended == "mean" for seed in range(10)) >= 9


def test_in_few_rows_a_tie_does_not_excuse_a_far_larger_error():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=20)
    race = bh.compare("y ~ x", {"x": x, "y": 2 * x + rng.normal(size=20)}, ["ols", "ridge"])
    assert "mean" in race.tied
    assert race.recommended == "ols"


def test_the_simplest_of_the_best_is_recommended(tmp_path):
    data = noise(0, 300)
    race = bh.compare("y ~ .", data.assign(y=data.a + 0.5 * data.y))
    assert (race.recommended, race.best.stats.nobs, len(race.leaderboard)) == ("ols", 300, 10)
    assert "mean" not in race.tied
    race = bh.compare("y ~ .", data.assign(y=np.sin(2 * data.a) + data.b**2 + 0.3 * data.y))
    assert not {"mean", "ols", "ridge", "lasso"} & set(race.tied)
    race.best.save(tmp_path / "best.bh")
    close(
        bh.load(tmp_path / "best.bh").predict_interval(data, level=0.9),
        race.best.predict_interval(data, level=0.9),
    )


def test_callers_own_models_and_failures():
    models = {
        "line": LinearRegression(),
        "curve": "y ~ poly(x, 2) + z",
        "stump": partial(bh.tree, max_depth=1),
        "huge": "y ~ factor(i) + x",
        "fitted": bh.ols("y ~ x + z", wave()),
    }
    board = bh.compare("y ~ x + z", wave(), models).leaderboard.set_index("model")
    assert set(board.index) == {*models, "mean"}
    close(board.rmse[["line", "fitted"]], bh.cross_validate("y ~ x + z", wave()).rmse)
    assert "Too few rows" in board.note["huge"]


def test_a_validation_curve_marks_both_sides():
    data = noise(1, 80).assign(a=np.linspace(-2, 2, 80), y=lambda d: d.a**3 - 2 * d.a + d.y)
    curve = bh.validation_curve("y ~ a", data, values=[1, 3, 18])
    assert (curve.best, list(curve.table.fit)) == (3, ["underfit", "good", "overfit"])
    close(
        curve.table.rmse,
        bh.validation_curve("y ~ poly(a, {d})", data, values=[1, 3, 18]).table.rmse,
    )
    assert bh.validation_curve("y ~ a", data, "knn").table.train_rmse.iloc[-1] == 0
    assert bh.learning_curve("y ~ poly(a, 3)", data).table.rows.iloc[-1] == 64
    drawn = bh.fitted_curves("y ~ a", data, ["ols", "knn"]).table
    assert drawn.a.max() > 2.7
    assert drawn.knn.tail(20).nunique() == 1 < drawn.ols.tail(20).nunique()


@pytest.mark.simulation
def test_bias_and_variance_have_their_textbook_sizes():
    data = noise(2, 800).assign(a=np.linspace(-1, 1, 800), y=lambda d: 3 * d.a**2 + d.y)
    known = bh.bias_variance(
        "y ~ a", data, values=[1, 2, 5], truth=lambda d: 3 * d.a**2, noise=1, repeats=150
    ).table
    close(known.variance, np.array([2, 3, 6]) / 600, 0.2)
    close(known.bias2, [9 * 4 / 45, 0, 0], 0.15, 0.002)
    real = bh.bias_variance("y ~ a", data, values=[1, 2], repeats=100).table
    close([*real.bias2_and_noise, real.variance[1]], [1.8, 1, 3 / 300], 0.25)


def test_ridge_trades_coefficient_variance_for_bias():
    data = noise(3, 400).assign(y=lambda d: d.a + d.y)
    table = bh.bias_variance(
        "y ~ a + b + c", data, "ridge", values=[1, 1e-6], truth="a", noise=1, repeats=100
    ).table
    close(
        [*table.coefficient_variance, table.coefficient_bias2[0]],
        [3 / 300 / 4, 3 / 300, 0.25],
        0.25,
    )


@pytest.mark.parametrize(
    "study",
    [bh.cross_validate, bh.validation_curve, bh.learning_curve, bh.bias_variance, bh.fitted_curves],
)
def test_every_study_says_which_rows_it_dropped(study):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 80))
    y[:7] = np.nan
    result = study("y ~ x", {"x": x, "y": y})
    assert "73 used, 7 dropped (7 missing y)" in str(result)
    assert result.to_dict()["rows"]["missing"] == {"y": 7}
