"""Trailing summaries, lists of lags and calendar terms; and that no function looks ahead."""

import numpy as np
import pandas as pd
import pytest
from support import close

import betahat as bh
from betahat.formula.syntax import GROUPED
from betahat.formula.time_functions import TIME_FUNCTIONS


def panel(seed=0):
    """With missing periods and missing values, in no order."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2015-01-01", periods=60, freq="MS")
    data = pd.DataFrame({"firm": np.repeat(list("abcde"), 60), "date": np.tile(days, 5)})
    data["x"], data["y"] = rng.lognormal(size=300), rng.normal(size=300)
    data.loc[rng.choice(300, 5), "x"] = np.nan
    return data.sample(frac=0.98, random_state=seed).reset_index(drop=True)


def term_values(term, data, **options):
    """A row for each row of the data, and a column for each of the term's."""
    model = bh.ols(f"y ~ 0 + {term}", data, errors="classical", **options)
    matrix = np.asarray(model.design_matrix(), float)
    values = np.full((len(data["y"]), matrix.shape[1]), np.nan)
    values[np.asarray(model.rows)] = matrix
    return values


@pytest.mark.parametrize(
    ("term", "by_hand"),
    [
        ("trailing_sd(x, 5)", lambda wide: wide.rolling(5).std()),
        ("trailing_sd(x, 2)", lambda wide: wide.rolling(2).std()),
        ("trailing_min(x, 7)", lambda wide: wide.rolling(7).min()),
        ("trailing_max(-x, 4)", lambda wide: (-wide).rolling(4).max()),
        ("trailing_max(x, 1)", lambda wide: wide),
        ("ewma(x, 3)", lambda wide: wide.ewm(halflife=3).mean() + 0 * wide),
        ("ewma(x, span = 9)", lambda wide: wide.ewm(span=9).mean() + 0 * wide),
        ("ewma(lag(x), alpha = 0.1)", lambda wide: (wide.ewm(alpha=0.1).mean() + 0 * wide).shift()),
    ],
)
def test_summaries_of_the_past_stay_within_units_and_respect_gaps(term, by_hand):
    data = panel().sort_values(["firm", "date"]) if "sd" in term else panel()
    wide = data.pivot(index="date", columns="firm", values="x")
    if "lag" in term:  # a lag is known only in a period that has a row
        has_row = data.pivot(index="date", columns="firm", values="y").notna()
        wide = wide.where(has_row.shift(-1, fill_value=True))
    expected = by_hand(wide).unstack().reindex(pd.MultiIndex.from_frame(data[["firm", "date"]]))
    found = term_values(term, data.reset_index(drop=True), unit="firm")[:, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_a_large_level_or_a_past_outlier_costs_the_sd_no_digits():
    noise = np.random.default_rng(0).integers(0, 9, 60).astype(float)
    x = 1e12 + noise
    x[20], x[45:] = 1e30, 1e12
    found = term_values("trailing_sd(x, 6)", {"t": np.arange(60), "x": x, "y": noise})[:, 0]
    close(found[26:50], [np.std(x[end - 5 : end + 1] - 1e12, ddof=1) for end in range(26, 50)])
    assert not found[50:].any()


def test_a_list_of_periods_gives_a_term_for_each():
    short = bh.ols("y ~ lag(x, 1:3) - lag(x, 2) + y2:log(trailing_mean(x, c(2, 6)))", **_two())
    long = bh.ols(
        "y ~ lag(x, 1) + lag(x, 3) + y2:log(trailing_mean(x, 2)) + y2:log(trailing_mean(x, 6))",
        **_two(),
    )
    assert list(short.coefficients["term"]) == list(long.coefficients["term"])
    close(short.coefficients["estimate"], long.coefficients["estimate"])


def _two():
    return {"data": panel().assign(y2=lambda data: data.y**2), "unit": "firm"}


@pytest.mark.parametrize(
    ("term", "by_hand", "second"),
    [
        ("month", lambda days: days.month, "Feb"),
        ("quarter", lambda days: days.quarter, "Q2"),
        ("weekday", lambda days: days.day_of_week, "Tue"),
        ("day", lambda days: days.day, "2"),
        ("week", lambda days: days.isocalendar().week, "2"),
        ("hour", lambda days: days.hour, "1"),
    ],
)
@pytest.mark.parametrize("argument", ["date", ""])
def test_calendar_terms_follow_the_local_clock_in_their_own_order(term, by_hand, second, argument):
    days = pd.date_range("2019-12-20", periods=1400, freq="7h", tz="Asia/Tokyo")
    data = pd.DataFrame({"date": days, "y": np.sin(np.arange(1400)), "made": list(by_hand(days))})
    model = bh.ols(f"y ~ {term}({argument})", data, errors="classical")
    close(model.coefficients["estimate"], bh.ols("y ~ C(made)", data).coefficients["estimate"])
    assert model.coefficients["term"][1] == f"{term}({argument}){second}"


@pytest.mark.parametrize("spacing", ["MS", "QE", "YE", "W", "D", "B", "h", "SMS", "number"])
@pytest.mark.filterwarnings("ignore:Extrapolation")
def test_trend_and_fourier_carry_on_in_new_rows_of_a_saved_model(spacing, tmp_path):
    times = (
        3.0 * np.arange(70)
        if spacing == "number"
        else pd.date_range("1950", periods=70, freq=spacing)
    )
    t = np.arange(1, 71)
    y = 2 + 0.5 * t + np.sin(2 * np.pi * t / 4) + np.cos(2 * np.pi * t / 2) + (t % 3 == 0)
    data = pd.DataFrame({"when": times, "y": y})
    model = bh.ols("y ~ trend() + fourier(4, 2) + season(3)", data[:50], time="when")
    np.testing.assert_allclose(model.coefficients["estimate"], [2, 0.5, 1, 0, 1, 0, 1], atol=1e-9)
    model.save(tmp_path / "model.bh")
    close(bh.load(tmp_path / "model.bh").predict(data.iloc[[69, 60, 60]]), y[[69, 60, 60]])
    close(model.predict(data[65:66]), y[65:66])


def test_a_trend_counts_gaps_but_not_holidays_and_is_shared_by_units():
    data = panel()
    months = 12 * (data.date.dt.year - 2015) + data.date.dt.month
    close(term_values("trend()", data, unit="firm")[:, 0], months)
    days = pd.bdate_range("2020-01-01", periods=90).delete([12, 40])
    close(term_values("trend()", pd.DataFrame({"date": days, "y": 1.0}))[:, 0], np.arange(1, 89))


def test_fourier_takes_the_usual_season_or_a_column():
    data = panel()
    angles = 2 * np.pi * data.date.dt.month / 12
    waves = np.column_stack([np.sin(angles), np.cos(angles)])
    np.testing.assert_allclose(term_values("fourier(K = 1)", data, unit="firm"), waves, atol=1e-12)
    angles = 2 * np.pi * (data.date - pd.Timestamp("1970")).dt.days / 365.25
    found = term_values("fourier(date, 'year', 1)", data)
    np.testing.assert_allclose(found[:, 1], np.cos(angles), atol=1e-12)


def test_the_effect_of_the_trend_leaves_out_the_season():
    model = bh.ols("y ~ trend() + fourier(12, 2)", panel(), unit="firm")
    close(model.effects("trend()").table["estimate"], model.coefficients["estimate"][1:2])


def test_today_alone_is_not_enough_for_an_ewma():
    data = panel().dropna()
    model = bh.ols("y ~ rank(ewma(x, 3), by = date)", data, unit="firm")
    with pytest.raises(bh.BetahatError, match="earlier rows"):
        model.predict(data[data.date == data.date.max()])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("ewma(x)", "one plain number"),
        ("ewma(x, 3, span = 4)", "one plain number"),
        ("ewma(x, alpha = 2)", "alpha must be"),
        ("trailing_sd(x, 1)", "k must be"),
        ("lag(x, 3:1)", "rising whole numbers"),
        ("I(lag(x, 1:2) * lag(y, 1:2))", "one list of periods"),
        ("fourier(12, 7)", "k must be"),
        ("fourier(date, 12, 2)", "a cycle's name"),
        ("month(x)", "needs dates"),
    ],
)
def test_bad_arguments_are_named(term, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.ols(f"y ~ {term}", panel(), unit="firm")


BACKWARD = [f"{name}({{}}, 3)" for name in TIME_FUNCTIONS if name != "lead"]
ACROSS = [f"{name}({{}}, by = date)" for name in GROUPED]
CALENDAR = ["trend()", "fourier(12, 2)", "year()", "lag(x, 1:3)", "trend():x", "season():x"]


def _with_another_future(data, cut, rng):
    """Other values, other gaps, a new firm and more periods."""
    later = data[data.date > cut].sample(frac=0.9, random_state=rng)
    newcomer = later[later.firm == "a"].assign(firm="0")
    further = later[later.date == later.date.max()].assign(date=pd.Timestamp("2020-01-01"))
    future = pd.concat([later, newcomer, further]).drop_duplicates(["firm", "date"])
    future["x"], future["y"] = 1e6 * rng.lognormal(size=(2, len(future)))
    return pd.concat([data[data.date <= cut], future], ignore_index=True)


@pytest.mark.parametrize("seed", range(3))
def test_changing_later_rows_changes_no_earlier_value(seed):
    rng, data, functions = np.random.default_rng(seed), panel(seed), BACKWARD + ACROSS
    cut = data.date.sort_values().iloc[rng.integers(100, 200)]
    changed, is_early = _with_another_future(data, cut, rng), data.date <= cut
    nested = [
        outer.format(f"exp(asinh({rng.choice(functions).format('x')}))") for outer in functions
    ]
    for term in [*(function.format("x") for function in functions), *nested, *CALENDAR]:
        before = term_values(term, data, unit="firm")[is_early]
        after = term_values(term, changed, unit="firm")[: is_early.sum()]
        assert np.isfinite(before).any(), term
        np.testing.assert_array_equal(before, after, term)


@pytest.mark.parametrize("name", GROUPED)
@pytest.mark.parametrize("by", ["", ", by = firm", ", by = year(date)"])
def test_what_is_learned_over_time_keeps_out_of_earlier_windows(name, by):
    data, cut = panel(), pd.Timestamp("2016-08-01")
    data = data[(data.firm < "c") & (data.date < "2017-06")]
    changed, is_early = _with_another_future(data, cut, np.random.default_rng(0)), data.date <= cut
    formula = f"y ~ {name}(ewma(x, 2){by}) + trend()"
    before, after = (bh.rolling(formula, one, window=10, by="firm") for one in (data, changed))
    assert np.isfinite(before.predictions[is_early]).any()
    np.testing.assert_allclose(before.predictions[is_early], after.predictions[: is_early.sum()])
