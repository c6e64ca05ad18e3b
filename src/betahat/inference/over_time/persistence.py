"""The reference covariance of errors over time: an AR(1), summed over the periods that rows share."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged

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
def _table(periods: int, overlap: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For rising autocorrelations: what a sample shows of each, and how it inflates a mean's variance."""
    rhos = 1 - np.geomspace(1, 4 / (periods * (overlap + 1) + 4), 40)
    observed, inflations = [], []
    for rho in rhos:
        correlations = Persistence(float(rho), overlap).autocorrelations(periods)
        lags = np.arange(1, correlations.size)
        of_mean = 1 + 2 * (1 - lags / periods) @ correlations[1:]
        observed.append((periods * rho - of_mean) / (periods - of_mean) - 2 * rho / periods)
        inflations.append(of_mean * (periods - 1) / (periods - of_mean))
    return rhos, np.maximum.accumulate(observed), np.array(inflations)


@tagged("Autocorrelation")
@dataclass(frozen=True, eq=False)
class Autocorrelation:
    """The first autocorrelation of any combination of several series."""

    squares: FloatArray
    lagged: FloatArray

    @classmethod
    def of(cls, series: FloatArray) -> "Autocorrelation":
        """`series` has a row for each period."""
        centred = series - series.mean(axis=0)
        return cls(centred.T @ centred, centred[:-1].T @ centred[1:])

    def along(self, contrasts: FloatArray, floor: float = 0.0) -> FloatArray:
        """Zero where a combination of unit length has no more than `floor` as its sum of squares."""
        squares, lagged = (
            ((contrasts @ cross_products) * contrasts).sum(axis=1)
            for cross_products in vars(self).values()
        )
        varies = squares > floor * np.square(contrasts).sum(axis=1)
        return np.divide(lagged, squares, out=np.zeros(squares.size), where=varies)


@tagged("CommonShocks")
@dataclass(frozen=True, eq=False)
class CommonShocks:
    """How the shocks that a panel's units share persist from one period to the next."""

    scores: Autocorrelation
    regressors: Autocorrelation
    residuals: float
    periods: int
    overlap: int

    @classmethod
    def of(cls, scores: FloatArray, totals: FloatArray, rss: float, overlap: int) -> "CommonShocks":
        """From each period's sums: of the scores; and of the orthonormal columns and the residuals."""
        residuals = Autocorrelation.of(totals[:, -1:]).along(np.ones((1, 1)), _NEGLIGIBLE * rss)
        regressors = Autocorrelation.of(totals[:, :-1])
        return cls(
            Autocorrelation.of(scores), regressors, float(residuals[0]), len(scores), overlap
        )

    def inflation(self, contrasts: FloatArray) -> FloatArray:
        """By how much they count for more than independent shocks would."""
        if self.periods < 4:
            return np.ones(len(contrasts))
        rhos, expected, inflations = _table(self.periods, self.overlap)
        observed = self.scores.along(contrasts)
        if not self.overlap:  # unless that foretells it, what lies within its own noise is ignored
            observed -= (1 - np.square(observed)) / np.sqrt(self.periods)
        # Where the periods' means drive the scores, the product of their own is the surer estimate.
        of_regressor = np.interp(self.regressors.along(contrasts, _NEGLIGIBLE), expected, rhos)
        product = of_regressor * np.interp(self.residuals, expected, rhos)
        return np.interp(np.maximum(np.interp(observed, expected, rhos), product), rhos, inflations)
