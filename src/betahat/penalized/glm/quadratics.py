"""Half the deviance of some rows, to second order around one set of coefficients.

Coefficients are on the shifted columns, with those of each linear predictor end to end.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.threads import spans
from betahat.lstsq.moments import block_moments, total
from betahat.penalized.glm.deviances import Deviance
from betahat.penalized.glm.pieces import Piece

_MOST_VALUES = 4_000_000  # in a weighted copy of some columns


class Sample(NamedTuple):
    """The segments to fit. Their targets are multiplied by `kept`, and then get `added`."""

    deviance: Deviance
    segments: BoolArray
    kept: float
    added: FloatArray


class RowQuadratic:
    """It works out only the parts of the Hessian that are asked for."""

    @np.errstate(all="ignore")  # a wild step is refused afterwards
    def __init__(self, piece: Piece, sample: Sample, anchor: FloatArray) -> None:
        self._block, self._n_lines = piece.block, sample.deviance.n_lines
        self._weights = weights = piece.weights * sample.segments[piece.segments]
        targets = sample.deviance.targets(piece.y)
        if sample.kept < 1:
            targets = sample.kept * targets + sample.added[:, None]
        eta = self._predictors(anchor) + piece.offset
        eta[:, weights == 0] = 0.0  # a held-out row must not overflow
        value, gradient, self._curvature = sample.deviance.derivatives(targets, eta)
        self.value = float(weights @ value)
        self.gradient = ((gradient * weights) @ self._block.T).ravel()
        if self._n_lines == 1:
            self.total_curvature = float(self._curvature[0] @ weights)
        else:  # halved, to equal that of two classes with one linear predictor
            self.total_curvature = float((1 - np.square(self._curvature).sum(0)) @ weights) / 2

    def _predictors(self, coefficients: FloatArray) -> FloatArray:
        lines = coefficients.reshape(self._n_lines, -1)
        if len(self._block) > 200 and 4 * (used := lines.any(axis=0)).sum() < used.size:
            return lines[:, used] @ self._block[used]
        return lines @ self._block

    def _cross(self, columns: IntArray, roots: FloatArray, lines: IntArray | int) -> FloatArray:
        """The cross products of these columns, each times its line of `roots`."""
        is_all = np.ndim(lines) == 0 and columns.size == len(self._block)
        block, chosen = self._block, slice(None) if is_all else columns
        return total(
            block_moments(block[chosen, span] * roots[lines, span])
            for span in spans(block.shape[1], _MOST_VALUES // max(columns.size, 1) + 1)
        )

    def hessian(self, indexes: IntArray) -> FloatArray:
        """Among these coefficients, which are in rising order."""
        roots = np.sqrt(self._curvature * self._weights)
        if self._n_lines == 1:
            return self._cross(indexes, roots, 0)
        lines, columns = np.divmod(indexes, len(self._block))
        if lines.size and lines[0] == lines[-1]:
            return self._cross(columns, roots * np.sqrt(1 - self._curvature), lines[0])
        hessian = -self._cross(columns, self._curvature * np.sqrt(self._weights), lines)
        for line in np.unique(lines):
            within = slice(*np.searchsorted(lines, [line, line + 1]))
            hessian[within, within] += self._cross(columns[within], roots, line)
        return hessian

    def times(self, move: FloatArray) -> FloatArray:
        """The whole Hessian times `move`."""
        change = self._curvature * self._predictors(move)
        if self._n_lines > 1:
            change -= self._curvature * change.sum(axis=0)
        return ((change * self._weights) @ self._block.T).ravel()


@dataclass(frozen=True, eq=False)
class SummedQuadratic:
    """The value, the total curvature, the gradient and the Hessian, end to end: they merge by sum."""

    sums: FloatArray

    @property
    def value(self) -> float:
        return float(self.sums[0])

    @property
    def total_curvature(self) -> float:
        return float(self.sums[1])

    @property
    def gradient(self) -> FloatArray:
        return self.sums[2 : 2 + math.isqrt(self.sums.size - 2)]

    @property
    def _hessian(self) -> FloatArray:
        size = self.gradient.size
        return self.sums[2 + size :].reshape(size, size)

    def hessian(self, indexes: IntArray) -> FloatArray:
        is_all = indexes.size == self.gradient.size
        return self._hessian if is_all else self._hessian[np.ix_(indexes, indexes)]

    def times(self, move: FloatArray) -> FloatArray:
        return self._hessian @ move


Quadratic = RowQuadratic | SummedQuadratic


def quadratic_sums(
    requests: list[tuple[Sample, FloatArray]], piece: Piece
) -> tuple[FloatArray | float, ...]:
    """For each sample and anchor, this piece's share of a `SummedQuadratic`."""

    @np.errstate(all="ignore")
    def sums(sample: Sample, anchor: FloatArray) -> FloatArray | float:
        if not sample.segments[piece.segments].any():
            return 0.0
        found = RowQuadratic(piece, sample, anchor)
        hessian = found.hessian(np.arange(anchor.size)).ravel()
        return np.concatenate([[found.value, found.total_curvature], found.gradient, hessian])

    return tuple(sums(*request) for request in requests)
