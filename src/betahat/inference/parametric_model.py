"""What every model with coefficients and standard errors shares."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from betahat.core import upward
from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.options import confidence_level, strict_options
from betahat.core.results import HypothesisTest
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.roles import GIVEN, Vector
from betahat.design.rows import Rows, SameRows
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import CLUSTERED, ErrorChoice, choose_errors, ordered_for
from betahat.inference.inference import Contrast, Inference
from betahat.inference.sandwich import estimate_covariance
from betahat.lstsq.solve import Solution
from betahat.model.base import Model

if TYPE_CHECKING:
    from betahat.explain.questions.estimates import Estimates
    from betahat.explain.questions.means import Means
    from betahat.explain.questions.pairs import Pairs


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
        if unit is not None and time is None and self._sample.roles.time not in ("", GIVEN):
            time = self._sample.roles.time
        changed = [] if time is None and unit is None else ["time", "unit"]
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

    def _level_or_own(self, level: float | None) -> float:
        return self.level if level is None else confidence_level(level)

    @strict_options
    def estimate(
        self, *functions: str | Sequence[str], method: str = "fieller", level: float | None = None
    ) -> "Estimates":
        """Smooth functions of the coefficients, such as "a - b" or "exp(a / b)", with intervals.

        Args:
            functions: Each is written with the names that the coefficient table shows.
            method: "fieller" inverts the model's own tests, and holds even if a denominator is
                weak. "delta" is the textbook interval: normal, and symmetric about the estimate.
            level: The level of the intervals; by default, the model's.

        Examples:
            >>> import betahat as bh
            >>> model = bh.ols("invest ~ value + capital", bh.example("grunfeld"))
            >>> ratio = model.estimate("value / capital").table
            >>> [round(ratio[name].item(), 2) for name in ("estimate", "ci_low", "ci_high")]
            [0.5, 0.39, 0.67]
        """
        return upward.estimate(self, listed(functions), method, self._level_or_own(level))

    @strict_options
    def standardized(self, data: Data = None, *, level: float | None = None) -> "Estimates":
        """The coefficients per SD of each number; in SDs of the outcome, unless there is a link.

        Examples:
            >>> import betahat as bh
            >>> model = bh.ols("invest ~ value + capital", bh.example("grunfeld"))
            >>> model.standardized().table["estimate"].round(2).to_list()
            [0.7, 0.32]
        """
        return upward.standardized(self, data, self._level_or_own(level))

    @strict_options
    def means(
        self,
        factor: str | Sequence[str],
        data: Data = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float | None = None,
    ) -> "Means":
        """Each level's adjusted mean: other factors count equally, and numbers are at their means.

        Args:
            factor: The column whose levels to give; several give their combinations.
            data: The rows that supply those means; by default, the training rows.
            by: Predictors within whose levels to give them. A continuous one is at its quartiles.
            at: Values at which to hold predictors, as in {"age": [30, 60]}; those of `factor` too.
            level: The level of the intervals; by default, the model's.

        Examples:
            >>> import betahat as bh
            >>> model = bh.ols("body_mass_g ~ species + sex", bh.example("penguins"))
            >>> model.means("species").table["estimate"].round().to_list()
            [3706.0, 3733.0, 5084.0]
        """
        return upward.means(self, factor, data, by, at, self._level_or_own(level))

    @strict_options
    def pairs(
        self,
        factor: str | Sequence[str],
        data: Data = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: str = "tukey",
        scale: str | None = None,
        level: float | None = None,
    ) -> "Pairs":
        """Every difference between two adjusted means. The other options are those of `means`.

        Args:
            adjust: How to allow for the number of pairs in each group of `by` and `at`: "tukey",
                "holm", "bonferroni" or "none".
            scale: "response" for differences in the means, "link" for those in the linear
                predictor, or "ratio" for odds ratios and ratios of means. The default is the
                first, unless a link and absorbed effects rule it out.

        Examples:
            >>> import betahat as bh
            >>> model = bh.ols("body_mass_g ~ species + sex", bh.example("penguins"))
            >>> model.pairs("species").table["p_value"].round(2).to_list()
            [0.83, 0.0, 0.0]
        """
        return upward.pairs(self, factor, data, by, at, adjust, scale, self._level_or_own(level))
