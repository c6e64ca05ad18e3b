"""Reading and writing packed sums, which `layout` describes."""

import numpy as np
from numba import int64

from betahat.core.jit import inlined
from betahat.core.machine import Pointer
from betahat.trees.engine.kernels.layout import Record


@inlined
def count_of(params: Record, packed: int) -> int:
    return packed & ((1 << params.count_bits) - 1)


@inlined
def sum_gradients_of(params: Record, packed: int) -> int:
    return packed >> params.count_bits


@inlined
def hessian_of(params: Record, gradients: Pointer, row: int) -> int:
    return 1 if params.lanes == 1 else gradients[2 * int64(row) + 1]


@inlined
def packed_value(params: Record, leaf: Record) -> int:
    """What a leaf's value takes off the packed gradient of each of its rows."""
    return int64(np.rint(leaf.value / leaf.unit)) << params.count_bits
