"""Separation: a direction in which the likelihood rises for ever, so that no estimate exists.

Along it no row's fit gets worse, and some rows whose outcome is at a limit, such as a count of 0,
are fitted ever more closely. A linear programme finds it (Konis, 2007). Only the rows that bind
are given to the solver, so the size of the data costs passes and no memory.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.families.family import Family
from betahat.linear.generalized.chunks import Chunk, Chunks
from betahat.linear.generalized.newton import Minimum

_SLACK = 1e-9  # on rows of unit length; the solver keeps to a tenth of it
_MARGIN = 1e-7
_MOST_TERMS_TRIED = 40


@tagged("Separation")
@dataclass(frozen=True)
class Separation:
    """The terms that predict `n_rows` of the outcomes perfectly."""

    terms: tuple[str, ...]
    n_rows: int


def _rows_still_moving(family: Family, fit: Minimum, chunk: Chunk) -> int:
    gradient, hessian = family.gradient_hessian(chunk.y, chunk.predictor(fit.point.coefficients))
    share = (fit.step @ chunk.block[:-1]) * hessian * np.sign(-gradient)
    return int(np.count_nonzero(family.is_at_limit(chunk.y) & (share >= np.abs(gradient) / 2)))


def rules_out_separation(chunks: Chunks, family: Family, fit: Minimum) -> bool:
    """Whether the last step leaves every row at a limit with a residual of the sign that it had.

    Those residuals are orthogonal to the columns, so by Stiemke's lemma no direction separates.
    """
    if 4 * fit.gain < fit.point.least_residual:  # since no leverage exceeds 1
        return True
    return not chunks.summed(functools.partial(_rows_still_moving, family, fit))


Signed = Callable[[Chunk, FloatArray], tuple[FloatArray, BoolArray]]
"""From rows' columns to points along which a rise fits better, and which of those are at a limit."""


def _signed(family: Family, chunk: Chunk, columns: FloatArray) -> tuple[FloatArray, BoolArray]:
    signs = np.where(chunk.y >= family.link.mean_range[1], 1.0, -1.0)
    return columns * signs[:, None], family.is_at_limit(chunk.y)


class _Geometry(NamedTuple):
    """Rows as points of unit length, whose columns' units and outliers hide no overlap."""

    signed: Signed
    centre: FloatArray
    spread: FloatArray
    found: FloatArray  # a row for each direction; the rows that these separate are set aside

    def points(self, chunk: Chunk) -> tuple[FloatArray, BoolArray]:
        """The rows not yet separated, signed so that a rise fits better; and which are at a limit."""
        points, is_at_limit = self.signed(chunk, (chunk.block[:-1].T - self.centre) / self.spread)
        points *= 1 / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-300)
        is_left = (points @ self.found.T <= _MARGIN).all(axis=1)
        return points[is_left], is_at_limit[is_left]

    def totals(self, chunk: Chunk) -> tuple[FloatArray, FloatArray, int]:
        """The sum of the points at a limit, and the cross products and count of all."""
        points, is_at_limit = self.points(chunk)
        return is_at_limit @ points, points.T @ points, len(points)

    def violations(self, direction: FloatArray, chunk: Chunk) -> list[FloatArray]:
        """The points that the direction fits worst. One that is at no limit must not move at all."""
        points, is_at_limit = self.points(chunk)
        points[~is_at_limit & (points @ direction > 0)] *= -1
        return [_worst(points, direction)]


