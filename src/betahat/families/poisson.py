"""Counts whose variance is their mean."""

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.families.family import Family


class Poisson(Family):
    name = "poisson"
    outcome_kind = "count"

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return 2 * (y * (np.log(np.where(y > 0, y, 1.0)) - eta - 1) + self.link.inverse(eta))

    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        log_probability = y * eta - self.link.inverse(eta) - special.gammaln(y + 1)
        return np.where(y == np.rint(y), log_probability, np.nan)

    def gradient_hessian(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = self.link.inverse(eta)
        return mean - y, mean

    def quantile(self, share: float, mean: FloatArray, variance: FloatArray) -> FloatArray:
        """That of a negative binomial, since new counts vary at least as much as Poisson's."""
        from scipy.stats import nbinom

        variance = np.maximum(variance, mean * (1 + 1e-6))
        return nbinom.ppf(share, np.square(mean) / (variance - mean), mean / variance)

    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        count = np.rint(y * size)
        below = np.where(count > 0, special.pdtr(np.maximum(count - 1, 0), mean * size), 0.0)
        return below, special.pdtr(count, mean * size)
