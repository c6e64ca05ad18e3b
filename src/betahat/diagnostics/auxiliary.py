"""Auxiliary regressions: how much of a target some further columns explain."""

from collections.abc import Callable

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.inference.scores import map_orthonormal, residuals_of
from betahat.lstsq.moments import block_moments, total
from betahat.lstsq.solve import Solution

ExtraColumns = Callable[[FloatArray, slice], FloatArray]
"""From a block's weighted residuals and its span."""
BlockWork = Callable[[FloatArray, FloatArray, slice], FloatArray]


def explained(cross: FloatArray, sizes: FloatArray) -> tuple[float, int]:
    """From moments with the target last: its explained sum of squares, and the columns' rank.

    `sizes` are the columns' sums of squares before anything was partialled out of them.
    """
    scale = 1 / np.sqrt(np.where(sizes > 0, sizes, np.inf))
    variances, axes = np.linalg.eigh(cross[:-1, :-1] * scale * scale[:, None])
    usable = variances > 1e-11
    along = (cross[-1, :-1] * scale) @ axes[:, usable]
    return float((np.square(along) / variances[usable]).sum()), int(usable.sum())


def sum_orthonormal(
    design: Rows, solution: Solution, work_for: Callable[[Design], BlockWork], width: int
) -> FloatArray:
    """The sum over all blocks of the work that `work_for` gives for their part."""
    return design.summed(lambda part: total(map_orthonormal(part, solution, work_for(part), width)))


def net_of_effects(part: Design, solution: Solution, extra: ExtraColumns) -> ExtraColumns:
    """The extra columns, less what any absorbed effects explain of them."""
    if not part.absorbed_df():
        return extra
    residuals = part.weigh(residuals_of(part, solution), slice(None))
    net = part.net_of_absorbed(lambda span: extra(residuals[span], span))
    return lambda _, span: net(span)


def beyond_model(
    design: Rows, solution: Solution, extra_for: Callable[[Design], ExtraColumns], count: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """For `count` extra columns: moments with the residuals once the model is partialled out,
    the same before that, and their coordinates in the model's space."""

    def work_for(part: Design) -> BlockWork:
        extra = extra_for(part)
        net = net_of_effects(part, solution, extra)

        def on_block(q: FloatArray, residuals: FloatArray, span: slice) -> FloatArray:
            columns = np.vstack([extra(residuals, span), residuals])
            raw = within = block_moments(columns)
            if net is not extra:
                within = block_moments(np.vstack([net(residuals, span), residuals]))
            return np.vstack([raw, within, q @ columns.T])

        return on_block

    sums = sum_orthonormal(design, solution, work_for, count + solution.rank)
    raw, within, inside = np.split(sums, [count + 1, 2 * count + 2])
    return within - inside.T @ inside, raw, inside[:, :-1]
