"""Sample autocorrelations and the Ljung-Box test."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.options import strict_options, whole_number
from betahat.core.results import HypothesisTest, Plottable, chi2_test
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.inference.over_time.long_run import newey_west_meat
from betahat.series.input import SeriesOption, read_series


def half_life(persistence: float) -> float:
    """The periods in which a shock halves, if this share of it is left after each."""
    if persistence >= 1:
        return math.inf
    return math.log(0.5) / math.log(persistence) if persistence > 0 else 0.0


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


def partial_autocorrelations(correlations: FloatArray) -> FloatArray:
    """By the Durbin-Levinson recursion."""
    partial, weights = np.empty(correlations.size), np.empty(0)
    for lag in range(correlations.size):
        before = correlations[:lag]
        partial[lag] = (correlations[lag] - weights @ before[::-1]) / (1 - weights @ before)
        weights = np.append(weights - partial[lag] * weights[::-1], partial[lag])
    return partial


def long_run_variance(values: FloatArray, lags: int) -> float:
    """Newey and West's, about zero."""
    return float(newey_west_meat(values, lags)) / values.size


@dataclass(frozen=True, eq=False, repr=False)
class Correlogram(Plottable):
    """`acf` and `pacf` start at lag 1."""

    name: str
    nobs: int
    acf: FloatArray
    pacf: FloatArray
    ljung_box: HypothesisTest
    _frames: FrameKind

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        return {"lag": np.arange(self.acf.size) + 1, "acf": self.acf, "pacf": self.pacf}

    @property
    def table(self) -> Frame:
        """A row for each lag, with acf and pacf."""
        return make_frame(self._columns(), self._frames)


@strict_options
def acf(
    series: SeriesOption, data: Data = None, *, lags: int | None = None, time: Vector = None
) -> Correlogram:
    """Autocorrelations and partial autocorrelations, with the Ljung-Box test of them all.

    Examples:
        >>> import betahat as bh
        >>> bh.acf("volume", bh.example("nile"), lags=3).acf.round(2).tolist()
        [0.5, 0.38, 0.33]
    """
    observed = read_series(series, data, time, 4)
    count = observed.values.size
    lags = (
        min(int(10 * np.log10(count)), count - 1)
        if lags is None
        else whole_number("lags", lags, 1, min(count - 1, 10_000))
    )
    correlations, pairs = autocorrelations(observed.values / np.abs(observed.values).max(), lags)
    return Correlogram(
        observed.name,
        count,
        correlations,
        partial_autocorrelations(correlations),
        ljung_box(correlations, pairs, count),
        observed.frames,
    )
