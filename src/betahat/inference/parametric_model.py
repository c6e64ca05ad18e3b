"""What every model with coefficients and standard errors shares."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.options import strict_options
from betahat.core.results import HypothesisTest
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.design.rows import Rows, SameRows
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import CLUSTERED, ErrorChoice, choose_errors, ordered_for
from betahat.inference.inference import Contrast, Inference
from betahat.inference.sandwich import estimate_covariance
from betahat.lstsq.solve import Solution
from betahat.model.base import Model


def listed(hypotheses: Sequence[str | Sequence[str]]) -> list[Any]:
    """They may be given one by one, or in lists."""
    return [
        text for item in hypotheses for text in (item if isinstance(item, list | tuple) else [item])
    ]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ParametricModel(Model):
    """Coefficients with their inference. It may have several linear predictors."""

    _solution: Solution
    _choice: ErrorChoice
    _covariance: AnyCovariance
    level: float

    @functools.cached_property
    def _inference(self) -> Inference:
        return Inference(self.terms, self._solution, self._covariance, self.is_exact)

    def _estimating_design(self, design: SameRows) -> SameRows:
        """The rows whose weighted least squares has this model's estimates, bread and scores."""
        return design

    def _validate(self) -> None:
        solution = self._solution
        covariance = self._covariance
        width = len(self.terms)
        rank = solution.rank
        require_shapes(
            (solution.shift, (width + 1,)),
            (solution.alias_matrix, (rank, solution.aliased.size)),
            (solution.r, (rank, rank)),
            *((vector, (rank,)) for vector in (solution.shifted, solution.estimate)),
        )
        covariance.validate(rank)

    def _detached(self) -> Self:
        return replace(super()._detached(), _covariance=self._covariance.summarised)

    def _as_saved(self) -> Self:
        """With all that needs the rows worked out, for a model file."""
        return replace(self, _covariance=self._covariance.summarised)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients, as R gives them."""
        return self._blueprint.column_names

    @property
    def errors(self) -> str:
        """The type of the standard errors."""
        return self._covariance.kind

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only the rounding of the outcome, which supports no test."""
        return False

    def _coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        return self._inference.of_coefficients(self.level)

    def _infer(self, contrasts: Sequence[Contrast], level: float | None = None) -> dict[str, Any]:
        """The numbers of a coefficient table, for contrasts, by default at the model's level."""
        return self._inference.of_contrasts(contrasts, level or self.level)

    @property
    def coefficients(self) -> Frame:
        """term, estimate, std_error, statistic, p_value, ci_low and ci_high; NaN where undefined."""
        return make_frame(self._coefficient_columns(), self._frames)

    @property
    def degrees_of_freedom(self) -> FloatArray:
        """Those of each coefficient's t distribution; infinite where it is normal."""
        return self._inference.degrees_of_freedom

    @property
    def vcov(self) -> FloatArray:
        """The covariance matrix of the coefficients, in the order of `terms`."""
        return self._inference.vcov

    @strict_options
    def with_errors(
        self,
        errors: str | None = None,
        *,
        lags: int | None = None,
        adjust: bool = False,
        cluster: Vector = None,
        time: Vector = None,
        unit: Vector = None,
        data: Data = None,
    ) -> Self:
        """The same estimates with other standard errors. The options are those of `betahat.ols`."""
        is_unclustered = errors is not None and str(errors).upper() not in map(str.upper, CLUSTERED)
        changed = [] if time is None else ["time", "unit"]
        if cluster is not None or lags is not None or is_unclustered:
            changed.append("cluster")
        design = self._given_rows(data).regrouped(changed, cluster, time, unit)
        choice = self._choose_errors(design, errors, lags, adjust)
        return self._with_covariance(ordered_for(choice, design), choice)

    def _choose_errors(
        self, design: Rows, errors: str | None, lags: int | None, adjust: bool
    ) -> ErrorChoice:
        return choose_errors(design.selection, errors, lags, adjust)

    def _estimate_covariance(self, design: Rows, choice: ErrorChoice) -> AnyCovariance:
        return estimate_covariance(self._estimating_design(design), self._solution, choice)

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Self:
        """The same estimates, with the chosen errors worked out on `design`."""
        return replace(
            self._with_rows(design),
            _choice=choice,
            _covariance=self._estimate_covariance(design, choice),
            _sample=replace(self._sample, roles=design.sample.roles),
        )

    def test(self, *hypotheses: str | Sequence[str]) -> HypothesisTest:
        """Test linear hypotheses jointly, with the model's errors: `test("a = b", "c + 2*d = 1")`."""
        return self._inference.test(listed(hypotheses))
