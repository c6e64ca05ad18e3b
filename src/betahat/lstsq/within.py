"""A design with its absorbed effects taken out of every column, block by block."""

import functools
import operator
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray
from betahat.core.threads import map_ordered, spans
from betahat.design.design import Design, Grouping, Part
from betahat.design.encoding import block_rows
from betahat.design.roles import Groups
from betahat.design.transforms import Block, Columns, ShiftedMoments, Transform
from betahat.lstsq.kernels.levels import (
    TILE,
    add_by_level,
    by_level,
    is_function_of,
    subtract_levels,
)
from betahat.lstsq.level_leverage import MOST_EXACT_LEVELS, level_leverage
from betahat.lstsq.level_table import LevelTable
from betahat.lstsq.moments import block_moments, moments, spaced_means, total

_LEVERAGE_LOCK = threading.Lock()  # blocks ask from several threads, and one answer serves them all
_PRECISION = 1e-7  # of columns that come from an iterative solve
_WHOLLY_ABSORBED = 1e-20  # the share of a column's sum of squares that is left
_MOST_DUMMY_VALUES, _MOST_DUMMY_WORK = 500_000, 100_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Within(Transform):
    """Levels are numbered in one run, through `factors`, which fall in size."""

    factors: tuple[int, ...]  # positions among the variables, less any that another implies
    sizes: list[int]
    has_rows: BoolArray | None  # for the blueprint's levels, unless all have; only those count
    row_weights: FloatArray
    table: LevelTable | None  # for several factors
    codes: Array  # a row for each factor, in fitting order
    centre: FloatArray
    effects: FloatArray  # a row for each level, and a column for each row of a block
    level_weights: FloatArray
    null: FloatArray  # a change to the effects that moves no fitted value
    n_redundant: int
    squares: FloatArray  # about `centre`, before the effects are taken out
    left: FloatArray  # and after
    is_absorbed: BoolArray
    cross: FloatArray | None  # of the blocks, unless a difference would lose their digits
    nesting: dict[Groups, list[bool]] = field(default_factory=dict)  # as it is found out

    @property
    def total_weight(self) -> float:
        return float(self.level_weights[: self.sizes[0]].sum())

    def level_counts(self, frequencies: FloatArray | None) -> Array:
        if frequencies is not None:
            return np.bincount(self.codes.ravel(), np.tile(frequencies, len(self.codes)))
        is_unweighted = self.row_weights.min() == 1 == self.row_weights.max()
        return self.level_weights if is_unweighted else np.bincount(self.codes.ravel())

    def for_every_level(self, values: FloatArray) -> FloatArray:
        """A row for each of the blueprint's levels, with NaN for those that have no rows."""
        if self.has_rows is None:
            return values
        spread = np.full((self.has_rows.size, values.shape[1]), np.nan)
        spread[self.has_rows] = values
        return spread

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        block = inner.unweighted_block(part, self.centre + shift, out)
        codes = np.ascontiguousarray(self.codes[:, part])
        subtract_levels(block.values, codes, self.effects, by_level(TILE, len(block.values)))
        block.values[self.is_absorbed] = 0.0
        return block

    def carried_to(self, inner: Design, changed: Design) -> Design:
        return changed.transformed(take_out_effects(changed))

    @property
    def shifted_moments(self) -> ShiftedMoments | None:
        return None if self.cross is None else ShiftedMoments(0 * self.centre, self.cross)

    def column_precision(self, inner: Design) -> FloatArray:
        magnitude = self.squares + np.square(self.centre) * self.total_weight
        lost = np.sqrt(
            np.divide(magnitude, self.left, out=np.ones(magnitude.size), where=self.left > 0)
        )
        return np.maximum(
            inner.column_precision() * lost[:-1], _PRECISION if len(self.factors) > 1 else 0.0
        )

    def _lie_within(self, groups: Groups) -> list[bool]:
        if groups not in self.nesting:
            seen = np.full(len(self.effects), -1)
            self.nesting[groups] = [
                is_function_of(factor_codes, groups.codes, seen) for factor_codes in self.codes
            ]
        return self.nesting[groups]

    def absorbed_df(self, inner: Design, clusters: Sequence[Groups] = ()) -> int:
        count = len(self.effects) - self.n_redundant
        if not clusters:
            return count
        nested = np.any([self._lie_within(groups) for groups in clusters], axis=0)
        return 1 if nested.all() else count - max(self._rank_of(inner, nested) - 1, 0)

    def _rank_of(self, inner: Design, chosen: BoolArray) -> int:
        """The rank of the matrix of dummies for the chosen factors."""
        sizes = np.array(self.sizes)
        if chosen.sum() < 2:
            return int(sizes[chosen].sum())
        codes = self.codes[chosen] - np.cumsum(sizes * ~chosen)[chosen, None].astype(np.int32)
        table = LevelTable(
            codes, np.ones(self.row_weights.size), sizes[chosen].tolist(), inner.n_jobs
        )
        return (
            int(sizes[chosen].sum())
            - table.redundancy(np.bincount(codes.ravel()).astype(np.float64))[0]
        )

    @functools.cached_property
    def _leverage(self) -> FloatArray:
        assert self.table is not None
        return level_leverage(self.table, self.codes, self.row_weights, self.level_weights)

    def absorbed_leverage(self, inner: Design, span: slice) -> FloatArray:
        if self.table is None:
            return self.row_weights[span] / self.level_weights[self.codes[0, span]]
        with _LEVERAGE_LOCK:
            return self._leverage[span]

    def net_of_absorbed(self, inner: Design, columns_of: Columns) -> Columns:
        roots, width = np.sqrt(self.row_weights), len(columns_of(slice(0, 1)))
        sums, squares = by_level(len(self.effects), width), np.zeros(width)
        for span in spans(roots.size, block_rows(width)):
            columns = np.ascontiguousarray(columns_of(span))
            codes = np.ascontiguousarray(self.codes[:, span])
            add_by_level(columns, codes, roots[span], sums, by_level(TILE, width))
            squares += np.vecdot(columns, columns)
        effects = _effects(self.table, sums[:, :width], self.level_weights, squares)[0]

        def net(span: slice) -> FloatArray:
            columns = np.ascontiguousarray(columns_of(span) / roots[span])
            codes = np.ascontiguousarray(self.codes[:, span])
            subtract_levels(columns, codes, effects, by_level(TILE, width))
            return np.asarray(columns * roots[span])

        return net

    def has_exact_leverage(self, inner: Design) -> bool:
        return sum(self.sizes[1:]) <= MOST_EXACT_LEVELS

    def _nested(self, inner: Design, groups_of: Grouping | None) -> list[bool]:
        return (
            [False] * len(self.factors) if groups_of is None else self._lie_within(groups_of(inner))
        )

    def _has_few_crossing(self, inner: Design, nested: list[bool]) -> bool:
        count = sum(self.sizes) - (self.sizes[nested.index(True)] if any(nested) else 0)
        values = count * inner.n_obs
        return values <= _MOST_DUMMY_VALUES and values * count <= _MOST_DUMMY_WORK

    def crossing_dummies(self, inner: Design, groups_of: Grouping | None) -> FloatArray | None:
        """Net of the largest effect that lies within the groups, which needs no refitting."""
        if all(nested := self._nested(inner, groups_of)) or not self._has_few_crossing(
            inner, nested
        ):
            return None
        weights, starts = self.row_weights, np.cumsum([0, *self.sizes])
        largest = nested.index(True) if any(nested) else None
        dummies = np.vstack(
            [
                1.0 * (np.arange(starts[i], starts[i + 1])[:, None] == codes)
                for i, codes in enumerate(self.codes)
                if i != largest
            ]
        )
        lengths = np.sqrt(dummies @ weights)
        if largest is not None:
            codes = self.codes[largest]
            for dummy in dummies:
                dummy -= np.bincount(codes, dummy * weights)[codes] / self.level_weights[codes]
        dummies *= np.sqrt(weights) / lengths[:, None]
        sizes, axes = np.linalg.eigh(dummies @ dummies.T)
        return (axes[:, sizes > 1e-10] / np.sqrt(sizes[sizes > 1e-10])).T @ dummies

    def crossing_share(self, inner: Design, groups_of: Grouping | None) -> float:
        if all(nested := self._nested(inner, groups_of)):
            return 0.0
        inside = self._rank_of(inner, np.array(nested))
        return (self.absorbed_df(inner) - inside) / (inner.n_obs - inside)

    def held_fixed(self, inner: Design, groups: Groups | None, by_jackknife: bool) -> str:
        nested = [False] * len(self.factors) if groups is None else self._lie_within(groups)
        if all(nested) or (by_jackknife and self._has_few_crossing(inner, nested)):
            return ""
        names = [
            inner.blueprint.effect_name(i)
            for i, inside in zip(self.factors, nested, strict=True)
            if not inside
        ]
        return f"the absorbed effects of {' and '.join(names)}"


