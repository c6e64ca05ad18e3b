"""A design with its absorbed effects taken out of every column, block by block."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray
from betahat.core.caller import advice
from betahat.core.errors import OptionError
from betahat.core.threads import map_ordered, spans
from betahat.design.design import Design, Grouping, Part
from betahat.design.encoding import block_rows
from betahat.design.roles import Groups
from betahat.design.transforms import Block, ShiftedMoments, Transform
from betahat.lstsq.kernels.levels import (
    TILE,
    add_by_level,
    by_level,
    is_function_of,
    subtract_levels,
)
from betahat.lstsq.level_table import LevelTable
from betahat.lstsq.moments import block_moments, moments, spaced_means, total

_PRECISION = 1e-7  # of columns that come from an iterative solve
_WHOLLY_ABSORBED = 1e-20  # the share of a column's sum of squares that is left
_MOST_DUMMY_VALUES, _MOST_DUMMY_WORK = 500_000, 100_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Within(Transform):
    """Levels are numbered in one run, through `factors`, which fall in size."""

    factors: tuple[int, ...]  # positions among the variables, less any that another implies
    sizes: list[int]
    weights: FloatArray  # of the rows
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
        magnitude = (
            self.squares + np.square(self.centre) * self.level_weights[: self.sizes[0]].sum()
        )
        lost = np.sqrt(
            np.divide(magnitude, self.left, out=np.ones(magnitude.size), where=self.left > 0)
        )
        return np.maximum(
            inner.column_precision() * lost[:-1], _PRECISION * (len(self.factors) > 1)
        )

    def _lie_within(self, groups: Groups) -> list[bool]:
        if groups not in self.nesting:
            seen = np.full(len(self.effects), -1)
            self.nesting[groups] = [is_function_of(own, groups.codes, seen) for own in self.codes]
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
        table = LevelTable(codes, np.ones(self.weights.size), sizes[chosen].tolist(), inner.n_jobs)
        return (
            int(sizes[chosen].sum())
            - table.redundancy(np.bincount(codes.ravel()).astype(np.float64))[0]
        )

    def absorbed_leverage(self, inner: Design, span: slice) -> FloatArray:
        if len(self.factors) > 1:
            raise OptionError(
                "HC2 and HC3 need each row's leverage, which several absorbed effects hide. Put all but one"
                " effect in the formula, with factor()."
                + advice(" Or use {errors:'HC1'} or {cluster}.")
            )
        return self.weights[span] / self.level_weights[self.codes[0, span]]

    def _nested(self, inner: Design, groups_of: Grouping | None) -> list[bool]:
        return (
            [False] * len(self.factors) if groups_of is None else self._lie_within(groups_of(inner))
        )

    def _has_few_crossing(self, nested: list[bool]) -> bool:
        count = sum(self.sizes) - (self.sizes[nested.index(True)] if any(nested) else 0)
        values = count * self.weights.size
        return values <= _MOST_DUMMY_VALUES and values * count <= _MOST_DUMMY_WORK

    def crossing_dummies(self, inner: Design, groups_of: Grouping | None) -> FloatArray | None:
        """Net of the largest effect that lies within the groups, which needs no refitting."""
        if all(nested := self._nested(inner, groups_of)) or not self._has_few_crossing(nested):
            return None
        weights, starts = self.weights, np.cumsum([0, *self.sizes])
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
        return (self.absorbed_df(inner) - inside) / (self.weights.size - inside)

    def moments_without(self, inner: Design, is_left_out: BoolArray) -> FloatArray:
        # A tiny weight keeps every level in the table.
        others = inner.with_weights(np.where(is_left_out, 1e-9, 1.0) * self.weights)
        return moments(self.carried_to(inner, others), np.zeros(self.centre.size))

    def held_fixed(self, inner: Design, groups: Groups | None, by_jackknife: bool) -> str:
        nested = [False] * len(self.factors) if groups is None else self._lie_within(groups)
        if all(nested) or (by_jackknife and self._has_few_crossing(nested)):
            return ""
        names = [
            inner.blueprint.variables[i].name
            for i, inside in zip(self.factors, nested, strict=True)
            if not inside
        ]
        return f"the absorbed effects of {' and '.join(names)}"


def _level_codes(design: Design) -> tuple[tuple[int, ...], list[int], Array]:
    variables = design.blueprint.variables
    sizes = list[int]()
    codes = np.empty((len(design.blueprint.absorbed), design.n_rows), np.int32)
    factors = []
    for index in sorted(design.blueprint.absorbed, key=lambda i: -len(variables[i].levels)):
        own = design.selection.take(design.encoded.values[index])
        own = np.add(own, np.int32(sum(sizes)), out=codes[len(sizes)])
        # Among two factors, the linked sets already count what one repeats of the other.
        if len(design.blueprint.absorbed) < 3 or not any(
            is_function_of(finer, own.astype(np.int64), np.full(sum(sizes), -1))
            for finer in codes[: len(sizes)]
        ):
            factors.append(index)
            sizes.append(len(variables[index].levels))
    return tuple(factors), sizes, codes[: len(sizes)]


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


def take_out_effects(design: Design) -> Within:
    factors, sizes, codes = _level_codes(design)
    given, centre = design.weights(), spaced_means(design)
    weights = np.ones(design.n_rows) if given is None else np.ascontiguousarray(given)
    steps: list[Callable[[], Any]] = [
        partial(_level_sums, design, codes, weights, centre, sum(sizes))
    ]
    steps += [partial(LevelTable, codes, weights, sizes, design.n_jobs)] * (len(sizes) > 1)
    (sums, cross), *tables = map_ordered(
        operator.call, steps, design.n_jobs if design.n_rows > 100_000 else 1
    )
    sums, level_weights, squares = sums[:, :-1], sums[:, -1].copy(), cross.diagonal()
    effects = by_level(*sums.shape)
    if len(sizes) == 1:
        effects[:, : centre.size] = means = sums / level_weights[:, None]
        explained, n_redundant, null = sums.T @ means, 0, np.zeros(sizes[0])
    else:
        (table,) = tables
        effects[:, : centre.size], explained = table.effects(sums, level_weights, squares)
        n_redundant, null = table.redundancy(level_weights)
    cross = cross - explained
    within = Within(
        factors=factors,
        sizes=sizes,
        weights=weights,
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
