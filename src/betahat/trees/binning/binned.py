"""The one binning: each feature as small integers in the order of its values."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.threads import run_all, spans
from betahat.design.design import Design
from betahat.trees.binning.bin_mapper import FEW_LEVELS, Coded, Coder, threads_for
from betahat.trees.binning.cuts import Edges, Resolution
from betahat.trees.binning.features import Feature
from betahat.trees.binning.target_encoding import net_of, score_levels
from betahat.trees.distributed.all_reduce import Peers
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels import layout
from betahat.trees.engine.kernels.coding import transpose

_VALUES_PER_BLOCK = 400_000


@dataclass(frozen=True, eq=False)
class Binned:
    """`lows` and `highs` hold each code's least and greatest value, from `edge_starts[feature]`."""

    features: tuple[Feature, ...]
    by_column: Array
    by_row: Array
    n_codes: IntArray
    kinds: IntArray
    edge_starts: IntArray
    lows: FloatArray
    highs: FloatArray
    peers: Peers

    @functools.cached_property
    def has_missing(self) -> IntArray:
        return (self.by_column.min(axis=1) == 0).astype(np.int64)

    def values(self, rows: slice | IntArray) -> FloatArray:
        """These rows as the trees were grown on them: each value is the least of its bin."""
        codes = np.ascontiguousarray(self.by_column[:, rows])
        values = self.lows[codes + self.edge_starts[:, None]]
        values[(codes == 0) & (self.kinds == layout.NUMERIC)[:, None]] = np.nan
        return values

    def add_trees(self, trees: Trees, out: FloatArray, rows: IntArray | None = None) -> None:
        """Add each tree's values in turn to `out`, which has a place for each of `rows`, or of all."""
        for span in spans(out.size, _VALUES_PER_BLOCK // len(self.features) + 1):
            trees.walk(self.values(span if rows is None else rows[span]), out[None, span])


def _score_categories(coder: Coder, coded: Coded, peers: Peers) -> dict[int, tuple[Feature, Edges]]:
    """Fill in the codes of the scored categories, which thereby become numbers."""
    weights = coded.weights if coder.has_weights else np.ones(coded.outcome.size)
    weights = weights / (peers.sum(weights.sum()) / peers.n_rows)
    others = [
        (coded.codes[index], edges.n_bins + 1, coder.levels[index] >= 0)
        for index, edges in enumerate(coder.edges)
        if index not in coder.scored
    ]
    residuals, found = net_of(coded.outcome, weights, others, peers), {}
    sample = np.arange(peers.n_rows) if coder.sample is None else coder.sample
    for index, cells in zip(coder.scored, coded.cells, strict=True):
        scores, by_row = score_levels(cells, coder.levels[index] + 1, residuals, weights, peers)
        edges = Edges.of(peers.gathered(by_row, sample), coder.resolution)
        edges.code(by_row, coded.codes[index])
        found[index] = replace(coder.features[index], level_scores=scores), edges
    return found


def binned_from(
    coder: Coder, coded: Coded, n_jobs: int | None, peers: Peers | None = None
) -> Binned:
    peers, by_column = peers or Peers(coder.n_rows), coded.codes
    features = list(coder.features)
    edges = list(coder.edges)
    levels = np.array(coder.levels)
    if coder.scored:
        for index, scored in _score_categories(coder, coded, peers).items():
            (features[index], edges[index]), levels[index] = scored, -1
    by_row = np.empty(by_column.size + 8, by_column.dtype)  # kernels read whole words
    run_all(
        lambda span: transpose(by_column, by_row, span.start, span.stop),
        spans(by_column.shape[1], 2**16),
        threads_for(by_column.size, n_jobs),
    )
    sizes = np.array([own.lows.size for own in edges])
    # One tree takes the exact best subset of a few levels, as CART does.
    is_charged = levels > (FEW_LEVELS if coder.resolution == "exact" else 0)
    kinds = np.where(
        is_charged, layout.CHARGED_CATEGORY, np.where(levels < 0, layout.NUMERIC, layout.CATEGORY)
    )
    return Binned(
        tuple(features),
        by_column,
        by_row,
        sizes - 1,
        kinds,
        np.cumsum(sizes) - sizes,
        np.concatenate([own.lows for own in edges]),
        np.concatenate([own.highs for own in edges]),
        peers,
    )


def bin_features(design: Design, resolution: Resolution, rng: np.random.Generator) -> Binned:
    coder = Coder.of(design, resolution, rng)
    return binned_from(coder, coder.piece(design), design.n_jobs)
