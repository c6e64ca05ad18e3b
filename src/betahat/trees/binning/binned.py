"""The one binning: each feature as small integers in the order of its values."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.threads import run_all, spans
from betahat.design.design import Design
from betahat.trees.binning.bin_mapper import FEW_LEVELS, BinMapper, CodedRows, threads_for
from betahat.trees.binning.cuts import BinEdges, Resolution
from betahat.trees.binning.features import Feature
from betahat.trees.binning.target_encoding import encode_levels, is_often_tied, net_of
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels import layout
from betahat.trees.engine.kernels.coding import transpose
from betahat.trees.network import Network

_VALUES_PER_BLOCK = 400_000
_MOST_ENCODINGS = 16  # of one category; more classes than this share them


@dataclass(frozen=True, eq=False)
class BinnedFeatures:
    """`lows` and `highs` hold each code's least and greatest value, from `edge_starts[feature]`."""

    features: tuple[Feature, ...]
    by_column: Array
    by_row: Array
    n_codes: IntArray
    kinds: IntArray
    edge_starts: IntArray
    lows: FloatArray
    highs: FloatArray
    network: Network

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


def _encoded_outcomes(mapper: BinMapper, outcome: FloatArray) -> Iterator[FloatArray]:
    """What a category is scored by: the outcome, or whether it is each of several classes."""
    if mapper.n_classes <= 2:
        yield outcome
        return
    for position in range(min(mapper.n_classes, _MOST_ENCODINGS)):
        yield (outcome % _MOST_ENCODINGS == position).astype(np.float64)


def _encode_categories(
    mapper: BinMapper, coded: CodedRows, network: Network
) -> Iterator[tuple[int, Feature, BinEdges, Array]]:
    """The target-encoded categories as numbers: each one's place, feature, bins and codes."""
    weights = coded.weights if coded.weights.size else np.ones(coded.outcome.size)
    weights = weights / (network.sum(weights.sum()) / network.n_rows)
    others = [
        (coded.codes[index], edges.n_bins + 1, mapper.levels[index] >= 0)
        for index, edges in enumerate(mapper.edges)
        if index not in mapper.target_encoded
    ]
    sample = np.arange(network.n_rows) if mapper.sample is None else mapper.sample
    is_ordered = mapper.n_classes > 0 or is_often_tied(coded.outcome, network)
    for part, outcome in enumerate(_encoded_outcomes(mapper, coded.outcome)):
        residuals = net_of(outcome, weights, others, network)
        for index, cells in zip(mapper.target_encoded, coded.cells, strict=True):
            n_codes = mapper.levels[index] + 1
            scores, by_row = encode_levels(cells, n_codes, residuals, weights, network, is_ordered)
            edges = BinEdges.of(network.gathered(by_row, sample), mapper.resolution)
            edges.code(by_row, codes := np.empty_like(coded.codes[index]))
            feature = replace(mapper.features[index], part=part, target_encoding=scores)
            yield index, feature, edges, codes


def binned_from(
    mapper: BinMapper, coded: CodedRows, n_jobs: int | None, network: Network | None = None
) -> BinnedFeatures:
    """A category's encodings for further classes become features after those of the formula."""
    network, by_column = network or Network(mapper.n_rows), coded.codes
    features, edges, levels = list(mapper.features), list(mapper.edges), np.array(mapper.levels)
    further_codes = []
    if mapper.target_encoded:
        for index, feature, bins, codes in _encode_categories(mapper, coded, network):
            if feature.part:
                features.append(feature)
                edges.append(bins)
                further_codes.append(codes)
            else:
                features[index], edges[index], levels[index] = feature, bins, -1
                by_column[index] = codes
    if further_codes:
        by_column = np.vstack([by_column, *further_codes])
        levels = np.append(levels, [-1] * len(further_codes))
    by_row = np.empty(by_column.size + 8, by_column.dtype)  # kernels read whole words
    run_all(
        lambda span: transpose(by_column, by_row, span.start, span.stop),
        spans(by_column.shape[1], 2**16),
        threads_for(by_column.size, n_jobs),
    )
    sizes = np.array([bins.lows.size for bins in edges])
    # One tree takes the exact best subset of a few levels, as CART does.
    is_penalised = levels > (FEW_LEVELS if mapper.resolution == "exact" else 0)
    kinds = np.where(
        is_penalised,
        layout.PENALISED_CATEGORY,
        np.where(levels < 0, layout.NUMERIC, layout.CATEGORY),
    )
    return BinnedFeatures(
        tuple(features),
        by_column,
        by_row,
        sizes - 1,
        kinds,
        np.cumsum(sizes) - sizes,
        np.concatenate([bins.lows for bins in edges]),
        np.concatenate([bins.highs for bins in edges]),
        network,
    )


def bin_features(
    design: Design, resolution: Resolution, rng: np.random.Generator
) -> BinnedFeatures:
    mapper = BinMapper.of(design, resolution, rng)
    return binned_from(mapper, mapper.piece(design), design.n_jobs)
