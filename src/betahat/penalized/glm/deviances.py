"""One face for a family's deviance and for that of several classes.

Linear predictors and targets have a line each, and rows run along the last axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.families.family import Family

_CANONICAL = (("binomial", "logit"), ("poisson", "log"))
_DIFFERENCE = 1e-5


class Derivatives(NamedTuple):
    """Half of each row's deviance, with its slope and curvature in the linear predictors.

    For several classes `curvature` holds the probabilities, p, and the Hessian is diag(p) - pp'.
    """

    value: FloatArray
    gradient: FloatArray
    curvature: FloatArray


@dataclass(frozen=True)
class FamilyDeviance:
    family: Family

    n_lines = 1

    def targets(self, y: FloatArray) -> FloatArray:
        return y[None]

    def predictors(self, means: FloatArray) -> FloatArray:
        return self.family.link(means)

    def means(self, eta: FloatArray) -> FloatArray:
        return self.family.link.inverse(eta[0])

    def is_at_limit(self, means: FloatArray) -> BoolArray:
        return self.family.is_at_limit(means)

    def derivatives(self, targets: FloatArray, eta: FloatArray) -> Derivatives:
        family = self.family
        gradient, curvature = family.gradient_hessian(targets, eta)
        if (family.name, family.link.name) not in _CANONICAL:
            # A shrunken fit is biased, so the expected curvature is not near the observed one.
            below, above = (
                family.gradient_hessian(targets, eta + step)[0]
                for step in (-_DIFFERENCE, _DIFFERENCE)
            )
            curvature = np.maximum((above - below) / (2 * _DIFFERENCE), 1e-6 * curvature)
        return Derivatives(family.deviance(targets, eta)[0] / 2, gradient, curvature)


@dataclass(frozen=True)
class SoftmaxDeviance:
    """Every class has a linear predictor, so that the penalty favours none as the reference."""

    n_lines: int

    def targets(self, y: FloatArray) -> FloatArray:
        return np.equal(y, np.arange(self.n_lines)[:, None]).astype(np.float64)

    def predictors(self, means: FloatArray) -> FloatArray:
        return np.asarray(np.log(means) - np.log(means).mean())

    def means(self, eta: FloatArray) -> FloatArray:
        return np.asarray(special.softmax(eta, axis=0))

    def is_at_limit(self, means: FloatArray) -> BoolArray:
        return means <= 0

    def derivatives(self, targets: FloatArray, eta: FloatArray) -> Derivatives:
        logs = special.log_softmax(eta, axis=0)
        probabilities = np.exp(logs)
        return Derivatives(-(targets * logs).sum(axis=0), probabilities - targets, probabilities)


Deviance = FamilyDeviance | SoftmaxDeviance
