"""Passes over the rows that give the pieces of every sandwich covariance."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.column import rank_values
from betahat.formula.design import Design
from betahat.formula.roles import Groups
from betahat.formula.stream import AnyDesign
from betahat.linear.solve import Solution

T = TypeVar("T")
Groupings = Callable[[Design], Sequence[Groups]]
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


def group_scores(
    design: AnyDesign, solution: Solution, groupings_of: Groupings
) -> tuple[FloatArray, ...]:
    """For each grouping, the sum of q * residual over each group's rows."""
    return design.summed(lambda part: _part_scores(part, solution, groupings_of(part)))


def _part_scores(
    design: Design, solution: Solution, groupings: Sequence[Groups]
) -> tuple[FloatArray, ...]:
    from scipy.sparse import csc_array

    def on_block(block: FloatArray, span: slice) -> list[tuple[IntArray | slice, FloatArray]]:
        residuals = solution.residual_map @ block
        by_row, starts = np.ascontiguousarray(block.T), np.arange(residuals.size + 1)
        sums = []
        for groups in groupings:
            codes = groups.codes[span]
            low, high = int(codes.min()), int(codes.max()) + 1
            is_dense = high - low <= 4 * codes.size
            present, codes = (slice(low, high), codes - low) if is_dense else rank_values(codes)
            sums.append((present, csc_array((residuals, codes, starts)) @ by_row))
        return sums

    totals = [np.zeros((groups.count, solution.shift.size)) for groups in groupings]
    for sums in design.map_blocks(on_block, solution.shift):
        for total, (present, part) in zip(totals, sums, strict=True):
            total[present] += part
    return tuple(total @ solution.orthonormal_map[:-1].T for total in totals)
