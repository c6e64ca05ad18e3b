"""A loss's loop as a C function, which the tree engine calls by its address.

Each is compiled and cached on its own, when its loss is first used. So the engine is compiled once
for all losses, and a new loss adds nothing to the time that the others take to compile.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.ccallback import CFunc

from betahat.core.arrays import FloatArray
from betahat.core.kernel_cache import cache_for

_FLOATS = types.CPointer(types.float64)
_SIGNATURE = (types.int64, types.float64, *[_FLOATS] * 5), types.void


class GradientKernel:
    """Decorates `function(count, parameter, outcome, residuals, gradients, hessians, losses)`.

    A residual is the outcome less the raw prediction. For each of `count` rows, the function writes
    the *negative* gradient in the raw prediction, the Hessian if the loss has one, and the loss.
    It may call nothing from another file, since only its own file keys the cache.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    @functools.cached_property
    def _compiled(self) -> Any:
        options = {"nopython": True, "error_model": "numpy", "_nrt": False}
        compiled: Any = CFunc(self._function, _SIGNATURE, locals={}, options=options)
        compiled._cache = cache_for(self._function)
        compiled.compile()
        return compiled

    @property
    def address(self) -> int:
        return int(self._compiled.address)

    def row_losses(
        self, parameter: float, outcome: FloatArray, residuals: FloatArray
    ) -> FloatArray:
        gradients, hessians, losses = (np.empty(outcome.size) for _ in range(3))
        arrays = [*map(np.ascontiguousarray, (outcome, residuals)), gradients, hessians, losses]
        pointers = [array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in arrays]
        self._compiled.ctypes(outcome.size, parameter, *pointers)
        return losses
