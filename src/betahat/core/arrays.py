"""Names for the array types that cross module boundaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Array = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def require_shapes(*expected: tuple[Array, tuple[int, ...]]) -> None:
    for array, shape in expected:
        if array.shape != shape:
            raise ValueError(f"an array of shape {array.shape} stands where {shape} belongs")


def as_slice(rows: IntArray) -> IntArray | slice:
    """Consecutive rows are copied several times faster as a slice."""
    is_run = rows.size and rows[-1] - rows[0] == rows.size - 1 and (rows[1:] > rows[:-1]).all()
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_run else rows


def sample_of(count: int, most: int, seed: int | np.random.Generator = 0) -> IntArray:
    """Rising positions below `count`: all of them, or a random `most`."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))
