"""The coded rows on which a forest grows, here or on the workers of a cluster."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.design.rows import Rows
from betahat.trees.binning.bin_mapper import BinMapper, CodedRows
from betahat.trees.binning.binned import BinnedFeatures, binned_from
from betahat.trees.distributed.partitions import cluster_of, on_copies
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.limits import Limits
from betahat.trees.engine.workspace import Growth, integer_weights
from betahat.trees.forest.out_of_bag import Bag, Tally, grow_bag

T = TypeVar("T")


class ForestPlan(NamedTuple):
    limits: Limits
    draws: int  # in each tree's sample
    mixes_cuts: bool  # whether half the trees cut at random
    n_classes: int  # 0 for numbers


class BinnedData(NamedTuple):
    """All that trees need of the rows: binned features, the outcome and the weights."""

    binned: BinnedFeatures
    outcome: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, mapper: BinMapper, coded: CodedRows, n_jobs: int | None) -> "BinnedData":
        weights = coded.weights if mapper.has_weights else np.ones(mapper.n_rows)
        return cls(binned_from(mapper, coded, n_jobs), coded.outcome, weights / weights.mean())

    def grow(
        self, plan: ForestPlan, seeds: IntArray, n_jobs: int | None, tally: Tally | None = None
    ) -> Trees:
        hessians, hessian_unit = integer_weights(self.weights, self.binned.network)
        growth = Growth(self.binned, plan.limits, hessian_unit, mixes_cuts=plan.mixes_cuts)
        return grow_bag(
            growth, self.outcome, plan.n_classes, hessians, seeds, plan.draws, n_jobs, tally
        )

    def bag(self, trees: Trees, seeds: IntArray, draws: int, n_jobs: int | None) -> Bag:
        return Bag(trees, seeds, draws, self.binned.values, self.outcome, self.weights, n_jobs)


def on_binned_data(
    rows: Rows,
    mapper: BinMapper,
    work: Callable[[BinnedData, IntArray, int | None], T],
    seeds: IntArray,
    most_shares: int,
) -> list[T]:
    """`work` on the seeds: here, or in shares on the workers of a cluster."""
    if cluster := cluster_of(rows):
        shares = np.array_split(seeds, min(len(cluster.workers), most_shares))
        return on_copies(cluster, rows, mapper, BinnedData.of, work, shares)
    return [work(BinnedData.of(mapper, mapper.whole(rows), rows.n_jobs), seeds, rows.n_jobs)]
