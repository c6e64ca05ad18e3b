"""Least squares on a run of overlapping windows.

A window's moments are a suffix's plus a prefix's, about a row that is in it. Nothing is ever
subtracted, so a row that has left leaves no trace, and the time does not depend on the length.
Windows are solved side by side, in lanes; the few whose moments lose digits are redone by rotations.
"""

import math

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.bundles import addresses
from betahat.core.jit import inlined, kernel, step
from betahat.core.machine import Pointer, address
from betahat.series.rolling.kernels.decaying import gather_decaying, restart_decaying
from betahat.series.rolling.kernels.sandwich import sandwich_errors
from betahat.series.rolling.kernels.serial import (
    extend_serial,
    gather_serial,
    restart_serial,
    serial_errors,
)
from betahat.series.rolling.kernels.state import (
    CLASSICAL,
    LANES,
    SANDWICH,
    SERIAL,
    Decaying,
    Sandwich,
    Serial,
    Windows,
    add_row,
    bread_at,
    entry_of,
)

_DOUBTFUL = 1e-6  # a pivot this small beside its column's squares has lost too many digits
_ALIASED = 1e-10


@inlined
def _set_origin(state: Windows, origin: Pointer, row: int) -> None:
    for column in range(state.width):
        origin[column] = (
            state.columns[column * state.n_rows + row] if state.intercept and column else 0.0
        )


@step
def _factorise(state: Windows) -> None:
    """Cholesky in every lane. The first row of `work` marks the doubtful ones."""
    doubts, sizes = state.work, address(state.work, LANES)
    for lane in range(LANES):
        doubts[lane] = 0.0
    for row in range(state.width):
        diagonal = entry_of(state.triangle, row, row)
        for lane in range(LANES):
            sizes[lane] = diagonal[lane]
        for column in range(row + 1):
            cell = entry_of(state.triangle, row, column)
            for inner in range(column):
                first, second = (
                    entry_of(state.triangle, row, inner),
                    entry_of(state.triangle, column, inner),
                )
                for lane in range(LANES):
                    cell[lane] -= first[lane] * second[lane]
            pivot = entry_of(state.triangle, column, column)
            for lane in range(LANES if column < row else 0):
                cell[lane] *= pivot[lane]
        for lane in range(LANES):
            doubts[lane] += diagonal[lane] < _DOUBTFUL * sizes[lane]
        for lane in range(LANES if row < state.width - 1 else 0):
            diagonal[lane] = 1 / math.sqrt(diagonal[lane]) if diagonal[lane] > 0 else 0.0


@step
def _rotate_in(factor: Pointer, row: Pointer, first: int, width: int) -> None:
    for column in range(first, width):
        if row[column] != 0:
            factor_row = address(factor, column * width)
            length = math.hypot(factor_row[column], row[column])
            cosine, sine = factor_row[column] / length, row[column] / length
            for later in range(column, width):
                factor_row[later], row[later] = (
                    cosine * factor_row[later] + sine * row[later],
                    cosine * row[later] - sine * factor_row[later],
                )


@step
def _redo(state: Windows, lane: int, start: int, stop: int) -> None:
    """Factor one window from its rows, going on from the last such window if it began here too."""
    width, span, kept = state.width, state.rotated_span, state.rotated
    factor, origin = address(kept, width * width), address(kept, 2 * width * width)
    if span[0] != start:
        span[0] = span[1] = start
        _set_origin(state, origin, start)
        for place in range(width * width):
            kept[place] = 0.0
    for row in range(span[1], stop):
        for column in range(width):
            state.row[column] = (
                state.columns[column * state.n_rows + row] - origin[column]
            ) * math.sqrt(state.weights[row])
        _rotate_in(kept, state.row, 0, width)
    span[1] = stop
    for place in range(width * width):
        factor[place] = kept[place]
    for column in range(width):
        squares, factor_row = 0.0, address(factor, column * width)
        for row in range(column + 1):
            squares += factor[row * width + column] ** 2
        noise = _ALIASED * math.sqrt(squares) + 4e-15 * abs(origin[column]) * factor[0]
        if column < width - 1 and factor_row[column] <= noise:
            for later in range(width):
                state.row[later], factor_row[later] = factor_row[later], 0.0
            _rotate_in(factor, state.row, column + 1, width)
        for row in range(column):
            entry_of(state.triangle, column, row)[lane] = factor[row * width + column]
        pivot = factor_row[column]
        entry_of(state.triangle, column, column)[lane] = (
            pivot**2 if column == width - 1 else 1 / pivot if pivot else 0.0
        )
        state.shifts[column * LANES + lane] = origin[column]


