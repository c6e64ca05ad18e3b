"""Models that classify by votes, and the calibration that turns votes into probabilities.

Votes and probabilities have a line for each class, even where there are two.
"""

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes, sample_of
from betahat.core.caller import option
from betahat.core.errors import FormulaError
from betahat.core.tags import tagged
from betahat.core.threads import single_threaded_blas
from betahat.design.response import Accepted
from betahat.design.rows import Rows
from betahat.model.class_limits import require_plausible_classes
from betahat.model.exposure import warn_of_added_exposure

NUMBERS_OR_LABELS: Accepted = ("number", "labels")
_CALIBRATION_ROWS = 8_000
# Normal priors for the logs of the power and the smoothing, and for each bias: they hold a
# calibration on few rows near the votes themselves.
_PRIOR_MEANS, _PRIOR_SDS = (0.0, math.log(0.03), 0.0), (0.5, 2.0, 0.5)
_BOUNDS = (-3.0, 2.0), (-10.0, 7.0), (-20.0, 20.0)


def check_outcome(rows: Rows) -> None:
    """Refuse classes that votes cannot serve, and warn of counts that means cannot."""
    plan, classes = rows.blueprint, rows.blueprint.outcome.classes
    if classes and plan.offsets:
        raise FormulaError(
            f"offset() cannot be added to the votes for the classes of {plan.response}. Make it a"
            " predictor, or use glm or boost."
        )
    require_plausible_classes(rows)
    warn_of_added_exposure(rows, f"use boost with {option('loss', 'poisson')}")


def as_predictions(probabilities: FloatArray) -> FloatArray:
    """As metrics and users take them: of two classes, only the second's."""
    return probabilities[1] if len(probabilities) == 2 else probabilities


def as_predictors(probabilities: FloatArray) -> FloatArray:
    """As a `Classifier` takes them: the log odds, or the logs."""
    logs = np.log(probabilities)
    return logs[1] - logs[0] if len(logs) == 2 else logs


def calibration_rows(
    classes: FloatArray, weights: FloatArray, most: int = _CALIBRATION_ROWS
) -> tuple[IntArray, FloatArray]:
    """Enough rows of each class, and the weights with which they stand for all the rows."""
    if classes.size <= most:
        return np.arange(classes.size), weights
    labels = classes.astype(np.int16)
    counts = np.bincount(labels)
    by_class = np.split(np.argsort(labels, kind="stable"), np.cumsum(counts)[:-1])
    each = most // counts.size
    rows = np.sort(np.concatenate([some[sample_of(some.size, each)] for some in by_class]))
    return rows, weights[rows] * np.maximum(counts / each, 1)[labels[rows]]


@tagged("VoteCalibration")
@dataclass(frozen=True, eq=False)
class VoteCalibration:
    """A class's probability is in proportion to exp(bias) (its share of the votes + added) ^ power.

    `added` is a share of each class's frequency, and draws noisy votes toward that. A power over 1
    sharpens timid ones. Last, `floor` is spread evenly: no data rule out one surprise in their number.
    """

    added: FloatArray
    power: float
    biases: FloatArray
    floor: float

    @classmethod
    def of(cls, votes: FloatArray, classes: FloatArray, weights: FloatArray) -> "VoteCalibration":
        """By the log loss of votes that did not see their rows. Those with NaN are left out."""
        from scipy import optimize

        has_votes, n_classes = ~np.isnan(votes[0]), len(votes)
        votes, weights = np.ascontiguousarray(votes[:, has_votes]), weights[has_votes]
        labels, total = classes[has_votes].astype(np.int64), float(weights.sum())
        observed = labels * labels.size + np.arange(labels.size)
        frequencies = (np.bincount(labels, weights, n_classes) + 0.5) / (total + n_classes / 2)
        floor, counts = 1 / (total + 2), [1, 1, n_classes]
        means, sds = np.repeat(_PRIOR_MEANS, counts), np.repeat(_PRIOR_SDS, counts)

        def at(point: FloatArray) -> "VoteCalibration":
            return cls(math.exp(point[1]) * frequencies, math.exp(point[0]), point[2:], floor)

        def loss_and_gradient(point: FloatArray) -> tuple[float, FloatArray]:
            trial = at(point)
            smoothed = votes + trial.added[:, None]
            logs = np.log(smoothed)
            shares = np.exp(trial.power * logs + trial.biases[:, None])
            shares /= shares.sum(axis=0)
            earned = (1 - floor) * shares.take(observed)
            chances = earned + floor / n_classes
            shares.ravel()[observed] -= 1
            slopes = shares * (weights * earned / chances)  # of the loss, in each exponent
            by_power, by_smoothing = (slopes * logs).sum(), trial.added @ (slopes / smoothed).sum(1)
            gradient = [trial.power * by_power, trial.power * by_smoothing, *slopes.sum(axis=1)]
            gaps = (point - means) / sds
            loss = gaps @ gaps / 2 - weights @ np.log(chances)
            return loss * floor, (gradient + gaps / sds) * floor

        with single_threaded_blas():  # whose threads would take longer to wake than to work
            found = optimize.minimize(
                loss_and_gradient,
                means,
                jac=True,
                method="L-BFGS-B",
                bounds=np.repeat(_BOUNDS, counts, axis=0),
                options={"maxiter": 60, "ftol": 1e-7, "gtol": floor / 20},
            )
        return at(found.x)

    def _strengths(self, votes: FloatArray) -> FloatArray:
        return np.exp(self.power * np.log(votes + self.added[:, None]) + self.biases[:, None])

    def __call__(self, votes: FloatArray) -> FloatArray:
        strengths = self._strengths(votes)
        return strengths * ((1 - self.floor) / strengths.sum(axis=0)) + self.floor / len(votes)

    def carried(self, baseline: FloatArray, parts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """From parts that add to `baseline` to make the votes, to those that make the probabilities.

        `parts` goes by feature, class and row. Each is scaled by the slope of the chord from the
        baseline to its row, so the sums are exact.
        """
        start, change = baseline[:, None], parts.sum(axis=0)
        before, after = self._strengths(start), self._strengths(np.maximum(start + change, 0))
        tangents = self.power * before / (start + self.added[:, None])
        is_short = np.abs(change) < 1e-9
        moved = parts * np.where(is_short, tangents, (after - before) / (change + is_short))
        moved -= before / before.sum() * moved.sum(axis=1, keepdims=True)
        return self(start)[:, 0], moved * ((1 - self.floor) / after.sum(axis=0))

    def validate(self, n_classes: int) -> None:
        require_shapes((self.added, (n_classes,)), (self.biases, (n_classes,)))
