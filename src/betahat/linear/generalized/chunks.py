"""Passes over the rows that hand out the design's columns with the outcome kept apart."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.sources.base import add
from betahat.design.design import Design, Part
from betahat.design.encoding import block_rows
from betahat.design.rows import Rows

T = TypeVar("T")


class Chunk(NamedTuple):
    """Some rows. Whoever gets them may overwrite `block`."""

    block: FloatArray  # a line for each kept column, less its shift, and last a spare one
    y: FloatArray
    offset: FloatArray | float
    weights: FloatArray | None

    def predictor(self, coefficients: FloatArray) -> FloatArray:
        return coefficients @ self.block[:-1] + self.offset

    def total(self, values: FloatArray) -> float:
        return float(values.sum() if self.weights is None else self.weights @ values)

    def weighted(self, values: FloatArray) -> FloatArray:
        return values if self.weights is None else self.weights * values


def prior_weights(design: Design, part: Part = slice(None)) -> FloatArray | None:
    """The caller's weights times the numbers of trials."""
    weights, trials = design.weights(part), design.trials(part)
    if weights is None or trials is None:
        return trials if weights is None else weights
    return weights * trials


def _chunk(design: Design, kept: IntArray, block: FloatArray, span: slice) -> Chunk:
    if kept.size < len(block) - 1:
        block = block[np.append(kept, -1)]
    return Chunk(block, design.observed(span), design.offset(span), prior_weights(design, span))


def _over_part(shift: FloatArray, kept: IntArray, work: Callable[[Chunk], T], part: Design) -> T:
    def of_block(block: FloatArray, span: slice) -> T:
        return work(_chunk(part, kept, block, span))

    return functools.reduce(add, part.map_blocks(of_block, shift, weighted=False))


class Chunks:
    """Rows that fit in one block are encoded once, since a fit makes many passes."""

    def __init__(self, rows: Rows, shift: FloatArray, kept: IntArray) -> None:
        self.rows, self.shift, self.kept = rows, shift, kept
        self._held = None
        if (design := rows.only_part) is not None and design.n_rows <= 2 * block_rows(shift.size):
            span = slice(0, design.n_rows)
            self._held = _chunk(design, kept, design.block(span, shift, weighted=False), span)

    def summed(self, work: Callable[[Chunk], T]) -> T:
        """`work` may be sent to other processes. Tuples merge by member, and lists end to end."""
        if (held := self._held) is not None:
            return work(Chunk(held.block.copy(), *held[1:]))
        return self.rows.summed(functools.partial(_over_part, self.shift, self.kept, work))
