"""The one format of fitted trees, and the one predictor."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray, require_shapes
from betahat.core.threads import run_all, spans, thread_count
from betahat.trees.cuts import byte_table, plain
from betahat.trees.kernels.coding import code_bytes
from betahat.trees.kernels.layout import BY_SUBSET, BYTE_CODES, NODE
from betahat.trees.kernels.predicting import SWEPT_ROWS, WALKERS, sweep_trees, walk_trees

_NOTHING_SKIPPED = np.empty((0, 0), np.uint8)
_ROWS_WORTH_SWEEPING = 1000
_STEPS_PER_TASK = 20_000_000  # rows times trees: a fraction of a second, so Ctrl-C is prompt
_BLOCK_VALUES = 400_000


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
            nodes["threshold"] += np.repeat(words, np.diff(offsets)) * (
                nodes["test"] & BY_SUBSET > 0
            )
        starts = [part.starts[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
        values, covers, subsets = (
            np.concatenate([getattr(p, name) for p in parts])
            for name in ("values", "covers", "subsets")
        )
        return cls(nodes, values, covers, subsets, np.concatenate([*starts, offsets[-1:]]))

    def run(self, first: int, last: int) -> "Trees":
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
        inner, test, threshold = ~self.is_leaf, self.nodes["test"], self.nodes["threshold"]
        left, ends = self.lefts[inner], np.repeat(self.starts[1:], np.diff(self.starts))[inner]
        if (left <= np.flatnonzero(inner)).any() or (left + 1 >= ends).any():
            raise ValueError("a node's children are outside its tree")
        parents = np.bincount(np.concatenate([self.starts[:-1], left, left + 1]), minlength=count)
        if (parents != 1).any() or test[~inner].any() or (threshold[~inner] != np.inf).any():
            raise ValueError("its nodes do not form trees")
        if (test >> 2 >= n_codes.size).any() or np.isnan(threshold).any():
            raise ValueError("a node tests a feature that does not exist")
        by_subset = test & BY_SUBSET > 0
        words, first = (n_codes[test[by_subset] >> 2] + 63) // 64, threshold[by_subset]
        if (words == 0).any() or (first < 0).any() or (first + words > self.subsets.size).any():
            raise ValueError("a node's levels are outside the file")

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

    def total(self, matrix: FloatArray) -> FloatArray:
        out = np.zeros((1, matrix.shape[1]))
        self.walk(matrix, out)
        return out[0]

    def leaves(self, matrix: FloatArray) -> IntArray:
        return self.walk(matrix, np.zeros((1, matrix.shape[1])))


@dataclass(frozen=True, eq=False)
class Predictor:
    """Sums the trees over rows, a block at a time, by the faster of the two kernels."""

    trees: Trees
    n_codes: IntArray

    @functools.cached_property
    def _sweep_plan(self) -> tuple[dict[int, FloatArray | None], Array] | None:
        """For each feature in use its table of cuts, and each node's cut, if bytes can hold them."""
        trees = self.trees
        if (
            len(trees) < 8
            or np.diff(trees.starts).max() > BYTE_CODES
            or self.n_codes.max() > BYTE_CODES
        ):
            return None
        inner = np.flatnonzero(~trees.is_leaf)
        features = trees.nodes["test"][inner] >> 2
        order = np.argsort(features, kind="stable")
        used, firsts = np.unique(features[order], return_index=True)
        tables: dict[int, FloatArray | None] = {}
        cuts = np.zeros(trees.nodes.size, np.uint8)
        for feature, members in zip(
            used.tolist(), np.split(inner[order], firsts[1:]), strict=False
        ):
            if self.n_codes[feature]:
                tables[feature], cuts[members] = None, self.n_codes[feature] - 1
                continue
            distinct, position = np.unique(trees.nodes["threshold"][members], return_inverse=True)
            if (distinct := distinct[distinct < np.inf]).size > BYTE_CODES - 2:
                return None
            tables[feature], cuts[members] = byte_table(distinct), position + 1
        return tables, cuts

    def __call__(
        self, column: Callable[[int, slice], FloatArray], count: int, n_jobs: int | None
    ) -> FloatArray:
        """`column(feature, span)` gives one feature's values for a run of the `count` rows."""
        trees, width, out = self.trees, self.n_codes.size, np.zeros(count)
        plan = self._sweep_plan if count >= _ROWS_WORTH_SWEEPING else None

        def on_span(span: slice) -> None:
            if plan is None:
                trees.walk(
                    np.array([column(feature, span) for feature in range(width)]), out[None, span]
                )
                return
            codes = np.empty((width, span.stop - span.start), np.uint8)
            for feature, table in plan[0].items():
                if table is None:
                    codes[feature] = column(feature, span)
                else:
                    code_bytes(plain(column(feature, span)), table, codes[feature])
            scratch = np.empty(2 * SWEPT_ROWS, np.uint8)
            sweep_trees(
                trees.nodes,
                plan[1],
                trees.values,
                trees.subsets,
                trees.starts,
                codes,
                scratch,
                out[span],
            )

        most = min(
            _STEPS_PER_TASK // max(len(trees), 1),
            _BLOCK_VALUES * (1 if plan is None else 8) // width,
        )
        threads = thread_count(n_jobs) if count * (len(trees) + width) > 50_000 else 1
        tasks = -(-count // (max(most, 64) * threads)) * threads
        run_all(on_span, spans(count, -(-count // tasks)) if count else [], n_jobs)
        return out
