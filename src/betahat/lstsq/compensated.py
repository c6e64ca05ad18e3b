"""Residuals and their cross products to as many as 30 digits, in float64 alone.

Each operand is cut into slices so short that a matrix product of two slices has no rounding
error (Ozaki, Ogita, Oishi and Rump, 2012). BLAS then does the work, on any machine.
"""

import numpy as np

from betahat.core.arrays import Array, FloatArray

_MATRIX_BITS = 24


def _binary_scale(magnitude: Array) -> FloatArray:
    """The power of two just above `magnitude`; dividing by it is exact."""
    return np.asarray(np.ldexp(1.0, np.frexp(magnitude)[1]))


def _slices(values: FloatArray, scale: FloatArray, bits: int, depth: int) -> FloatArray:
    """Parts that sum to `values`, which lie within `scale`; all but the last hold `bits` each."""
    count = -(-depth * _MATRIX_BITS // bits)
    parts = np.empty((count + 1, *values.shape))
    rest = values
    for level in range(count):
        anchor = 1.5 * 2.0 ** (52 - bits * (level + 1)) * scale
        np.add(rest, anchor, out=parts[level])
        parts[level] -= anchor
        rest = np.subtract(rest, parts[level], out=parts[-1])
    return parts


def _row_scales(block: FloatArray) -> FloatArray:
    return _binary_scale(np.maximum(block.max(axis=1), -block.min(axis=1)))


def _vector_slices(high: FloatArray, low: FloatArray | float, depth: int) -> FloatArray:
    """Slices short enough that a dot product with a slice of the matrix fits in 53 bits."""
    scale = _binary_scale(np.abs(high).max(axis=-1, keepdims=True))
    parts = _slices(high, scale, 53 - _MATRIX_BITS - high.shape[-1].bit_length(), depth)
    parts[-1] += low
    return parts


def two_sum(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """a + b rounded, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def two_product(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    def halves(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        spread = values * (2.0**27 + 1)
        high = spread - (spread - values)
        return high, values - high

    (a1, a2), (b1, b2), product = halves(a), halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def combinations(recipes: FloatArray, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """recipes @ columns, in which some seven digits may cancel before any is lost.

    Also, for each recipe, the size of the terms that were summed with ordinary rounding.
    """
    scale = _row_scales(columns)
    leading, rest = _slices(columns, scale[:, None], _MATRIX_BITS, 1)
    pieces = (_vector_slices(recipes * scale, 0.0, 1) / scale) @ leading
    rounded = np.linalg.norm(recipes * scale, axis=1) * 2.0 ** (1 - _MATRIX_BITS)
    return pieces.sum(axis=0) + recipes @ rest, rounded


def residual_products(
    block: FloatArray, weights: FloatArray | None, high: FloatArray, low: FloatArray, depth: int
) -> tuple[FloatArray, float]:
    """For r = (high + low) @ block: pieces that sum to block @ (weights * r), and the RSS.

    The pieces come back unsummed, one row for each row of `block`. Each step of `depth` adds some
    seven digits to those of float64.
    """
    scale = _row_scales(block)
    columns = _slices(block, scale[:, None], _MATRIX_BITS, depth)

    pieces = (_vector_slices(high * scale, low * scale, depth) / scale) @ columns
    residual, *exact = pieces[:-1, :-1].reshape(-1, block.shape[1])
    lost = pieces[-1].sum(axis=0) + pieces[:-1, -1].sum(axis=0)
    for piece in exact:
        residual, error = two_sum(residual, piece)
        lost += error
    residual, lost = two_sum(residual, lost)

    weighted = residual
    if weights is not None:
        weighted, error = two_product(weights, residual)
        lost = weights * lost + error
    products = columns @ _vector_slices(weighted, lost, depth).T
    return np.hstack(list(products)), float(weighted @ residual)
