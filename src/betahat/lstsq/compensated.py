"""Residuals and their cross products to about 30 digits, in float64 alone.

Each operand is cut into slices so short that a matrix product of two slices has no rounding
error (Ozaki, Ogita, Oishi and Rump, 2012). BLAS then does the work, on any machine.
"""

import numpy as np

from betahat.core.arrays import Array, FloatArray

_MATRIX_BITS = 24


def _binary_scale(magnitude: Array) -> FloatArray:
    """The power of two just above `magnitude`; dividing by it is exact."""
    return np.asarray(np.ldexp(1.0, np.frexp(magnitude)[1]))


def _slices(values: FloatArray, bits: int) -> FloatArray:
    """Parts that sum to `values`, which lie in [-1, 1]; all but the last hold `bits` each."""
    count = -(-2 * _MATRIX_BITS // bits)
    parts = np.empty((count + 1, *values.shape))
    rest = values
    for level in range(count):
        anchor = 1.5 * 2.0 ** (52 - bits * (level + 1))
        np.add(rest, anchor, out=parts[level])
        parts[level] -= anchor
        rest = np.subtract(rest, parts[level], out=parts[-1])
    return parts


def _vector_slices(high: FloatArray, low: FloatArray) -> FloatArray:
    """Slices short enough that a dot product with a slice of the matrix fits in 53 bits."""
    scale = _binary_scale(np.abs(high).max())
    parts = _slices(high / scale, 53 - _MATRIX_BITS - high.size.bit_length()) * scale
    parts[-1] += low
    return parts


def two_sum(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """a + b rounded, and exactly what the rounding lost."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _two_product(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    def halves(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        spread = values * (2.0**27 + 1)
        high = spread - (spread - values)
        return high, values - high

    (a1, a2), (b1, b2), product = halves(a), halves(b), a * b
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def residual_products(
    block: FloatArray, weights: FloatArray | None, high: FloatArray, low: FloatArray
) -> tuple[FloatArray, float]:
    """For r = (high + low) @ block: pieces that sum to block @ (weights * r), and the RSS.

    The pieces come back unsummed, one row for each row of `block`, which is overwritten.
    """
    scale = _binary_scale(np.maximum(block.max(axis=1), -block.min(axis=1)))
    block /= scale[:, None]
    columns = _slices(block, _MATRIX_BITS)

    pieces = _vector_slices(high * scale, low * scale) @ columns
    residual, lost = pieces[0, 0], pieces[2].sum(axis=0) + pieces[0, -1] + pieces[1, -1]
    for piece in (*pieces[0, 1:-1], *pieces[1, :-1]):
        residual, error = two_sum(residual, piece)
        lost += error
    residual, lost = two_sum(residual, lost)

    weighted = residual
    if weights is not None:
        weighted, error = _two_product(weights, residual)
        lost = weights * lost + error
    products = columns @ _vector_slices(weighted, lost).T
    return np.hstack(list(products)) * scale[:, None], float(weighted @ residual)
