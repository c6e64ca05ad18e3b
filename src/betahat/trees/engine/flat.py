"""The one format of fitted trees."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray, require_shapes
from betahat.core.tags import tagged
from betahat.trees.engine.kernels.layout import BY_SUBSET, NODE, SHARE
from betahat.trees.engine.kernels.predicting import WALKERS, walk_trees
from betahat.trees.engine.kernels.pruning import sum_upward
from betahat.trees.engine.kernels.validating import FAULTS, find_fault

_NOTHING_SKIPPED = np.empty((0, 0), np.uint8)


class _Pile:
    """An array that `count` pieces of about one size are added to. Room that stays unused is free."""

    def __init__(self, count: int) -> None:
        self.to_come, self.size = count, 0
        self.room: Array | None = None

    @property
    def whole(self) -> Array:
        assert self.room is not None
        return self.room[: self.size]

    def add(self, piece: Array) -> Array:
        """Gives the piece in its new place."""
        stop = self.size + piece.size
        if self.room is None or stop > self.room.size:
            room = np.empty((self.size + piece.size * self.to_come) * 5 // 4, piece.dtype)
            if self.room is not None:
                room[: self.size].view(np.int64)[:] = self.whole.view(np.int64)
            self.room = room
        place = self.room[self.size : stop]
        place.view(np.int64)[:] = piece.view(np.int64)  # records copy several times faster so
        self.to_come, self.size = self.to_come - 1, stop
        return place


@tagged("ClassShares")
@dataclass(frozen=True, eq=False)
class ClassShares:
    """Each leaf's classes and their shares, as a run of `entries`. Most leaves have few."""

    n_classes: int
    entries: NDArray[np.void]

    def validate(self, places: FloatArray) -> None:
        """`places` are those of the nodes' first entries."""
        entries, size = self.entries, self.entries.size
        require_shapes((entries, (size,)))
        if (
            entries.dtype != SHARE
            or not ((places >= 0) & (places < size)).all()
            or (entries["label"] >= self.n_classes).any()
            or (entries["count"] > np.arange(size, 0, -1)).any()
        ):
            raise ValueError("a leaf's classes are outside the file")


