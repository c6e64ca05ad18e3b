"""What least squares, two-stage least squares and fits with absorbed effects share."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from betahat.core import upward
from betahat.core.arrays import EPSILON, BoolArray, FloatArray, IntArray, require_shapes
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, counted
from betahat.core.options import confidence_level, flag, one_of, strict_options
from betahat.core.results import HypothesisTest, critical_t, disagree, inference_columns, no_test
from betahat.core.tags import tagged
from betahat.core.warning import warn
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.blueprint import INTERCEPT
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.roles import Vector, new_weights
from betahat.design.rows import Rows
from betahat.design.streaming.stream import Stream, regrouped
from betahat.inference.bootstrap import Bootstrap, bootstrap
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import CLUSTERED, ErrorChoice, choose_errors, ordered_for
from betahat.inference.hypothesis import linear_hypothesis
from betahat.inference.sandwich import estimate_covariance
from betahat.inference.scores import residuals_of
from betahat.linear.fit_stats import OLSStats, ols_stats, overall_test
from betahat.lstsq.solve import Solution
from betahat.model.base import Model
from betahat.model.lazy_rows import by_parts
from betahat.model.new_rows import NewRows

if TYPE_CHECKING:
    from betahat.explain.effects import Effects


@dataclass(frozen=True, eq=False)
class Contrast:
    """A function of the coefficients: its estimate, and its gradient in the design's columns."""

    estimate: float
    gradient: FloatArray

    def refitted(self, old: "LinearModel", new: "LinearModel") -> "Contrast":
        """The same linear function, under another fit of the same columns."""
        after, before = (self.gradient[m._solution.kept] @ m._solution.estimate for m in (new, old))
        return Contrast(self.estimate + float(after - before), self.gradient)


