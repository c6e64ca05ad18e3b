"""What boosting minimises. A new loss is one subclass, its gradient kernel and an entry in `LOSSES`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.families.binomial import LOGISTIC
from betahat.families.family import Family
from betahat.families.gamma import Gamma
from betahat.families.gaussian import LEAST_SQUARES
from betahat.families.kernels import gradients, likelihoods
from betahat.families.kernels.callback import GradientKernel
from betahat.families.links import Log
from betahat.families.poisson import Poisson
from betahat.families.tweedie import USUAL_POWER, Tweedie


class TrainingOutcome(Protocol):
    """Weighted summaries of the training rows' outcome, wherever those rows are."""

    @property
    def n_rows(self) -> int: ...

    def mean(self) -> float: ...

    def share(self, value: float) -> float: ...

    def quantile(self, level: float) -> float: ...


@dataclass(frozen=True)
class Loss(ABC):
    """Trees add up to a *raw prediction*, which the link of its `family` turns into a prediction.

    Each tree is taken off the *residuals*. They are the outcome less the raw prediction where there
    is no link, and otherwise just minus the raw prediction.
    """

    parameter: float = 0.0  # passed to the kernel

    name: ClassVar[str]
    metric_label: ClassVar[str]  # what `reported` gives
    kernel: ClassVar[GradientKernel]
    # Without a link the loss depends on the residual alone, so the outcome's origin and units are
    # free, and every Hessian is 1. With one, the kernel writes the Hessians.
    has_link: ClassVar[bool] = False
    # Whether the negative gradient is the residual, so that histograms can be carried between trees.
    gradient_is_residual: ClassVar[bool] = False
    # Whether `parameter` is in units of each round's median absolute residual.
    parameter_is_relative: ClassVar[bool] = False

    @abstractmethod
    def baseline(self, outcome: TrainingOutcome) -> float | FloatArray:
        """The raw prediction before the first tree, for each output."""

    @property
    def family(self) -> Family:
        return LEAST_SQUARES

    @property
    def n_outputs(self) -> int:
        """The raw predictions of a row, each of which gets a tree in every round."""
        return 1

    @property
    def label(self) -> str:
        return self.name

    @property
    def leaf_quantile(self) -> float | None:
        """The quantile of its residuals that is a leaf's best step; None for Newton's step."""
        return None

    def row_losses(self, outcome: FloatArray, residuals: FloatArray) -> FloatArray:
        return self.kernel(self.parameter, outcome, residuals)[2]

    def reported(self, mean_loss: FloatArray) -> FloatArray:
        """The `metric_label`, from the mean of the rows' losses."""
        return mean_loss

    def unit(self, scale: float) -> float:
        """What `reported` is multiplied by if the outcome is multiplied by `scale`."""
        return scale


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


def _half_a_row(outcome: TrainingOutcome) -> float:
    """The share that stands in for none, whose link would be infinite."""
    return 0.5 / outcome.n_rows


@dataclass(frozen=True)
class LogLoss(Loss):
    """For two classes, or shares."""

    name, metric_label, kernel = "log", "log loss", likelihoods.logistic
    has_link = True

    def baseline(self, outcome: TrainingOutcome) -> float | FloatArray:
        share, least = outcome.mean(), _half_a_row(outcome)
        return float(np.log((share or least) / (1 - share or least)))

    @property
    def family(self) -> Family:
        return LOGISTIC


@dataclass(frozen=True)
class MultinomialLoss(LogLoss):
    """Log loss for more classes, whose number is the parameter."""

    kernel = likelihoods.softmax

    def baseline(self, outcome: TrainingOutcome) -> FloatArray:
        return np.log([outcome.share(k) or _half_a_row(outcome) for k in range(self.n_outputs)])

    @property
    def n_outputs(self) -> int:
        return int(self.parameter)


@dataclass(frozen=True)
class Deviance(Loss):
    """With a log link, and a variance that is the mean to the power of the parameter."""

    metric_label, has_link = "mean deviance", True

    def baseline(self, outcome: TrainingOutcome) -> float:
        return float(np.log(outcome.mean() or _half_a_row(outcome)))

    def unit(self, scale: float) -> float:
        return float(scale ** (2 - self.parameter))


@dataclass(frozen=True)
class PoissonLoss(Deviance):
    parameter: float = 1.0

    name, kernel = "poisson", likelihoods.poisson

    @property
    def family(self) -> Family:
        return Poisson(Log())


@dataclass(frozen=True)
class GammaLoss(Deviance):
    parameter: float = 2.0

    name, kernel = "gamma", likelihoods.gamma

    @property
    def family(self) -> Family:
        return Gamma(Log())


@dataclass(frozen=True)
class TweedieLoss(Deviance):
    parameter: float = USUAL_POWER

    name, kernel = "tweedie", likelihoods.tweedie

    @property
    def label(self) -> str:
        return f"tweedie (power {self.parameter:g})"

    @property
    def family(self) -> Family:
        return Tweedie(Log(), self.parameter)


_OF_RESIDUALS = (SquaredError, AbsoluteError, Pinball, Huber)
_WITH_LINKS = (LogLoss, PoissonLoss, GammaLoss, TweedieLoss)
LOSSES: dict[str, type[Loss]] = {loss.name: loss for loss in (*_OF_RESIDUALS, *_WITH_LINKS)}
