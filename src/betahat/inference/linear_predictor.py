"""What the models share whose coefficients make one linear predictor from the design's columns."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import OptionError, counted
from betahat.core.options import flag, strict_options
from betahat.core.results import HypothesisTest, critical_t
from betahat.core.warning import warn
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.roles import Vector, new_weights
from betahat.inference.parametric_model import ParametricModel
from betahat.lstsq.absorbing import AbsorbedEffects
from betahat.model.new_rows import NewRows

if TYPE_CHECKING:
    from betahat.explain.effects import Effects
    from betahat.explain.questions.event_study import EventStudy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LinearPredictorModel(ParametricModel):
    """A coefficient for each design column. `_predict_encoded` gives the linear predictor."""

    _absorbed_effects: AbsorbedEffects | None = None

    def _validate(self) -> None:
        super()._validate()
        if (self._absorbed_effects is None) == bool(self._blueprint.absorbed):
            raise ValueError("its absorbed effects do not match its formula")
        if self._absorbed_effects is not None:
            self._absorbed_effects.validate(self._blueprint)

    @property
    def absorbed(self) -> dict[str, int]:
        """Each absorbed effect, with its number of levels."""
        plan, effects = self._blueprint, self._absorbed_effects
        counts = {} if effects is None else effects.n_levels(plan)
        return {plan.effect_name(index): count for index, count in counts.items()}

    @property
    def intercept(self) -> float:
        """The constant, or 0 if there is none. With absorbed effects, it goes with `fixed_effects`."""
        if self._absorbed_effects is not None:
            return self._absorbed_effects.intercept
        return float(self._solution.estimate[0]) if self._blueprint.intercept else 0.0

    @property
    def fixed_effects(self) -> Frame:
        """Columns effect, level and estimate. Each absorbed effect averages zero over the rows."""
        plan, effects = self._blueprint, self._absorbed_effects
        factors = () if effects is None else effects.factors
        levels = {plan.effect_name(index): plan.variables[index].levels for index in factors}
        columns = {
            "effect": [name for name, labels in levels.items() for _ in labels],
            "level": [label for labels in levels.values() for label in labels],
            "estimate": np.empty(0) if effects is None else effects.levels[:, 0].copy(),
        }
        return make_frame(columns, self._frames)

    @property
    def aliased(self) -> dict[str, tuple[str, ...]]:
        """Each coefficient that is not estimable, with the columns that its own repeats."""
        solution = self._solution
        recipes, lengths = solution.alias_matrix, np.linalg.norm(solution.r, axis=0)
        sizes = np.abs(recipes) * lengths[:, None]
        is_used = sizes > 1e-6 * sizes.max(axis=0)
        if self._blueprint.intercept:  # in the user's columns, the shifts add to its part
            shifts, aliased_shifts = solution.shift[solution.kept], solution.shift[solution.aliased]
            constant = recipes[0] + aliased_shifts - shifts @ recipes
            noise = 1e-6 * (np.abs(shifts) @ np.abs(recipes) + sizes.max(axis=0) / lengths[0])
            is_used[0] = np.abs(constant) > noise
        return {
            self.terms[column]: tuple(self.terms[k] for k in solution.kept[used])
            for column, used in zip(solution.aliased, is_used.T, strict=True)
        }

    @functools.cached_property
    def overall_test(self) -> HypothesisTest:
        """The test that all slopes are zero."""
        return self._inference.overall_test(self._blueprint.intercept)

    def _watched_columns(self) -> dict[str, int]:
        """The coefficients whose fate the checks follow, by name: all but the intercept."""
        solution = self._solution
        first = int(self._blueprint.intercept and solution.rank > 1)
        return {self.terms[column]: int(column) for column in solution.kept[first:]}

    def _test_of(self, name: str) -> HypothesisTest | None:
        """The model's own test that a column has no effect, if that is no plain Wald test."""
        return None

    def _test_without(self, columns: IntArray) -> HypothesisTest | None:
        """The same, for the test that these coefficients are all zero."""
        return None

    def design_matrix(self, data: Data = None) -> Frame:
        """The design columns, not weighted: of the rows used, or of the rows of `data`."""
        no_shift = np.zeros(len(self.terms))
        if data is not None:
            new = NewRows.of(self._blueprint, data)
            matrix = new.spread(
                new.encoded.map_rows(np.asarray, new.rows, new.count, no_shift, self.n_jobs)
            )
            return new.table.frame(dict(zip(self.terms, matrix, strict=True)))
        design, rows = self._given_design(), self.rows
        matrix = design.encoded.map_rows(np.asarray, rows, rows.size, no_shift, self.n_jobs)
        return design.table.frame(dict(zip(self.terms, matrix, strict=True)), rows)

    def _predict_block(self, block: FloatArray) -> FloatArray:
        solution = self._solution
        prediction = solution.predict(block)
        if solution.alias_matrix.size:
            prediction[~solution.estimable(block)] = np.nan
        return np.asarray(prediction)

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        if self._absorbed_effects is not None:
            prediction = self._absorbed_effects.predict(encoded, rows, count, self.n_jobs)
            self._warn_of_gaps(
                prediction,
                "the fit dropped every row of such a level, no training rows link those levels, or a"
                " predictor that the levels fixed has another value. The data cannot tell the"
                " effects apart there.",
            )
            return prediction
        prediction = encoded.map_rows(
            self._predict_block, rows, count, self._solution.shift, self.n_jobs
        )
        self._warn_if_not_estimable(prediction)
        return prediction

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        if self._absorbed_effects is not None:
            return self._absorbed_effects.predict_held_out(encoded, rows, rows.size, self.n_jobs)
        return encoded.map_rows(
            self._solution.predict, rows, rows.size, self._solution.shift, self.n_jobs
        )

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

    def _predict_with_margins(
        self, new: NewRows, level: float, for_new_outcome: bool = False
    ) -> tuple[FloatArray, ...]:
        """The linear predictor with any offset, its error, and its interval's ends less itself."""
        if self._absorbed_effects is not None:
            raise OptionError(
                "This interval needs the errors of the absorbed effects, which have none. Put them"
                " in the formula, with factor()."
            )
        inference, shift = self._inference, self._solution.shift

        def of_block(block: FloatArray) -> FloatArray:
            margins = inference.of_rows(block, level, for_new_outcome)
            return np.vstack([self._predict_block(block), margins])

        parts = new.encoded.map_rows(of_block, new.rows, new.count, shift, self.n_jobs)
        self._warn_if_not_estimable(parts[0])
        margins = new.spread(np.where(np.isnan(parts[0]), np.nan, parts[1:]))
        return new.spread(parts[0], with_offset=True), *margins

    def _interval_of_fit(self, data: Data, level: float) -> Frame:
        """The confidence interval of each row's linear predictor."""
        new = self._new_rows(data)
        middle, std_error, below, above = self._predict_with_margins(new, level)
        ends = {"low": middle + below, "high": middle + above}
        return new.table.frame({"prediction": middle, **ends, "std_error": std_error})

    def _normal_interval(
        self, data: Data, level: float, sd: float, df: int, weights: Vector, original_units: bool
    ) -> Frame:
        """That of a new outcome, if its error is normal, with `sd` at a weight of 1."""
        new = self._new_rows(data)
        middle, _, _, above = self._predict_with_margins(new, level, for_new_outcome=True)
        noise = sd / np.sqrt(new_weights(self._sample.roles.weights, new.table, weights))
        margin = np.hypot(above, critical_t(level, df) * noise)
        return self._interval_frame(new, middle, middle - margin, middle + margin, original_units)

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
        level = self._level_or_own(level)
        return upward.effects(
            self, column, data, by, at, values, level, flag("original_units", original_units)
        )

    @strict_options
    def event_study(self, data: Data = None, *, level: float | None = None) -> "EventStudy":
        """The coefficients of the event() term by period, with a test of those before treatment.

        Examples:
            >>> import betahat as bh
            >>> formula = "log(invest) ~ event(year, 1945, firm != 'IBM', window = c(-3, 1))"
            >>> model = bh.ols(formula, bh.example("grunfeld"), absorb=["firm", "year"], cluster="firm")
            >>> model.event_study().table["period"].to_list()
            [-3, -2, 0, 1]
        """
        return upward.event_study_of(self, data, self._level_or_own(level))
