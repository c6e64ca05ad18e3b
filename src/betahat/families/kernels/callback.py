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
from betahat.core.compiler import KernelCompiler
from betahat.core.kernel_cache import KernelCache

_FLOATS = types.CPointer(types.float64)
_SIGNATURE = (types.int64, types.float64, *[_FLOATS] * 5, types.int64, types.int64), types.void


class GradientKernel:
    """Decorates a function of `count, parameter, outcome, residuals, gradients, hessians, losses,
    output, stride`.

    For each of `count` rows, the function writes the *negative* gradient in the raw prediction, the
    Hessian if the loss has one, and the loss. `Loss` says what the residuals are.

    With several outputs, `residuals` are those of number `output`, and each output's lie `stride`
    after the last's. Then comes one more line, for the function's own use. The first output is
    always asked for first, and only its `losses` are read.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._cache = function, KernelCache(function)

    @functools.cached_property
    def _compiled(self) -> Any:
        options = {"nopython": True, "error_model": "numpy", "_nrt": False}
        compiled: Any = CFunc(self._function, _SIGNATURE, {}, options, KernelCompiler)
        compiled._cache = self._cache
        compiled.compile()
        return compiled

    @property
    def address(self) -> int:
        return int(self._compiled.address)

    def __call__(
        self, parameter: float, outcome: FloatArray, residuals: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The first output's gradients and Hessians, and the losses, from every output's residuals."""
        residuals = np.vstack([residuals, np.empty(outcome.size)])
        gradients, hessians, losses = (np.empty(outcome.size) for _ in range(3))
        arrays = [*map(np.ascontiguousarray, (outcome, residuals)), gradients, hessians, losses]
        pointers = [array.ctypes.data_as(ctypes.POINTER(ctypes.c_double)) for array in arrays]
        self._compiled.ctypes(outcome.size, parameter, *pointers, 0, outcome.size)
        return gradients, hessians, losses
