"""Sample autocorrelations and the Ljung-Box test."""

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.results import HypothesisTest, chi2_test


def autocorrelations(
    values: FloatArray, lags: int, units: IntArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Those at lags 1 and up, and the number of pairs behind each. No pair spans two units."""
    centred = values - values.mean()
    products, pairs = np.zeros(lags), np.zeros(lags)
    for lag in range(1, lags + 1):
        later, pairs[lag - 1] = centred[lag:], values.size - lag
        if units is not None:
            same = units[lag:] == units[:-lag]
            later, pairs[lag - 1] = later * same, same.sum()
        products[lag - 1] = later @ centred[:-lag]
    return products / (centred @ centred), pairs


def ljung_box(
    correlations: FloatArray, pairs: FloatArray, count: int, fitted: int = 0
) -> HypothesisTest:
    """`fitted` is the number of ARMA coefficients that the degrees of freedom must allow for."""
    usable = pairs > 0
    statistic = count * (count + 2) * float((np.square(correlations[usable]) / pairs[usable]).sum())
    return chi2_test("Ljung-Box", statistic, int(usable.sum()) - fitted)