class LevelCodes(NamedTuple):
    """The fields of a `Within` that no weight or column changes."""

    factors: tuple[int, ...]
    sizes: list[int]
    codes: Array
    has_rows: BoolArray | None


def level_codes(design: Design) -> LevelCodes:
    plan, factors, sizes, has_rows = design.blueprint, list[int](), list[int](), list[BoolArray]()
    codes = np.empty((len(plan.absorbed), design.n_rows), np.int32)
    for index in sorted(plan.absorbed, key=lambda i: -len(plan.variables[i].levels)):
        levels = design.selection.take(design.encoded.values[index])
        is_present = np.ones(len(plan.variables[index].levels), bool)
        if design.selection.index is not None:
            is_present = np.bincount(levels, minlength=is_present.size) > 0
        if not is_present.all():
            levels = (np.cumsum(is_present, dtype=np.int32) - 1)[levels]
        levels = np.add(levels, np.int32(sum(sizes)), out=codes[len(sizes)])
        # Among two factors, the linked sets already count what one repeats of the other.
        if len(plan.absorbed) < 3 or not any(
            is_function_of(finer, levels.astype(np.int64), np.full(sum(sizes), -1))
            for finer in codes[: len(sizes)]
        ):
            factors.append(index)
            sizes.append(int(is_present.sum()))
            has_rows.append(is_present)
    present = np.concatenate(has_rows)
    return LevelCodes(
        tuple(factors), sizes, codes[: len(sizes)], None if present.all() else present
    )


