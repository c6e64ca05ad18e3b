"""Summaries of each row's recent past, in a time that the window's length does not change.

`values` are in time order, and `keys` rise by 1 from a unit's period to its next.
"""

import math

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.jit import inlined, kernel

SUM, SD, LARGEST = range(3)


@inlined
def _joined(statistic: int, first: float, second: float) -> float:
    return max(first, second) if statistic == LARGEST else first + second


@kernel
def trailing(
    statistic: int,
    values: FloatArray,
    keys: IntArray,
    length: int,
    tails: FloatArray,
    out: FloatArray,
) -> None:
    """By van Herk's method: cut into blocks of `length`, a window is one's tail and the next's head.

    Nothing is subtracted as a value leaves, so an outlier leaves no trace. Squares are taken about
    the later block's first value, which each of its windows holds, and so they hardly cancel.
    `tails` has two rows of room for a block and one more value.
    """
    nothing = -math.inf if statistic == LARGEST else 0.0
    n_unbroken = place = 0
    head = squares = origin = 0.0
    for row in range(values.size):
        if row and keys[row] - keys[row - 1] != 1:
            n_unbroken = 0
        if math.isnan(values[row]):
            out[row], n_unbroken = math.nan, 0
            continue
        if not n_unbroken or place == length:
            place, head, squares = 0, nothing, 0.0
            origin = values[row] if statistic == SD else 0.0
            tails[0, 0], tails[1, 0] = nothing, 0.0
            for back in range(1, length if n_unbroken else 0):
                value = values[row - back] - origin
                tails[0, back] = _joined(statistic, tails[0, back - 1], value)
                tails[1, back] = tails[1, back - 1] + value * value
        value = values[row] - origin
        head, squares = _joined(statistic, head, value), squares + value * value
        n_unbroken, place = n_unbroken + 1, place + 1
        if n_unbroken < length:
            out[row] = math.nan
            continue
        out[row] = total = _joined(statistic, tails[0, length - place], head)
        if statistic == SD:
            about_mean = tails[1, length - place] + squares - total * (total / length)
            out[row] = math.sqrt(abs(about_mean) / (length - 1))


@kernel
def decaying_mean(
    values: FloatArray, keys: IntArray, decay: float, between_units: int, out: FloatArray
) -> None:
    """Weights fall by `decay` in every period, also in one without a value, and are scaled to sum to 1."""
    mean = weight = 0.0
    for row in range(values.size):
        elapsed = keys[row] - keys[row - 1] if row else between_units
        if elapsed == 1:
            weight *= decay
        else:
            weight *= 0.0 if elapsed >= between_units else decay ** float(elapsed)
        if math.isnan(values[row]):
            out[row] = math.nan
            continue
        mean = mean + (values[row] - mean) * (1 / (weight + 1)) if weight else values[row]
        out[row], weight = mean, weight + 1
