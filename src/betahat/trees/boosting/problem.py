"""What boosting is to predict: the outcome in standard units, with its weights and offsets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.families.links import bounded_exp
from betahat.families.losses import Deviance, LogLoss, Loss
from betahat.trees.binning.bin_mapper import CodedRows
from betahat.trees.engine.kernels.booster import TRAINING, UNUSED, VALIDATION
from betahat.trees.engine.workspace import average_weight, integer_weights
from betahat.trees.network import Network

LARGEST_STEP = 1.0  # on the scale of a link
_MOST_NEWTON_STEPS = 50


class _TrainingOutcome(NamedTuple):
    problem: "Problem"
    is_training: BoolArray

    @property
    def n_rows(self) -> int:
        return self.problem.network.n_rows

    def mean_of(self, values: FloatArray) -> float:
        return self.problem.network.mean(values, self.problem.weights, self.is_training)

    def mean(self) -> float:
        return self.mean_of(self.problem.outcome)

    def share(self, value: float) -> float:
        network, weights = self.problem.network, self.problem.weights
        matches = self.is_training & (self.problem.outcome == value)
        return network.sum_weights(weights, matches) / network.sum_weights(
            weights, self.is_training
        )

    def quantile(self, level: float) -> float:
        outcome, weights = self.problem.outcome, self.problem.weights
        return self.problem.network.quantile(outcome, weights, self.is_training, level)


@dataclass(frozen=True, eq=False)
class Problem:
    """The model's raw prediction is `centre` plus `spread` times the one that is boosted here."""

    loss: Loss
    network: Network
    outcome: FloatArray  # divided by `scale`
    weights: IntArray | None
    offsets: FloatArray | None
    hessian_unit: float
    centre: float
    scale: float

    @classmethod
    def of(cls, coded: CodedRows, loss: Loss, network: Network) -> "Problem":
        """It overwrites the outcome in `coded`."""
        outcome, centre, scale = coded.outcome, 0.0, 1.0
        weights, hessian_unit = None, average_weight(network) if loss.has_link else 1.0
        if coded.weights.size:
            weights, hessian_unit = integer_weights(coded.weights, network)
        if not loss.has_link:
            # Standard units keep the sums in range; the median is not dragged off by an outlier.
            centre = float(np.median(network.gathered(outcome, network.spaced(1000))))
            outcome -= centre
            scale = network.largest_size(outcome) or 1.0
            outcome /= scale
        elif isinstance(loss, Deviance):
            # With a mean of 1 the Hessians average about 1, so the L2 penalty is a number of rows.
            largest = network.largest_size(outcome) or 1.0
            outcome /= largest
            mean = network.mean(outcome, weights, np.ones(outcome.size, bool)) or 1.0
            outcome /= mean
            scale = largest * mean
            centre = float(np.log(scale))
        offsets = coded.offsets if coded.offsets.size else None
        return cls(loss, network, outcome, weights, offsets, hessian_unit, centre, scale)

    @property
    def spread(self) -> float:
        return 1.0 if self.loss.has_link else self.scale

    def reported(self, mean_loss: FloatArray) -> FloatArray:
        """A mean loss in the outcome's units."""
        return self.loss.unit(self.scale) * self.loss.reported(mean_loss)

    def residuals(self, base: FloatArray, rows: IntArray | slice = slice(None)) -> FloatArray:
        """Before any tree. There is a line for each of `base`."""
        outcome = self.outcome[rows]
        if not self.loss.has_link:
            return outcome - base[:, None]
        residuals = np.repeat(-base[:, None], outcome.size, axis=1)
        if self.offsets is not None:
            residuals -= self.offsets[rows]
        return residuals

    def baseline(self, is_training: BoolArray) -> FloatArray:
        """The best constant for each output. With offsets, Newton's method finds it."""
        training = _TrainingOutcome(self, is_training)
        base = np.array(self.loss.baseline(training), ndmin=1)
        if self.offsets is None:
            return base
        base -= training.mean_of(self.offsets)
        for _ in range(_MOST_NEWTON_STEPS):
            derivatives = self.loss.kernel(self.loss.parameter, self.outcome, self.residuals(base))
            gradient, hessian = map(training.mean_of, derivatives[:2])
            step = np.clip(gradient / max(hessian, 1e-12), -LARGEST_STEP, LARGEST_STEP)
            base += step
            if abs(step) < 1e-6:
                break
        return base

    def dispersion(self) -> float | None:
        """Under a link, the gradients' variance over their Hessian, before any tree."""
        if not self.loss.has_link:
            return None
        if isinstance(self.loss, LogLoss):
            return 1.0
        everyone = _TrainingOutcome(self, np.ones(self.outcome.size, bool))
        residuals = self.residuals(self.baseline(everyone.is_training))
        gradients, hessians, _ = self.loss.kernel(self.loss.parameter, self.outcome, residuals)
        return everyone.mean_of(np.square(gradients)) / max(everyone.mean_of(hessians), 1e-12)

    def balancing_shift(self, outcome: FloatArray, raw: FloatArray, weights: FloatArray) -> float:
        """What brings these rows' mean prediction to their mean outcome, under a link.

        Trees overfit the many small outcomes of a skewed amount, so new totals would fall short.
        """
        link = self.loss.family.link
        means = self.network.sum(np.array([outcome, link.inverse(raw)]) @ weights)
        if self.loss.family.is_at_limit(means).any():
            return 0.0
        return float(np.subtract(*link(means)))

    def testable(self, roles: Array) -> Array | None:
        """Less the held-out rows of any class that the training rows lack; None if that is all.

        No tree could predict those, and their losses would drown the others'.
        """
        if not isinstance(self.loss, LogLoss):
            return roles
        classes, n_classes = np.rint(self.outcome).astype(np.int16), max(self.loss.n_outputs, 2)
        trained, tested = (
            self.network.sum(np.bincount(classes[roles == role], minlength=n_classes))
            for role in (TRAINING, VALIDATION)
        )
        if trained.all():
            return roles
        if not tested[trained > 0].any():
            return None
        return np.where(trained[classes] > 0, roles, UNUSED).astype(np.uint8)


def as_rates(coded: CodedRows, loss: Loss) -> CodedRows:
    """For target encoding: under a log link, an offset is the log of each row's exposure."""
    if not coded.offsets.size or not isinstance(loss, Deviance):
        return coded
    exposures = bounded_exp(coded.offsets)
    weights = exposures ** (2 - loss.parameter) * (coded.weights if coded.weights.size else 1.0)
    return coded._replace(outcome=coded.outcome / exposures, weights=weights)
