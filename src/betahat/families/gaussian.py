"""Outcomes of constant variance."""

import math

import numpy as np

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


LEAST_SQUARES = Gaussian(Identity())
