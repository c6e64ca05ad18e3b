"""One thread's growing of deep trees, on numbers or on classes."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.trees.engine.flat import ClassShares, Trees
from betahat.trees.engine.kernels.bagging import grow_on_samples
from betahat.trees.engine.kernels.layout import SHARE, ClassWork
from betahat.trees.engine.workspace import Growth, collect


class BaggedGrower:
    """With `n_classes`, the outcome is the position of each row's class."""

    def __init__(
        self, growth: Growth, outcome: FloatArray, n_classes: int, hessians: IntArray, batch: int
    ) -> None:
        """`batch` is the most trees that will be asked for at once."""
        self.grower, self.output = growth.growers(outcome)[0], growth.output(batch)
        self.hessians, self.centre = hessians, None if n_classes else float(outcome.mean())
        self.classes: ClassWork | None = None
        if n_classes:
            n_codes = self.grower.labels.size
            room = n_classes + 8  # the excess keeps threads' cache lines apart
            self.classes = ClassWork(
                n_classes,
                scores=np.zeros(room),
                totals=np.zeros(room),
                lefts=np.zeros(room),
                first_rows=np.empty(n_codes, np.int64),
                next_rows=np.empty(outcome.size, np.int64),
                order=np.empty(n_codes, np.int64),
                shares=np.empty(batch * outcome.size + 1, SHARE),
                used=np.zeros(1, np.int64),
            )

    def grow(self, seeds: IntArray, counts: Array) -> Trees:
        """A tree for each seed, on the rows that its line of `counts` has."""
        work = self.classes
        grow_on_samples(self.grower, self.output, seeds, counts, self.hessians, self.centre, work)
        trees = collect(self.output, seeds.size)
        if work is None:
            return trees
        entries, work.used[0] = work.shares[: work.used[0]].view(np.int64).copy().view(SHARE), 0
        return replace(trees, shares=ClassShares(work.n_classes, entries))
