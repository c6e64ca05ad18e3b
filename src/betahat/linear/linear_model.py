"""What least squares, two-stage least squares and fits with absorbed effects share."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from betahat.core.arrays import EPSILON, FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.core.results import HypothesisTest, disagree
from betahat.core.tags import tagged
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.blueprint import INTERCEPT
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.inference.bootstrap import Bootstrap, bootstrap
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.inference.scores import residuals_of
from betahat.linear.fit_stats import AbsorbedStats, OLSStats, ols_stats
from betahat.model.base import Model
from betahat.model.interval_options import require_interval_options
from betahat.model.lazy_rows import by_parts


@tagged("RowResults")
@dataclass(frozen=True)
class RowResults:
    """What a model file keeps because it cannot be worked out again without the rows."""

    overall_test: HypothesisTest
    robust_reversals: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearModel(LinearPredictorModel):
    """A model whose estimates minimise a sum of squares."""

    _interval_kind: str = "prediction"
    _log_weights: float  # their sum, for the likelihood
    _known: RowResults | None = None

    def _as_saved(self) -> Self:
        """With all that needs the rows worked out, for a model file."""
        known = RowResults(self.overall_test, self._robust_reversals)
        return replace(super()._as_saved(), _known=known)

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Self:
        return replace(super()._with_covariance(design, choice), _known=None)

    @functools.cached_property
    def overall_test(self) -> HypothesisTest:
        """The test that all slopes are zero."""
        return super().overall_test if self._known is None else self._known.overall_test

    @functools.cached_property
    def _robust_reversals(self) -> tuple[str, ...]:
        """The slopes whose significance under classical errors is otherwise under robust ones."""
        if self._known is not None:
            return self._known.robust_reversals
        if self.errors != "classical" or self._design is None or self.is_exact:
            return ()
        try:
            robust = self._with_covariance(self._given_design(), ErrorChoice.corrected("HC3"))
        except DataError:  # the rows were edited since
            return ()
        p_values = (model._coefficient_columns()["p_value"] for model in (self, robust))
        return tuple(
            term
            for term, classical, other in zip(self.terms, *p_values, strict=True)
            if term != INTERCEPT and disagree(classical, other, 1 - self.level)
        )

    @functools.cached_property
    def stats(self) -> OLSStats:
        """The fit's statistics, such as `r2`, `sigma`, `f` and `aic`."""
        solution, effects = self._solution, self._absorbed_effects
        of_slopes = self._stats_from(self._explained, solution.rank, self._blueprint.intercept)
        if effects is None:
            return of_slopes
        overall = self._stats_from(effects.tss - solution.rss, solution.rank + effects.df, True)
        return AbsorbedStats(**vars(overall), within_r2=of_slopes.r2)

    @property
    def _explained(self) -> float:
        """The sum of squares that the slopes account for."""
        return float(np.square(self._solution.effects[int(self._blueprint.intercept) :]).sum())

    def _stats_from(self, explained: float, rank: int, has_constant: bool) -> OLSStats:
        """The statistics, given the explained sum of squares and the rank."""
        return ols_stats(
            self._solution.rss,
            explained,
            rank,
            self.overall_test,
            self._sample.n_obs,
            has_constant,
            self._log_weights,
        )

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only the rounding of the outcome, which supports no test."""
        solution = self._solution
        if self._absorbed_effects is not None:  # an iterative solve leaves more than rounding
            return solution.rss <= 1e-20 * self._absorbed_effects.tss
        size = np.square(solution.effects).sum() + (solution.shift[-1] * solution.r[0, 0]) ** 2
        return bool(solution.rss <= EPSILON**2 * size)

    def _residuals_of(self, design: Design) -> FloatArray:
        if self._absorbed_effects is not None and not design.transforms:
            return Model._residuals_of(self, design)
        return residuals_of(design, self._solution)

    @strict_options
    @by_parts
    def predict_interval(
        self,
        data: Data,
        *,
        level: float = 0.95,
        kind: str | None = None,
        weights: Vector = None,
        original_units: bool = False,
    ) -> Frame:
        """Columns prediction, low and high.

        kind="prediction", the default, is for a new outcome under normal errors of constant
        variance; after a weighted fit it needs the new rows' weights, by default from the same
        column. "conformal" assumes neither. "confidence" is for the mean, and adds std_error.
        """
        level = confidence_level(level)
        if self.absorbed:
            if kind not in (None, "conformal") or weights is not None:
                given = option("kind" if weights is None else "weights")
                raise OptionError(
                    f"With absorbed effects, intervals are conformal. Remove {given}."
                )
            kind = "conformal"
        if kind is None and self._interval_kind == "auto":  # conformal, if rows can be held out
            kind = "conformal" if self._can_calibrate(level) else "prediction"
        kind = one_of(
            "kind", kind or self._interval_kind, ("prediction", "confidence", "conformal")
        )
        require_interval_options(kind, original_units, weights, bool(self._sample.roles.weights))
        if kind == "conformal":
            return super().predict_interval(data, level=level, original_units=original_units)
        if kind == "confidence":
            return self._interval_of_fit(data, level)
        sd, df = self.stats.sigma, self.stats.df_resid
        return self._normal_interval(data, level, sd, df, weights, original_units)

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        is_conformal = bool(self.absorbed) or (options.get("kind") or self._interval_kind) in (
            "conformal",
            "auto",
        )
        return super()._needs_calibration(method if is_conformal else "", options)

    @strict_options
    def bootstrap(
        self,
        data: Data = None,
        *,
        method: str | None = None,
        n_resamples: int = 1_999,
        level: float | None = None,
        random_state: int = 0,
    ) -> Bootstrap:
        """Intervals from resampling: "wild", the default with clusters, or "pairs"."""
        if self.is_exact:
            raise DataError(
                f"{self.formula} fits every row exactly, so there is no noise to resample. Check"
                " its predictors."
            )
        design = self._estimating_design(self._training_design(data))
        level = self._level_or_own(level)
        return bootstrap(design, self._solution, method, n_resamples, level, random_state)
