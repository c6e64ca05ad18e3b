"""Validation over time knows nothing of the future, and says what it does know."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from support import autoregress, close, wave

import betahat as bh
from betahat.formula.catalog import FUNCTIONS

MODELS = {
    **{name: name for name in ("ols", "ridge", "lasso", "elastic_net", "knn", "tree", "boost")},
    "bagging": partial(bh.bagging, n_estimators=10),
    "forest": partial(bh.forest, n_estimators=10),
    "foreign": LinearRegression(),
}
CALENDAR_PARTS = ("quarter", "month", "week", "day", "weekday", "hour")
CALLS = {name: f"{name}(p)" for name in FUNCTIONS} | {
    **{name: f"I(p / {name}(p))" for name in ("mean", "median", "sd", "min", "max")},
    **{name: f"{name}(p, 3)" for name in ("pmin", "pmax", "trailing_sum", "trailing_mean")},
    **{name: f"{name}(p, 3)" for name in ("trailing_sd", "trailing_min", "trailing_max")},
    **{name: f"{name}(stamp)" for name in (*CALENDAR_PARTS, "year")},
    **{name: f"{name}(g)" for name in ("factor", "as.factor", "C", "addNA")},
    "ifelse": "ifelse(p > median(p), p, 0)",
    "relevel": "relevel(g, 'b')",
    "interaction": "interaction(g, x > 1)",
    "cut": "cut(p, c(0, median(p), Inf))",
    "impute": "impute(gappy)",
    "is.na": "is.na(gappy)",
    "years": "years(2000 + i, 1)",
    "lead": "lag(lead(p))",
    "ewma": "ewma(p, 1)",  # as an outcome, a longer memory would widen the gap
    "trend": "trend()",
    "season": "season(4)",
    "phase": "phase(7)",
    "fourier": "fourier(7, 2)",
    "ns": "ns(p, 3)",
    "bs": "bs(p, 4)",
    "event": "event(i, 10, x > 0, window = c(-1, 0))",
}
LABELS_OR_BASES = (
    "factor",
    "as.factor",
    "C",
    "addNA",
    "relevel",
    "interaction",
    "cut",
    "ns",
    "bs",
    "is.na",
    "event",
    "season",
    "fourier",
    *CALENDAR_PARTS,
)


def drifting():
    """After row 80, everything that a formula could learn is different."""
    data = wave(100)
    is_later = data.i >= 80
    return data.assign(
        p=3 + data.x + 9 * is_later,
        y=data.y + 30 * is_later,
        g=data.g.mask(is_later, "A"),
        gappy=(data.z + 5 * is_later).mask(data.i % 6 == 3),
        stamp=pd.Timestamp("2001") + pd.Timedelta(days=100, hours=5) * (data.i % 5 - 7 * is_later),
    )


def require_no_look_ahead(formula, models):
    data = drifting()
    n_used = bh.compare(formula, data[:80], models, time="i", cv="holdout")._design.n_rows
    # Both walks test the same runs of 20 periods, and the longer has one more.
    short, long = (
        bh.compare(
            formula, data[:rows], models, time="i", cv=bh.WalkForward(steps, None, 5, n_used - 45)
        )
        for rows, steps in ((80, 2), (100, 3))
    )
    assert not short.failures
    for name in short.leaderboard.model:
        earlier = short[name].table
        assert len(earlier) == 40
        close(long[name].table.loc[earlier.index], earlier, 1e-9, 1e-12)
        close(long[name].folds[:2], short[name].folds, 1e-9, 1e-12)


@pytest.mark.parametrize("name", CALLS)
def test_later_rows_change_no_earlier_result_of_any_function(name):
    call = CALLS[name]
    require_no_look_ahead(f"y ~ z + {call}", ["ols", "ridge"])
    if name not in (*LABELS_OR_BASES, "as.logical", "s"):
        require_no_look_ahead(f"y ~ z + offset({call})", ["ols"])
        require_no_look_ahead(f"I(y + {call}) ~ z", ["ols"])


@pytest.mark.parametrize(
    "formula",
    [
        "scale(y) ~ ns(p, 3) + g + gappy + offset(p / mean(p))",
        "lead(y > median(y), 2) ~ scale(p) + lag(y)",
    ],
)
def test_later_rows_change_no_earlier_result_of_any_model(formula):
    require_no_look_ahead(formula, MODELS | {"other formula": f"{formula} + z"})


def test_a_fold_scores_the_outcome_that_its_own_rows_define():
    data = drifting()
    result = bh.cross_validate("scale(y) ~ p", data, time="i", cv="holdout")
    data["s"] = (data.y - data.y[:80].mean()) / data.y[:80].std()
    expected = smf.ols("s ~ p", data[:80]).fit().predict(data[80:])
    close(result.predictions[80:], expected)
    close(result.mse, np.mean((data.s[80:] - expected) ** 2))


@pytest.mark.parametrize(
    ("formula", "options", "gap"),
    [
        ("y ~ lag(x)", {}, 1),
        ("lead(y, 6) ~ x", {}, 6),
        ("y ~ lag(x, 6)", {}, 6),
        ("trailing_sum(y, 6) ~ lag(x, 6)", {}, 6),
        ("lead(y, 2) ~ lag(x, 4)", {}, 6),
        ("y ~ x", {"horizon": 6}, 6),
    ],
)
def test_the_gap_follows_both_sides_of_the_formula(formula, options, gap):
    data = wave(100)
    result = bh.cross_validate(formula, data, time="i", cv="holdout", **options)
    whole = bh.ols(formula, data, time="i", errors="classical")
    matrix, outcome = whole.design_matrix().to_numpy(), whole.fitted + whole.residuals
    first = np.flatnonzero(np.isfinite(result.predictions))[0]
    known = whole.rows <= first - gap
    slopes = np.linalg.lstsq(matrix[known], outcome[known], rcond=None)[0]
    close(result.table.prediction, matrix[whole.rows >= first] @ slopes)


def test_every_model_of_a_comparison_gets_the_longest_gap():
    race = bh.compare("y ~ lag(x)", wave(100), ["ols", "y ~ lag(x, 8)", "y ~ lead(x)"], time="i")
    alone = bh.cross_validate("y ~ lag(x, 8)", wave(100)[:-1], time="i")
    close(race["y ~ lag(x, 8)"].rmse, alone.rmse)
    assert "see the future" in race.failures["y ~ lead(x)"]


@pytest.mark.simulation
def test_overlapping_sums_of_noise_are_not_predictable():
    rng, correlations = np.random.default_rng(0), []
    for _ in range(20):
        data = {"t": np.arange(200), "r": rng.normal(size=200), "x": np.arange(200.0)}
        walk = bh.WalkForward(100, window=20)
        result = bh.cross_validate("trailing_sum(r, 12) ~ 1", data, time="t", cv=walk)
        correlations.append(result.correlation)
    assert np.mean(correlations) < 0.05


@pytest.mark.simulation
def test_a_test_of_forecasts_allows_for_their_overlap():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(150):
        data = {"t": np.arange(300), "r": rng.normal(size=300)}
        data |= {name: autoregress(rng.normal(size=300), 0.98) for name in "ab"}
        first, second = (f"lead(trailing_sum(r, 36), 36) ~ {name}" for name in "ab")
        race = bh.compare(first, data, [first, second], time="t")
        p_values.append(race.diebold_mariano(first, second).p_value)
    assert np.mean(np.array(p_values) < 0.05) <= 0.08


def test_periods_of_the_outcome_that_have_passed_are_no_forecast():
    formula = "lead(trailing_sum(e, 12)) ~ trailing_sum(e, 12)"
    race = bh.compare(formula, wave(200), ["ols"], time="i")
    assert (race.timing.is_forecast, race.timing.known_periods) == (False, 11)
    for result in (race, bh.cross_validate(formula, wave(200), time="i")):
        assert "11 of the 12 periods" in " ".join(str(result).split())


def test_no_column_is_vouched_for():
    race = bh.compare("y ~ x", wave(100), ["ols"], time="i", horizon=3)
    assert (race.timing.is_forecast, race.timing.horizon) == (True, 3)
    assert "which the formula cannot show" in str(race.timing)


@pytest.mark.parametrize("curve", [bh.validation_curve, bh.learning_curve])
def test_a_stated_horizon_is_as_good_as_a_lead(curve):
    data = wave(120).assign(ahead=lambda d: d.y.shift(-9))
    close(
        curve("ahead ~ x", data, time="i", horizon=9).table.rmse,
        curve("lead(y, 9) ~ x", data, time="i").table.rmse,
    )


def monthly(y):
    months = pd.date_range("2000-01-01", periods=len(y), freq="MS")
    return wave(len(y)).assign(month=months, y=y)


@pytest.mark.parametrize(
    "study",
    [
        bh.cross_validate,
        partial(bh.compare, models=["ols"]),
        bh.validation_curve,
        bh.learning_curve,
    ],
)
def test_walking_forward_finds_the_only_time_column(study):
    data = monthly(wave(80).y)[::-1]
    assert str(study("y ~ x", data, cv="walk-forward")) == str(study("y ~ x", data, time="month"))


@pytest.mark.parametrize(("formula", "ahead"), [("lead(y, 6) ~ y + x", 6), ("y ~ lag(y) + x", 0)])
def test_a_random_walk_is_best_forecast_by_no_change(formula, ahead, tmp_path):
    data = monthly(autoregress(np.random.default_rng(1).normal(size=240), 1))
    race = bh.compare(formula, data, ["ols", "tree"], time="month")
    assert (race.benchmark, race.recommended) == ("no change", "no change")
    assert "better than no change" in " ".join(str(race).split())
    latest = data.y if ahead else data.y.shift(1)
    tested = race["no change"].table
    close(tested.prediction, latest[tested.index])
    race.best.save(tmp_path / "m.bh")
    interval = bh.load(tmp_path / "m.bh").predict_interval(data)
    close(interval.prediction, latest)
    assert 0.85 < data.y.shift(-ahead).between(interval.low, interval.high).mean() < 1
    assert "No change" in str(race.best)
    assert race.best.plot().axes


def test_a_seasonal_outcome_is_compared_with_its_last_season():
    data = monthly(9 * np.sin((np.arange(120) % 12) ** 2) + wave(120).e)
    race = bh.compare("lead(y, 2) ~ x", data, ["ols"], time="month")
    assert race.recommended == "no change from last season"
    tested = race[race.recommended].table
    close(tested.prediction, data.y.shift(10)[tested.index])


def test_no_change_keeps_within_units_and_bridges_gaps():
    panel = wave(60).assign(firm=lambda d: d.i // 20, t=lambda d: d.i % 20)
    panel = panel[(panel.i != 35) & ((panel.firm < 2) | (panel.t >= 18))]
    panel = panel.assign(y=panel.y.mask(panel.i == 15))
    tested = bh.compare("y ~ x", panel, ["ols"], time="t", unit="firm")["no change"].table
    assert list(tested.columns) == ["t", "firm", "outcome", "prediction", "residual"]
    close(tested[["t", "firm", "outcome"]], panel.loc[tested.index, ["t", "firm", "y"]])
    close(tested.prediction[[14, 16, 36, 59]], panel.y[[13, 14, 34, 58]])
    close(tested.prediction[58], panel.y[panel.t < 18].mean())


MONTHS = pd.DataFrame({"month": pd.date_range("2000-01-31", periods=60, freq="ME")}).assign(
    x=np.sin(np.arange(60)), y=np.cos(np.arange(60) * 2.0)
)


@pytest.mark.parametrize(
    "start", ["2003", "2003-01", "2003Q1", "2003-01-31", 2003, pd.Timestamp("2003-01-15")]
)
def test_testing_begins_at_the_start_and_refits_at_each_step(start):
    scheme = bh.WalkForward(start=start, step=10)
    result = bh.cross_validate("y ~ lag(x, 3)", MONTHS, cv=scheme, time="month")
    assert result.table.month.tolist() == MONTHS.month[36:].tolist()
    assert result.folds.n_test.tolist() == [10, 10, 4]
    line = np.polyfit(MONTHS.x[:31], MONTHS.y[3:34], 1)  # three periods before the first test
    close(result.predictions[36:46], np.polyval(line, MONTHS.x[33:43]))
    assert scheme.get_n_splits(MONTHS, groups=MONTHS.month) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2010"}, "after the last"),
        ({"start": "1990"}, "not after the first"),
        ({"start": "soon"}, "a date such as"),
        ({"start": "2000-03", "gap": 2}, "nothing to train on"),
        ({"start": "2003", "min_train": 5}, "Give one"),
        ({"step": 3, "n_splits": 2}, "Give one"),
    ],
)
def test_a_start_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.cross_validate("y ~ x", MONTHS, cv=bh.WalkForward(**options), time="month")
