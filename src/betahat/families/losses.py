"""What boosting minimises. A new loss is one subclass, its gradient kernel and an entry in `LOSSES`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.families.kernels import gradients
from betahat.families.kernels.callback import GradientKernel


class TrainingOutcome(Protocol):
    """Weighted summaries of the training rows' outcome, wherever those rows are."""

    def mean(self) -> float: ...

    def quantile(self, level: float) -> float: ...


@dataclass(frozen=True)
class Loss(ABC):
    """Trees add up to a *raw prediction*, and `inverse_link` turns that into a prediction."""

    parameter: float = 0.0  # passed to the kernel

    name: ClassVar[str]
    metric_label: ClassVar[str]  # what `reported` gives
    kernel: ClassVar[GradientKernel]
    # Whether the kernel writes Hessians. If not, they are all 1.
    has_hessian: ClassVar[bool] = False
    # Whether it depends on the residual alone, so that the outcome's origin and units are free.
    is_of_residuals: ClassVar[bool] = True
    # Whether the negative gradient is the residual, so that histograms can be carried between trees.
    gradient_is_residual: ClassVar[bool] = False
    # Whether `parameter` is in units of each round's median absolute residual.
    parameter_is_relative: ClassVar[bool] = False

    @abstractmethod
    def baseline(self, outcome: TrainingOutcome) -> float:
        """The raw prediction before the first tree."""

    @property
    def label(self) -> str:
        return self.name

    @property
    def leaf_quantile(self) -> float | None:
        """The quantile of its residuals that is a leaf's best step; None for Newton's step."""
        return None

    def inverse_link(self, raw: FloatArray) -> FloatArray:
        return raw

    def row_losses(self, outcome: FloatArray, residuals: FloatArray) -> FloatArray:
        return self.kernel.row_losses(self.parameter, outcome, residuals)

    def reported(self, mean_loss: FloatArray) -> FloatArray:
        """The `metric_label`, from the mean of the rows' losses."""
        return mean_loss


@dataclass(frozen=True)
class SquaredError(Loss):
    name, metric_label, kernel = "squared", "RMSE", gradients.squared
    gradient_is_residual = True

    def baseline(self, outcome: TrainingOutcome) -> float:
        return outcome.mean()

    def reported(self, mean_loss: FloatArray) -> FloatArray:
        return np.sqrt(mean_loss)


@dataclass(frozen=True)
class Pinball(Loss):
    parameter: float = 0.5  # the quantile

    name, metric_label, kernel = "quantile", "pinball loss", gradients.pinball

    def baseline(self, outcome: TrainingOutcome) -> float:
        return outcome.quantile(self.parameter)

    @property
    def label(self) -> str:
        return f"quantile {self.parameter:g}"

    @property
    def leaf_quantile(self) -> float:
        return self.parameter


@dataclass(frozen=True)
class AbsoluteError(Pinball):
    """Twice the pinball loss of the median."""

    name, metric_label = "absolute", "mean absolute error"

    @property
    def label(self) -> str:
        return self.name

    def reported(self, mean_loss: FloatArray) -> FloatArray:
        return 2 * mean_loss


@dataclass(frozen=True)
class Huber(Loss):
    # Two median absolute residuals are 1.345 SDs of normal errors, which gives 95% efficiency.
    parameter: float = 2.0

    name, metric_label, kernel = "huber", "mean absolute error", gradients.huber
    parameter_is_relative = True

    def baseline(self, outcome: TrainingOutcome) -> float:
        return outcome.quantile(0.5)


LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (SquaredError, AbsoluteError, Pinball, Huber)
}
