"""What a model assumes of its outcome's distribution. A new family is one subclass."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.families.links import Link

OutcomeKind = Literal[
    "number", "binary", "classes", "share", "count", "positive", "nonnegative", "quantile"
]
"""What is predicted: "classes" are more than two, and a "share" is a fraction or successes in trials."""


@dataclass(frozen=True)
class Family(ABC):
    """A distribution with a link. Methods work row by row, and leave weights to the caller.

    `eta` is the linear predictor with any offset added. The offset is never taken from `y`.
    """

    link: Link
    parameter: float | None = None  # of the variance, in a family that has a `parameter_name`

    name: ClassVar[str]
    outcome_kind: ClassVar[OutcomeKind]
    links: ClassVar[tuple[str, ...]] = ("log",)  # the first is the default
    mean_range: ClassVar[tuple[float, float]] = (0.0, math.inf)
    has_dispersion: ClassVar[bool] = False  # whether the variance has a free factor
    parameter_name: ClassVar[str] = ""
    support: ClassVar[str] = "0 or more"  # the outcomes that `allows` accepts, for messages

    @classmethod
    def checked(cls, parameter: object) -> float | None:
        """The caller's value of the parameter, or its default; None if it is to be estimated."""
        return None

    @abstractmethod
    def variance(self, mean: FloatArray) -> FloatArray:
        """That of an outcome with this mean, at a dispersion of 1."""

    @abstractmethod
    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Twice the log-likelihood that each row lacks of a perfect fit's, at a dispersion of 1."""

    @abstractmethod
    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        """With every constant; NaN where the outcome has no probability, as a fraction has none."""

    def gradient_hessian(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The slope of half the deviance in `eta`, and its expected curvature, which is positive."""
        mean, slope = self.link.inverse(eta), self.link.inverse_derivative(eta)
        ratio = slope / self.variance(mean)
        return (mean - y) * ratio, slope * ratio

    @abstractmethod
    def quantile(self, share: float, mean: FloatArray, variance: FloatArray) -> FloatArray:
        """That of outcomes of this kind with these moments, which need not be the family's own."""

    @abstractmethod
    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Those of an outcome below `y`, and up to `y`, which is the mean of `size` observations."""

    def weighted_log_likelihood(
        self,
        y: FloatArray,
        eta: FloatArray,
        dispersion: float,
        weights: FloatArray | None,
        trials: FloatArray | None,
    ) -> FloatArray:
        by_row = self.log_likelihood(y, eta, dispersion)
        return by_row if weights is None else weights * by_row

    def likelihood_dispersion(self, deviance: float, n_rows: int, total_weight: float) -> float:
        """The one at which the log-likelihood is reported, as in R."""
        return deviance / total_weight if self.has_dispersion else 1.0

    def is_at_limit(self, y: FloatArray) -> BoolArray:
        """Which outcomes only an infinite linear predictor would fit best."""
        low, high = self.link.mean_range
        return np.asarray((y <= low) | (y >= high))

    def allows(self, y: FloatArray) -> BoolArray:
        """Which outcomes the family can describe."""
        low, high = self.mean_range
        return np.asarray((y >= low) & (y <= high))
