"""The one predictor of fitted trees."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.threads import run_all, spans, thread_count
from betahat.trees.binning.cuts import byte_table, plain
from betahat.trees.engine.flat import Outputs, Trees
from betahat.trees.engine.kernels.coding import code_bytes
from betahat.trees.engine.kernels.layout import BYTE_CODES
from betahat.trees.engine.kernels.predicting import SWEPT_ROWS, sweep_trees

_ROWS_WORTH_SWEEPING = 1000
_STEPS_PER_TASK = 20_000_000  # rows times trees: a fraction of a second, so Ctrl-C is prompt
_BLOCK_VALUES = 400_000


@dataclass(frozen=True, eq=False)
class Predictor:
    """Sums the trees over rows, a block at a time, by the faster of the two kernels."""

    trees: Trees
    n_codes: IntArray
    outputs: Outputs | None = None

    @functools.cached_property
    def _sweep_plan(self) -> tuple[dict[int, FloatArray | None], Array] | None:
        """For each feature in use its table of cuts, and each node's cut, if bytes can hold them."""
        trees = self.trees
        if (
            len(trees) < 8
            or trees.shares is not None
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
        """`column(feature, span)` gives one feature's values for a run of the `count` rows.

        The result has a line for each output, or for each class that the leaves hold.
        """
        trees, width = self.trees, self.n_codes.size
        runs = [(0, len(trees))]
        if self.outputs is not None:
            runs = list(itertools.pairwise(self.outputs.starts))
        out = np.zeros((len(runs) * trees.n_lines, count))
        plan = self._sweep_plan if count >= _ROWS_WORTH_SWEEPING else None

        def on_span(span: slice) -> None:
            if plan is None:
                matrix = np.array([column(feature, span) for feature in range(width)])
                out[:, span] = np.vstack([trees.between(*run).sums(matrix)[:, 0] for run in runs])
                return
            codes = np.empty((width, span.stop - span.start), np.uint8)
            for feature, table in plan[0].items():
                if table is None:
                    codes[feature] = column(feature, span)
                else:
                    code_bytes(plain(column(feature, span)), table, codes[feature])
            scratch = np.empty(2 * SWEPT_ROWS, np.uint8)
            for (first, last), sums in zip(runs, out, strict=True):
                starts = trees.starts[first : last + 1]
                arrays = trees.nodes, plan[1], trees.values, trees.subsets, starts
                sweep_trees(*arrays, codes, scratch, sums[span])

        most = min(
            _STEPS_PER_TASK // max(len(trees), 1),
            _BLOCK_VALUES * (1 if plan is None else 8) // width,
        )
        threads = thread_count(n_jobs) if count * (len(trees) + width) > 50_000 else 1
        tasks = -(-count // (max(most, 64) * threads)) * threads
        run_all(on_span, spans(count, -(-count // tasks)) if count else [], n_jobs)
        return out
