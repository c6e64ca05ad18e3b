"""Folds for data that comes in parts: each row is in one segment, and a fold is a set of those."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, IntArray
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.resampling.folds import Fold, Holdout, KFold, Scheme, forward_scheme, shuffled_labels
from betahat.resampling.strata import class_counts, group_places, row_places, strata_of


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


def _counted_classes(part: Design) -> tuple[int, list[tuple[int, IntArray]], IntArray | int]:
    """1 if the part's outcome is not classes; its number with its counts; and those of each group."""
    if (classes := strata_of(part)) is None:
        return 1, [], 0
    n_classes = max(len(part.blueprint.outcome.classes), 2)
    totals = [(part.place.index, np.bincount(classes, minlength=n_classes))]
    if not (clusters := part.selection.clusters):
        return 0, totals, 0
    return 0, totals, class_counts(clusters[0].codes, clusters[0].count, classes, n_classes)


def _stratified(
    stream: Rows, deal: Callable[[IntArray], Array], hand: int, random_state: int
) -> Callable[[Design], IntArray] | None:
    """What labels a part's rows, given how places are dealt; None unless the outcome is classes."""
    if stream.first(lambda part: strata_of(part) is None):
        return None
    n_others, by_part, by_group = stream.summed(_counted_classes)
    if n_others:
        return None
    if isinstance(by_group, np.ndarray):
        labels = deal(group_places(by_group, hand, random_state, 0))
        return lambda part: labels[part.selection.clusters[0].codes]
    indexes, counts = zip(*by_part, strict=True)
    earlier = dict(zip(indexes, np.cumsum(counts, axis=0) - counts, strict=True))
    totals = np.sum(counts, axis=0)
    return lambda part: deal(
        row_places(
            part.observed().astype(np.int64), totals, earlier[part.place.index], random_state, 0
        )
    )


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
    n_splits = scheme.n_splits
    return Segments(
        n_splits,
        _stratified(stream, lambda places: places % n_splits, n_splits, random_state)
        or functools.partial(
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
    deal = functools.partial(scheme.is_dealt, count)
    label = _stratified(stream, deal, scheme.hand, random_state) or functools.partial(
        _shuffled, functools.partial(scheme.is_tested, count, random_state), count
    )
    return Segments(2, label, [Fold(np.array([0]), np.array([1]))])
