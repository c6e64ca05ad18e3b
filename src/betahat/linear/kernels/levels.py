"""Loops over rows and over cells, which are the combinations of levels that occur.

`codes` has a row for each effect, and numbers all their levels in one run. The first effect has
the most levels. Cells number the levels of the others from 0.
"""

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import inlined, kernel


@kernel
def add_by_level(block: FloatArray, codes: Array, weights: FloatArray, sums: FloatArray) -> None:
    """Add each row's weighted values to its levels' sums, whose last column takes the weight."""
    width = block.shape[0]
    for effect in range(codes.shape[0]):
        for row in range(block.shape[1]):
            level, weight = codes[effect, row], weights[row]
            for column in range(width):
                sums[level, column] += weight * block[column, row]
            sums[level, width] += weight


@kernel
def subtract_levels(block: FloatArray, codes: Array, effects: FloatArray) -> None:
    for effect in range(codes.shape[0]):
        for row in range(block.shape[1]):
            level = codes[effect, row]
            for column in range(block.shape[0]):
                block[column, row] -= effects[level, column]


@kernel
def is_function_of(inner: Array, outer: IntArray, seen: IntArray) -> bool:
    """Whether each level of `inner` meets one level of `outer`. `seen` starts at -1."""
    for row in range(inner.size):
        if seen[inner[row]] not in (-1, outer[row]):
            return False
        seen[inner[row]] = outer[row]
    return True


@kernel
def tabulate(
    codes: Array,
    weights: FloatArray,
    starts: IntArray,
    cells: Array,
    totals: FloatArray,
    latest: IntArray,
) -> None:
    """Sort the rows into cells by their first level, whose cells begin at `starts`.

    `starts` begins as zeros with two to spare, and `latest` as -1 for each other level.
    """
    n_first, others = starts.size - 2, cells.shape[1]
    for row in range(weights.size):
        starts[codes[0, row] + 2] += 1
    for level in range(n_first):
        starts[level + 2] += starts[level + 1]
    for row in range(weights.size):
        place = starts[codes[0, row] + 1]
        starts[codes[0, row] + 1] += 1
        totals[place] = weights[row]
        for effect in range(others):
            cells[place, effect] = codes[effect + 1, row] - n_first
    count = begin = 0
    for level in range(n_first):
        end = starts[level + 1]
        for place in range(begin, end):
            twin = latest[cells[place, 0]]
            is_same = twin >= starts[level]
            for effect in range(1, others):
                is_same = is_same and cells[twin, effect] == cells[place, effect]
            if is_same:
                totals[twin] += totals[place]
                continue
            latest[cells[place, 0]], totals[count] = count, totals[place]
            for effect in range(others):
                cells[count, effect] = cells[place, effect]
            count += 1
        begin, starts[level + 1] = end, count


@kernel
def deviations_by_level(
    firsts: IntArray,
    starts: IntArray,
    cells: Array,
    totals: FloatArray,
    values: FloatArray,
    mean: FloatArray,
    out: FloatArray,
) -> None:
    """Give each cell its levels' `values`, take off its first level's mean, and sum by level."""
    width, others = values.shape[1], cells.shape[1]
    for first in firsts:
        weight = 0.0
        for column in range(width):
            mean[column] = 0.0
        for cell in range(starts[first], starts[first + 1]):
            share = totals[cell]
            weight += share
            for effect in range(others):
                level = cells[cell, effect]
                for column in range(width):
                    mean[column] += share * values[level, column]
        for column in range(width):
            mean[column] /= weight
        for cell in range(starts[first], starts[first + 1]):
            share = totals[cell]
            for target in range(others):
                level = cells[cell, target]
                for column in range(width):
                    out[level, column] += share * (values[level, column] - mean[column])
                for effect in range(others):
                    if effect != target:
                        for column in range(width):
                            out[level, column] += share * values[cells[cell, effect], column]


@inlined
def _root(parents: IntArray, level: int) -> int:
    while parents[level] != level:
        parents[level] = parents[parents[level]]
        level = parents[level]
    return level


@kernel
def link_levels(firsts: IntArray, starts: IntArray, cells: Array, parents: IntArray) -> None:
    """Turn `parents` from 0, 1, ... into one label for each linked set of second levels."""
    sets = parents.size
    for first in firsts:
        root = _root(parents, int(cells[starts[first], 0]))
        for cell in range(starts[first] + 1, starts[first + 1]):
            other = _root(parents, int(cells[cell, 0]))
            sets -= other != root
            parents[other] = root
        if sets == 1:
            break
    for level in range(parents.size):
        parents[level] = _root(parents, level)
