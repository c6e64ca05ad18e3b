"""What a robust fit and the fit of a quantile share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from betahat.core import upward
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.m_estimation.errors import choose_sandwich
from betahat.model.interval_options import require_interval_options
from betahat.model.lazy_rows import by_parts

if TYPE_CHECKING:
    from betahat.diagnostics.class_checks import ClassChecks


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SandwichModel(ParametricModel):
    """A fit whose errors are robust by default, and whose bread is estimated along with them."""

    def _choose_errors(
        self, design: Rows, errors: str | None, lags: int | None, adjust: bool
    ) -> ErrorChoice:
        return choose_sandwich(design, errors, lags, adjust)

    @abstractmethod
    def _errors_on(self, design: Design, choice: ErrorChoice) -> dict[str, Any]:
        """The fields that change with the type of errors."""

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Self:
        return replace(
            self._with_rows(design),
            _choice=choice,
            _sample=replace(self._sample, roles=design.sample.roles),
            **self._errors_on(design.collected("These errors need every row"), choice),
        )

    @abstractmethod
    def _interval_of_fit(self, data: Data, level: float) -> Frame: ...

    @abstractmethod
    def _interval_of_outcome(self, data: Data, level: float, original_units: bool) -> Frame: ...

    @strict_options
    @by_parts
    def predict_interval(
        self,
        data: Data,
        *,
        level: float = 0.95,
        kind: str = "prediction",
        original_units: bool = False,
    ) -> Frame:
        """Columns prediction, low and high.

        kind="prediction", the default, is for a new outcome, which may be as wild as the training
        rows were; it is conformal. "confidence" is for the fitted value itself, and adds std_error.
        """
        level = confidence_level(level)
        kind = one_of("kind", kind, ("prediction", "conformal", "confidence"))
        require_interval_options(kind, original_units)
        if kind == "confidence":
            return self._interval_of_fit(data, level)
        return self._interval_of_outcome(data, level, original_units)

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        return options.get("kind") != "confidence" and super()._needs_calibration(method, options)

    @strict_options
    def check(self, data: Data = None) -> "ClassChecks":
        """Check the data, the rows' independence, the formula's shape and what this method needs."""
        return upward.check_m_estimate(self, self._training_design(data))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MEstimate(LinearPredictorModel, SandwichModel):
    """One linear predictor, whose coefficients make the rows' scores sum to zero."""
