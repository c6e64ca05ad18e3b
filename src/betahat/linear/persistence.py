"""The reference covariance of errors over time: an AR(1), summed over the periods that rows share."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray

_NEGLIGIBLE = 1e-9  # an autocorrelation
_LONGEST_MEMORY = 100_000  # periods; at this length a series is a random walk to any sample


@dataclass(frozen=True)
class Persistence:
    """Each error is a sum of `overlap` + 1 terms of an AR(1), and shares all but one with the next.

    Where the residuals persist less than that overlap implies, only a share of their variance does.
    """

    lag_one: float
    overlap: int = 0

    @classmethod
    def of_residuals(
        cls, observed: float, regressors: FloatArray, periods: int, overlap: int
    ) -> "Persistence":
        """From the first autocorrelation of the residuals, and of each orthonormal regressor.

        Fitting removes the errors' part along smooth regressors, which lowers the residuals'
        autocorrelation. For a constant alone, the bias below is Kendall's (1 + 3 rho) / n.
        """
        most = 1 - 1 / min(periods * (overlap + 1), _LONGEST_MEMORY)
        rho = observed
        for _ in range(4):
            rho = min(max(rho, -0.95), most)
            removed = (1 - rho**2) * np.sum(regressors / (1 - rho * regressors))
            kept = max(
                periods - np.sum((1 + rho * regressors) / (1 - rho * regressors)), periods / 2
            )
            rho = observed + float(removed / kept + 2 * rho / periods)
        return cls(min(max(rho, -0.95), most), overlap)

    def autocorrelations(self, count: int) -> FloatArray:
        """From lag 0: `count` of them, or fewer where the rest are negligible."""
        length = self.overlap + 1
        shared = 1 - np.arange(length) / length
        if self.overlap and 0 < self.lag_one <= shared[1]:
            return np.append(1.0, shared[1:] * (self.lag_one / shared[1]))[:count]
        if self.lag_one <= 0:
            length, shared = 1, np.ones(1)
        phi = self.lag_one if length == 1 else _ar_within_sum(self.lag_one, length)
        memory = np.log(_NEGLIGIBLE) / np.log(max(abs(phi), _NEGLIGIBLE))
        count = min(count, int(memory) + length + 1)
        lags = np.abs(np.arange(1 - length, count + length - 1))
        covariances = _moving_sums(_moving_sums(phi**lags, length), length)
        return covariances / covariances[0]


def _moving_sums(values: FloatArray, length: int) -> FloatArray:
    if length == 1:
        return values
    running = np.append(0.0, values.cumsum())
    return running[length:] - running[:-length]


def _ar_within_sum(lag_one: float, length: int) -> float:
    """The AR(1) coefficient whose moving sums of `length` terms have that first autocorrelation."""
    from scipy.optimize import brentq

    lags = np.arange(1, length)

    def miss(phi: float) -> float:
        variance = length + 2 * (length - lags) @ phi**lags
        return float(1 - (1 - phi**length) / variance - lag_one)

    return 0.0 if miss(0.0) >= 0 else float(brentq(miss, 0.0, 1.0))


@functools.lru_cache(maxsize=64)
def _inflation_table(periods: int, overlap: int) -> tuple[FloatArray, FloatArray]:
    """For rising persistence: the sample autocorrelation to expect, and the inflation."""
    observed, inflations = [], []
    for rho in 1 - np.geomspace(1, 2 / (periods * (overlap + 1) + 2), 40):
        correlations = Persistence(float(rho), overlap).autocorrelations(periods)
        lags = np.arange(1, correlations.size)
        of_mean = 1 + 2 * (1 - lags / periods) @ correlations[1:]
        observed.append((periods * rho - of_mean) / (periods - of_mean) - 2 * rho / periods)
        inflations.append(of_mean * (periods - 1) / (periods - of_mean))
    return np.maximum.accumulate(observed), np.array(inflations)


def mean_inflation(observed: FloatArray, periods: int, overlap: int) -> FloatArray:
    """The variance of a series' mean over its usual estimate, given its first autocorrelation."""
    if periods < 4:
        return np.ones(observed.size)
    # Unless an overlap foretells it, an autocorrelation within its own noise is not acted on.
    noise = 0.0 if overlap else 0.5 / np.sqrt(periods) * (1 - np.square(observed))
    return np.interp(observed - noise, *_inflation_table(periods, overlap))
