"""Numbers to codes, and codes by row."""

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import inlined, kernel
from betahat.trees.engine.kernels.finishing import midpoint

_BLOCK = 512


@inlined
def _cuts_below(table: FloatArray, value: float, spacing: int, count: int) -> int:
    below = 0
    for index in range(count):
        below += value > table[(index + 1) * spacing - 1]
    return below


@kernel
def code_bytes(values: FloatArray, cuts: FloatArray, codes: Array) -> None:
    """Each value's count of `cuts` below it. There are 255: minus infinity, the real ones, then infinity."""
    for start in range(0, values.size, _BLOCK):
        block = values[start:]
        found = codes[start:]
        count = min(_BLOCK, values.size - start)
        for index in range(count):  # NaN is above nothing, and stays at 0
            found[index] = 32 * _cuts_below(cuts, block[index], 32, 7)
        for index in range(count):
            found[index] += 8 * _cuts_below(cuts[found[index] :], block[index], 8, 3)
        for index in range(count):
            found[index] += _cuts_below(cuts[found[index] :], block[index], 1, 7)


@kernel
def code_in_order(
    ordered: FloatArray, order: IntArray, lows: FloatArray, highs: FloatArray, codes: Array
) -> None:
    """The same for any number of bins, from the sorted values and the row of each."""
    code, last = 1, lows.size - 2
    for index in range(order.size):
        value = ordered[index]
        while code < last and value > highs[code]:
            if value < lows[code + 1] and value <= midpoint(highs[code], lows[code + 1]):
                break
            code += 1
        codes[order[index]] = code if value == value else 0


@kernel
def transpose(by_column: Array, by_row: Array, start: int, stop: int) -> None:
    width = len(by_column)
    for first in range(start, stop, 256):
        for feature in range(width):
            source = by_column[feature, first:]
            target = by_row[first * width + feature :]
            for index in range(min(256, stop - first)):
                target[index * width] = source[index]
