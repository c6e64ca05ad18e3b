"""Positive amounts whose standard deviation is proportional to their mean."""

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.families.family import Family


def gamma_quantile(share: FloatArray | float, mean: FloatArray, variance: FloatArray) -> FloatArray:
    return special.gammaincinv(np.square(mean) / variance, share) * variance / mean


class Gamma(Family):
    name = "gamma"
    outcome_kind = "positive"
    links = ("log", "inverse", "identity")
    has_dispersion = True
    support = "above 0 (the tweedie family allows zeros)"

    def variance(self, mean: FloatArray) -> FloatArray:
        return np.square(mean)

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        ratio = y / self.link.inverse(eta)
        return 2 * (ratio - 1 - np.log(ratio))

    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        shape = 1 / dispersion
        scaled = shape * y / self.link.inverse(eta)
        return shape * np.log(scaled) - scaled - np.log(y) - special.gammaln(shape)

    def quantile(self, share: float, mean: FloatArray, variance: FloatArray) -> FloatArray:
        return gamma_quantile(share, mean, variance)

    def allows(self, y: FloatArray) -> BoolArray:
        return y > 0

    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        shape = size / dispersion
        below = special.gammainc(shape, shape * y / mean)
        return below, below
