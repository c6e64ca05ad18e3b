"""The coded rows on which a forest grows, here or on the workers of a cluster."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.design.rows import Rows
from betahat.trees.binning.bin_mapper import Coded, Coder
from betahat.trees.binning.binned import Binned, binned_from
from betahat.trees.distributed.on_workers import cluster_of, on_copies
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.limits import Limits
from betahat.trees.engine.workspace import Growth, integer_masses
from betahat.trees.forest.out_of_bag import Bag, grow_bag

T = TypeVar("T")


class ForestPlan(NamedTuple):
    limits: Limits
    draws: int  # in each tree's sample
    mixes_cuts: bool  # whether half the trees cut at random


class Ground(NamedTuple):
    """All that trees need of the rows."""

    binned: Binned
    outcome: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, coder: Coder, coded: Coded, n_jobs: int | None) -> "Ground":
        weights = coded.weights if coder.has_weights else np.ones(coder.n_rows)
        return cls(binned_from(coder, coded, n_jobs), coded.outcome, weights / weights.mean())

    def grow(self, plan: ForestPlan, seeds: IntArray, n_jobs: int | None) -> Trees:
        masses, mass_unit = integer_masses(self.weights, self.binned.peers)
        growth = Growth(self.binned, plan.limits, mass_unit, mixes_cuts=plan.mixes_cuts)
        return grow_bag(growth, self.outcome, masses, seeds, plan.draws, n_jobs)

    def bag(self, trees: Trees, seeds: IntArray, draws: int, n_jobs: int | None) -> Bag:
        return Bag(trees, seeds, draws, self.binned.values, self.outcome, self.weights, n_jobs)


def on_ground(
    rows: Rows,
    coder: Coder,
    work: Callable[[Ground, IntArray, int | None], T],
    seeds: IntArray,
    most_shares: int,
) -> list[T]:
    """`work` on the seeds: here, or in shares on the workers of a cluster."""
    if cluster := cluster_of(rows):
        shares = np.array_split(seeds, min(len(cluster.workers), most_shares))
        return on_copies(cluster, rows, coder, Ground.of, work, shares)
    return [work(Ground.of(coder, coder.whole(rows), rows.n_jobs), seeds, rows.n_jobs)]