def _level_sums(
    design: Design, codes: Array, weights: FloatArray, centre: FloatArray, count: int
) -> tuple[FloatArray, FloatArray]:
    """Each level's weighted sums, with its weight last, and the columns' cross products."""
    blocks, width = spans(design.n_rows, block_rows(design.blueprint.width)), centre.size
    is_weighted = design.weights(slice(0, 1)) is not None

    def of_blocks(run: slice) -> FloatArray:
        sums, tile = by_level(count + width, width + 1), by_level(TILE, width + 1)
        tile[:, width], buffer = 1.0, np.empty(width * blocks[0].stop)
        for span in blocks[run]:
            block = design.block(span, centre, False, buffer)
            add_by_level(block, np.ascontiguousarray(codes[:, span]), weights[span], sums, tile)
            if is_weighted:
                block *= np.sqrt(weights[span])
            sums[count:, :width] += block_moments(block)
        return sums

    tasks = min(max(design.n_rows // (4 * count), 1), 8)
    sums = total(
        map_ordered(of_blocks, spans(len(blocks), -(-len(blocks) // tasks)), design.n_jobs)
    )
    return sums[:count, : width + 1], sums[count:, :width]


def _effects(
    table: LevelTable | None, sums: FloatArray, level_weights: FloatArray, squares: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each level's effect on each column, and the cross products that the effects explain."""
    effects = by_level(*sums.shape)
    if table is None:
        effects[:, : squares.size] = means = sums / level_weights[:, None]
        return effects, sums.T @ means
    effects[:, : squares.size], explained = table.effects(sums, level_weights, squares)
    return effects, explained


def take_out_effects(design: Design, levels: LevelCodes | None = None) -> Within:
    factors, sizes, codes, has_rows = levels or level_codes(design)
    given, centre = design.weights(), spaced_means(design)
    weights = np.ones(design.n_rows) if given is None else np.ascontiguousarray(given)
    steps: list[Callable[[], Any]] = [
        partial(_level_sums, design, codes, weights, centre, sum(sizes))
    ]
    if len(sizes) > 1:
        steps.append(partial(LevelTable, codes, weights, sizes, design.n_jobs))
    (sums, cross), *tables = map_ordered(
        operator.call, steps, design.n_jobs if design.n_rows > 100_000 else 1
    )
    sums, level_weights, squares = sums[:, :-1], sums[:, -1].copy(), cross.diagonal()
    table = tables[0] if tables else None
    effects, explained = _effects(table, sums, level_weights, squares)
    n_redundant, null = table.redundancy(level_weights) if table else (0, np.zeros(sizes[0]))
    cross = cross - explained
    within = Within(
        factors=factors,
        sizes=sizes,
        has_rows=has_rows,
        table=table,
        row_weights=weights,
        codes=codes,
        centre=centre,
        effects=effects,
        level_weights=level_weights,
        null=null,
        n_redundant=n_redundant,
        squares=squares,
        left=cross.diagonal(),
        is_absorbed=np.zeros(centre.size, bool),
        cross=None,
    )
    if (within.left > 1e-8 * squares).all():
        is_sound = np.linalg.eigvalsh(cross / np.sqrt(np.outer(squares, squares)))[0] > 1e-4
        return replace(within, cross=cross if is_sound else None)
    # The difference above had cancelled.
    left = moments(design.transformed(within), np.zeros(centre.size)).diagonal()
    rounding = np.square(16 * np.append(design.column_precision(), 0.0))
    floor = _WHOLLY_ABSORBED * squares + rounding * (squares + np.square(centre) * weights.sum())
    return replace(within, left=left, is_absorbed=left <= floor)
