"""Growing many trees on bootstrap samples, and what the rows left out of each say about them."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray, sample_of
from betahat.core.progress import Advance, map_showing, progress
from betahat.core.threads import map_ordered, run_all, spans
from betahat.families.metrics import Metric
from betahat.trees.engine.bagged import BaggedGrower
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.bagging import draw_samples
from betahat.trees.engine.workspace import Growth

_ROWS_PER_TASK = 20_000
_PERMUTED_ROWS = 4_000
_VALUES_AT_ONCE, _TREES_AT_ONCE = 8192, 50
_VALUES_IN_CURVE = 500_000
_MOST_COUNTS = 200_000_000

Finish = Callable[[FloatArray], FloatArray]
"""From the trees' mean, with a line for each class or one for a number, to predictions."""


class Tally(NamedTuple):
    """Some rows and their features, with their out-of-bag sums in each line, and last their number."""

    rows: IntArray
    matrix: FloatArray
    sums: FloatArray


def bootstrap(seeds: IntArray, n_rows: int, draws: int) -> Array:
    """For each seed, the times that each row is drawn."""
    counts = np.zeros((seeds.size, n_rows), np.uint8)
    draw_samples(seeds, draws, counts)
    return counts


def grow_bag(
    growth: Growth,
    outcome: FloatArray,
    n_classes: int,
    hessians: IntArray,
    seeds: IntArray,
    draws: int,
    n_jobs: int | None,
    tally: Tally | None,
) -> Trees:
    """A `tally` gets the trees' votes while they and their samples are at hand."""
    n_rows, scratch = outcome.size, threading.local()
    batch = min(max(_ROWS_PER_TASK // n_rows, 1), -(-seeds.size // 4))

    def grow_batch(span: slice) -> tuple[Trees, FloatArray | None]:
        if not hasattr(scratch, "grower"):
            scratch.grower = BaggedGrower(growth, outcome, n_classes, hessians, batch)
        trees = scratch.grower.grow(seeds[span], counts := bootstrap(seeds[span], n_rows, draws))
        return trees, tally and _sums(trees, tally.matrix, counts.take(tally.rows, axis=1))

    def parts(advance: Advance) -> Iterator[Trees]:
        for trees, sums in map_ordered(grow_batch, batches, n_jobs):
            if tally and sums is not None:
                tally.sums[:] += sums
            advance(1)
            yield trees

    grow_batch(slice(0))  # compiles where Ctrl-C can reach
    batches = spans(seeds.size, batch)
    with progress("Growing trees", len(batches)) as advance:
        return Trees.joined(parts(advance), len(batches))


def _sums(trees: Trees, matrix: FloatArray, drawn: Array) -> FloatArray:
    """Over the trees that left each row out: the sum in each line, and last their number."""
    return np.vstack([trees.sums(matrix, drawn)[:, 0], (drawn == 0).sum(axis=0)])


def _mean(sums: FloatArray, counts: Array) -> FloatArray:
    return sums / np.where(counts > 0, counts, np.nan)


def means_of(sums: FloatArray) -> FloatArray:
    """From sums whose last line is their number; NaN where that is 0."""
    return _mean(sums[:-1], sums[-1])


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

    def _batches(self) -> Iterator[tuple[Trees, Array]]:
        """A few trees at a time, with the times that each drew each row."""
        n_rows = self.outcome.size
        for run in spans(self.seeds.size, min(_MOST_COUNTS // n_rows + 1, _TREES_AT_ONCE)):
            counts = bootstrap(self.seeds[run], n_rows, self.draws)
            yield self.trees.between(run.start, run.stop), counts

    def means(self, rows: IntArray, values: FloatArray | None = None) -> FloatArray:
        """Over the trees that left each row out. `values` stand in for the rows' own features."""
        sums = np.zeros((self.trees.n_lines + 1, rows.size))
        blocks = spans(rows.size, min(_VALUES_AT_ONCE, max(-(-rows.size // 2), 1000)))
        for trees, counts in self._batches():

            def add(span: slice, trees: Trees = trees, counts: Array = counts) -> None:
                matrix = self.values(rows[span]) if values is None else values[:, span].copy()
                sums[:, span] += _sums(trees, matrix, counts.take(rows[span], axis=1))

            run_all(add, blocks, self.n_jobs)
        return means_of(sums)

    def curve(self, metric: Metric, finish: Finish) -> FloatArray:
        """The score after each tree, over the rows left out so far, or a sample if they are many."""
        n_lines = self.trees.n_lines
        rows = sample_of(self.outcome.size, _VALUES_IN_CURVE // n_lines)
        sums, totals = np.zeros((n_lines + 1, rows.size)), []
        for trees, counts in self._batches():

            def of_block(span: slice, trees: Trees = trees, counts: Array = counts) -> FloatArray:
                block = rows[span]
                drawn = counts.take(block, axis=1)
                steps = np.concatenate([trees.sums(self.values(block), drawn, True), [drawn == 0]])
                steps[:, 0] += sums[:, span]
                np.cumsum(steps, axis=1, out=steps)
                sums[:, span] = steps[:, -1]
                means = (steps[:-1] / np.maximum(steps[-1], 1)).reshape(n_lines, -1)
                losses = metric.loss(np.tile(self.outcome[block], len(trees)), finish(means))
                counted = (steps[-1] > 0) * self.weights[block]
                return np.array([(losses.reshape(counted.shape) * counted).sum(1), counted.sum(1)])

            blocks = spans(rows.size, _VALUES_AT_ONCE // n_lines)
            totals.append(np.sum(list(map_ordered(of_block, blocks, self.n_jobs)), axis=0))
        return np.asarray(metric.score(_mean(*np.hstack(totals))))

    def limiting_error(self) -> float:
        """The mean squared error, or Brier score, of endlessly many such trees.

        A few add noise of their own, which products of two different trees' errors do not have.
        """
        n_rows, classes = self.outcome.size, np.arange(self.trees.n_classes)[:, None]
        drawn, products = bootstrap(self.seeds, n_rows, self.draws), np.empty(n_rows)

        def fill(rows: slice) -> None:
            outcomes = self.outcome[rows] == classes if classes.size else self.outcome[None, rows]
            errors = self.trees.sums(self.values(rows), drawn[:, rows].copy(), True)
            errors -= outcomes[:, None] * (drawn[:, rows] == 0)
            squares = np.einsum("ltr,ltr->r", errors, errors)
            products[rows] = np.square(errors.sum(axis=1)).sum(axis=0) - squares

        run_all(fill, spans(n_rows, _VALUES_AT_ONCE // self.trees.n_lines), self.n_jobs)
        count = (drawn == 0).sum(axis=0)
        weights = self.weights * (count > 1)
        products /= np.maximum(count * (count - 1), 1)
        return float(np.average(products, weights=weights)) if weights.any() else np.inf

    def rises_by_row(self, groups: list[list[int]], metric: Metric, finish: Finish) -> FloatArray:
        """For each row and group of features, the rise in its out-of-bag loss once they are shuffled."""
        rng = np.random.default_rng(self.seeds[0])
        rows = sample_of(self.outcome.size, 2 * _PERMUTED_ROWS, rng)
        block = self.values(rows)

        def losses(group: list[int]) -> FloatArray:
            shuffled = block.copy()
            shuffled[group] = block[group][:, rng.permutation(rows.size)]
            return metric.loss(self.outcome[rows], finish(self.means(rows, shuffled)))

        found = np.array(map_showing("Shuffling predictors", losses, [[], *groups], 1))
        return np.asarray((found[1:] - found[0]) * self.weights[rows] / self.weights[rows].mean()).T

    def rises_by_tree(self, groups: list[list[int]], metric: Metric) -> FloatArray:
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
