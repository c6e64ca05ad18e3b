"""Passes over the rows, each of which knows its segment. A fold is a set of segments."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, as_slice
from betahat.core.threads import map_ordered, spans
from betahat.data.sources.base import add
from betahat.design.design import Design
from betahat.design.encoding import block_rows
from betahat.design.rows import Rows
from betahat.linear.generalized.chunks import prior_weights
from betahat.resampling.segments import Segments

T = TypeVar("T")
FEW_SEGMENTS = 50


class Piece(NamedTuple):
    """Some rows. It may be used again, so nothing overwrites it."""

    block: FloatArray  # a line for each column, less its shift
    y: FloatArray
    offset: FloatArray
    weights: FloatArray
    segments: IntArray

    def only(self, wanted: BoolArray) -> "Piece":
        """Its rows in the wanted segments."""
        is_wanted = wanted[self.segments]
        return self if is_wanted.all() else Piece._make(part[..., is_wanted] for part in self)


def _piece(part: Design, shift: FloatArray, segments: IntArray, positions: IntArray) -> Piece:
    rows = as_slice(positions)
    weights = prior_weights(part, rows)
    return Piece(
        part.block(rows, shift, weighted=False)[:-1],
        part.observed(rows).astype(np.float64, copy=False),
        np.broadcast_to(part.offset(rows), positions.size),
        np.ones(positions.size) if weights is None else weights,
        segments[rows],
    )


def _over_part(
    shift: FloatArray, segments: Segments, work: Callable[[Piece], T], part: Design
) -> T:
    """Where segments are few, each piece lies in one, so that a fold skips whole pieces."""
    labels, groups = segments.label(part), [np.arange(part.n_rows)]
    if 1 < segments.count <= FEW_SEGMENTS:
        groups = [np.flatnonzero(labels == segment) for segment in range(segments.count)]
    runs = [group[span] for group in groups for span in spans(group.size, block_rows(shift.size))]
    results = map_ordered(lambda run: work(_piece(part, shift, labels, run)), runs, part.n_jobs)
    return functools.reduce(add, results)


class Pieces:
    """Those that are `held` are encoded once; otherwise each pass reads the rows again."""

    def __init__(
        self, rows: Rows, shift: FloatArray, segments: Segments, held: list[Piece] | None = None
    ) -> None:
        self.rows, self.shift, self.segments, self.held = rows, shift, segments, held

    @classmethod
    def as_one(cls, design: Design, shift: FloatArray, segments: Segments) -> "Pieces":
        whole = _piece(design, shift, segments.label(design), np.arange(design.n_rows))
        return cls(design, shift, segments, [whole])

    def holding(self) -> "Pieces":
        return Pieces(self.rows, self.shift, self.segments, self.summed(lambda piece: [piece]))

    @property
    def only_piece(self) -> Piece | None:
        return self.held[0] if self.held is not None and len(self.held) == 1 else None

    def summed(self, work: Callable[[Piece], T]) -> T:
        """`work` may be sent to other processes. Tuples merge by member, and lists end to end."""
        if self.held is None:
            return self.rows.summed(functools.partial(_over_part, self.shift, self.segments, work))
        return functools.reduce(add, map_ordered(work, self.held, self.rows.n_jobs))