@step
def _solve_backwards(state: Windows, row: int) -> None:
    """Divide a row of the bread by the transposed factor."""
    for column in range(state.width - 2, -1, -1):
        bread, pivot = bread_at(state, row, column), entry_of(state.triangle, column, column)
        for later in range(column + 1, state.width - 1):
            entry, solved = entry_of(state.triangle, later, column), bread_at(state, row, later)
            for lane in range(LANES):
                bread[lane] -= entry[lane] * solved[lane]
        for lane in range(LANES):
            bread[lane] *= pivot[lane]


@step
def _keep_influence(state: Windows, term: int) -> None:
    """Fill a term's row of the bread, from its loadings in `work`."""
    for column in range(state.width):
        bread, loading = bread_at(state, term, column), address(state.work, (3 + column) * LANES)
        is_used = term <= column < state.width - 1
        for lane in range(LANES):
            bread[lane] = loading[lane] if is_used else 0.0
    _solve_backwards(state, term)


@step
def _keep_residual(state: Windows) -> None:
    last = state.width - 1
    for column in range(state.width):
        bread, effect = bread_at(state, last, column), entry_of(state.triangle, last, column)
        for lane in range(LANES):
            bread[lane] = -effect[lane] if column < last else 1.0
    _solve_backwards(state, last)


@step
def _finish(state: Windows, counts: Pointer, count: int, out: Pointer, stride: int) -> None:
    """Write rows of estimates, standard errors, the residual SD and R-squared."""
    last, triangle = state.width - 1, state.triangle
    squares = state.work
    variance = address(state.work, LANES)
    total = address(state.work, 2 * LANES)
    rss = entry_of(triangle, last, last)
    for lane in range(LANES):
        variance[lane], total[lane] = counts[lane], rss[lane]
    for column in range(last):
        pivot = entry_of(triangle, column, column)
        effect = entry_of(triangle, last, column)
        is_slope = column >= state.intercept
        for lane in range(LANES):
            variance[lane] -= pivot[lane] != 0
            total[lane] += is_slope * effect[lane] ** 2
    sigma, r2 = address(out, 2 * last * stride), address(out, (2 * last + 1) * stride)
    for lane in range(count):
        variance[lane] = rss[lane] / variance[lane] if variance[lane] > 0 else np.nan
        sigma[lane], r2[lane] = (
            math.sqrt(variance[lane]),
            1 - rss[lane] / total[lane] + 0 * variance[lane],
        )
    for term in range(last):  # solve for the estimate's loadings on the effects
        for lane in range(LANES):
            squares[lane], total[lane] = 0.0, state.shifts[last * LANES + lane] * (term == 0)
        for row in range(term, last):
            loading = address(state.work, (3 + row) * LANES)
            shift = address(state.shifts, row * LANES)
            for lane in range(LANES):
                loading[lane] = (row == term) - (term == 0) * shift[lane]
            for inner in range(term, row):
                entry, earlier = (
                    entry_of(triangle, row, inner),
                    address(state.work, (3 + inner) * LANES),
                )
                for lane in range(LANES):
                    loading[lane] -= entry[lane] * earlier[lane]
            pivot, effect = entry_of(triangle, row, row), entry_of(triangle, last, row)
            for lane in range(LANES):
                loading[lane] = value = loading[lane] * pivot[lane]
                squares[lane] += value * value
                total[lane] += value * effect[lane]
        pivot = entry_of(triangle, term, term)
        estimate = address(out, term * stride)
        error = address(out, (last + term) * stride)
        for lane in range(count):
            undefined = 0 * variance[lane] if pivot[lane] else np.nan
            estimate[lane], error[lane] = (
                total[lane] + undefined,
                math.sqrt(squares[lane] * variance[lane]) + undefined,
            )
        if state.method != CLASSICAL:
            _keep_influence(state, term)
    if state.method != CLASSICAL:
        _keep_residual(state)


