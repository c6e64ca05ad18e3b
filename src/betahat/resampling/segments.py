"""Folds for data that comes in parts: each row is in one segment, and a fold is a set of those."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, IntArray
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.resampling.folds import Fold, Holdout, KFold, Scheme, forward_scheme, shuffled_labels


@dataclass(frozen=True, eq=False)
class Segments:
    """The same folds as `split` gives for these rows in memory."""

    count: int
    label: Callable[[Design], IntArray]  # for each row of a part, its segment
    folds: list[Fold]  # of segments


def _shuffled(label: Callable[[int, int], Array], count: int, part: Design) -> IntArray:
    """`label(start, stop)` gives the segments of a run of the `count` rows or groups."""
    if clusters := part.selection.clusters:
        return label(0, count)[clusters[0].codes]
    return label(part.place.first_used, part.place.first_used + part.n_rows)


def _unit_count(stream: Rows) -> int:
    return stream.selection.clusters[0].count if stream.selection.clusters else stream.n_rows


def _in_time(edges: IntArray, part: Design) -> IntArray:
    assert part.selection.periods is not None
    periods = part.selection.periods.codes + (0 if part.selection.units else part.place.first_used)
    return np.searchsorted(edges, periods, "right") - 1


def segments_of(stream: Rows, scheme: Scheme, random_state: int) -> Segments | None:
    """None for a scheme that needs all the rows at once."""
    selection = stream.selection
    if selection.periods is not None:
        stream.require_time_order()
        forward = forward_scheme(scheme, selection.periods.count, stream.timing.gap)
        steps = np.array(list(forward.steps(selection.periods.count)))
        edges = np.unique([0, *np.maximum(steps, 0).ravel()])
        within = [
            np.flatnonzero((edges >= start) & (edges < stop))
            for start, stop in steps.reshape(-1, 2)
        ]
        return Segments(
            edges.size,
            functools.partial(_in_time, edges),
            list(map(Fold, within[::2], within[1::2])),
        )
    if not isinstance(scheme, KFold) or scheme.repeats > 1:
        return None
    count = _unit_count(stream)
    folds = list(
        scheme.folds(np.arange(scheme.n_splits if count >= scheme.n_splits else count), "group", 0)
    )
    return Segments(
        scheme.n_splits,
        functools.partial(
            _shuffled,
            functools.partial(shuffled_labels, scheme.n_splits, count, random_state),
            count,
        ),
        sorted(folds, key=lambda fold: fold.test[0]),
    )


def holdout_segments(stream: Rows, scheme: Holdout, random_state: int) -> Segments:
    if (in_time := segments_of(stream, scheme, random_state)) is not None:
        return in_time
    count = _unit_count(stream)
    label = functools.partial(scheme.is_tested, count, random_state)
    return Segments(
        2, functools.partial(_shuffled, label, count), [Fold(np.array([0]), np.array([1]))]
    )
