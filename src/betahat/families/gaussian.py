"""Outcomes of constant variance."""

import math

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.families.family import Family
from betahat.families.links import Identity


class Gaussian(Family):
    name = "gaussian"
    outcome_kind = "number"
    links = ("identity", "log")
    mean_range = (-math.inf, math.inf)
    has_dispersion = True
    support = "a number"

    def variance(self, mean: FloatArray) -> FloatArray:
        return np.ones_like(mean)

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return np.square(y - self.link.inverse(eta))

    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        return -(self.deviance(y, eta) / dispersion + np.log(2 * math.pi * dispersion)) / 2

    def weighted_log_likelihood(
        self,
        y: FloatArray,
        eta: FloatArray,
        dispersion: float,
        weights: FloatArray | None,
        trials: FloatArray | None,
    ) -> FloatArray:
        """Weights are inverse variances, as in least squares."""
        variances = dispersion if weights is None else dispersion / weights
        return -(self.deviance(y, eta) / variances + np.log(2 * math.pi * variances)) / 2

    def likelihood_dispersion(self, deviance: float, n_rows: int, total_weight: float) -> float:
        return deviance / n_rows

    def quantile(self, share: float, mean: FloatArray, variance: FloatArray) -> FloatArray:
        return mean + special.ndtri(share) * np.sqrt(variance)

    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        below = special.ndtr((y - mean) * np.sqrt(size / dispersion))
        return below, below


LEAST_SQUARES = Gaussian(Identity())