def _worst(points: FloatArray, direction: FloatArray) -> FloatArray:
    """A spread of the violated points, from the worst, since its near copies would add little."""
    margins = points @ direction
    violated = np.flatnonzero(margins < -_SLACK)
    violated = violated[np.unique(margins[violated], return_index=True)[1]]
    return points[violated[:: violated.size // (4 * direction.size + 20) + 1]]


def _typical_values(chunks: Chunks) -> tuple[FloatArray, FloatArray]:
    """Each column's median, if an intercept can take it up, and its usual distance from that."""
    shift, kept = chunks.shift, chunks.kept

    def spaced(part: Design) -> FloatArray:
        return part.block(slice(0, part.n_rows, part.n_rows // 2000 + 1), shift, weighted=False)

    columns, centre = chunks.rows.first(spaced)[kept], np.zeros(kept.size)
    if chunks.rows.blueprint.intercept:
        centre[1:] = np.quantile(columns[1:], 0.5, axis=1, method="nearest")
    distances = np.abs(columns - centre[:, None])
    spread = [
        np.median(distance[distance > 0]) if distance.any() else 1.0 for distance in distances
    ]
    return centre, np.array(spread)


def _direction(
    chunks: Chunks, geometry: _Geometry, goal: FloatArray, is_allowed: BoolArray
) -> FloatArray | None:
    """One that separates some of the remaining rows, using only the allowed columns."""
    from scipy.optimize import linprog

    bounds, binding = np.outer(is_allowed, [-1.0, 1.0]), np.zeros((1, goal.size))
    options = {"primal_feasibility_tolerance": _SLACK / 10}
    for _ in range(1000):
        result = linprog(-goal, -binding, np.zeros(len(binding)), bounds=bounds, options=options)
        if result.x is None:
            break
        if goal @ result.x <= _MARGIN:
            return None
        violated = np.vstack(chunks.summed(functools.partial(geometry.violations, result.x)))
        if not violated.size:
            return np.asarray(result.x)
        binding = np.vstack([binding, _worst(violated, result.x)])
    raise DataError(
        "The fit does not settle, and the search for separation failed. Use fewer terms, or merge"
        " rare levels."
    )


def _remaining(
    chunks: Chunks, geometry: _Geometry, is_allowed: BoolArray
) -> tuple[FloatArray, int]:
    """The cross products and the count of the rows that the allowed columns cannot separate."""
    goal, cross, count = chunks.summed(geometry.totals)
    while count and (direction := _direction(chunks, geometry, goal, is_allowed)) is not None:
        geometry, before = geometry._replace(found=np.vstack([geometry.found, direction])), count
        goal, cross, count = chunks.summed(geometry.totals)
        if count == before:
            break
    return cross, count


def _undetermined(cross: FloatArray) -> BoolArray:
    """The columns whose coefficients rows with these cross products cannot fix."""
    lengths = np.sqrt(np.where(cross.diagonal() > 1e-20, cross.diagonal(), np.inf))
    sizes, axes = np.linalg.eigh(cross / np.outer(lengths, lengths))
    return np.asarray(np.linalg.norm(axes[:, sizes < 1e-12], axis=1) > 1e-5)


def blamed_columns(chunks: Chunks, signed: Signed, columns: IntArray) -> tuple[BoolArray, int]:
    """Which coefficients are to blame, given each one's design column; and the points separated.

    A term is blamed only if the others cannot separate as many points without it. That takes a
    search for each term, which is spared where the fit is one of many, whose terms go unread.
    """
    plan, is_allowed = chunks.rows.blueprint, np.ones(columns.size, bool)
    geometry = _Geometry(signed, *_typical_values(chunks), np.empty((0, columns.size)))
    n_points = chunks.summed(geometry.totals)[2]
    cross, count = _remaining(chunks, geometry, is_allowed)
    if count == n_points:
        return ~is_allowed, 0
    is_blamed = _undetermined(cross)
    by_term = (np.isin(columns, term.columns) for term in reversed(plan.terms))
    suspects = [is_in_term for is_in_term in by_term if (is_in_term & is_blamed).any()]
    if 1 < len(suspects) <= _MOST_TERMS_TRIED and not chunks.rows.is_training_fold:
        for is_in_term in suspects:
            if _remaining(chunks, geometry, is_allowed & ~is_in_term)[1] == count:
                is_allowed &= ~is_in_term
    is_blamed &= is_allowed
    if plan.intercept and is_blamed[columns > 0].any():
        is_blamed[columns == 0] = False
    return is_blamed, n_points - count


def find_separation(chunks: Chunks, family: Family) -> Separation | None:
    is_blamed, count = blamed_columns(chunks, functools.partial(_signed, family), chunks.kept)
    names = chunks.rows.blueprint.column_names
    return Separation(tuple(names[i] for i in chunks.kept[is_blamed]), count) if count else None
