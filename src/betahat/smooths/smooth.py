"""The smooths of a formula: their columns, and the penalties on their roughness."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import FormulaError
from betahat.design.blueprint import Blueprint, Term
from betahat.design.encoding import Encoded, RowIndex
from betahat.formula.smooth import Spline, overlaps

_MOST_GROWTH = 3  # from one gap between knots to the next; more than that is an outlier's doing
_UNEVEN = 5  # the widest gap over the narrowest, from which a column counts as skewed


class Shape(NamedTuple):
    """A measure of roughness, as a quadratic form in the coefficients."""

    matrix: FloatArray
    log_determinant: float  # up to a constant that a smooth's shapes share


@dataclass(frozen=True, eq=False)
class Smooth:
    """One curve. A term such as s(x):g has one for each column of its other variables."""

    name: str
    variable: int
    spline: Spline
    columns: IntArray
    by: Term | None = None  # those other variables
    by_column: int = 0

    def multiplier(self, encoded: Encoded, rows: RowIndex) -> FloatArray | None:
        if self.by is None:
            return None
        return encoded.product(self.by, rows)[self.by_column].astype(np.float64)

    def grid(self, count: int) -> FloatArray:
        """Values across the range, as dense as the knots are."""
        knots = self.spline.knots
        return np.interp(np.linspace(0, knots.size - 1, count), np.arange(knots.size), knots)

    @functools.cached_property
    def shapes(self) -> tuple[Shape, ...]:
        """The integral of the squared second derivative; for a skewed column, a second choice.

        That one scales each piece by its width, so a curve may bend most where the data is dense.
        """
        spline = self.spline
        gaps = np.diff(spline.knots) / np.ptp(spline.knots)
        if gaps.size < 2:
            return (Shape(np.zeros((1, 1)), 0.0),)
        steps = np.abs(np.subtract.outer(np.arange(gaps.size), np.arange(gaps.size)))
        capped = (gaps * float(_MOST_GROWTH) ** steps).min(axis=1)
        weights = [gaps]
        if capped.max() > _UNEVEN * capped.min():
            weights.append(gaps * (capped / capped.max()) ** 3)
        bends = spline.curvatures[1:-1, spline.free_knots]
        return tuple(
            Shape(bends.T @ inner @ bends, float(np.linalg.slogdet(inner)[1]))
            for inner in map(overlaps, weights)
        )


def _smooths_in(plan: Blueprint, term: Term) -> list[Smooth]:
    places = [place for place, index in enumerate(term.variables) if index in plan.splines]
    if not places:
        return []
    if len(places) > 1:
        raise FormulaError(
            f"{term.name} multiplies smooths, which gam cannot fit. Add them, or write s(x, by = z)."
        )
    (place,) = places
    index, parts = term.variables[place], list(zip(term.variables, term.first_levels, strict=True))
    name, spline = plan.variables[index].name, plan.splines[index]
    if len(parts) == 1:
        return [Smooth(name, index, spline, np.array(term.columns))]
    labels = [
        [plan.variables[i].name + level for level in plan.variables[i].levels[first:] or [""]]
        for i, first in parts
    ]
    sizes = [len(of_variable) for of_variable in labels]
    # The first variable's levels change fastest.
    columns = np.moveaxis(np.reshape(term.columns, sizes, order="F"), place, 0)
    columns = columns.reshape(len(columns), -1, order="F")
    del parts[place], labels[place], sizes[place]
    by = Term("", tuple(i for i, _ in parts), tuple(first for _, first in parts), range(0))
    smooths = []
    for by_column in range(columns.shape[1]):
        levels = np.unravel_index(by_column, sizes, order="F")
        label = ":".join([name, *(some[level] for some, level in zip(labels, levels, strict=True))])
        smooths.append(Smooth(label, index, spline, columns[:, by_column], by, by_column))
    return smooths


def smooths_of(plan: Blueprint) -> tuple[Smooth, ...]:
    return tuple(smooth for term in plan.terms for smooth in _smooths_in(plan, term))


def parametric_columns(plan: Blueprint) -> IntArray:
    is_parametric = np.ones(plan.width, bool)
    for smooth in smooths_of(plan):
        is_parametric[smooth.columns] = False
    return np.flatnonzero(is_parametric)
