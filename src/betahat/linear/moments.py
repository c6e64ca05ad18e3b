"""The one reduction behind the linear family: blocks of rows to a small, mergeable summary.

Every block is taken less one common shift near the column means. Cross products then merge by
addition and keep their digits, and the column of ones carries the count and the remaining means.
"""

import functools

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.formula.design import Design

_SHIFT_ROWS = 512


def choose_shift(design: Design) -> FloatArray:
    """The means of evenly spaced rows. Without an intercept to absorb it, nothing may shift."""
    shift = np.zeros(design.blueprint.width + 1)
    if design.blueprint.intercept:
        spaced = slice(0, design.n_rows, -(-design.n_rows // _SHIFT_ROWS))
        sample = design.block(spaced, shift, weighted=False)
        shift[1:] = sample[1:].sum(axis=1) / sample.shape[1]
    return shift


def block_moments(block: FloatArray, _span: object = None) -> FloatArray:
    with np.errstate(over="ignore", invalid="ignore"):  # the solver reports overflow
        return block @ block.mT


def moments(design: Design, shift: FloatArray) -> FloatArray:
    """Weighted cross products of the shifted design columns and outcome."""
    return functools.reduce(np.ndarray.__iadd__, design.map_blocks(block_moments, shift))


def block_factor(block: FloatArray, _span: object = None) -> FloatArray:
    """The square upper-triangular R with R'R equal to the block's moments. Overwrites `block`."""
    width, count = block.shape
    reduced = lapack.dgeqrt(min(width, count, 16), block.T, overwrite_a=True)[0][:width]
    factor = np.zeros((width, width))
    factor[: len(reduced)] = np.triu(reduced)
    return factor


def merge_factors(first: FloatArray, second: FloatArray) -> FloatArray:
    return block_factor(np.concatenate([first.T, second.T], axis=1))


def triangular_factor(design: Design, shift: FloatArray) -> FloatArray:
    """The same summary as a QR factor: slower, but it does not square the condition number."""
    return functools.reduce(merge_factors, design.map_blocks(block_factor, shift))


def inverse_of(triangle: FloatArray) -> FloatArray:
    return np.asarray(lapack.dtrtri(triangle)[0]) if triangle.size else triangle
