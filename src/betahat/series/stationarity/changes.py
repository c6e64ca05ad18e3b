"""Tests for a change over time: in a mean, a variance or an autocorrelation; and for clustered variance."""

import math

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest, chi2_test, no_test
from betahat.series.autocorrelation import autocorrelations, long_run_variance


def mean_shift(name: str, values: FloatArray) -> tuple[HypothesisTest, int]:
    """The CUSUM test, allowing for autocorrelation, and the first position after the likeliest change."""
    centred, count = values - values.mean(), values.size
    if np.abs(centred).max() <= 1e-12 * np.abs(values).max():
        return no_test(name, "the values do not vary"), 0
    sums = np.abs(np.cumsum(centred))
    after = min(int(sums.argmax()) + 1, count - 1)
    # A change would pass for autocorrelation, so the bandwidth comes from the two sides apart.
    apart = np.concatenate([side - side.mean() for side in np.split(centred, [after])])
    rho = min(abs(float(autocorrelations(apart, 1)[0][0])), 0.95) if apart.any() else 0.0
    # The bandwidth of Andrews (1991).
    lags = min(int(1.1447 * (4 * rho**2 / (1 - rho**2) ** 2 * count) ** (1 / 3)), count // 4)
    statistic = float(sums.max() / math.sqrt(count * long_run_variance(centred, lags)))
    return HypothesisTest(name, statistic, float(special.kolmogorov(statistic))), after


def variance_change(values: FloatArray) -> HypothesisTest:
    return mean_shift("Change in variance", np.abs(values - values.mean()))[0]


def autocorrelation_change(values: FloatArray) -> HypothesisTest:
    """On signs, so that a change in variance alone does not count."""
    signs = np.sign(values - np.median(values))
    return mean_shift("Change in autocorrelation", signs[1:] * signs[:-1])[0]


def arch_lm(values: FloatArray, lags: int | None = None) -> HypothesisTest:
    """Engle's test of whether earlier squares predict the present one."""
    lags = min(max(values.size // 10, 1), 5) if lags is None else lags
    squares = np.square((values - values.mean()) / values.std())
    # A row for each lag, and the last for the present.
    lagged = np.lib.stride_tricks.sliding_window_view(squares, count := squares.size - lags)
    if not np.ptp(lagged[-1]) > 1e-10:
        return no_test("ARCH-LM", "the squares do not vary")
    centred = lagged - lagged.mean(axis=1, keepdims=True)
    cross = centred @ centred.T
    explained = cross[-1, :-1] @ np.linalg.lstsq(cross[:-1, :-1], cross[-1, :-1])[0]
    return chi2_test("ARCH-LM", count * explained / cross[-1, -1], lags)


def level_shift(values: FloatArray) -> tuple[int, FloatArray]:
    """The first position after the shift in level that fits best, and what it leaves unexplained."""
    count, centred = values.size, values - values.mean()
    before = np.arange(1, count)
    gains = np.square(np.cumsum(centred)[:-1]) / (before * (count - before))
    edge = max(count // 20, 2)
    after = edge + int(gains[edge - 1 : count - edge].argmax())
    return after, np.concatenate([side - side.mean() for side in np.split(centred, [after])])


def innovations(values: FloatArray, lags: int = 2) -> FloatArray:
    """What an autoregression leaves."""
    windows = np.lib.stride_tricks.sliding_window_view(values - values.mean(), lags + 1)
    earlier, latest = windows[:, :-1], windows[:, -1]
    return np.asarray(latest - earlier @ np.linalg.lstsq(earlier, latest)[0])


def sd_ratio_at_change(values: FloatArray) -> tuple[float, FloatArray]:
    """The larger SD over the smaller, about the likeliest change; and the values with it undone."""
    after, _ = level_shift(np.abs(values - values.mean()))
    sides = np.split(values - values.mean(), [after])
    spreads = [max(float(np.abs(side).mean()), 1e-150) for side in sides]
    evened = np.concatenate([side / spread for side, spread in zip(sides, spreads, strict=True)])
    return max(spreads) / min(spreads), evened


def size_of_autocorrelation_change(values: FloatArray) -> float:
    """In the autocorrelation of the signs."""
    signs = np.sign(values - np.median(values))
    after, _ = level_shift(products := signs[1:] * signs[:-1])
    return abs(float(products[:after].mean() - products[after:].mean()))
