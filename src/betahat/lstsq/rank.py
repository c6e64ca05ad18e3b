"""Finding the columns that repeat earlier ones, in the order of the formula as R does."""

import numpy as np
from scipy.linalg import solve_triangular

from betahat.core.arrays import FloatArray, IntArray

# A column is aliased when what is new in it is this small beside its spread ...
_TOLERANCE = 1e-10
# ... or within this many roundings of the columns that make it up.
_ROUNDINGS = 16


def drop_aliased(
    factor: FloatArray, shift: FloatArray, precision: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray]:
    """The kept columns, the factor of those and the outcome, and the alias matrix.

    Neither test depends on a column's units, nor is a large offset mistaken for a constant.
    """
    work = factor.copy()
    width = len(work) - 1
    spread = np.linalg.norm(work, axis=0)
    noise = _ROUNDINGS * precision * (spread + np.abs(shift * work[0, 0]))[:width]
    kept: list[int] = []
    for column in range(width):
        rank = len(kept)
        new_part = work[rank : column + 1, column]
        size = np.linalg.norm(new_part)
        floor = max(_TOLERANCE * spread[column], noise[column])
        if rank and floor < size < 1e-3 * spread[column]:
            combination = solve_triangular(work[:rank, kept], work[:rank, column])
            floor += np.abs(combination) @ noise[kept]
        if size <= floor:
            new_part[:] = 0
            continue
        if rank < column:  # close the gap that dropped columns left
            mirror = new_part.copy()
            mirror[0] += np.copysign(size, mirror[0])
            mirror /= np.linalg.norm(mirror)
            rest = work[rank : column + 1, column:]
            rest -= 2 * np.outer(mirror, mirror @ rest)
        kept.append(column)
    rank = len(kept)
    reduced = np.triu(work[: rank + 1, [*kept, width]])
    reduced[rank, rank] = np.linalg.norm(work[rank:, width])
    aliased = np.delete(work[:rank, :width], kept, axis=1)
    alias_matrix = solve_triangular(reduced[:rank, :rank], aliased) if aliased.size else aliased
    return np.array(kept, np.int64), reduced, alias_matrix
