"""The lasso on a Gram matrix, solved exactly by an active set with an updated Cholesky factor.

Coordinate descent crawls on correlated columns. Here each step is Newton's, cut short where a
coefficient reaches zero, and the loop ends only when the optimality conditions hold.
"""

import math
from typing import NamedTuple

from betahat.core.arrays import FloatArray
from betahat.core.bundles import addresses
from betahat.core.jit import inlined, kernel, step
from betahat.core.machine import Pointer, address
from betahat.core.vectors import dot, subtract

_SMALLEST_PIVOT = 1e-13
_MOST_ADDED_AT_ONCE = 16


class ActiveSet(NamedTuple):
    """`gram` and the lower-triangular `factor` have rows of length `stride`."""

    stride: int
    gram: Pointer
    correlations: Pointer
    penalized: Pointer  # 1 or 0 for each column
    estimates: Pointer
    gradient: Pointer
    signs: Pointer  # 0 for an inactive column
    members: Pointer  # the active columns, in the factor's order
    factor: Pointer
    work: Pointer  # two rows


@inlined
def _solve_lower(state: ActiveSet, vector: Pointer, count: int) -> None:
    for index in range(count):
        row = address(state.factor, index * state.stride)
        vector[index] = (vector[index] - dot(row, vector, index)) / row[index]


@step
def _append(state: ActiveSet, count: int, column: int, ridge: float) -> bool:
    """Extend the factor; False if the column repeats the others, which the next step then cures."""
    row = address(state.factor, count * state.stride)
    gram = address(state.gram, column * state.stride)
    for index in range(count):
        row[index] = gram[state.members[index]]
    _solve_lower(state, row, count)
    own = gram[column] + ridge * state.penalized[column]
    pivot = own - dot(row, row, count)
    row[count], state.members[count] = math.sqrt(max(pivot, _SMALLEST_PIVOT * own)), column
    return pivot > 1e4 * _SMALLEST_PIVOT * own


@step
def _remove(state: ActiveSet, count: int, place: int) -> None:
    """Delete a row of the factor, and turn the later ones back into a triangle."""
    cosines, sines = state.work, address(state.work, state.stride)
    for index in range(place, count - 1):
        row = address(state.factor, index * state.stride)
        source = address(state.factor, (index + 1) * state.stride)
        for column in range(place):
            row[column] = source[column]
        carried = source[place]
        for column in range(place, index):
            following = source[column + 1]
            row[column] = cosines[column] * carried + sines[column] * following
            carried = cosines[column] * following - sines[column] * carried
        row[index] = length = math.sqrt(carried**2 + source[index + 1] ** 2)
        cosines[index], sines[index] = carried / length, source[index + 1] / length
        state.members[index] = state.members[index + 1]


@step
def _descend(state: ActiveSet, count: int, lasso: float) -> int:
    """Minimise over the active columns with their signs held, dropping any that reach zero."""
    members, move = state.members, state.work
    while True:
        for index in range(count):
            column = members[index]
            move[index] = (
                state.gradient[column] - lasso * state.penalized[column] * state.signs[column]
            )
        _solve_lower(state, move, count)
        share, blocking = 1.0, -1
        for index in range(count - 1, -1, -1):
            row, column = address(state.factor, index * state.stride), members[index]
            move[index] /= row[index]
            subtract(move, move[index], row, index)
            is_shrinking = lasso * state.penalized[column] * state.signs[column] * move[index] < 0
            if is_shrinking and abs(state.estimates[column]) < share * abs(move[index]):
                share, blocking = abs(state.estimates[column] / move[index]), index
        for index in range(count):
            column = members[index]
            state.estimates[column] += share * move[index]
            state.gradient[column] -= share * (
                state.gradient[column] - lasso * state.penalized[column] * state.signs[column]
            )
        if blocking < 0:
            return count
        state.estimates[members[blocking]] = state.signs[members[blocking]] = 0
        _remove(state, count, blocking)
        count -= 1


@kernel
def solve_penalties(
    arrays: ActiveSet,
    size: int,
    count: int,
    lassos: FloatArray,
    ridge: float,
    tolerance: float,
    out: FloatArray,
) -> int:
    """Solve on the first `size` columns for each L1 penalty, from the `count` active ones.

    Gives the new count, or -1 if the optimality conditions could not be met.
    """
    state = addresses(arrays)
    gradient, signs = state.gradient, state.signs
    for position in range(lassos.size):
        lasso, rounds = lassos[position], 0
        while True:
            for column in range(size):
                gradient[column] = (
                    state.correlations[column]
                    - ridge * state.penalized[column] * state.estimates[column]
                )
            allowed, is_optimal = tolerance, True
            for index in range(count):
                column = state.members[index]
                subtract(
                    gradient,
                    state.estimates[column],
                    address(state.gram, column * state.stride),
                    size,
                )
                allowed += (
                    4e-16
                    * abs(state.estimates[column])
                    * state.gram[column * state.stride + column]
                )
            for index in range(count):
                column = state.members[index]
                is_optimal &= (
                    abs(gradient[column] - lasso * state.penalized[column] * signs[column])
                    <= allowed
                )
            # Columns join only once the others are optimal, since some of them are then sure to stay.
            for _ in range(_MOST_ADDED_AT_ONCE if is_optimal else 0):
                worst, excess = -1, allowed
                for column in range(size):
                    own = abs(gradient[column]) - lasso * state.penalized[column]
                    if own > excess and signs[column] == 0:
                        worst, excess = column, own
                if worst < 0:
                    break
                signs[worst], is_optimal, count = 1 if gradient[worst] > 0 else -1, False, count + 1
                if not _append(state, count - 1, worst, ridge):
                    break
            if is_optimal:
                break
            rounds += 1
            if rounds > 200 + 10 * size:
                return -1
            count = _descend(state, count, lasso)
        for column in range(size):
            out[position, column] = state.estimates[column]
    return count
