"""Link functions, which turn an outcome's mean into a linear predictor and back."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray

_LARGEST_EXPONENT = 300.0  # the square of its exponential is still finite


def bounded_exp(values: FloatArray) -> FloatArray:
    """The exponential, kept positive and finite, so that a wild step is only a bad one."""
    return np.exp(np.minimum(np.maximum(values, -_LARGEST_EXPONENT), _LARGEST_EXPONENT))


class Link(ABC):
    """Calling it gives the linear predictor, `eta`, of a mean."""

    name: ClassVar[str]
    mean_range: ClassVar[tuple[float, float]] = (0.0, math.inf)  # which no finite `eta` leaves
    has_units: ClassVar[bool] = False  # whether `eta` scales with the outcome

    @abstractmethod
    def __call__(self, mean: FloatArray) -> FloatArray: ...

    @abstractmethod
    def inverse(self, eta: FloatArray) -> FloatArray:
        """The mean."""

    @abstractmethod
    def inverse_derivative(self, eta: FloatArray) -> FloatArray:
        """The slope of the mean in the linear predictor."""


class Identity(Link):
    name = "identity"
    has_units = True
    mean_range = (-math.inf, math.inf)

    def __call__(self, mean: FloatArray) -> FloatArray:
        return mean

    def inverse(self, eta: FloatArray) -> FloatArray:
        return eta

    def inverse_derivative(self, eta: FloatArray) -> FloatArray:
        return np.ones_like(eta)


class Log(Link):
    name = "log"

    def __call__(self, mean: FloatArray) -> FloatArray:
        return np.log(mean)

    def inverse(self, eta: FloatArray) -> FloatArray:
        return bounded_exp(eta)

    def inverse_derivative(self, eta: FloatArray) -> FloatArray:
        return bounded_exp(eta)


class Reciprocal(Link):
    name = "inverse"
    has_units = True

    def __call__(self, mean: FloatArray) -> FloatArray:
        return 1 / mean

    def inverse(self, eta: FloatArray) -> FloatArray:
        """A linear predictor that is not positive stands for no mean."""
        return 1 / np.where(eta > 0, eta, np.nan)

    def inverse_derivative(self, eta: FloatArray) -> FloatArray:
        return -np.square(self.inverse(eta))


class ProbabilityLink(Link):
    """One whose inverse is a distribution function, F. Its tails keep their digits as logs."""

    mean_range = (0.0, 1.0)

    @abstractmethod
    def log_probabilities(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """log F and log(1 - F)."""

    @abstractmethod
    def log_density(self, eta: FloatArray) -> FloatArray:
        """The log of the slope of F."""

    def hazards(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The slope of F over F, and over 1 - F."""
        density, (success, failure) = self.log_density(eta), self.log_probabilities(eta)
        return bounded_exp(density - success), bounded_exp(density - failure)

    def inverse_derivative(self, eta: FloatArray) -> FloatArray:
        return np.exp(self.log_density(eta))


class Logit(ProbabilityLink):
    name = "logit"

    def __call__(self, mean: FloatArray) -> FloatArray:
        return special.logit(mean)

    def inverse(self, eta: FloatArray) -> FloatArray:
        return 1 / (1 + bounded_exp(-eta))

    def log_probabilities(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        shared = np.log1p(np.exp(-np.abs(eta)))
        return np.minimum(eta, 0.0) - shared, np.minimum(-eta, 0.0) - shared

    def log_density(self, eta: FloatArray) -> FloatArray:
        return np.add(*self.log_probabilities(eta))

    def hazards(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        odds = bounded_exp(eta)
        failure = 1 / (1 + odds)
        return failure, odds * failure


class Probit(ProbabilityLink):
    name = "probit"

    def __call__(self, mean: FloatArray) -> FloatArray:
        return special.ndtri(mean)

    def inverse(self, eta: FloatArray) -> FloatArray:
        return special.ndtr(eta)

    def log_probabilities(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return special.log_ndtr(eta), special.log_ndtr(-eta)

    def log_density(self, eta: FloatArray) -> FloatArray:
        return -(np.square(eta) + math.log(2 * math.pi)) / 2


class ComplementaryLogLog(ProbabilityLink):
    name = "cloglog"

    def __call__(self, mean: FloatArray) -> FloatArray:
        return np.log(-np.log1p(-mean))

    def inverse(self, eta: FloatArray) -> FloatArray:
        return -np.expm1(-bounded_exp(eta))

    def log_probabilities(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.log(self.inverse(eta)), -bounded_exp(eta)

    def log_density(self, eta: FloatArray) -> FloatArray:
        return eta - bounded_exp(eta)

    def hazards(self, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        rate = bounded_exp(eta)
        return rate * bounded_exp(-rate) / -np.expm1(-rate), rate


LINKS: dict[str, Link] = {
    link.name: link
    for link in (Identity(), Log(), Reciprocal(), Logit(), Probit(), ComplementaryLogLog())
}
