"""From rows, whole or in parts, to all that trees keep of them: codes and a few values for each."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.threads import map_ordered, run_all
from betahat.design.design import Design
from betahat.design.magnitudes import require_squarable
from betahat.design.rows import Rows
from betahat.trees.binning.cuts import BYTE_BINS, FINE_BINS, BinEdges, Resolution
from betahat.trees.binning.features import Feature, features_of
from betahat.trees.binning.target_encoding import cells_of

FEW_LEVELS = 32
_ROWS_PER_LEVEL = 100  # with fewer, a category of over FEW_LEVELS is target-encoded
_CUT_SAMPLES = {"bytes": 50_000, "fine": 250_000}
_MOST_RARE = 50_000
_PARALLEL_CELLS = 100_000


class CodedRows(NamedTuple):
    """Rows run along the last axis. What a fit does not have is an array with no rows."""

    codes: Array
    cells: IntArray  # the level and fold, for each target-encoded category
    outcome: FloatArray
    weights: FloatArray
    offsets: FloatArray  # only if they are kept apart from the outcome
    segments: Array

    @classmethod
    def joined(cls, pieces: Sequence["CodedRows"]) -> "CodedRows":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*pieces, strict=True)))


def threads_for(cells: int, n_jobs: int | None) -> int | None:
    return n_jobs if cells > _PARALLEL_CELLS else 1


def drawn_from(part: Design, numbers: IntArray) -> IntArray:
    """Those of these rising row numbers that are in `part`, counted from its first row."""
    first = part.place.first_used
    return numbers[slice(*np.searchsorted(numbers, [first, first + part.n_rows]))] - first


def _sampled(features: list[Feature], sample: IntArray | None, part: Design) -> list[list[Array]]:
    rows = part.selection.rows(slice(None))
    if part.selection.periods is not None:  # the order that parts and a whole table agree on
        rows = np.sort(part.selection.positions)
    if sample is not None:
        drawn = drawn_from(part, sample)
        rows = drawn if isinstance(rows, slice) else rows[drawn]
    return [[feature.values(part.encoded, rows) for feature in features]]


def _rare(known: list[tuple[Feature, BinEdges]], part: Design) -> list[Array]:
    (columns,) = _sampled([feature for feature, _ in known], None, part)
    return [
        values[~(np.isin(values, edges.lows[1:-1]) | np.isnan(values))][:_MOST_RARE].copy()
        for values, (_, edges) in zip(columns, known, strict=True)
    ]


def _first_rare(earlier: list[Array], later: list[Array]) -> list[Array]:
    return [np.append(*pair)[:_MOST_RARE] for pair in zip(earlier, later, strict=True)]


def _learn_edges(
    rows: Rows, features: list[Feature], resolution: Resolution, sample: IntArray | None
) -> list[BinEdges]:
    pieces = rows.summed(functools.partial(_sampled, features, sample))

    def edges_of(index: int, *more: Array) -> BinEdges:
        return BinEdges.of(np.concatenate([*(piece[index] for piece in pieces), *more]), resolution)

    n_jobs = threads_for(rows.n_rows * len(features), rows.n_jobs)
    edges = list(map_ordered(edges_of, range(len(features)), n_jobs))
    nearly_constant = [index for index, bins in enumerate(edges) if bins.n_bins <= 2]
    if sample is not None and nearly_constant:  # the sample may have missed a rare value
        known = [(features[index], edges[index]) for index in nearly_constant]
        found = rows.summed(functools.partial(_rare, known), _first_rare)
        for index, values in zip(nearly_constant, found, strict=True):
            edges[index] = edges_of(index, values)
    return edges


@dataclass(frozen=True, eq=False)
class BinMapper:
    """What was learned from all the rows, with which each part can be coded on its own."""

    features: tuple[Feature, ...]
    levels: tuple[int, ...]  # -1 for a number
    target_encoded: tuple[int, ...]  # their codes must wait for sums over all the rows
    edges: tuple[BinEdges, ...]
    resolution: Resolution
    n_rows: int
    sample: IntArray | None  # the rows that set the cuts; None for all
    has_weights: bool
    n_classes: int
    random_state: int
    segment: Callable[[Design], IntArray] | None = None
    keeps_offsets: bool = False  # apart from the outcome, as a link needs

    @classmethod
    def of(cls, rows: Rows, resolution: Resolution, rng: np.random.Generator) -> "BinMapper":
        n_rows, features = rows.n_rows, features_of(rows.blueprint)
        levels = tuple(feature.n_codes(rows.blueprint) - 1 for feature in features)
        most_levels = min(max(FEW_LEVELS, n_rows // _ROWS_PER_LEVEL), BYTE_BINS - 1)
        target_encoded = tuple(
            i for i, count in enumerate(levels) if count > most_levels and resolution != "exact"
        )
        size = _CUT_SAMPLES.get(resolution, n_rows)
        sample = None if n_rows <= size else np.sort(rng.integers(n_rows, size=size))
        numbers = [feature for feature, count in zip(features, levels, strict=True) if count < 0]
        learned = iter(_learn_edges(rows, numbers, resolution, sample) if numbers else [])
        edges = tuple(next(learned) if count < 0 else BinEdges.of_levels(count) for count in levels)
        has_weights = bool(rows.role_names.weights)
        seed = int(rng.integers(2**62)) if target_encoded else 0
        return cls(
            features,
            levels,
            target_encoded,
            edges,
            resolution,
            n_rows,
            sample,
            has_weights,
            len(rows.blueprint.outcome.classes),
            seed,
        )

    def _blank(self, count: int) -> CodedRows:
        is_wide = self.resolution == "exact" and self.n_rows > FINE_BINS
        kind = np.uint8 if self.resolution == "bytes" else np.uint32 if is_wide else np.uint16
        BinEdges.of_levels(0).code(
            np.empty(0), np.empty(0, kind)
        )  # compiles where Ctrl-C can reach
        return CodedRows(
            np.zeros((len(self.features), count), kind),
            np.empty((len(self.target_encoded), count), np.int64),
            np.empty(count),
            np.empty(count if self.has_weights else 0),
            np.empty(count if self.keeps_offsets else 0),
            np.empty(0 if self.segment is None else count, np.uint8),
        )

    def _fill(self, coded: CodedRows, start: int, part: Design) -> None:
        span, rows = slice(start, start + part.n_rows), part.selection.rows(slice(None))

        def code(index: int) -> None:
            values = self.features[index].values(part.encoded, rows)
            if self.levels[index] < 0:
                self.edges[index].code(values, coded.codes[index, span])
            elif index in self.target_encoded:
                coded.cells[self.target_encoded.index(index), span] = cells_of(
                    values.astype(np.int64), self.n_rows, part.place.first_used, self.random_state
                )
            else:
                coded.codes[index, span] = values

        width = len(self.features)
        run_all(code, range(width), threads_for(width * part.n_rows, part.n_jobs))
        if self.keeps_offsets:
            coded.outcome[span], coded.offsets[span] = part.observed(), part.offset()
        else:
            coded.outcome[span] = part.outcome_less_offset()
        require_squarable(part.blueprint.response, coded.outcome[span])
        if self.has_weights:
            coded.weights[span] = part.selection.weights
        if self.segment is not None:
            coded.segments[span] = self.segment(part)

    def piece(self, part: Design) -> CodedRows:
        self._fill(coded := self._blank(part.n_rows), 0, part)
        return coded

    def whole(self, rows: Rows) -> CodedRows:
        """All the rows, in this process."""
        if rows.is_distributed:  # with no cluster, though perhaps in other processes
            return CodedRows.joined(rows.summed(lambda part: [self.piece(part)]))
        coded = self._blank(self.n_rows)

        def fill(part: Design) -> int:
            self._fill(coded, part.place.first_used, part)
            return part.n_rows

        rows.summed(fill)
        return coded
