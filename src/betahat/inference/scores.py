"""Passes over the rows that give the pieces of every sandwich covariance."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.data.column import rank_values
from betahat.data.sources.base import add
from betahat.design.design import Design, Grouping
from betahat.design.roles import Groups
from betahat.design.rows import Rows
from betahat.lstsq.solve import Solution

T = TypeVar("T")
FULL_LEVERAGE = 1 - 1e-10


def map_orthonormal(
    design: Design,
    solution: Solution,
    work: Callable[[FloatArray, FloatArray, slice], T],
    width: int = 0,
) -> Iterator[T]:
    """`work(q, residuals, span)` on each block; `q` has a column for each row of the data."""
    transform = solution.orthonormal_map

    def on_block(block: FloatArray, span: slice) -> T:
        rotated = transform @ block
        return work(rotated[:-1], rotated[-1], span)

    return design.map_blocks(on_block, solution.shift, width=width)


def residuals_of(design: Design, solution: Solution) -> FloatArray:
    """In fitting order, and not weighted."""
    blocks = design.map_blocks(
        lambda block, _: solution.residual_map @ block, solution.shift, weighted=False
    )
    return np.concatenate(list(blocks))


def leverage_of(q: FloatArray, absorbed: FloatArray | float = 0.0) -> FloatArray:
    leverage = np.einsum("ij,ij->j", q, q) + absorbed
    return np.where(leverage > FULL_LEVERAGE, 1.0, leverage)


def whole_leverage(part: Design, q: FloatArray, span: slice) -> FloatArray:
    """With what any absorbed effects account for."""
    return leverage_of(q, part.absorbed_leverage(span))


def copies_of(lines: FloatArray, frequencies: FloatArray) -> FloatArray:
    """Weighted rows, each as the observations that it stands for. They run along the last axis."""
    return (lines / np.sqrt(frequencies)).repeat(frequencies.astype(np.int64), axis=-1)


def periods_of(part: Design) -> Groups:
    assert part.selection.periods is not None
    return part.selection.periods


def period_totals(design: Rows, solution: Solution) -> FloatArray:
    """For each period, the sums of q and last of the residuals."""

    def of_part(part: Design) -> FloatArray:
        periods = periods_of(part)

        def of_block(block: FloatArray, span: slice) -> FloatArray:
            return np.array([np.bincount(periods.codes[span], row, periods.count) for row in block])

        return functools.reduce(add, part.map_blocks(of_block, solution.shift))

    return (solution.orthonormal_map @ design.summed(of_part)).T


@dataclass(frozen=True, eq=False)
class RowSums:
    """Sums over the rows of low leverage, and blocks of the others' q and residuals."""

    meat: FloatArray
    leverage: float
    squared_leverage: float
    heavy: list[FloatArray]

    @classmethod
    def of(
        cls, rotated: FloatArray, leverage: FloatArray, limit: float, frequencies: FloatArray | None
    ) -> "RowSums":
        """It overwrites `rotated`."""
        of_one = leverage if frequencies is None else leverage / frequencies
        is_heavy = of_one > limit
        residuals, heavy = np.where(is_heavy, 0.0, rotated[:, -1]), rotated[is_heavy].T
        if frequencies is not None:
            residuals /= np.sqrt(frequencies)
            heavy = copies_of(heavy, frequencies[is_heavy])
        rotated *= residuals[:, None]
        meat, light = (rotated.T @ rotated)[:-1, :-1], np.where(is_heavy, 0.0, leverage)
        return cls(meat, light.sum(), float(light @ of_one), [heavy] if heavy.size else [])

    def __add__(self, later: "RowSums") -> "RowSums":
        return RowSums(*add(tuple(vars(self).values()), tuple(vars(later).values())))


def group_scores(
    design: Rows, solution: Solution, groupings: Sequence[Grouping]
) -> list[FloatArray]:
    """For each grouping, the sum of q * residual over each group's rows."""
    return [sums[:, :-1] for sums in score_sums(design, solution, groupings)[0]]


def score_sums(
    design: Rows,
    solution: Solution,
    groupings: Sequence[Grouping],
    row_limit: float | None = None,
) -> tuple[tuple[FloatArray, ...], RowSums | None]:
    """For each grouping, each group's score and last its leverage; with a limit, the rows' sums."""
    work = functools.partial(_part_sums, solution, groupings, row_limit)
    by_group, by_row = design.summed(work)
    return by_group, next(iter(by_row), None)


def _part_sums(
    solution: Solution, groupings: Sequence[Grouping], row_limit: float | None, design: Design
) -> tuple[tuple[FloatArray, ...], tuple[RowSums, ...]]:
    from scipy.sparse import csc_array

    ways, transform = [groups_of(design) for groups_of in groupings], solution.orthonormal_map.T

    def on_block(block: FloatArray, span: slice) -> tuple[list[Any], tuple[RowSums, ...]]:
        if ways:  # sums by group read a row at a time
            rotated = block.T @ transform
            squares = np.square(rotated, out=block.ravel()[: rotated.size].reshape(rotated.shape))
            leverage = squares @ np.append(np.ones(solution.rank), 0.0)
        else:
            rotated = (transform.T @ block).T
            leverage = np.einsum("ij,ij->i", rotated[:, :-1], rotated[:, :-1])
        residuals = rotated[:, -1].copy()
        starts, sums = np.arange(residuals.size + 1), []
        for groups in ways:
            codes = groups.codes[span]
            low, high = int(codes.min()), int(codes.max()) + 1
            is_dense = high - low <= 4 * codes.size
            present, codes = (slice(low, high), codes - low) if is_dense else rank_values(codes)
            cluster_sums = csc_array((residuals, codes, starts)) @ rotated
            cluster_sums[:, -1] = np.bincount(codes, leverage)
            sums.append((present, cluster_sums))
        if row_limit is None:
            return sums, ()
        frequencies = design.selection.frequencies
        counts = None if frequencies is None else frequencies[span]
        return sums, (RowSums.of(rotated, leverage, row_limit, counts),)

    totals = [np.zeros((groups.count, solution.rank + 1)) for groups in ways]
    rows: list[RowSums] = []
    for sums, by_row in design.map_blocks(on_block, solution.shift):
        for total, (present, part) in zip(totals, sums, strict=True):
            total[present] += part
        rows = [functools.reduce(add, (*rows, *by_row))] if by_row else []
    return tuple(totals), tuple(rows)
