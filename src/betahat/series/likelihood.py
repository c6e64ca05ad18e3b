"""Judging a model of one series: by its likelihood, and by its residuals."""

from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest
from betahat.inference.normality import jarque_bera
from betahat.series.autocorrelation import autocorrelations, ljung_box
from betahat.series.stationarity.changes import arch_lm


def aicc(loglik: float, n_parameters: int, nobs: int) -> float:
    return 2 * n_parameters * nobs / (nobs - n_parameters - 1) - 2 * loglik


def akaike_weights(criteria: Sequence[float]) -> FloatArray:
    weights = np.exp((min(criteria) - np.array(criteria)) / 2)
    return np.asarray(weights / weights.sum())


def likely_shares(criteria: Sequence[float], least: float) -> FloatArray:
    """Among those whose Akaike weights reach `least`, which come first in sorted `criteria`."""
    shares = akaike_weights(criteria)
    shares = shares[shares >= least]
    return np.asarray(shares / shares.sum())


def residual_tests(residuals: FloatArray, period: int, fitted: int) -> dict[str, HypothesisTest]:
    """`fitted` counts the parameters that shape their autocorrelation."""
    lags = min(
        max(min(2 * period if period > 1 else 10, residuals.size // 5), fitted + 3),
        residuals.size - 1,
    )
    scaled = residuals / np.abs(residuals).max()
    return {
        "ljung_box": ljung_box(*autocorrelations(scaled, lags), scaled.size, fitted),
        "arch_lm": arch_lm(scaled),
        "jarque_bera": jarque_bera(scaled)[0],
    }
