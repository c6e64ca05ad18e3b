"""How well predictions fit, from sums that merge across parts."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged


@tagged("FitStats")
@dataclass(frozen=True)
class FitStats:
    """In-sample fit. With weights, sums of squares are weighted."""

    nobs: int
    rmse: float
    r2: float


def error_sums(errors: FloatArray, centred: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Over the rows whose error is not NaN: their count and weight, and three weighted sums.

    `centred` is the outcome less any value near its mean, the same for every part.
    """
    is_scored = ~np.isnan(errors)
    counted = is_scored * (1.0 if weights is None else weights)
    columns = (np.square(np.where(is_scored, errors, 0.0)), centred, np.square(centred))
    return np.array([is_scored.sum(), counted.sum(), *(counted @ column for column in columns)])


def stats_of(sums: FloatArray) -> FitStats:
    if not sums[0]:
        return FitStats(0, np.nan, np.nan)
    mse, mean, square = map(float, sums[2:] / sums[1])
    variance = square - mean**2
    r2 = 1 - mse / variance if variance > 1e-13 * square else np.nan
    return FitStats(int(sums[0]), mse**0.5, r2)
