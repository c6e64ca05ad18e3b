"""Amounts that may be exactly zero: a Poisson number of gamma amounts, summed."""

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.options import number_in
from betahat.families.family import Family
from betahat.families.gamma import gamma_quantile
from betahat.families.links import bounded_exp

USUAL_POWER = 1.5
_MOST_AMOUNTS = 120


class Tweedie(Family):
    """The variance is the mean to a power between Poisson's 1 and gamma's 2."""

    name = "tweedie"
    outcome_kind = "nonnegative"
    has_dispersion = True
    parameter_name = "power"

    @classmethod
    def checked(cls, parameter: object) -> float:
        return USUAL_POWER if parameter is None else number_in("power", parameter, 1, 2)

    @property
    def power(self) -> float:
        return self.parameter or USUAL_POWER

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean**self.power

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        one, two = 1 - self.power, 2 - self.power
        fitted = bounded_exp(two * eta) / two - y * bounded_exp(one * eta) / one
        return 2 * (y**two / (one * two) + fitted)

    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        """The density has no closed form."""
        return np.full_like(eta, np.nan)

    def quantile(self, share: float, mean: FloatArray, variance: FloatArray) -> FloatArray:
        """With the exact chance of a zero, and a gamma distribution matched to the rest."""
        is_positive = -np.expm1(-np.square(mean) / variance / (2 - self.power))
        mean_if_positive = mean / is_positive
        square_if_positive = (variance + np.square(mean)) / is_positive
        return gamma_quantile(
            np.maximum(1 - (1 - share) / is_positive, 0.0),
            mean_if_positive,
            square_if_positive - np.square(mean_if_positive),
        )

    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """A sum over the number of amounts; where that is large, the gamma distribution."""
        rate = size * mean ** (2 - self.power) / (dispersion * (2 - self.power))
        shape = (2 - self.power) / (self.power - 1)
        scaled = y * rate * shape / mean
        up_to = np.exp(-rate)
        for count in range(1, _MOST_AMOUNTS):
            chance = np.exp(special.xlogy(count, rate) - rate - special.gammaln(count + 1))
            counted = chance > 1e-12
            up_to[counted] += chance[counted] * special.gammainc(count * shape, scaled[counted])
        as_gamma = rate * (2 - self.power)
        is_large = rate > _MOST_AMOUNTS / 2
        up_to[is_large] = special.gammainc(as_gamma, as_gamma * y / mean)[is_large]
        return np.where(y > 0, up_to, 0.0), up_to
