"""A weighted quantile by selection, in time proportional to the number of values."""

from betahat.core.jit import step
from betahat.core.machine import Pointer
from betahat.trees.engine.kernels.sampling import random_bits


@step
def weighted_quantile(pairs: Pointer, count: int, level: float) -> float:
    """The least value with that share of the weight at or below it. It overwrites the pairs,
    each a value and then its weight."""
    wanted = 0.0
    for index in range(count):
        wanted += level * pairs[2 * index + 1]
    start, stop = 0, count
    while True:
        pivot = pairs[2 * (start + random_bits(stop) % (stop - start))]
        middle, lower, equal = start, 0.0, 0.0
        for index in range(start, stop):  # the values below the pivot go first
            value, weight = pairs[2 * index], pairs[2 * index + 1]
            pairs[2 * index], pairs[2 * index + 1] = pairs[2 * middle], pairs[2 * middle + 1]
            pairs[2 * middle], pairs[2 * middle + 1] = value, weight
            lower += weight * (value < pivot)
            equal += weight * (value == pivot)
            middle += value < pivot
        if lower >= wanted and middle > start:
            stop = middle
            continue
        start, kept = middle, middle
        for index in range(middle, stop):  # only those above it are kept
            value = pairs[2 * index]
            pairs[2 * kept], pairs[2 * kept + 1] = value, pairs[2 * index + 1]
            kept += value > pivot
        if lower + equal >= wanted or kept == start:
            return pivot
        stop, wanted = kept, wanted - lower - equal
