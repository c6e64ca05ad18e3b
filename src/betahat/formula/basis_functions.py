"""poly(), ns() and bs() as a formula calls them: their arguments, and what they learn."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, FormulaError
from betahat.core.options import flag, number_in
from betahat.data.column import Column
from betahat.formula import bases
from betahat.formula.functions import Site, Value, listed, whole
from betahat.formula.summaries import Values

MAX_BASIS = 100


def _basis(rows: FloatArray) -> Column:
    if len(rows) == 1:
        return Column(rows[0])
    return Column(rows, "basis", tuple(str(number + 1) for number in range(len(rows))))


def poly(site: Site, x: Value, degree: Value = 1.0, raw: Value = False) -> Value:
    values, count = site.vector(x), whole("degree", degree, 1, MAX_BASIS)
    if flag("raw", raw):
        return _basis(np.array([bases.power(values, k + 1.0) for k in range(count)]))

    def recurrence(known: Values) -> FloatArray:
        sample = known.points
        if np.unique(sample[:10_000]).size <= count and np.unique(sample).size <= count:
            raise DataError(
                f"{site.node.text} needs over {count} distinct values. Lower the degree."
            )
        return bases.polynomial_recurrence(sample, count, known.counts)

    return _basis(bases.orthogonal_polynomials(values, site.learn(values, recurrence)))


def _knots(
    site: Site, x: FloatArray, df: Value | None, knots: Value | None, ends: Value | None, spent: int
) -> FloatArray:
    """Boundary and inner knots; `spent` is the size of the basis with no inner knot."""
    if df is not None and knots is not None:
        raise FormulaError(f"{site.node.text} has both df and knots. Give one of them.")
    count = 0 if df is None else whole("df", df, spent, MAX_BASIS) - spent

    def given(name: str, value: Value) -> list[float]:
        return sorted(number_in(name, item, -np.inf) for item in listed(value))

    def place(known: Values) -> FloatArray:
        sample = known.points
        bounds = [sample.min(), sample.max()] if ends is None else given("Boundary.knots", ends)
        inside = sample[(sample >= bounds[0]) & (sample <= bounds[-1])]
        if len(bounds) != 2 or bounds[0] == bounds[1] or not inside.size:
            raise FormulaError(f"{site.node.text} needs two boundary knots with data between them.")
        quantiles = np.linspace(0, 1, count + 2)[1:-1]
        inner = np.quantile(inside, quantiles) if knots is None else np.array(given("knots", knots))
        if np.any((inner <= bounds[0]) | (inner >= bounds[1])):
            raise DataError(
                f"{site.node.text} has a knot at or past the range of its values ({bounds[0]:g} "
                f"to {bounds[1]:g}). Lower df, or give knots inside that range."
            )
        return np.array([bounds[0], *inner, bounds[1]])

    return site.learn(x, place)


def ns(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value = False,
    boundary_knots: Value | None = None,
) -> Value:
    values, full = site.vector(x), flag("intercept", intercept)
    placed = _knots(site, values, df, knots, boundary_knots, 1 + full)
    return _basis(bases.natural_splines(values, placed, full))


def bs(
    site: Site,
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value = 3.0,
    intercept: Value = False,
    boundary_knots: Value | None = None,
) -> Value:
    values = site.vector(x)
    full = flag("intercept", intercept)
    order = whole("degree", degree, 1, 10)
    placed = _knots(site, values, df, knots, boundary_knots, order + full)
    return _basis(bases.b_splines(values, placed, order, full))
