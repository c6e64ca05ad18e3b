"""How predictions are scored: a loss for each row, and the names of its mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.families.family import Family
from betahat.families.gaussian import Gaussian


@dataclass(frozen=True)
class Metric:
    """Less is better. Losses are averaged, compared and tested; the score is what users read.

    Attributes:
        name: The score's, as a column.
        label: The score's, in prose.
        loss_name: The loss's, in prose.
        loss: From outcomes and predictions of their means, one for each row.
        score: From the mean loss.
    """

    name: str
    label: str
    loss_name: str
    loss: Callable[[FloatArray, FloatArray], FloatArray]
    score: Callable[[Any], Any]


def _squared_error(outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
    return np.square(predictions - outcomes)


def _root(mean_loss: Any) -> Any:
    return np.sqrt(np.maximum(mean_loss, 0))  # the end of an interval may be negative


SQUARED_ERROR = Metric("rmse", "RMSE", "squared error", _squared_error, _root)


@dataclass(frozen=True)
class _Deviance:
    family: Family

    def __call__(self, outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
        # A mean that has rounded to the end of its range would cost an infinite loss.
        low, high = self.family.mean_range
        inside = np.clip(predictions, low + np.finfo(np.float64).tiny, np.nextafter(high, low))
        return self.family.deviance(outcomes, self.family.link(inside))


def _class_deviance(classes: FloatArray, probabilities: FloatArray) -> FloatArray:
    chances = probabilities[classes.astype(np.int64), np.arange(classes.size)]
    return -2 * np.log(np.maximum(chances, np.finfo(np.float64).tiny))


CLASS_DEVIANCE = Metric("deviance", "mean deviance", "deviance", _class_deviance, np.positive)
"""For each row's position among several classes, and a line of probabilities for each class."""


def metric_of(family: Family) -> Metric:
    """The loss that a fit of this family minimises."""
    if isinstance(family, Gaussian):
        return SQUARED_ERROR
    return Metric("deviance", "mean deviance", "deviance", _Deviance(family), np.positive)
