"""Counts whose variance is mean + mean^2 / theta."""

import math

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.options import number_in
from betahat.families.poisson import Poisson


class NegativeBinomial(Poisson):
    """It is Poisson's where theta is infinite, and until theta is estimated."""

    name = "negative_binomial"
    parameter_name = "theta"

    @classmethod
    def checked(cls, parameter: object) -> float | None:
        return None if parameter is None else number_in("theta", parameter, 0, math.inf, "(]")

    @property
    def theta(self) -> float:
        return math.inf if self.parameter is None else self.parameter

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean + np.square(mean) / self.theta

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        if (theta := self.theta) == math.inf:
            return super().deviance(y, eta)
        mean = self.link.inverse(eta)
        # Each form of this log keeps its digits on one side of the mean.
        gap = np.abs(y - mean)
        log_ratio = np.copysign(np.log1p(gap / (theta + np.minimum(y, mean))), y - mean)
        shares = np.log1p(theta / mean) - np.log1p(theta / np.where(y > 0, y, 1.0))
        return 2 * (y * shares - theta * log_ratio)

    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        if (theta := self.theta) == math.inf:
            return super().log_likelihood(y, eta)
        ways = -np.log(y + theta) - special.betaln(y + 1, theta)
        rest = y * (eta - math.log(theta)) - (y + theta) * np.log1p(self.link.inverse(eta) / theta)
        return np.where(y == np.rint(y), ways + rest, np.nan)

    def gradient_hessian(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = self.link.inverse(eta)
        shrinkage = 1 / (1 + mean / self.theta)
        return (mean - y) * shrinkage, mean * shrinkage

    def theta_score(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """The slope of the log-likelihood in theta."""
        mean, theta = self.link.inverse(eta), self.theta
        rise = special.digamma(y + theta) - special.digamma(theta)
        return rise - np.log1p(mean / theta) + (mean - y) / (theta + mean)

    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if (theta := self.theta) == math.inf:
            return super().probabilities(y, mean, dispersion, size)
        count, share = np.rint(y * size), theta / (theta + mean)
        below = np.where(count > 0, special.betainc(theta * size, np.maximum(count, 1), share), 0.0)
        return below, special.betainc(theta * size, count + 1, share)
