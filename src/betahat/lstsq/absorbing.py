"""Fixed effects that have no columns: taking them out of the rows, and what a fit keeps of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.tags import tagged
from betahat.design.blueprint import Blueprint
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.rows import Rows, SameRows
from betahat.lstsq.size import MAX_COLUMNS, require_width
from betahat.lstsq.solve import Solution

if TYPE_CHECKING:
    from betahat.lstsq.within import Within


def within_of(rows: Rows) -> "Within | None":
    """The transform that takes the effects out of these rows, if they have passed through one."""
    if not rows.blueprint.absorbed:
        return None
    from betahat.lstsq.within import Within  # which loads Numba

    return next((step for step in rows.transforms if isinstance(step, Within)), None)


def absorbing(rows: SameRows) -> SameRows:
    """The rows net of any effects that their blueprint absorbs."""
    if not rows.blueprint.absorbed or within_of(rows) is not None:
        return rows
    from betahat.lstsq.within import take_out_effects

    require_width(rows, MAX_COLUMNS)
    whole = rows.collected("Absorbing effects needs every row")
    return cast(SameRows, whole.transformed(take_out_effects(whole)))


@tagged("LevelSums")
@dataclass(frozen=True, eq=False)
class AbsorbedEffects:
    """Sums of slopes times centred columns, a value for each level, and a constant.

    The first sum is the linear predictor. The others are within 1 of zero on every training row,
    and a new row can be predicted only if they are on it too. A level without rows holds NaN,
    or in the first sum the infinite effect for which its rows were dropped.
    """

    factors: tuple[int, ...]  # positions among the variables
    centre: FloatArray
    slopes: FloatArray
    levels: FloatArray
    constants: FloatArray
    df: int
    n_singletons: int
    tss: float  # of the outcome about its mean, with the effects still in it
    of_columns: FloatArray | None  # each level's effect on each design column, for a curved link

    @classmethod
    def of(
        cls, rows: Rows, solution: Solution, keeps_columns: bool = False
    ) -> "AbsorbedEffects | None":
        """Each sum is a combination of a block's rows that is zero, or a residual, once demeaned."""
        if (within := within_of(rows)) is None:
            return None
        weight, width = within.total_weight, solution.shift.size
        combinations = np.vstack([solution.residual_map, _relations(within, solution)])
        levels = np.column_stack([within.effects[:, :width] @ combinations.T, 1e4 * within.null])
        slopes = np.vstack([-combinations[:, :-1], np.zeros(width - 1)])
        constants, ends = np.zeros(len(slopes)), np.cumsum(within.sizes)[:-1]
        constants[0] = within.centre[-1]
        for values, weights in zip(
            np.split(levels, ends), np.split(within.level_weights, ends), strict=True
        ):
            mean = weights @ values / weight
            values -= mean
            constants += mean
        outcome_sum = within.level_weights @ within.effects[:, width - 1]
        return cls(
            within.factors,
            within.centre[:-1],
            slopes,
            within.for_every_level(levels),
            constants,
            rows.absorbed_df(),
            int(np.count_nonzero(within.level_counts(rows.sampled.selection.frequencies) == 1)),
            float(within.squares[-1] - outcome_sum**2 / weight),
            within.for_every_level(within.effects[:, : width - 1].copy())
            if keeps_columns
            else None,
        )

    def sizes(self, blueprint: Blueprint) -> list[int]:
        return [len(blueprint.variables[index].levels) for index in self.factors]

    def validate(self, blueprint: Blueprint) -> None:
        width, count = blueprint.width, self.constants.size
        require_shapes(
            (self.centre, (width,)),
            (self.slopes, (count, width)),
            (self.levels, (sum(self.sizes(blueprint)), count)),
        )
        if self.of_columns is not None:
            require_shapes((self.of_columns, (len(self.levels), width)))

    def n_levels(self, blueprint: Blueprint) -> dict[int, int]:
        """By variable, the levels that have an estimate."""
        counts = {index: len(blueprint.variables[index].levels) for index in blueprint.absorbed}
        for index, estimates in zip(
            self.factors, self._by_factor(self.levels, blueprint), strict=True
        ):
            counts[index] = int(np.isfinite(estimates[:, 0]).sum())
        return counts

    def _by_factor(self, values: FloatArray, blueprint: Blueprint) -> list[FloatArray]:
        return np.split(values, np.cumsum(self.sizes(blueprint))[:-1])

    def taken_up(self, encoded: Encoded, weights: FloatArray) -> FloatArray:
        """Of the weighted sum of each design column, what the effects take up as its slope changes."""
        assert self.of_columns is not None
        taken, tables = (
            weights.sum() * self.centre,
            self._by_factor(self.of_columns, encoded.blueprint),
        )
        for index, table in zip(self.factors, tables, strict=True):
            codes = encoded.values[index]
            taken += np.bincount(
                codes[codes >= 0], weights[codes >= 0], len(table)
            ) @ np.nan_to_num(table)
        return np.asarray(taken)

    @property
    def intercept(self) -> float:
        return float(self.constants[0] - self.slopes[0] @ self.centre)

    def _sums(
        self, levels: FloatArray, encoded: Encoded, rows: RowIndex, count: int, n_jobs: int | None
    ) -> FloatArray:
        sums = encoded.map_rows(self.slopes.dot, rows, count, self.centre, n_jobs).T
        sums, start = sums + self.constants, 0
        for index, size in zip(self.factors, self.sizes(encoded.blueprint), strict=True):
            codes = encoded.values[index][rows]
            sums += np.where((codes >= 0)[:, None], levels[start + np.maximum(codes, 0)], 0.0)
            start += size
        return sums

    def predict(
        self, encoded: Encoded, rows: RowIndex, count: int, n_jobs: int | None
    ) -> FloatArray:
        """NaN where the training rows do not determine the prediction."""
        levels = np.where(np.isinf(self.levels), np.nan, self.levels)
        sums = self._sums(levels, encoded, rows, count, n_jobs)
        return np.where((np.abs(sums[:, 1:]) <= 1).all(axis=1), sums[:, 0], np.nan)

    def predict_held_out(
        self, encoded: Encoded, rows: RowIndex, count: int, n_jobs: int | None
    ) -> FloatArray:
        """A level that the fit did not see is an average one, and an infinite one the most extreme."""
        levels = np.nan_to_num(self.levels, posinf=np.inf, neginf=-np.inf)
        for values in self._by_factor(levels[:, 0], encoded.blueprint):
            finite = values[np.isfinite(values)]
            np.clip(values, finite.min(), finite.max(), out=values)
        return self._sums(levels, encoded, rows, count, n_jobs)[:, 0].copy()


def _relations(within: "Within", solution: Solution) -> FloatArray:
    """Each aliased column less what it repeats, in units of the rounding that this may show."""
    aliased = solution.aliased
    relations = np.zeros((aliased.size, solution.shift.size))
    relations[:, solution.kept] = -solution.alias_matrix.T
    relations[np.arange(aliased.size), aliased] = 1.0
    spread = np.sqrt(within.squares / within.total_weight)
    tolerance = np.abs(relations) @ (1e-5 * spread + 1e-14 * np.abs(within.centre))
    return np.asarray(relations / np.maximum(tolerance, 1e-100)[:, None])