@tagged("RowResults")
@dataclass(frozen=True)
class RowResults:
    """What a model file keeps because it cannot be worked out again without the rows."""

    overall_test: HypothesisTest
    robust_reversals: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearModel(Model):
    """Coefficients with their inference."""

    _solution: Solution
    _choice: ErrorChoice
    _covariance: AnyCovariance
    level: float
    _interval_kind: str = "prediction"
    _log_weights: float  # their sum, for the likelihood
    _known: RowResults | None = None

    def _estimating_design(self, design: Design) -> Design:
        """The columns on which `solution` is the least-squares one."""
        return design

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        return encoded.map_rows(
            self._solution.predict, rows, rows.size, self._solution.shift, self.n_jobs
        )

    def _validate(self) -> None:
        solution = self._solution
        covariance = self._covariance
        width = self._blueprint.width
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
        known = RowResults(self.overall_test, self._robust_reversals)
        return replace(self, _covariance=self._covariance.summarised, _known=known)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients, as R gives them."""
        return self._blueprint.column_names

    @property
    def errors(self) -> str:
        """The type of the standard errors."""
        return self._covariance.kind

    @property
    def absorbed(self) -> dict[str, int]:
        """Each absorbed column, with its number of levels."""
        plan = self._blueprint
        return {
            plan.variable_nodes[i].column_names()[0]: len(plan.variables[i].levels)
            for i in plan.absorbed
        }

    def _coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        solution, covariance = self._solution, self._covariance
        errors = covariance.std_error(solution.unshifted_r_inverse) * (not self.is_exact)
        df, scale = covariance.of_coefficients
        columns = inference_columns(
            self.terms, solution.estimate.copy(), errors, df, self.level, scale
        )
        columns = self._with_valid_intervals(columns, solution.unshifted_r_inverse, self.level)
        return {
            key: values if key == "term" else solution.per_column(values)
            for key, values in columns.items()
        }

    def _infer(self, contrasts: Sequence[Contrast], level: float | None = None) -> dict[str, Any]:
        """The numbers of a coefficient table, for contrasts; NaN where one is not estimable."""
        solution, covariance = self._solution, self._covariance
        gradients = np.array([own.gradient for own in contrasts]).reshape(-1, self._blueprint.width)
        known = np.where(solution.is_estimable(gradients), 1.0, np.nan)
        coordinates = solution.in_coordinates(gradients)
        errors = covariance.std_error(coordinates) * (not self.is_exact)
        df, scale = covariance.reference(coordinates, gradients[:, solution.kept] != 0)
        estimates = np.array([own.estimate for own in contrasts])
        columns = inference_columns(
            None, estimates * known, errors * known, df, level or self.level, scale
        )
        del columns["term"]
        return self._with_valid_intervals(columns, coordinates, level or self.level)

    def _with_valid_intervals(
        self, columns: dict[str, Any], contrasts: FloatArray, level: float
    ) -> dict[str, Any]:
        """The columns for those contrasts, corrected where the t distribution does not apply."""
        return columns

    def _wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        """The test that the effects along the orthonormal rows of `basis` are `gap` off by chance."""
        return self._covariance.wald(name, basis, gap, involved)

    @property
    def coefficients(self) -> Frame:
        """term, estimate, std_error, statistic, p_value, ci_low and ci_high; NaN where undefined."""
        return make_frame(self._coefficient_columns(), self._frames)

    @property
    def degrees_of_freedom(self) -> FloatArray:
        """Those of each coefficient's t distribution."""
        return self._solution.per_column(self._covariance.of_coefficients.df.copy())

    @property
    def vcov(self) -> FloatArray:
        """The covariance matrix of the coefficients, in the order of `terms`."""
        kept = self._solution.kept
        matrix = np.full((len(self.terms),) * 2, np.nan)
        matrix[np.ix_(kept, kept)] = self._covariance.matrix(self._solution.unshifted_r_inverse)
        return (matrix + matrix.T) / 2

    @functools.cached_property
    def overall_test(self) -> HypothesisTest:
        """The test that all slopes are zero."""
        if self._known is not None:
            return self._known.overall_test
        if self.is_exact:
            return no_test("F test", "the fit is exact")
        return overall_test(self._solution, self._wald, self._blueprint.intercept)

    @functools.cached_property
    def _robust_reversals(self) -> tuple[str, ...]:
        """The slopes whose significance under classical errors is otherwise under robust ones."""
        if self._known is not None:
            return self._known.robust_reversals
        if self.errors != "classical" or self._design is None or self.is_exact:
            return ()
        try:
            robust = self._with_covariance(self._training_design(), ErrorChoice.corrected("HC3"))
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
        solution, intercept = self._solution, self._blueprint.intercept
        explained = float(np.square(solution.effects[int(intercept) :]).sum())
        return self._stats_from(explained, solution.rank, intercept)

    def _stats_from(self, explained: float, rank: int, has_constant: bool) -> OLSStats:
        """The statistics, given the explained sum of squares and the rank."""
        return ols_stats(
            self._solution.rss,
            explained,
            rank,
            self.overall_test,
            self._sample.n_used,
            has_constant,
            self._log_weights,
        )

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only the rounding of the outcome, which supports no test."""
        solution = self._solution
        size = np.square(solution.effects).sum() + (solution.shift[-1] * solution.r[0, 0]) ** 2
        return bool(solution.rss <= EPSILON**2 * size)

    @property
    def aliased(self) -> dict[str, tuple[str, ...]]:
        """Each coefficient that is not estimable, with the columns that its own repeats."""
        solution = self._solution
        recipes, lengths = solution.alias_matrix, np.linalg.norm(solution.r, axis=0)
        sizes = np.abs(recipes) * lengths[:, None]
        is_used = sizes > 1e-6 * sizes.max(axis=0)
        if self._blueprint.intercept:  # in the user's columns, the shifts add to its part
            shifts, own = solution.shift[solution.kept], solution.shift[solution.aliased]
            constant = recipes[0] + own - shifts @ recipes
            noise = 1e-6 * (np.abs(shifts) @ np.abs(recipes) + sizes.max(axis=0) / lengths[0])
            is_used[0] = np.abs(constant) > noise
        return {
            self.terms[column]: tuple(self.terms[k] for k in solution.kept[used])
            for column, used in zip(solution.aliased, is_used.T, strict=True)
        }

    def design_matrix(self, data: Data = None) -> Frame:
        """The design columns, not weighted: of the rows used, or of the rows of `data`."""
        no_shift = np.zeros(len(self.terms))
        if data is not None:
            new = NewRows.of(self._blueprint, data)
            matrix = new.spread(
                new.encoded.map_rows(np.asarray, new.rows, new.count, no_shift, self.n_jobs)
            )
            return new.table.frame(dict(zip(self.terms, matrix, strict=True)))
        design, rows = self._training_design(), self.rows
        matrix = design.encoded.map_rows(np.asarray, rows, rows.size, no_shift, self.n_jobs)
        return design.table.frame(dict(zip(self.terms, matrix, strict=True)), rows)

    def _predict_block(self, block: FloatArray) -> FloatArray:
        solution = self._solution
        prediction = solution.predict(block)
        if solution.alias_matrix.size:
            prediction[~solution.estimable(block)] = np.nan
        return np.asarray(prediction)

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        prediction = encoded.map_rows(
            self._predict_block, rows, count, self._solution.shift, self.n_jobs
        )
        self._warn_if_not_estimable(prediction)
        return prediction

    def _residuals_of(self, design: Design) -> FloatArray:
        return residuals_of(design, self._solution)

    def _warn_if_not_estimable(self, prediction: FloatArray) -> None:
        if self._solution.alias_matrix.size:
            self._warn_of_gaps(
                prediction,
                f"in the training data, {', '.join(self.aliased)} only repeated other columns, and"
                " here that relation is broken. Drop the repeating terms from the formula to"
                " predict such rows.",
            )

    def _warn_of_gaps(self, prediction: FloatArray, reason: str) -> None:
        """Warn if any prediction is NaN, and say why."""
        if count := int(np.isnan(prediction).sum()):
            message = f"The prediction is NaN for {counted(count, 'row')}: {reason}"
            warn(message)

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
        solution = self._solution
        if kind is None and self._interval_kind == "auto":  # conformal, if rows can be held out
            kind = "conformal" if self._can_calibrate(level) else "prediction"
        kind = one_of(
            "kind", kind or self._interval_kind, ("prediction", "confidence", "conformal")
        )
        for_mean = kind == "confidence"
        if for_mean and original_units:
            raise OptionError(
                "A confidence interval is for the mean of the left side as written. Remove"
                " original_units=."
            )
        if weights is not None and (kind != "prediction" or not self._sample.roles.weights):
            raise OptionError(
                f"{option('weights')} belongs to the prediction interval of a weighted fit. Remove it."
            )
        if kind == "conformal":
            return super().predict_interval(data, level=level, original_units=original_units)
        new, covariance = self._new_rows(data), self._covariance.summarised

        def of_block(block: FloatArray) -> FloatArray:
            kept = block[solution.kept].T
            contrasts = kept @ solution.r_inverse
            spread = (
                covariance.std_error(contrasts)
                if for_mean
                else np.sqrt(covariance.variance(contrasts))
            )
            df, scale = covariance.reference(contrasts, kept != -solution.shift[solution.kept])
            prediction = self._predict_block(block)
            margin = critical_t(level, df) * spread / scale
            columns = {"estimate": np.zeros(margin.size), "ci_low": -margin, "ci_high": margin}
            if for_mean:
                columns = self._with_valid_intervals(columns, contrasts, level)
            return np.array([prediction, spread, columns["ci_low"], columns["ci_high"]])

        parts = new.encoded.map_rows(of_block, new.rows, new.count, solution.shift, self.n_jobs)
        self._warn_if_not_estimable(parts[0])
        prediction = new.spread(parts[0], with_offset=True)
        std_error, below, above = new.spread(np.where(np.isnan(parts[0]), np.nan, parts[1:]))
        if not for_mean:
            noise = np.sqrt(
                self.stats.mse / new_weights(self._sample.roles.weights, new.table, weights)
            )
            margin = np.hypot(above, critical_t(level, self.stats.df_resid) * noise)
            return self._interval_frame(new, prediction, margin, original_units)
        return new.table.frame(
            {
                "prediction": prediction,
                "low": prediction + below,
                "high": prediction + above,
                "std_error": std_error,
            }
        )

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        is_conformal = bool(self.absorbed) or (options.get("kind") or self._interval_kind) in (
            "conformal",
            "auto",
        )
        return super()._needs_calibration(method if is_conformal else "", options)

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
        design = regrouped(self._training_rows(data), changed, cluster, time, unit)
        choice = choose_errors(design.selection, errors, lags, adjust)
        return self._with_covariance(ordered_for(choice, design), choice)

    def _with_covariance(self, design: Rows, choice: ErrorChoice) -> Self:
        """The same estimates, with the chosen errors worked out on `design`."""
        columns = design if isinstance(design, Stream) else self._estimating_design(design)
        covariance = estimate_covariance(columns, self._solution, choice)
        sample = replace(self._sample, roles=design.sample.roles)
        return replace(
            self._with_rows(design),
            _choice=choice,
            _covariance=covariance,
            _sample=sample,
            _known=None,
        )

    def test(self, *hypotheses: str | Sequence[str]) -> HypothesisTest:
        """Test linear hypotheses jointly, with the model's errors: `test("a = b", "c + 2*d = 1")`."""
        listed: list[Any] = [
            text
            for item in hypotheses
            for text in (item if isinstance(item, list | tuple) else [item])
        ]
        return linear_hypothesis(listed, self.terms, self._solution, self._wald)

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
        level = self.level if level is None else confidence_level(level)
        return bootstrap(design, self._solution, method, n_resamples, level, random_state)

    @strict_options
    def effects(
        self,
        column: str | Sequence[str] | None = None,
        data: Data = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        values: Any = None,
        level: float | None = None,
        original_units: bool = False,
    ) -> "Effects":
        """Average slopes and contrasts of the data's own columns, through every term that uses them.

        Args:
            column: One predictor or several; by default, all.
            data: The rows to average over; by default, the training rows.
            by: Predictors within whose groups to average. A continuous one is set to its quartiles.
            at: Values at which to hold predictors, as in {"area": [1000, 2000]}.
            values: Compare these values of `column` with the first, instead of taking its slope.
            level: The level of the intervals; by default, the model's.
            original_units: For an outcome such as log(y), the effect on the mean of y.
        """
        level = self.level if level is None else confidence_level(level)
        return upward.effects(
            self, column, data, by, at, values, level, flag("original_units", original_units)
        )
