"""Orders of rows, or of groups, in which each class is together.

Dealt out in such an order, like cards, every fold gets its share of every class.
"""

from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import IntArray
from betahat.design.design import Design

RUN = 65_536


def shuffled_runs(
    count: int, random_state: int, start: int, stop: int, *keys: int
) -> Iterator[tuple[int, IntArray]]:
    """Each run is shuffled on its own, so a part of the data needs only its own."""
    for run in range(start // RUN * RUN, stop, RUN):
        rng = np.random.default_rng([random_state, run, *keys])
        yield run, rng.permutation(min(RUN, count - run))


def shuffled_places(count: int, random_state: int, start: int, stop: int, *keys: int) -> IntArray:
    """Those of units `start` to `stop`, in a shuffle of `count`."""
    runs = shuffled_runs(count, random_state, start, stop, *keys)
    return np.concatenate([ranks + run for run, ranks in runs])[start % RUN :][: stop - start]


def strata_of(design: Design) -> IntArray | None:
    """Each row's class, if the outcome is labels, booleans, or zeros and ones."""
    outcome, observed = design.blueprint.outcome, design.observed()
    if outcome.kind == "successes":
        return None
    if outcome.kind == "number" and not ((observed == 0) | (observed == 1)).all():
        return None
    return observed.astype(np.int64)


def row_places(
    classes: IntArray, totals: IntArray, earlier: IntArray, random_state: int, repeat: int
) -> IntArray:
    """With the rarest class first. `earlier` counts each class in the data before these rows."""
    places, first = np.empty(classes.size, np.int64), 0
    for position in np.argsort(totals, kind="stable").tolist():
        if (members := np.flatnonzero(classes == position)).size:
            start = int(earlier[position])
            places[members] = first + shuffled_places(
                int(totals[position]), random_state, start, start + members.size, repeat, position
            )
        first += totals[position]
    return places


def class_counts(groups: IntArray, n_groups: int, classes: IntArray, n_classes: int) -> IntArray:
    """A row for each group, and a column for each class."""
    cells = groups.astype(np.int64) * n_classes + classes
    return np.bincount(cells, minlength=n_groups * n_classes).reshape(n_groups, n_classes)


def group_places(counts: IntArray, hand: int, random_state: int, repeat: int) -> IntArray:
    """By the rarest class that each group has, and then by how much of it.

    Each `hand` of groups that are alike in that way is shuffled.
    """
    counts = counts[:, np.argsort(counts.sum(axis=0), kind="stable")]
    rarest, every = (counts > 0).argmax(axis=1), np.arange(len(counts))
    ties, within_hands = np.random.default_rng([random_state, repeat]).random((2, every.size))
    order = np.lexsort((ties, -counts[every, rarest], rarest))
    hands = (every - np.searchsorted(rarest[order], rarest[order])) // hand
    return np.argsort(order[np.lexsort((within_hands, hands, rarest[order]))])
