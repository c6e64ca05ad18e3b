"""Appending later rows changes no earlier result."""

import numpy as np
import pandas as pd
import pytest
from support import close, column

import betahat as bh
from betahat.formula.catalog import FUNCTIONS
from betahat.formula.time_functions import TIME_FUNCTIONS

EARLY, ALL = 70, 100
CALLS = {
    **{name: f"I(x - {name}(x))" for name in ("mean", "median", "min", "max")},
    **{name: f"{name}(g)" for name in ("factor", "as.factor", "C", "addNA")},
    **{name: f"{name}(x, 3)" for name in ("poly", "ns", "pmin", "pmax", *TIME_FUNCTIONS)},
    **{name: f"{name}(day)" for name in ("year", "quarter", "month", "weekday", "hour")},
    **{name: f"I({name}(day) == '2')" for name in ("week", "day")},
    **{name: f"{name}(4)" for name in ("season", "phase", "fourier")},
    "trend": "scale(trend())",
    "sd": "I(x / sd(x))",
    "as.logical": "as.logical(floor(x))",
    "is.na": "is.na(ifelse(x > 2, lag(x, 10), x))",
    "years": "years(1950 + t, 1)",
    "bs": "bs(x, 4)",
    "event": "event(t, 30, z > 0, window = c(-1, 0))",
    "ifelse": "ifelse(x > median(x), x, 0)",
    "relevel": 'relevel(g, "c")',
    "interaction": "interaction(g, x > 1)",
    "cut": "cut(-x, c(-Inf, -12, -3, Inf))",
}
FORMULAS = [
    *(f"y ~ z + {CALLS.get(name, f'{name}(x)')}" for name in FUNCTIONS if name != "s"),  # for gam
    "y ~ g * z",
    "y ~ 0 + g + z",
    "y ~ I(x > median(x))",
    "y ~ cut(scale(x), c(-Inf, -1, 1, Inf))",
    "y ~ lag(scale(x), 2) + scale(diff(z)) + g",
    "scale(y) ~ z",
    "y ~ z + offset(scale(x)) + offset(z)",
]


def drifting():
    """The later rows are larger, and bring levels that sort first and last."""
    rng, t = np.random.default_rng(0), np.arange(ALL)
    labels = np.where(t < EARLY, rng.choice(["b", "c"], ALL), rng.choice(["a", "b", "d"], ALL))
    x = rng.uniform(0.5, 5, ALL) + 10 * (t >= EARLY)
    data = pd.DataFrame({"t": t, "x": x, "z": rng.normal(size=ALL), "g": labels})
    data["day"] = pd.date_range("2020-01-01", periods=ALL, freq="180h")
    return data.assign(y=x + rng.normal(size=ALL), z=data.z.mask(t == 40))


def require_same_start(formula, **options):
    data = drifting()
    early, whole = (bh.rolling(formula, rows, time="t", **options) for rows in (data[:EARLY], data))
    known = EARLY - 3 if "lead" in formula else EARLY
    pd.testing.assert_frame_equal(
        early.table[:known], whole.table[early.table.columns][:known], rtol=1e-7
    )
    assert np.isfinite(early.residuals).any()
    for name in ("residuals", "predictions"):
        np.testing.assert_allclose(*(getattr(r, name)[:known] for r in (early, whole)), 1e-7, 1e-9)


@pytest.mark.parametrize("formula", FORMULAS)
def test_every_function(formula):
    require_same_start(formula, window=30)


@pytest.mark.parametrize(
    "options",
    [
        {"window": 20, "expanding": True},
        {"window": 20, "min_rows": 5},
        {"window": 15, "by": "g"},
        {"window": 20, "weights": "x / mean(x)"},
    ],
)
@pytest.mark.parametrize("formula", ["y ~ scale(x)", "y ~ x + factor(floor(x / 3))"])
def test_every_kind_of_window(formula, options):
    require_same_start(formula, **options)


@pytest.mark.parametrize(
    "formula", ["y ~ scale(x) + z", "scale(y) ~ ns(x, 3)", "y ~ poly(x, 2) + offset(z - mean(z))"]
)
def test_a_window_learns_as_a_fresh_fit_of_its_rows_does(formula):
    data = drifting()
    result = bh.rolling(formula, data, window=25, errors="classical")
    for end in (24, 50, 60):
        fresh = bh.ols(formula, data[end - 24 : end + 1])
        close(result.estimates.iloc[end], column(fresh), 1e-8)
        close(result.std_errors.iloc[end], column(fresh, "std_error"), 1e-8)
        close(result.residuals[end], fresh.residuals[-1], 1e-8)
        close(result.predictions[end + 1], fresh.predict(data[end + 1 : end + 2]), 1e-8)


def test_a_lagged_transform_reads_rows_before_its_window():
    data = drifting()
    result = bh.rolling("y ~ lag(scale(x), 2)", data, window=25, time="t")
    rows = data.assign(before=data.x.shift(2))[30:55]
    scaled = (rows.before - rows.x.mean()) / rows.x.std()
    close(result.estimates.iloc[54], np.polyfit(scaled, rows.y, 1)[::-1], 1e-8)


def test_a_level_that_the_window_lacks_spoils_only_its_own_predictions():
    data = drifting()
    predictions = bh.rolling("y ~ x + g", data, window=30).predictions
    first_new = data.index[data.g.isin(["a", "d"])][0]
    assert np.isfinite(predictions[30:first_new]).all()
    assert np.isnan(predictions[first_new])


def test_levels_that_would_differ_by_window_are_refused():
    with pytest.raises(bh.BetahatError, match="other levels in each window"):
        bh.rolling("y ~ factor(round(scale(x)))", drifting(), window=30)
