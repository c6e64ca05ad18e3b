import numpy as np
import pandas as pd
import pytest
from support import close, column, printed, wave

import betahat as bh


def test_windows_are_independent():
    def slopes(name, rows, value):
        data = wave(100)
        data.loc[rows, name] = value
        return bh.rolling("y ~ x", data, window=20).estimates["x"]

    printed(slopes("x", [10], 1e9)[[30, 99]], (2.022906, 2.028426))
    assert list(np.flatnonzero(slopes("x", range(30, 60), 0.3)[19:].isna()) + 19) == list(
        range(49, 60)
    )
    assert np.isnan(slopes("y", range(30, 47), np.nan)[46])


@pytest.mark.parametrize(
    "formula", ["y ~ x + big", "y ~ 0 + x + z", "y ~ x + near + z", "y ~ x + z + I(x + z)"]
)
@pytest.mark.parametrize("expanding", [False, True])
def test_every_window_equals_a_fresh_fit(formula, expanding):
    data = wave(150).assign(
        big=lambda d: 1.7e9 + d.i,
        near=lambda d: d.x + 1e-5 * np.cos(d.i**2),
        w=lambda d: 1 + d.i % 3,
    )
    data.loc[[40, 41, 90], "x"], data.loc[30, "y"] = np.nan, 1e6
    result = bh.rolling(formula, data, window=25, weights="w", expanding=expanding)
    for end in range(24, 149, 5):
        fresh = bh.ols(formula, data[0 if expanding else end - 24 : end + 1], weights="w")
        close(result.estimates.iloc[end], column(fresh), 1e-6)
        close(result.std_errors.iloc[end], column(fresh, "std_error"), 1e-6)
        close(result.stats.iloc[end], [fresh.stats.sigma, fresh.stats.r2, fresh.stats.nobs], 1e-6)
        close(result.residuals[end], fresh.residuals[-1], 1e-5, 1e-5)
        if not fresh.aliased:
            close(result.predictions[end + 1], fresh.predict(data[end + 1 : end + 2]), 1e-5, 1e-5)
    assert result.estimates[:24].isna().all(axis=None)


def test_groups_outcomes_and_calendar_windows_in_any_order():
    days = pd.bdate_range("2020-01-01", periods=30_000 // 4)
    data = wave(30_000).assign(day=np.repeat(days, 4)).sample(frac=1, random_state=0)
    result = bh.rolling("cbind(y, e) - z ~ x", data, window="3mo", time="day", by="g")
    for label in (400, 15_001, 29_999):
        end = data.loc[label]
        rows = data[
            (data.g == end.g)
            & (data.day <= end.day)
            & (data.day > end.day - pd.DateOffset(months=3))
        ]
        close(result["e"].estimates.loc[label], column(bh.ols("e - z ~ x", rows)), 1e-8)
    assert len(result.estimates) == 60_000


def test_a_window_that_never_fills_is_explained():
    with pytest.raises(bh.BetahatError, match="No window"):
        bh.rolling("y ~ x", wave(), window=60)
