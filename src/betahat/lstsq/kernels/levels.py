"""Loops over rows and over cells, which are the combinations of levels that occur.

`codes` has a row for each effect, and numbers all their levels in one run. The first effect has
the most levels. Cells number the levels of the others from 0. Tables with a row for each level come
from `by_level`, so that a level's values are added eight at a time.
"""

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import inlined, kernel
from betahat.core.machine import add_eight, address, prefetch

TILE = 128  # rows that are turned on their side at a time
_AHEAD = 16


def by_level(count: int, width: int) -> FloatArray:
    """Zeros, with the columns padded to a multiple of eight and each row on its own cache lines."""
    width = -(-width // 8) * 8
    spare = np.zeros(count * width + 8)
    return spare[-spare.ctypes.data % 64 // 8 :][: count * width].reshape(count, width)


@kernel
def add_by_level(
    block: FloatArray, codes: Array, weights: FloatArray, sums: FloatArray, tile: FloatArray
) -> None:
    """Add each row, times its weight, to its levels' sums. Spare columns of `tile` are added too."""
    width, turned = sums.shape[1], address(tile, 0)
    for first in range(0, weights.size, TILE):
        count, shares = min(TILE, weights.size - first), address(weights, first)
        for column in range(block.shape[0]):
            values = address(block, column * weights.size + first)
            for row in range(count):
                turned[row * width + column] = values[row]
        for effect in range(codes.shape[0]):
            levels = address(codes, effect * weights.size + first)
            for row in range(count):
                prefetch(
                    address(sums, 0), levels[min(row + _AHEAD, weights.size - first - 1)] * width
                )
                for lane in range(0, width, 8):
                    add_eight(
                        address(sums, levels[row] * width + lane),
                        shares[row],
                        address(turned, row * width + lane),
                    )


@kernel
def subtract_levels(block: FloatArray, codes: Array, effects: FloatArray, tile: FloatArray) -> None:
    width, size, turned = effects.shape[1], block.shape[1], address(tile, 0)
    for first in range(0, size, TILE):
        count = min(TILE, size - first)
        for place in range(count * width):
            turned[place] = 0.0
        for effect in range(codes.shape[0]):
            levels = address(codes, effect * size + first)
            for row in range(count):
                prefetch(address(effects, 0), levels[min(row + _AHEAD, size - first - 1)] * width)
                for lane in range(0, width, 8):
                    add_eight(
                        address(turned, row * width + lane),
                        1.0,
                        address(effects, levels[row] * width + lane),
                    )
        for column in range(block.shape[0]):
            values = address(block, column * size + first)
            for row in range(count):
                values[row] -= turned[row * width + column]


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
    n_first, others, size = starts.size - 2, cells.shape[1], weights.size
    firsts, next_place, levels = address(codes, 0), address(starts, 1), address(cells, 0)
    sums, last_seen = address(totals, 0), address(latest, 0)
    for row in range(size):
        next_place[firsts[row] + 1] += 1
    for level in range(n_first):
        next_place[level + 1] += next_place[level]
    for row in range(size):
        soon = next_place[firsts[min(row + _AHEAD, size - 1)]]
        prefetch(sums, soon)
        prefetch(levels, soon * others)
        place = next_place[firsts[row]]
        next_place[firsts[row]], sums[place] = place + 1, weights[row]
        for effect in range(others):
            levels[place * others + effect] = firsts[(effect + 1) * size + row] - n_first
    count = begin = 0
    for level in range(n_first):
        end, first_cell = next_place[level], count
        for place in range(begin, end):
            second, weight = levels[place * others], sums[place]
            twin = last_seen[second]
            is_same = twin >= first_cell
            for effect in range(1, others):
                is_same = (
                    is_same and levels[twin * others + effect] == levels[place * others + effect]
                )
            if is_same:
                sums[twin] += weight
                continue
            last_seen[second], sums[count] = count, weight
            for effect in range(others):
                levels[count * others + effect] = levels[place * others + effect]
            count += 1
        begin, next_place[level] = end, count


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
    levels, shares, centre = address(cells, 0), address(totals, 0), address(mean, 0)
    for lane in range(0, width, 8):
        for first in firsts:
            begin, end, weight = starts[first], starts[first + 1], 0.0
            for column in range(8):
                centre[column] = 0.0
            for cell in range(begin, end):
                weight += shares[cell]
                for effect in range(others):
                    add_eight(
                        centre,
                        shares[cell],
                        address(values, levels[cell * others + effect] * width + lane),
                    )
            scale = -1 / weight
            for cell in range(begin, end):
                for target in range(others):
                    place = address(out, levels[cell * others + target] * width + lane)
                    add_eight(place, scale * shares[cell], centre)
                    for effect in range(others):
                        add_eight(
                            place,
                            shares[cell],
                            address(values, levels[cell * others + effect] * width + lane),
                        )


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
