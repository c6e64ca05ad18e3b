"""The chance that each row is a success, given how many successes its group has."""

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.jit import kernel


@kernel
def conditional_chances(
    chances: FloatArray, starts: IntArray, successes: IntArray, work: FloatArray, out: FloatArray
) -> None:
    """Each group's rows lie between two `starts`. `out` gets the chances of success and of failure.

    `work[row, k]` becomes the chance of k successes before that row, and its last line the same
    for the rows after it. It has two more lines and columns than the largest group has rows.
    """
    after = work[-1]
    for group in range(successes.size):
        first, total = starts[group], successes[group]
        size = starts[group + 1] - first
        for k in range(total + 1):
            work[0, k] = after[k] = 1.0 if k == 0 else 0.0
        for row in range(size):
            chance = chances[first + row]
            work[row + 1, 0] = work[row, 0] * (1 - chance)
            for k in range(1, total + 1):
                work[row + 1, k] = work[row, k] * (1 - chance) + work[row, k - 1] * chance
        for row in range(size - 1, -1, -1):
            chance, one_fewer, as_many = chances[first + row], 0.0, work[row, total] * after[0]
            for k in range(total):
                one_fewer += work[row, k] * after[total - 1 - k]
                as_many += work[row, k] * after[total - k]
            out[0, first + row] = np.divide(chance * one_fewer, work[size, total])
            out[1, first + row] = np.divide((1 - chance) * as_many, work[size, total])
            for k in range(total, 0, -1):
                after[k] = after[k] * (1 - chance) + after[k - 1] * chance
            after[0] *= 1 - chance
