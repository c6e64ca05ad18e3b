"""Vector operations for kernels, which cannot call BLAS without allocating."""

from betahat.core.jit import vector_step
from betahat.core.machine import Pointer


@vector_step
def dot(first: Pointer, second: Pointer, count: int) -> float:
    total = 0.0
    for index in range(count):
        total += first[index] * second[index]
    return total


@vector_step
def subtract(target: Pointer, multiple: float, source: Pointer, count: int) -> None:
    for index in range(count):
        target[index] -= multiple * source[index]
