"""The one reduction behind the linear family: blocks of rows to a small, mergeable summary.

Every block is taken less one common shift near the column means. Cross products then merge by
addition and keep their digits, and the column of ones carries the count and the remaining means.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.design.transforms import ShiftedMoments
from betahat.lstsq.size import require_width

_SHIFT_ROWS = 512


def spaced_means(design: Design) -> FloatArray:
    """The means of the columns and the outcome, over evenly spaced rows."""
    spaced = slice(0, design.n_rows, -(-design.n_rows // _SHIFT_ROWS))
    sample = design.block(spaced, np.zeros(design.blueprint.width + 1), weighted=False)
    return sample.sum(axis=1) / sample.shape[1]


def choose_shift(design: Rows) -> FloatArray:
    """Without an intercept to take it up, nothing may shift."""
    if design.shifted_moments is not None:
        return design.shifted_moments.shift
    if not design.blueprint.intercept:
        return np.zeros(design.blueprint.width + 1)
    shift = design.first(spaced_means)
    shift[0] = 0.0
    return shift


def block_moments(block: FloatArray, _span: object = None) -> FloatArray:
    with np.errstate(over="ignore", invalid="ignore"):  # the solver reports overflow
        return block @ block.mT


def total(parts: Iterable[FloatArray]) -> FloatArray:
    """The sum of the blocks' results, in their order, into the first."""
    return functools.reduce(operator.iadd, parts)


def sum_blocks(
    design: Rows,
    work: Callable[[FloatArray, slice], FloatArray],
    shift: FloatArray,
    **options: Any,
) -> FloatArray:
    """`work` on every block of every part, summed. The options are those of `map_blocks`."""
    return design.summed(lambda part: total(part.map_blocks(work, shift, **options)))


def moments(design: Rows, shift: FloatArray) -> FloatArray:
    """Weighted cross products of the shifted design columns and outcome."""
    known = design.shifted_moments
    if known is not None and np.array_equal(known.shift, shift):
        return known.cross
    return sum_blocks(design, block_moments, shift)


def count_with_moments(design: Rows, most_columns: int) -> None:
    """Let the pass that counts a stream's rows take its moments too."""

    def take() -> ShiftedMoments:
        require_width(design, most_columns)
        return ShiftedMoments(shift := choose_shift(design), moments(design, shift))

    design.count_with(take)


def triangular_factor(design: Rows, shift: FloatArray, cross: FloatArray) -> FloatArray:
    """The R with R'R = `cross`, as accurate as Householder QR's, from one more pass.

    Moments lose whatever is below 1e-8 of the longest direction. Turned to their principal axes,
    the columns are nearly orthogonal, so their moments give each short axis digits of its own.
    """
    lengths, _, axes = _principal_axes(cross)
    turn = axes.T / lengths
    turned = sum_blocks(design, lambda block, _: block_moments(turn @ block), shift)
    new_lengths, variances, new_axes = _principal_axes(turned)
    root = np.sqrt(np.maximum(variances, 0.0))[:, None] * new_axes.T * new_lengths
    factor = upper_factor(root @ axes.T * lengths)
    factor[:, cross.diagonal() == 0] = 0.0
    return factor


def _principal_axes(cross: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The columns' lengths, and the eigenvalues and eigenvectors of their cosines."""
    lengths = np.sqrt(cross.diagonal())
    lengths[lengths == 0] = 1.0
    return lengths, *np.linalg.eigh(cross / lengths / lengths[:, None])


def upper_factor(matrix: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def inverse_of(triangle: FloatArray) -> FloatArray:
    return np.asarray(lapack.dtrtri(triangle)[0]) if triangle.size else triangle
