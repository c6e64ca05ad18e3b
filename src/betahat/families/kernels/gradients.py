"""Each loss's gradient, row by row. `GradientKernel` describes the arguments."""

from betahat.core.machine import Pointer
from betahat.families.kernels.callback import GradientKernel


@GradientKernel
def squared(
    count: int,
    _: float,
    outcome: Pointer,
    residuals: Pointer,
    gradients: Pointer,
    hessians: Pointer,
    losses: Pointer,
    output: int,
    stride: int,
) -> None:
    """The `gradients` are the `residuals` themselves, in the same memory."""
    for row in range(count):
        losses[row] = residuals[row] * residuals[row]


@GradientKernel
def pinball(
    count: int,
    level: float,
    outcome: Pointer,
    residuals: Pointer,
    gradients: Pointer,
    hessians: Pointer,
    losses: Pointer,
    output: int,
    stride: int,
) -> None:
    for row in range(count):
        residual = residuals[row]
        gradients[row] = gradient = level * (residual > 0) - (1 - level) * (residual < 0)
        losses[row] = gradient * residual


@GradientKernel
def huber(
    count: int,
    width: float,
    outcome: Pointer,
    residuals: Pointer,
    gradients: Pointer,
    hessians: Pointer,
    losses: Pointer,
    output: int,
    stride: int,
) -> None:
    """The width changes from round to round, so progress is judged by absolute error."""
    for row in range(count):
        residual = residuals[row]
        gradients[row] = min(max(residual, -width), width)
        losses[row] = abs(residual)
