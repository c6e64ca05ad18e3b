"""Separation among several classes: a direction in which no row's margin falls, and some rise."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.linear.categorical.likelihood import Batch, CategoricalLikelihood, Specification
from betahat.linear.generalized.chunks import Chunk
from betahat.linear.generalized.newton import Minimum
from betahat.linear.generalized.separation import blamed_columns

_SETTLED = 1e-3  # along a direction that separates, Newton's steps stay far longer


def _longest_move(step: FloatArray, spec: Specification, batch: Batch) -> list[float]:
    return [float(np.abs(spec.layout.predictors(step, batch.block)).max())]


def rules_out_separation(likelihood: CategoricalLikelihood, fit: Minimum) -> bool:
    """The score is a sum of the margins, each times a positive number.

    A short last step takes it to zero and leaves those numbers positive, so by Stiemke's lemma no
    direction separates.
    """
    spec = likelihood.spec
    work = functools.partial(_longest_move, spec.to_inner @ fit.step)
    return fit.has_converged and max(spec.summed(likelihood.chunks, work)) < _SETTLED


@dataclass(frozen=True, eq=False)
class _Margins:
    """Each row's margins, as combinations of the coefficients."""

    spec: Specification

    def __call__(self, chunk: Chunk, columns: FloatArray) -> tuple[FloatArray, BoolArray]:
        layout, points = self.spec.layout, []
        for position in range(layout.depth + 1):
            margins = self.spec.family.margins(position, layout.depth + 1) @ layout.signs
            members = columns[chunk.y == position][:, layout.columns]
            points.append((members[:, None] * margins).reshape(-1, layout.size))
        stacked = np.vstack(points)
        return stacked, np.ones(len(stacked), bool)


def separating_coefficients(likelihood: CategoricalLikelihood) -> BoolArray | None:
    """Those to blame, or None if there is no separation."""
    spec, chunks = likelihood.spec, likelihood.chunks
    columns = chunks.kept[spec.layout.columns]
    is_blamed, n_separated = blamed_columns(chunks, _Margins(spec), columns)
    return is_blamed if n_separated else None
