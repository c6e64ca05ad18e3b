"""Ranks within the rows of a matrix, or within groups. They start at 1, and ties share their mean."""

from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.threads import jobs_for, run_all, spans

CELLS_IN_CACHE = 65_536
_LARGEST = float(np.finfo(np.float64).max)


def _sorted_rows(values: FloatArray) -> tuple[IntArray, FloatArray]:
    """Flat positions that sort each row, with NaN last, and the values in that order.

    Sorting is several times faster than argsort, so each value carries its column in its last bits.
    """
    n_rows, width = values.shape
    last_bits = (1 << (width - 1).bit_length()) - 1
    keys = np.fmin(np.clip(values, -_LARGEST / 2, _LARGEST / 2), _LARGEST)
    order = keys.view(np.int64)
    order &= ~last_bits
    order |= np.arange(width)
    keys.sort(axis=1)
    order &= last_bits
    order += np.arange(n_rows)[:, None] * width
    ordered = values.take(order)
    # Values that differ in those bits alone may be out of order.
    if (rows := np.flatnonzero((ordered[:, 1:] < ordered[:, :-1]).any(axis=1))).size:
        order[rows] = np.take_along_axis(order[rows], ordered[rows].argsort(kind="stable"), 1)
        ordered[rows] = values.take(order[rows])
    return order, ordered


def row_ranks(values: FloatArray) -> FloatArray:
    """NaN stays NaN, and is not counted. It is fastest on about `CELLS_IN_CACHE` values."""
    order, ordered = _sorted_rows(np.ascontiguousarray(values, np.float64))
    in_order = np.where(np.isnan(ordered), np.nan, np.arange(1.0, values.shape[1] + 1))
    repeats = np.zeros(values.shape, bool)
    np.equal(ordered[:, 1:], ordered[:, :-1], out=repeats[:, 1:])
    if repeats.any():
        starts = np.flatnonzero(~repeats)
        lengths = np.diff(starts, append=repeats.size)
        in_order = np.repeat(in_order.take(starts) + (lengths - 1) / 2, lengths)
    ranks = np.empty(values.size)
    ranks[order.ravel()] = in_order.ravel()
    return ranks.reshape(values.shape)


def padded_groups(codes: IntArray) -> Iterator[IntArray]:
    """Small matrices of positions, with a row for each of some groups, filled out with -1.

    `codes` number the groups from 0.
    """
    sizes = np.bincount(codes)
    narrow = codes.astype(np.min_scalar_type(sizes.size))  # 16 bits or fewer sort in linear time
    order, starts = np.argsort(narrow, kind="stable"), np.cumsum(sizes) - sizes
    octaves = np.frexp(sizes)[1]  # groups of about one size go together, so little is padding
    for octave in np.unique(octaves[sizes > 0]):
        groups = np.flatnonzero(octaves == octave)
        for span in spans(groups.size, max(CELLS_IN_CACHE >> int(octave), 1)):
            places = np.arange(sizes[some := groups[span]].max())
            positions = order.take(starts[some, None] + places, mode="clip")
            yield np.where(places < sizes[some, None], positions, -1)


def group_ranks(values: FloatArray, codes: IntArray, n_jobs: int | None = None) -> FloatArray:
    """Each value's rank among those with its code. NaN stays NaN, and is not counted."""
    padded, ranks = np.append(values, np.nan), np.empty(values.size + 1)

    def rank(positions: IntArray) -> None:
        ranks[positions] = row_ranks(padded[positions])

    run_all(rank, list(padded_groups(codes)), jobs_for(values.size, n_jobs))
    return ranks[:-1]