@tagged("Trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """Trees end to end: tree t has the nodes from `starts[t]`, each after its parent."""

    nodes: NDArray[np.void]
    values: FloatArray  # an inner node has the weighted mean of its children
    covers: FloatArray  # the training rows in each node, by weight
    subsets: IntArray
    starts: IntArray
    shares: ClassShares | None = None  # with these, a leaf's value is the place of its first entry

    def __len__(self) -> int:
        return self.starts.size - 1

    @property
    def n_classes(self) -> int:
        """Those whose shares the leaves hold; 0 if they hold numbers."""
        return 0 if self.shares is None else self.shares.n_classes

    @property
    def n_lines(self) -> int:
        """The values that a leaf stands for."""
        return self.n_classes or 1

    @classmethod
    def joined(cls, parts: Iterable["Trees"], count: int | None = None) -> "Trees":
        """Given their `count`, the parts are copied as they come, and need not all exist at once."""
        count = len(parts := list(parts)) if count is None else count
        if count == 1:
            [only] = parts
            return only
        nodes, values, covers, subsets, entries = (_Pile(count) for _ in range(5))
        starts, n_classes = [], 0
        for part in parts:
            starts.append(part.starts[:-1] + nodes.size)
            added = nodes.add(part.nodes)
            if part.subsets.size:
                added["threshold"] += subsets.size * (added["test"] & BY_SUBSET > 0)
            subsets.add(part.subsets)
            covers.add(part.covers)
            places = values.add(part.values)
            if part.shares is not None:
                places += entries.size
                entries.add(part.shares.entries)
                n_classes = part.n_classes
        shares = ClassShares(n_classes, entries.whole) if n_classes else None
        ends = np.concatenate([*starts, [nodes.size]])
        return cls(nodes.whole, values.whole, covers.whole, subsets.whole, ends, shares)

    def between(self, first: int, last: int) -> "Trees":
        """Trees `first` up to `last`, sharing this one's memory."""
        span = slice(self.starts[first], self.starts[last])
        starts = self.starts[first : last + 1] - span.start
        arrays = self.nodes[span], self.values[span], self.covers[span]
        return Trees(*arrays, self.subsets, starts, self.shares)

    def each(self) -> Iterator["Trees"]:
        return (self.between(index, index + 1) for index in range(len(self)))

    def node_values(self) -> FloatArray:
        """Of a single tree: one line of its nodes' means, or a line of shares for each class."""
        if self.shares is None:
            return self.values[None]
        leaves = np.flatnonzero(self.is_leaf)
        firsts = self.values[leaves].astype(np.int64)
        counts = self.shares.entries["count"][firsts].astype(np.int64)
        places = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        entries, owners = self.shares.entries[places], np.repeat(leaves, counts)
        weights = np.zeros((self.n_classes, self.nodes.size))
        weights[entries["label"], owners] = entries["share"] * self.covers[owners]
        sum_upward(self.nodes, weights)
        return weights / self.covers

    def root_sums(self) -> FloatArray:
        """For each line, the sum of the trees' means."""
        if self.shares is None:
            return np.array([self.values[self.starts[:-1]].sum()])
        return np.sum([tree.node_values()[:, 0] for tree in self.each()], axis=0)

    def with_node_values(self, lines: FloatArray) -> "Trees":
        """The single tree of which `node_values` would give these."""
        if self.shares is None:
            return replace(self, values=lines[0])
        leaves, n_classes = np.flatnonzero(self.is_leaf), len(lines)
        entries, places = np.empty((leaves.size, n_classes), SHARE), np.zeros(self.nodes.size)
        entries["share"], entries["label"] = lines[:, leaves].T, np.arange(n_classes)
        entries["count"] = n_classes - entries["label"]
        places[leaves] = np.arange(leaves.size) * n_classes
        return replace(self, values=places, shares=ClassShares(n_classes, entries.ravel()))

    @property
    def words(self) -> IntArray:
        """The subsets, never empty."""
        return self.subsets if self.subsets.size else np.zeros(1, np.int64)

    @property
    def lefts(self) -> IntArray:
        """Each node's left child among all the nodes; a leaf's is itself."""
        return self.nodes["left"] + np.repeat(self.starts[:-1], np.diff(self.starts))

    @property
    def is_leaf(self) -> BoolArray:
        return self.lefts == np.arange(self.nodes.size)

    def gains(self) -> FloatArray:
        """The fall in squared error, or in Gini impurity, at each node; 0 at leaves."""
        if self.shares is not None and len(self) > 1:
            return np.concatenate([tree.gains() for tree in self.each()])
        inner, lines = np.flatnonzero(~self.is_leaf), self.node_values()
        left, gains = self.lefts[inner], np.zeros(self.nodes.size)
        balance = self.covers[left] * self.covers[left + 1] / self.covers[inner]
        gains[inner] = balance * np.square(lines[:, left] - lines[:, left + 1]).sum(axis=0)
        return gains

    def validate(self, n_codes: IntArray) -> None:
        """Everything that keeps a kernel in bounds. `n_codes` is 0 for a numeric feature."""
        count = self.nodes.size
        require_shapes(*((a, (count,)) for a in (self.nodes, self.values, self.covers)))
        require_shapes(*((a, (a.size,)) for a in (self.subsets, self.starts)))
        is_ordered = self.starts.size and self.starts[0] == 0 and self.starts[-1] == count
        if (
            self.nodes.dtype != NODE
            or not is_ordered
            or (self.starts[1:] <= self.starts[:-1]).any()
        ):
            raise ValueError("its trees are not laid end to end")
        has_parent = np.zeros(count, bool)
        if fault := find_fault(self.nodes, self.starts, n_codes, self.subsets.size, has_parent):
            raise ValueError(FAULTS[fault - 1])
        if self.shares is not None:
            self.shares.validate(self.values)

    def walk(
        self,
        matrix: FloatArray,
        out: FloatArray,
        skipped: Array = _NOTHING_SKIPPED,
        is_complete: bool | None = None,
    ) -> IntArray:
        """Add the trees' values to `out` (see `walk_trees`), and give the last tree's leaves."""
        is_plain = not self.subsets.size and (
            not np.isnan(matrix.sum()) if is_complete is None else is_complete
        )
        scratch = np.empty(WALKERS + matrix.shape[1], np.int64)
        walk_trees(
            self.nodes,
            self.values,
            None if self.shares is None else self.shares.entries,
            self.words,
            self.starts,
            len(out) // self.n_lines,
            matrix,
            is_plain,
            skipped,
            scratch,
            out,
        )
        return scratch[WALKERS:]

    def sums(
        self, matrix: FloatArray, skipped: Array = _NOTHING_SKIPPED, by_tree: bool = False
    ) -> FloatArray:
        """The trees' values by line, tree and column of `matrix`; unless `by_tree`, as one tree."""
        out = np.zeros((self.n_lines, len(self) if by_tree else 1, matrix.shape[1]))
        self.walk(matrix, out.reshape(self.n_lines * out.shape[1], out.shape[2]), skipped)
        return out

    def leaves(self, matrix: FloatArray) -> IntArray:
        return self.walk(matrix, np.zeros((self.n_lines, matrix.shape[1])))


@tagged("Outputs")
@dataclass(frozen=True, eq=False)
class Outputs:
    """For several classes or quantiles: output k is `bases[k]` plus the trees from `starts[k]`."""

    bases: FloatArray
    starts: IntArray

    def divide(self, trees: Trees) -> list[Trees]:
        return [trees.between(*run) for run in itertools.pairwise(self.starts)]

    def validate(self, trees: Trees) -> None:
        count = self.bases.size
        require_shapes((self.bases, (count,)), (self.starts, (count + 1,)))
        if self.starts[0] or self.starts[-1] != len(trees) or (np.diff(self.starts) < 0).any():
            raise ValueError("its outputs do not divide its trees")
