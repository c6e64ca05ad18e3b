"""The gradients of the losses that have a link. Each residual is minus the raw prediction.

The C library's `exp` and `log` take one number at a time. These have a vector form, and 13 digits.
"""

import math

from betahat.core.jit import inlined
from betahat.core.machine import Pointer, address, reinterpret
from betahat.families.kernels.callback import GradientKernel

_LOG_2 = math.log(2)
_LARGEST_EXPONENT = 300.0
_ROUNDER = 1.5 * 2.0**52  # added to a float, it leaves the nearest integer in the lowest bits
_BITS_OF_ONE = 0x3FF0000000000000
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(1 / power for power in range(15, 0, -2))


@inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """From the highest power. Its even and odd halves are summed apart, so neither waits."""
    square, odd, even = x * x, coefficients[0], coefficients[1]
    for index in range(2, len(coefficients), 2):
        odd = odd * square + coefficients[index]
        even = even * square + coefficients[index + 1]
    return odd * x + even


@inlined
def _exp(x: float) -> float:
    x = min(max(x, -_LARGEST_EXPONENT), _LARGEST_EXPONENT)
    rounded = x * (1 / _LOG_2) + _ROUNDER
    power_of_two = reinterpret((reinterpret(rounded) << 52) + _BITS_OF_ONE)
    return power_of_two * _polynomial(_EXP_SERIES, x - (rounded - _ROUNDER) * _LOG_2)


@inlined
def _log(x: float) -> float:
    """That of 0 is -709."""
    exponent = (reinterpret(x) - _BITS_OF_ROOT_HALF) >> 52
    near_one = reinterpret(reinterpret(x) - (exponent << 52))
    ratio = (near_one - 1) / (near_one + 1)
    as_float = reinterpret(reinterpret(_ROUNDER) + exponent) - _ROUNDER
    return as_float * _LOG_2 + 2 * ratio * _polynomial(_ATANH_SERIES, ratio * ratio)


@GradientKernel
def logistic(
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
    for row in range(count):
        raw, observed = -residuals[row], outcome[row]
        odds = _exp(-abs(raw))  # of the less likely class
        larger = 1 / (1 + odds)
        smaller = odds * larger
        gradients[row] = observed - 1 + smaller if raw > 0 else observed - smaller
        hessians[row] = smaller * larger
        losses[row] = max(raw, 0.0) - observed * raw + _log(1 + odds)


@GradientKernel
def softmax(
    count: int,
    n_classes: float,
    outcome: Pointer,
    residuals: Pointer,
    gradients: Pointer,
    hessians: Pointer,
    losses: Pointer,
    output: int,
    stride: int,
) -> None:
    """The outcome is the position of the class. The spare line keeps the log of each denominator."""
    log_sums = address(residuals, (int(n_classes) - output) * stride)
    if output == 0:
        largest, sums = gradients, hessians
        for row in range(count):
            largest[row], sums[row], losses[row] = -math.inf, 0.0, 0.0
        for position in range(int(n_classes)):
            line = address(residuals, position * stride)
            for row in range(count):
                largest[row] = max(largest[row], -line[row])
                losses[row] += line[row] * (outcome[row] == position)
        for position in range(int(n_classes)):
            line = address(residuals, position * stride)
            for row in range(count):
                sums[row] += _exp(-line[row] - largest[row])
        for row in range(count):
            log_sums[row] = largest[row] + _log(sums[row])
            losses[row] += log_sums[row]
    # All the classes step at once, so each takes less than its own Newton step (Friedman, 2001).
    damping = n_classes / (n_classes - 1)
    for row in range(count):
        probability = _exp(-residuals[row] - log_sums[row])
        gradients[row] = (outcome[row] == output) - probability
        hessians[row] = damping * probability * (1 - probability)


@GradientKernel
def poisson(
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
    for row in range(count):
        mean, observed = _exp(-residuals[row]), outcome[row]
        gradients[row], hessians[row] = observed - mean, mean
        losses[row] = 2 * (observed * (_log(observed) + residuals[row] - 1) + mean)


@GradientKernel
def gamma(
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
    for row in range(count):
        ratio = outcome[row] * _exp(residuals[row])
        gradients[row], hessians[row] = ratio - 1, ratio
        losses[row] = 2 * (ratio - 1 - _log(ratio))


@GradientKernel
def tweedie(
    count: int,
    power: float,
    outcome: Pointer,
    residuals: Pointer,
    gradients: Pointer,
    hessians: Pointer,
    losses: Pointer,
    output: int,
    stride: int,
) -> None:
    over_one, under_two = power - 1, 2 - power
    for row in range(count):
        observed = outcome[row] * _exp(over_one * residuals[row])
        expected = _exp(-under_two * residuals[row])
        gradients[row] = observed - expected
        hessians[row] = over_one * observed + under_two * expected
        perfect = _exp(under_two * _log(outcome[row])) * (outcome[row] > 0)
        losses[row] = (under_two * observed + over_one * expected - perfect) * (
            2 / (over_one * under_two)
        )
