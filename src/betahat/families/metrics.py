"""How predictions are scored: a loss for each row, and the names of its mean.

Rows run along the last axis. For two classes, the outcome is 0 or 1 and the prediction is the
probability of 1. For more, the outcome is the class's position, and each class has a line of
probabilities. Several quantiles have a line each too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.families.family import Family
from betahat.families.gaussian import Gaussian

_LEAST_PROBABILITY = np.finfo(np.float64).eps  # so that no loss is infinite


@dataclass(frozen=True)
class Metric:
    """A smaller loss is better. Losses are averaged, compared and tested; the score is what users read.

    Attributes:
        name: The score's, as a column.
        label: The score's, in prose.
        loss_name: The loss's, in prose.
        loss: From outcomes and their predictions, one for each row.
        score: From the mean loss.
    """

    name: str
    label: str
    loss_name: str
    loss: Callable[[FloatArray, FloatArray], FloatArray]
    score: Callable[[Any], Any] = np.positive

    @property
    def more_is_better(self) -> bool:
        """Whether the score falls as the loss rises."""
        return self.score is _complement

    def losses(
        self, outcomes: FloatArray, predictions: FloatArray, weights: FloatArray | None
    ) -> FloatArray:
        """Not weighted: `weights` serve a loss that depends on the other rows."""
        return self.loss(outcomes, predictions)

    def of(
        self, outcomes: FloatArray, predictions: FloatArray, weights: FloatArray | None = None
    ) -> float:
        """The score of these rows."""
        losses = self.losses(outcomes, predictions, weights)
        return float(self.score(np.average(losses, weights=weights)))


def _root(mean_loss: Any) -> Any:
    return np.sqrt(np.maximum(mean_loss, 0))  # the end of an interval may be negative


def _complement(mean_loss: Any) -> Any:
    return 1 - mean_loss


# Amounts


def _squared_error(outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
    return np.square(predictions - outcomes)


def _absolute_error(outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
    return np.abs(predictions - outcomes)


SQUARED_ERROR = Metric("rmse", "RMSE", "squared error", _squared_error, _root)
ABSOLUTE_ERROR = Metric("mae", "MAE", "absolute error", _absolute_error)


@dataclass(frozen=True)
class _Deviance:
    family: Family

    def __call__(self, outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
        # A mean that has rounded to the end of its range would cost an infinite loss.
        low, high = self.family.mean_range
        inside = np.clip(predictions, low + np.finfo(np.float64).tiny, np.nextafter(high, low))
        return self.family.deviance(outcomes, self.family.link(inside))


def metric_of(family: Family) -> Metric:
    """The loss that a fit of this family minimises."""
    if isinstance(family, Gaussian):
        return SQUARED_ERROR
    return Metric("deviance", "mean deviance", "deviance", _Deviance(family))


@dataclass(frozen=True)
class _Pinball:
    quantiles: tuple[float, ...]

    def __call__(self, outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
        residuals, levels = np.atleast_2d(outcomes - predictions), np.array(self.quantiles)[:, None]
        return np.asarray((residuals * (levels - (residuals < 0))).mean(axis=0))


def pinball(quantiles: float | Sequence[float]) -> Metric:
    """The loss that a quantile minimises; for several, the mean of their losses."""
    levels = tuple(np.atleast_1d(quantiles).tolist())
    return Metric("pinball", "pinball loss", "pinball loss", _Pinball(levels))


# Classes


def class_lines(probabilities: FloatArray) -> FloatArray:
    """With a line for each class, even where there are two."""
    return probabilities if probabilities.ndim > 1 else np.array([1 - probabilities, probabilities])


def probability_of(classes: FloatArray, probabilities: FloatArray) -> FloatArray:
    """What each row's prediction gave to that row's class."""
    if probabilities.ndim == 1:
        return np.where(classes > 0, probabilities, 1 - probabilities)
    return probabilities[classes.astype(np.int64), np.arange(classes.size)]


def _log_loss(classes: FloatArray, probabilities: FloatArray) -> FloatArray:
    return -np.log(np.maximum(probability_of(classes, probabilities), _LEAST_PROBABILITY))


def _class_deviance(classes: FloatArray, probabilities: FloatArray) -> FloatArray:
    return 2 * _log_loss(classes, probabilities)


def _brier(classes: FloatArray, probabilities: FloatArray) -> FloatArray:
    if probabilities.ndim == 1:
        return _squared_error(classes, probabilities)
    return np.square(probabilities).sum(axis=0) - 2 * probability_of(classes, probabilities) + 1


def _misclassified(classes: FloatArray, probabilities: FloatArray) -> FloatArray:
    return (class_lines(probabilities).argmax(axis=0) != classes).astype(np.float64)


def _misranked(
    classes: FloatArray, probabilities: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """Losses whose mean is 1 less the AUC, and whose spread gives DeLong's standard error.

    For several classes, it is the mean AUC of each against the rest, without any class of one row,
    which no fit could both learn and be tested on. It is NaN for one class.
    """
    weights = np.ones(classes.size) if weights is None else weights
    lines = {1: probabilities} if probabilities.ndim == 1 else dict(enumerate(probabilities))
    by_class = []
    for position, line in lines.items():
        is_member, ranks = classes == position, np.unique(line, return_inverse=True)[1]
        if is_member.all() or is_member.sum() < min(len(lines), 2):
            continue
        members, others = (np.bincount(ranks, weights * side) for side in (is_member, ~is_member))
        # The share of its pairs with the other side that a row has in the wrong order. Ties are half.
        others_above = 1 - (np.cumsum(others) - others / 2) / others.sum()
        members_below = (np.cumsum(members) - members / 2) / members.sum()
        wrong = np.where(is_member, others_above[ranks], members_below[ranks])
        mean = members @ others_above / members.sum()
        shares = np.where(is_member, members.sum(), others.sum()) / weights.sum()
        by_class.append(mean + (wrong - mean) / shares)
    return np.mean(by_class, axis=0) if by_class else np.full(classes.size, np.nan)


class _Ranking(Metric):
    def losses(
        self, outcomes: FloatArray, predictions: FloatArray, weights: FloatArray | None
    ) -> FloatArray:
        return _misranked(outcomes, predictions, weights)


LOG_LOSS = Metric("log_loss", "log loss", "log loss", _log_loss)
BRIER = Metric("brier", "Brier score", "squared error of the probabilities", _brier)
ACCURACY = Metric("accuracy", "accuracy", "error rate", _misclassified, _complement)
AUC = _Ranking("auc", "AUC", "share of misranked pairs", _misranked, _complement)
CLASS_DEVIANCE = Metric("deviance", "mean deviance", "deviance", _class_deviance)
CLASS_METRICS = (LOG_LOSS, BRIER, AUC, ACCURACY)
