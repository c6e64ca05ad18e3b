"""Growing many trees on bootstrap samples, and what the rows left out of each say about them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import compile_for
from betahat.core.progress import map_showing
from betahat.core.threads import map_ordered, spans
from betahat.families.metrics import Metric
from betahat.model.fit_stats import FitStats, error_sums, stats_of
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.bagging import draw_samples, grow_on_samples, sum_out_of_bag
from betahat.trees.engine.workspace import Growth, collect

_ROWS_PER_TASK = 20_000
_PERMUTED_ROWS = 4_000
_ROWS_AT_ONCE, _TREES_AT_ONCE = 8192, 50
_MOST_COUNTS = 200_000_000


def bootstrap(seeds: IntArray, n_rows: int, draws: int) -> Array:
    """For each seed, the times that each row is drawn."""
    counts = np.zeros((seeds.size, n_rows), np.uint8)
    draw_samples(seeds, draws, counts)
    return counts


def grow_bag(
    growth: Growth,
    outcome: FloatArray,
    hessians: IntArray,
    seeds: IntArray,
    draws: int,
    n_jobs: int | None,
) -> Trees:
    n_rows, centre, scratch = outcome.size, float(outcome.mean()), threading.local()
    batch = min(max(_ROWS_PER_TASK // n_rows, 1), -(-seeds.size // 4))
    compile_for(
        grow_on_samples,
        growth.growers(outcome)[0],
        growth.output(0),
        seeds,
        np.empty((0, 0), np.uint8),
        hessians,
        centre,
    )

    def grow_batch(span: slice) -> Trees:
        if not hasattr(scratch, "grower"):
            scratch.grower, scratch.output = growth.growers(outcome)[0], growth.output(batch)
        grow_on_samples(
            scratch.grower,
            scratch.output,
            seeds[span],
            bootstrap(seeds[span], n_rows, draws),
            hessians,
            centre,
        )
        return collect(scratch.output, span.stop - span.start)

    return Trees.joined(map_showing("Growing trees", grow_batch, spans(seeds.size, batch), n_jobs))


@dataclass(frozen=True, eq=False)
class OutOfBagErrors:
    """For each row, the count, sum and sum of squares of its out-of-bag errors; and the RMSE,
    over the rows left out so far, after each tree."""

    sums: FloatArray
    curve: FloatArray

    @property
    def errors(self) -> FloatArray:
        return self.sums[1] / np.where(self.sums[0] > 0, self.sums[0], np.nan)

    def stats(self, outcome: FloatArray, weights: FloatArray) -> FitStats:
        """Over the rows that some tree left out."""
        return stats_of(error_sums(self.errors, outcome - outcome.mean(), weights))

    def limiting_error(self, weights: FloatArray) -> float:
        """The mean squared error of endlessly many such trees: a few add noise of their block_counts."""
        count, total, squares = self.sums[:, (paired := self.sums[0] > 1)]
        products = (np.square(total) - squares) / (count * (count - 1))
        return float(np.average(products, weights=weights[paired])) if paired.any() else np.inf


@dataclass(frozen=True, eq=False)
class Bag:
    """Trees beside the rows that they were grown on. Their samples follow from their seeds."""

    trees: Trees
    seeds: IntArray
    draws: int
    values: Callable[[slice | IntArray], FloatArray]  # a new matrix of these rows' features
    outcome: FloatArray
    weights: FloatArray
    n_jobs: int | None

    def out_of_bag_errors(self) -> OutOfBagErrors:
        n_rows = self.outcome.size
        batch = min(_MOST_COUNTS // n_rows + 1, _TREES_AT_ONCE)
        sums = np.zeros((3, n_rows))
        totals = np.zeros((2, self.seeds.size))
        blocks = spans(n_rows, _ROWS_AT_ONCE)
        for run in spans(self.seeds.size, batch):
            trees = self.trees.between(run.start, run.stop)
            counts = bootstrap(self.seeds[run], n_rows, self.draws)

            def of_block(rows: slice, trees: Trees = trees, counts: Array = counts) -> FloatArray:
                block_counts, block_sums = counts[:, rows].copy(), sums[:, rows].copy()
                predictions, part = np.zeros(block_counts.shape), np.empty((2, len(block_counts)))
                trees.walk(self.values(rows), predictions, block_counts)
                sum_out_of_bag(
                    predictions,
                    block_counts,
                    self.outcome[rows].copy(),
                    self.weights[rows],
                    block_sums,
                    part,
                )
                sums[:, rows] = block_sums
                return part

            totals[:, run] = sum(map_ordered(of_block, blocks, self.n_jobs))
        return OutOfBagErrors(sums, np.sqrt(totals[0] / np.where(totals[1], totals[1], np.nan)))

    def permutation_losses(self, groups: list[list[int]], metric: Metric) -> FloatArray:
        """For each tree and group of features, the rise in its out-of-bag error once they are shuffled."""

        def of_tree(index: int) -> FloatArray:
            rng, tree = (
                np.random.default_rng(self.seeds[index]),
                self.trees.between(index, index + 1),
            )
            rows = np.flatnonzero(
                bootstrap(self.seeds[index : index + 1], self.outcome.size, self.draws)[0] == 0
            )
            if not rows.size:
                return np.full(len(groups), np.nan)
            rows = np.sort(rng.permutation(rows)[:_PERMUTED_ROWS])
            block = self.values(rows)
            shares = self.weights[rows] / self.weights[rows].sum()
            is_complete, losses = not np.isnan(block.sum()), []
            for group in [[], *groups]:
                kept = block[group]
                block[group] = kept[:, rng.permutation(rows.size)]
                tree.walk(block, total := np.zeros((1, rows.size)), is_complete=is_complete)
                losses.append(shares @ metric.loss(self.outcome[rows], total[0]))
                block[group] = kept
            return np.array(losses[1:]) - losses[0]

        return np.array(
            map_showing("Shuffling predictors", of_tree, range(len(self.trees)), self.n_jobs)
        )
