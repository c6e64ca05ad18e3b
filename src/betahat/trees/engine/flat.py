"""The one format of fitted trees."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray, require_shapes
from betahat.core.tags import tagged
from betahat.trees.engine.kernels.layout import BY_SUBSET, NODE
from betahat.trees.engine.kernels.predicting import WALKERS, walk_trees
from betahat.trees.engine.kernels.validating import FAULTS, find_fault

_NOTHING_SKIPPED = np.empty((0, 0), np.uint8)


@tagged("Trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """Trees end to end: tree t has the nodes from `starts[t]`, each after its parent."""

    nodes: NDArray[np.void]
    values: FloatArray  # an inner node has the weighted mean of its children
    covers: FloatArray  # the training rows in each node, by weight
    subsets: IntArray
    starts: IntArray

    def __len__(self) -> int:
        return self.starts.size - 1

    @classmethod
    def joined(cls, parts: Sequence["Trees"]) -> "Trees":
        if len(parts) == 1:
            return parts[0]
        # As plain integers the records copy several times faster.
        nodes = np.concatenate([part.nodes.view(np.int64) for part in parts]).view(NODE)
        offsets = np.cumsum([0, *(part.nodes.size for part in parts)])
        if any(part.subsets.size for part in parts):
            words = np.cumsum([0, *(part.subsets.size for part in parts[:-1])])
            by_subset = nodes["test"] & BY_SUBSET > 0
            nodes["threshold"][by_subset] += np.repeat(words, np.diff(offsets))[by_subset]
        starts = [part.starts[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
        values, covers, subsets = (
            np.concatenate([getattr(p, name) for p in parts])
            for name in ("values", "covers", "subsets")
        )
        return cls(nodes, values, covers, subsets, np.concatenate([*starts, offsets[-1:]]))

    def between(self, first: int, last: int) -> "Trees":
        """Trees `first` up to `last`, sharing this one's memory."""
        span = slice(self.starts[first], self.starts[last])
        starts = self.starts[first : last + 1] - span.start
        return Trees(self.nodes[span], self.values[span], self.covers[span], self.subsets, starts)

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
        """The fall in squared error at each node; 0 at leaves."""
        inner = np.flatnonzero(~self.is_leaf)
        left, gains = self.lefts[inner], np.zeros(self.nodes.size)
        balance = self.covers[left] * self.covers[left + 1] / self.covers[inner]
        gains[inner] = balance * np.square(self.values[left] - self.values[left + 1])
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
            self.words,
            self.starts,
            matrix,
            is_plain,
            skipped,
            scratch,
            out,
        )
        return scratch[WALKERS:]

    def predict(self, matrix: FloatArray) -> FloatArray:
        """The sum of the trees' values, for each column of `matrix`."""
        out = np.zeros((1, matrix.shape[1]))
        self.walk(matrix, out)
        return out[0]

    def leaves(self, matrix: FloatArray) -> IntArray:
        return self.walk(matrix, np.zeros((1, matrix.shape[1])))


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
