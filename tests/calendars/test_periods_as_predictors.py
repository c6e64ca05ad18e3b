import warnings

import numpy as np
import pandas as pd
import pytest
from support import close, wave

import betahat as bh

QUARTERS = pd.period_range("2010Q2", periods=40, freq="Q")
MONTHS = pd.period_range("1871-01", periods=40, freq="M")


@pytest.mark.parametrize(
    ("periods", "per_year"),
    [
        (10 * QUARTERS.year + QUARTERS.quarter, 4),
        (QUARTERS.year + QUARTERS.quarter / 10, 4),
        (QUARTERS.strftime("%YQ%q"), 4),
        (100 * MONTHS.year + MONTHS.month, 12),
        (MONTHS.year + MONTHS.month / 100, 12),
        ([f"{year}-{(year + 1) % 100:02}" for year in range(1980, 2020)], 1),
    ],
)
def test_the_doubts_advice_gives_the_even_trend(periods, per_year):
    data = wave().assign(when=periods)
    with pytest.warns(bh.BetahatWarning, match=rf"write years\(when, {per_year}\)"):
        doubted = bh.ridge("y ~ when", data, penalty=1)
    assert any("periods" in note for note in doubted._sample.notes)
    model = bh.ols(f"y ~ years(when, {per_year})", data)
    line = np.polyfit(data.i / per_year, data.y, 1)
    close(model.coefficients["estimate"][1], line[0])
    close(model.predict(data[-1:]), np.polyval(line, [39 / per_year]))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1980, 2020),
        1980 + np.arange(40) / 12,
        np.random.default_rng(0).uniform(1900, 2000, 40).round(2),
        20191 + np.arange(40),
        np.tile(QUARTERS[:10].strftime("%YQ%q"), 4),
    ],
    ids=["years", "decimal years", "prices", "ids", "time effects"],
)
def test_other_predictors_raise_no_doubt(values):
    with warnings.catch_warnings(action="error"):
        assert not bh.ols("y ~ x + when", wave().assign(when=values))._sample.notes
