"""The one binning: each feature as small integers in the order of its values.

Codes depend on ranks alone, so units and offsets cannot matter, and values stay in float64.
"""

import functools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import compile_for
from betahat.core.threads import map_ordered, run_all, spans
from betahat.formula.design import Design
from betahat.trees.features import Feature, features_of
from betahat.trees.kernels import layout
from betahat.trees.kernels.coding import code_bytes, transpose
from betahat.trees.kernels.finishing import midpoint
from betahat.trees.level_scores import net_of, score_levels

Resolution = Literal["bytes", "fine", "exact"]
_BYTE_BINS, _FINE_BINS = 255, 65_535
_CUT_SAMPLE = 50_000
_PARALLEL_CELLS = 100_000
FEW_LEVELS = 32
_ROWS_PER_LEVEL = 100  # with fewer, a category of over FEW_LEVELS is split by its levels' scores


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
    row_scores: dict[int, FloatArray]  # for scored categories, the training rows' values

    @functools.cached_property
    def has_missing(self) -> IntArray:
        return (self.by_column.min(axis=1) == 0).astype(np.int64)

    def training_matrix(self, design: Design, part: slice | IntArray = slice(None)) -> FloatArray:
        """The values that the trees were grown on."""
        rows = design.selection.rows(part)
        return np.array(
            [
                self.row_scores[index][part]
                if index in self.row_scores
                else feature.values(design.encoded, rows)
                for index, feature in enumerate(self.features)
            ]
        )


@functools.cache
def _bin_quantiles(count: int) -> FloatArray:
    """Where `count` bins end. They narrow toward the tails, in which values lie far apart."""
    angles = np.linspace(0, 1, 4 * count)
    quantiles = (1 - np.cos(np.pi * angles)) / 2
    return np.interp(np.arange(1, count) / count, 0.7 * quantiles + 0.3 * angles, quantiles)


