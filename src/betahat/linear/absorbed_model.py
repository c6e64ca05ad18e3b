"""Least squares with fixed effects that have no columns."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import strict_options
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.roles import Vector
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.estimation import estimate
from betahat.linear.fit_stats import OLSStats
from betahat.linear.linear_model import LinearModel
from betahat.lstsq.size import MAX_COLUMNS, require_width
from betahat.lstsq.solve import Solution
from betahat.lstsq.within import Within, take_out_effects
from betahat.model.base import Model, attached


@dataclass(frozen=True)
class AbsorbedStats(OLSStats):
    """`rank` and `r2` count the effects; `within_r2` and `f` are of what the slopes add to them."""

    within_r2: float


@tagged("LevelSums")
@dataclass(frozen=True, eq=False)
class LevelSums:
    """Sums of slopes times centred columns, a value for each level, and a constant.

    The first is the prediction. The others are within 1 of zero on every training row, and a new
    row can be predicted only if they are on it too.
    """

    factors: tuple[int, ...]
    centre: FloatArray
    slopes: FloatArray
    levels: FloatArray
    constants: FloatArray


@tagged("AbsorbedModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedModel(LinearModel):
    """`betahat.ols` makes one when it is given `absorb`."""

    sums: LevelSums
    absorbed_df: int
    n_singletons: int
    tss: float

    kind = "ols"

    def _estimating_design(self, design: Design) -> Design:
        return design.transformed(take_out_effects(design))

    def _refit(self, design: Design) -> "AbsorbedModel":
        return fit_absorbed(design, ErrorChoice("classical"), self.level)

    def _validate(self) -> None:
        super()._validate()
        sums, width, count = self.sums, self._blueprint.width, self.sums.constants.size
        require_shapes(
            (sums.centre, (width,)),
            (sums.slopes, (count, width)),
            (sums.levels, (sum(self._sizes), count)),
        )

    @property
    def _sizes(self) -> list[int]:
        return [len(self._blueprint.variables[index].levels) for index in self.sums.factors]

    @property
    def intercept(self) -> float:
        """The constant that goes with `fixed_effects`."""
        return float(self.sums.constants[0] - self.sums.slopes[0] @ self.sums.centre)

    @property
    def fixed_effects(self) -> Frame:
        """Columns effect, level and estimate. Each effect averages zero over the training rows."""
        plan, factors = self._blueprint, self.sums.factors
        names = [plan.variable_nodes[index].column_names()[0] for index in factors]
        columns = {
            "effect": np.repeat(names, self._sizes),
            "level": [level for index in factors for level in plan.variables[index].levels],
            "estimate": self.sums.levels[:, 0].copy(),
        }
        return make_frame(columns, self._frames)

    @functools.cached_property
    def stats(self) -> AbsorbedStats:
        solution = self._solution
        overall = self._stats_from(self.tss - solution.rss, solution.rank + self.absorbed_df, True)
        within = self._stats_from(float(np.square(solution.effects).sum()), solution.rank, False)
        return AbsorbedStats(**vars(overall), within_r2=within.r2)

    @property
    def is_exact(self) -> bool:
        return self._solution.rss <= 1e-20 * self.tss

    def _summed(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        sums, start = self.sums, 0
        total = (
            encoded.map_rows(sums.slopes.dot, rows, count, sums.centre, self.n_jobs).T
            + sums.constants
        )
        for index, size in zip(sums.factors, self._sizes, strict=True):
            codes = encoded.values[index][rows]
            # A held-out level is average.
            total += sums.levels[start + codes] * (codes >= 0)[:, None]
            start += size
        return total

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        return self._summed(encoded, rows, rows.size)[:, 0].copy()

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        total = self._summed(encoded, rows, count)
        prediction = np.where((np.abs(total[:, 1:]) <= 1).all(axis=1), total[:, 0], np.nan)
        self._warn_of_gaps(
            prediction,
            "no training rows link those levels, or a predictor that the levels fixed has another"
            " value. The data cannot tell the effects apart there.",
        )
        return prediction

    def _residuals_of(self, design: Design) -> FloatArray:
        return Model._residuals_of(self, design)

    @strict_options
    def predict_interval(
        self,
        data: Data,
        *,
        level: float = 0.95,
        kind: str | None = None,
        weights: Vector = None,
        original_units: bool = False,
    ) -> Frame:
        """Columns prediction, low and high, calibrated on rows held out of refits."""
        if kind not in (None, "conformal") or weights is not None:
            given = option("kind" if weights is None else "weights")
            raise OptionError(f"With absorbed effects, intervals are conformal. Remove {given}.")
        return Model.predict_interval(self, data, level=level, original_units=original_units)

    def check(self, *_: Any, **__: Any) -> Any:
        """Refused, since absorbed effects hide each row's leverage."""
        raise OptionError(
            "This needs each row's leverage, which absorbed effects hide. Put them in the formula"
            " with factor(), and fit again."
        )

    influence = dfbetas = robustness = added_variable = partial_residuals = check


def _level_sums(within: Within, solution: Solution) -> LevelSums:
    """Each sum is a combination of a block's rows that is zero, or a residual, once demeaned."""
    aliased, weight = solution.aliased, within.level_weights[: within.sizes[0]].sum()
    relations = np.zeros((aliased.size, solution.shift.size))
    relations[:, solution.kept] = -solution.alias_matrix.T
    relations[np.arange(aliased.size), aliased] = 1.0
    tolerance = np.abs(relations) @ (
        1e-5 * np.sqrt(within.squares / weight) + 1e-14 * np.abs(within.centre)
    )
    combinations = np.vstack(
        [solution.residual_map, relations / np.maximum(tolerance, 1e-100)[:, None]]
    )
    levels = np.column_stack(
        [within.effects[:, : solution.shift.size] @ combinations.T, 1e4 * within.null]
    )
    slopes = np.vstack([-combinations[:, :-1], np.zeros(solution.shift.size - 1)])
    constants, ends = np.zeros(len(slopes)), np.cumsum(within.sizes)[:-1]
    constants[0] = within.centre[-1]
    for own, weights in zip(
        np.split(levels, ends), np.split(within.level_weights, ends), strict=True
    ):
        mean = weights @ own / weight
        own -= mean
        constants += mean
    return LevelSums(within.factors, within.centre[:-1], slopes, levels, constants)


def fit_absorbed(design: Design, choice: ErrorChoice, level: float) -> AbsorbedModel:
    require_width(design, MAX_COLUMNS)
    within = take_out_effects(design)
    fields = estimate(design.transformed(within), choice, level)
    sizes = (
        within.level_weights
        if design.selection.weights is None
        else np.bincount(within.codes.ravel())
    )
    outcome_sum = within.level_weights @ within.effects[:, design.blueprint.width]
    return AbsorbedModel(
        **attached(design),
        sums=_level_sums(within, fields["_solution"]),
        absorbed_df=within.absorbed_df(design),
        n_singletons=int(np.count_nonzero(sizes == 1)),
        tss=float(
            within.squares[-1] - outcome_sum**2 / within.level_weights[: within.sizes[0]].sum()
        ),
        **fields,
    )
