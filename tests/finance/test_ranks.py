import numpy as np
import pandas as pd
import pytest

from betahat.core.ranks import group_ranks, row_ranks
from betahat.data.column import rank_values

RNG = np.random.default_rng(0)
VALUES = {
    "distinct": RNG.normal(size=3000),
    "tied": RNG.integers(-2, 3, 3000) * RNG.choice([-1.0, 1.0], 3000),
    "apart in the last bits": RNG.choice([-1, 1], 3000) * (1 + RNG.integers(0, 40, 3000) * 2e-16),
    "extreme": RNG.choice([np.nan, np.inf, -np.inf, 1.7e308, -1.7e308, 5e-324, 0.0], 3000),
}


@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_ranks_are_those_of_pandas(values):
    codes = np.random.default_rng(1).geometric(0.05, values.size)
    expected = pd.Series(values).groupby(codes).rank()
    np.testing.assert_array_equal(group_ranks(values, codes), expected)
    matrix = values.reshape(100, 30).T
    np.testing.assert_array_equal(row_ranks(matrix), pd.DataFrame(matrix).rank(axis=1))


@pytest.mark.parametrize("stray", [0, 1])
def test_dates_are_numbered_in_order(stray):
    ticks = np.random.default_rng(0).integers(-50, 50, 5000) * 86_400_000_000 + 7
    ticks[1] += stray
    dates = ticks.view("datetime64[us]")
    for found, expected in zip(
        rank_values(dates), np.unique(dates, return_inverse=True), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
