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
