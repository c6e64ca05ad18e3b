"""Folds for data that comes in parts: each row is in one segment, and a fold is a set of those."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import IntArray
from betahat.formula.design import Design
from betahat.formula.stream import Stream
from betahat.resampling.folds import Fold, KFold, Scheme, forward_scheme, shuffled_labels


@dataclass(frozen=True, eq=False)
class Segments:
    """The same folds as `split` gives for these rows in memory."""

    count: int
    label: Callable[[Design], IntArray]  # for each row of a part, its segment
    folds: list[Fold]  # of segments


def _shuffled(n_splits: int, count: int, random_state: int, part: Design) -> IntArray:
    if clusters := part.selection.clusters:
        return shuffled_labels(n_splits, count, random_state, 0, count)[clusters[0].codes]
    return shuffled_labels(
        n_splits, count, random_state, part.place.first_used, part.place.first_used + part.n_rows
    )


def _in_time(edges: IntArray, part: Design) -> IntArray:
    assert part.selection.periods is not None
    periods = part.selection.periods.codes + (0 if part.selection.units else part.place.first_used)
    return np.searchsorted(edges, periods, "right") - 1


def segments_of(stream: Stream, scheme: Scheme, random_state: int) -> Segments | None:
    """None for a scheme that needs all the rows at once."""
    selection = stream.selection
    if selection.periods is not None:
        stream.require_time_order()
        steps = np.array(
            list(forward_scheme(scheme, selection.periods.count, 0).steps(selection.periods.count))
        )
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
    count = selection.clusters[0].count if selection.clusters else stream.n_rows
    folds = list(
        scheme.folds(np.arange(scheme.n_splits if count >= scheme.n_splits else count), "group", 0)
    )
    return Segments(
        scheme.n_splits,
        functools.partial(_shuffled, scheme.n_splits, count, random_state),
        sorted(folds, key=lambda fold: fold.test[0]),
    )