def _bin_ends(counts: IntArray, most: int) -> IntArray:
    """Which distinct values end a bin."""
    if counts.size <= most:
        return np.arange(counts.size)
    shares = counts
    for _ in range(3):  # a common value fills one bin, and must not use up the others
        shares = np.minimum(shares, -(-shares.sum() // most))
    running = np.cumsum(shares)
    ends = np.append(
        np.searchsorted(running, np.ceil(_bin_quantiles(most) * running[-1]).astype(np.int64)),
        counts.size - 1,
    )
    return ends[np.diff(ends, prepend=-1) > 0]


def _runs(ordered: FloatArray) -> tuple[FloatArray, IntArray]:
    """The distinct values of a sorted array, leaving out NaN, and how often each occurs."""
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    starts = np.flatnonzero(np.concatenate([[ordered.size > 0], ordered[1:] != ordered[:-1]]))
    return ordered[starts], np.diff(starts, append=ordered.size)


def _edges(distinct: FloatArray, ends: IntArray) -> tuple[FloatArray, FloatArray]:
    firsts = np.concatenate([[0], ends + 1])[:-1]
    return np.concatenate([[0], distinct[firsts], [np.inf]]), np.concatenate(
        [[0], distinct[ends], [np.inf]]
    )


def byte_table(cuts: FloatArray) -> FloatArray:
    return np.concatenate([[-np.inf], cuts, np.full(_BYTE_BINS - 1 - cuts.size, np.inf)])


def plain(values: FloatArray) -> FloatArray:
    """Contiguous and typed as kernels expect, which would otherwise compile a second time."""
    values = np.ascontiguousarray(values)
    if values.flags.writeable:
        values = values.view()
        values.flags.writeable = False
    return values


def _code_number(
    values: FloatArray, out: Array, resolution: Resolution, sample: slice | IntArray
) -> tuple[FloatArray, FloatArray]:
    if resolution == "bytes":
        distinct, counts = _runs(np.sort(values[sample]))
        if distinct.size < _BYTE_BINS and not isinstance(
            sample, slice
        ):  # the sample may miss a rare value
            unsampled = values[~np.isin(values, distinct)] if distinct.size <= 2 else distinct[:0]
            distinct, counts = _runs(
                np.sort(np.concatenate([values[sample], unsampled[:_CUT_SAMPLE]]))
            )
        lows, highs = _edges(distinct, _bin_ends(counts, _BYTE_BINS))
        cuts = midpoint.py_func(highs[1:-2], lows[2:-1])  # type: ignore[attr-defined]
        code_bytes(plain(values), byte_table(cuts), out)
        return lows, highs
    order = np.argsort(values)
    distinct, counts = _runs(values[order])
    ends = _bin_ends(counts, _FINE_BINS if resolution == "fine" else values.size)
    sizes = np.diff(np.cumsum(counts)[ends], prepend=0)
    out[:] = 0
    out[order[: counts.sum()]] = np.repeat(np.arange(1, ends.size + 1, dtype=out.dtype), sizes)
    return _edges(distinct, ends)


def bin_features(design: Design, resolution: Resolution, rng: np.random.Generator) -> Binned:
    blueprint, n_rows, rows = design.blueprint, design.n_rows, design.selection.rows(slice(None))
    features = list(features_of(blueprint))
    levels = [feature.n_codes(blueprint) - 1 for feature in features]
    most_levels = min(max(FEW_LEVELS, n_rows // _ROWS_PER_LEVEL), _BYTE_BINS - 1)
    scored = [
        index for index, count in enumerate(levels) if count > most_levels and resolution != "exact"
    ]
    is_wide = resolution == "exact" and n_rows > _FINE_BINS
    by_column = np.empty(
        (len(features), n_rows),
        np.uint8 if resolution == "bytes" else np.uint32 if is_wide else np.uint16,
    )
    sample = (
        slice(None) if n_rows <= _CUT_SAMPLE else np.sort(rng.integers(n_rows, size=_CUT_SAMPLE))
    )
    n_jobs = design.n_jobs if by_column.size > _PARALLEL_CELLS else 1
    if resolution == "bytes":
        compile_for(code_bytes, plain(np.empty(0)), np.empty(0), by_column[0])

    def code(index: int) -> tuple[FloatArray, FloatArray]:
        values = features[index].values(design.encoded, rows)
        if levels[index] < 0:
            return _code_number(values, by_column[index], resolution, sample)
        by_column[index] = 0 if index in scored else values
        return (np.zeros(2 if index in scored else levels[index] + 2),) * 2

    edges = list(map_ordered(code, range(len(features)), n_jobs))
    row_scores = {}
    if scored:
        weights = design.relative_weights()
        others = [
            (by_column[i], edges[i][0].size - 1, levels[i] >= 0)
            for i in range(len(features))
            if i not in scored
        ]
        residuals = net_of(design.outcome(), weights, others)
        for index in scored:
            codes = features[index].values(design.encoded, rows).astype(np.int64)
            scores, row_scores[index] = score_levels(
                codes, levels[index] + 1, residuals, weights, rng
            )
            features[index], levels[index] = replace(features[index], level_scores=scores), -1
            edges[index] = _code_number(row_scores[index], by_column[index], resolution, sample)

    by_row = np.empty(by_column.size + 8, by_column.dtype)  # kernels read whole words
    run_all(
        lambda span: transpose(by_column, by_row, span.start, span.stop),
        spans(n_rows, 2**16),
        n_jobs,
    )
    sizes = np.array([lows.size for lows, _ in edges])
    # One tree takes the exact best subset of a few levels, as CART does.
    is_charged = np.array(levels) > (FEW_LEVELS if resolution == "exact" else 0)
    kinds = np.where(
        is_charged,
        layout.CHARGED_CATEGORY,
        np.where(np.array(levels) < 0, layout.NUMERIC, layout.CATEGORY),
    )
    lows, highs = (np.concatenate(parts) for parts in zip(*edges, strict=True))
    return Binned(
        tuple(features),
        by_column,
        by_row,
        sizes - 1,
        kinds,
        np.cumsum(sizes) - sizes,
        lows,
        highs,
        row_scores,
    )
