"""Exact nearest neighbours, by whichever of the two searches suits the data."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.tags import tagged
from betahat.core.threads import run_all, spans, thread_count
from betahat.neighbors.kernels import kd_tree
from betahat.neighbors.kernels.nearest import LANES, average_neighbors
from betahat.neighbors.kernels.screening import POINTS, QUERIES, search_all

_ALWAYS_TREE, _NEVER_TREE = 6, 60  # dimensions
_POINTS_PER_LEAF_READ = (
    500  # the screen covers this many points in the time that the tree reads a leaf
)
_LISTED_AT_ONCE = 100_000
_LARGEST = 1e150


class _Lists(NamedTuple):
    """For each query, its nearest points so far and their squared distances, in `length` places."""

    distances: FloatArray
    indices: IntArray
    length: int

    @classmethod
    def empty(cls, count: int, length: int) -> "_Lists":
        shape = count, -(-length // LANES) * LANES
        return cls(np.full(shape, np.inf), np.zeros(shape, np.int64), length)


def row_sums(outcomes: FloatArray, weights: FloatArray) -> FloatArray:
    """For each row: 1, its weight, and its weighted outcome from each line of `outcomes`."""
    return np.column_stack([np.ones(weights.size), weights, *(weights * outcomes)])


class _Tree:
    def __init__(self, points: FloatArray) -> None:
        count, width = points.shape
        self.columns, self.order = np.zeros((width, count + kd_tree.LEAF)), np.arange(count)
        self.columns[:, :count] = points.T
        self.links, self.boxes = np.zeros((2 * count, 4), np.int64), np.empty((2 * count, 2, width))
        self.size = kd_tree.build(
            self.columns, self.order, self.links, self.boxes, np.empty(2 * count)
        )

    def places(self, queries: FloatArray) -> IntArray:
        """Searched in the order of these, queries share their work."""
        kd_tree.locate(queries, self.links, self.boxes, places := np.empty(len(queries), np.int64))
        return places

    def search(self, queries: FloatArray, places: IntArray, lists: _Lists) -> int:
        scratch = np.zeros(kd_tree.LEAF + kd_tree.PACKET * (len(self.columns) + 1))
        pending = np.empty(self.size + 2, np.int64)
        return kd_tree.search_tree(
            queries, places, self.columns, self.links, self.boxes, scratch, pending, *lists
        )


class _Screen:
    def __init__(self, points: FloatArray) -> None:
        # In a random order, a query's bound tightens early whatever the order of the data.
        self.order = np.random.default_rng(0).permutation(len(points))
        self.points, self.scale = points[self.order], 1 / (float(np.abs(points).max()) or 1.0)
        self.slack = 1 - (points.shape[1] + 8) * 2.0**-22
        halves = np.einsum("ij,ij->i", self.points, self.points) * (self.scale**2 / 2 * self.slack)
        self.tiles = self._tiled(
            np.column_stack([self.points * self.scale, 1e-30 - halves]), POINTS
        )

    @staticmethod
    def _tiled(rows: FloatArray, size: int) -> Array:
        padded = np.zeros((-(-len(rows) // size) * size, rows.shape[1]), np.float32)
        with np.errstate(over="ignore"):  # an infinite coordinate passes the screen
            padded[: len(rows)] = rows
        return np.ascontiguousarray(padded.reshape(-1, size, rows.shape[1]).swapaxes(1, 2))

    def places(self, queries: FloatArray) -> IntArray:
        return np.arange(len(queries))

    def search(self, queries: FloatArray, places: IntArray, lists: _Lists) -> int:
        scaled = queries * self.scale
        halves = np.einsum("ij,ij->i", scaled, scaled) / 2 * self.slack
        tiles = self._tiled(scaled, QUERIES)
        bars = np.where(np.arange(len(tiles) * QUERIES) < len(queries), -np.inf, np.inf).astype(
            np.float32
        )
        halves[halves > 1e30] = -np.inf
        search_all(
            queries,
            tiles,
            halves,
            self.points,
            self.tiles,
            self.scale**2 / 2 / self.slack,
            bars,
            np.empty(QUERIES, np.int64),
            *lists,
        )
        return 0


@tagged("Neighborhood")
@dataclass(frozen=True, eq=False)
class Neighborhood:
    """Distinct points, and for each its rows, their weight and their weighted outcomes."""

    points: FloatArray
    sums: FloatArray

    @classmethod
    def of(cls, rows: FloatArray, sums: FloatArray) -> "Neighborhood":
        """Rows that coincide become one point, or a search would have to read them all."""
        keys = np.einsum("ij,j->i", rows, np.random.default_rng(0).uniform(1, 2, rows.shape[1]))
        ordered = np.sort(keys)
        if (ordered[1:] == ordered[:-1]).any():
            _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
            if np.array_equal(rows[firsts[groups]], rows):
                return cls(
                    rows[firsts],
                    np.column_stack([np.bincount(groups, column) for column in sums.T]),
                )
        return cls(rows, sums)

    @functools.cached_property
    def _index(self) -> tuple[_Tree | _Screen, FloatArray]:
        count, width = self.points.shape
        index: _Tree | _Screen | None = (
            _Tree(self.points)
            if width <= _NEVER_TREE and (width <= _ALWAYS_TREE or self._has_structure())
            else None
        )
        if (
            index is not None
            and width > _ALWAYS_TREE
            and self._leaves_read(index, self.points) * _POINTS_PER_LEAF_READ > count
        ):
            index = None
        index = index or _Screen(self.points)
        return index, self.sums.take(index.order, axis=0)

    @staticmethod
    def _leaves_read(tree: _Tree | _Screen, points: FloatArray) -> float:
        trial = points[:: len(points) // 24 + 1].copy()
        return tree.search(trial, tree.places(trial), _Lists.empty(len(trial), 10)) / len(trial)

    def _has_structure(self) -> bool:
        """Whether a tree can skip much of a sample, before one is built for all the points."""
        sample = self.points[:: len(self.points) // 4000 + 1]
        tree = _Tree(sample)
        return self._leaves_read(tree, sample) < tree.size / 5

    def predict(
        self,
        queries: FloatArray,
        ks: IntArray,
        by_distance: bool,
        n_jobs: int | None,
        left_out: FloatArray | None = None,
    ) -> FloatArray:
        """By line of outcomes, each of the increasing `ks`, and query."""
        if np.abs(queries).max(initial=0) > _LARGEST:
            raise DataError(
                "Some predictors are too large for their distances to be squared. Rescale them."
            )
        index, sums = self._index
        out = np.empty((sums.shape[1] - 2, ks.size, len(queries)))
        order = np.argsort(places := index.places(queries))

        def answer(rows: IntArray, length: int) -> None:
            length = min(length, len(sums))
            for span in spans(rows.size, max(_LISTED_AT_ONCE // length, 1)):
                batch = rows[span]
                lists = _Lists.empty(batch.size, length)
                index.search(queries.take(batch, axis=0), places[batch], lists)
                part, is_settled = np.empty((ks.size, batch.size)), np.empty(batch.size, bool)
                own = sums[:0] if left_out is None else left_out[batch]
                for line, means in enumerate(out):
                    average_neighbors(*lists, sums, line, own, ks, by_distance, part, is_settled)
                    means[:, batch] = part
                if not is_settled.all():
                    answer(batch[~is_settled], 3 * length)

        size = 8192 if isinstance(index, _Tree) else min(max(int(5e8 / self.points.size), 64), 1024)
        size = min(size, max(-(-len(queries) // thread_count(n_jobs)), 64))
        length = int(ks[-1]) + 1 + (left_out is not None)
        run_all(lambda span: answer(order[span], length), spans(len(queries), size), n_jobs)
        return out