@kernel
def fit_windows(
    arrays: Windows,
    serial_arrays: Serial,
    sandwich_arrays: Sandwich,
    decaying_arrays: Decaying,
    starts: IntArray,
    stops: IntArray,
    sizes: FloatArray,
    counts: FloatArray,
    out: FloatArray,
) -> None:
    """Windows' starts and stops never fall. `out` has a column for each, NaN where its size is 0."""
    state, serial, sandwich = (
        addresses(arrays),
        addresses(serial_arrays),
        addresses(sandwich_arrays),
    )
    decaying = addresses(decaying_arrays)
    size, pivot, reached = state.width * (state.width + 1) // 2, -1, 0
    state.rotated_span[0] = -1
    for first in range(0, starts.size, LANES):
        count = min(LANES, starts.size - first)
        for lane in range(count):
            start, stop = starts[first + lane], stops[first + lane]
            counts[lane] = sizes[first + lane]
            if not counts[lane]:
                for place in range(size):
                    state.triangle[place * LANES + lane] = 0.0
                continue
            if start >= pivot:  # the suffixes are used up: make new ones from this whole window
                pivot = reached = stop
                _set_origin(state, state.origin, stop - 1)
                for place in range(size):
                    state.prefix[place] = state.suffixes[place] = 0.0
                for back in range(stop - start):
                    add_row(
                        state,
                        stop - 1 - back,
                        address(state.suffixes, back * size),
                        address(state.suffixes, (back + 1) * size),
                    )
                if state.method == SERIAL:
                    restart_serial(state, serial, start, pivot)
                if decaying.is_used:
                    restart_decaying(decaying, start, pivot)
            for row in range(reached, stop):
                add_row(state, row, state.prefix, state.prefix)
                if state.method == SERIAL:
                    extend_serial(state, serial, row, pivot)
                if decaying.is_used:
                    add_row(decaying, row, decaying.prefix, decaying.prefix)
            reached, suffix = stop, address(state.suffixes, (pivot - start) * size)
            for place in range(size):
                state.triangle[place * LANES + lane] = suffix[place] + state.prefix[place]
            for column in range(state.width):
                state.shifts[column * LANES + lane] = state.origin[column]
            if state.method == SERIAL:
                gather_serial(state, serial, decaying, lane, start, stop, pivot)
            if decaying.is_used:
                gather_decaying(decaying, lane, start, pivot, decaying.scales[first + lane])
        _factorise(state)
        for lane in range(count):
            if state.work[lane] and counts[lane]:
                _redo(state, lane, starts[first + lane], stops[first + lane])
        _finish(state, address(counts, 0), count, address(out, first), out.shape[1])
        if state.method == SERIAL:
            serial_errors(
                state,
                serial,
                decaying,
                address(counts, 0),
                count,
                address(out, first),
                out.shape[1],
            )
        for lane in range(count if state.method == SANDWICH else 0):
            if counts[lane]:
                start, stop = starts[first + lane], stops[first + lane]
                sandwich_errors(
                    state,
                    sandwich,
                    lane,
                    start,
                    stop,
                    counts[lane],
                    address(out, first + lane),
                    out.shape[1],
                )
