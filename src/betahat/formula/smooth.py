"""s(x): a natural cubic spline whose coefficients are its heights at the knots.

The call's value is x itself. The basis is made from that a block of rows at a time.
"""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.column import Column
from betahat.formula.basis_functions import MAX_BASIS
from betahat.formula.functions import Site, Value, whole
from betahat.formula.summaries import Values

if TYPE_CHECKING:
    from scipy.sparse import csr_array

USUAL_SIZE = 20
_LEAST_USUAL_SIZE, _ROWS_PER_KNOT = 5, 4
_LEAST_SHARE = 0.8  # of the knots that quantiles would give a stretch of values
_FAR = 5  # times the range of the middle 90%; values further out are left out of the centring


@dataclass(frozen=True, eq=False)
class Spline:
    """A basis function for each knot but the middle one: 1 there and 0 at the others, less its mean.

    It has a cubic piece between each two knots, and a straight one beyond either end.
    """

    knots: FloatArray
    means: FloatArray

    @property
    def free_knots(self) -> IntArray:
        """Those that have a coefficient, which is the height over that at the middle one."""
        return np.delete(np.arange(self.knots.size), self.knots.size // 2)

    @functools.cached_property
    def curvatures(self) -> FloatArray:
        """From the heights at all the knots to the second derivatives there, in x over its range."""
        gaps, count = np.diff(self.knots) / np.ptp(self.knots), self.knots.size
        bends = np.diff(np.diff(np.eye(count), axis=0) / gaps[:, None], axis=0)
        return np.pad(np.linalg.solve(overlaps(gaps), bends), ((1, 1), (0, 0)))

    @functools.cached_property
    def polynomials(self) -> FloatArray:
        """For each piece and power, a row of coefficients with a column for each knot."""
        count, squares = self.knots.size, np.square(np.diff(self.knots) / np.ptp(self.knots))
        heights = np.eye(count)
        left, right = (squares[:, None] * self.curvatures[end] for end in (np.s_[:-1], np.s_[1:]))
        slopes = np.diff(heights, axis=0) - (2 * left + right) / 6
        pieces = np.zeros((count + 1, 4, count))
        pieces[1:-1] = np.stack([heights[:-1], slopes, left / 2, (right - left) / 6], axis=1)
        pieces[0, :2] = pieces[1, :2]
        pieces[-1, :2] = heights[-1], np.arange(4) @ pieces[-2]
        pieces[:, 0] -= self.means
        return pieces.reshape(-1, count)

    @functools.cached_property
    def basis_polynomials(self) -> FloatArray:
        return np.ascontiguousarray(self.polynomials[:, self.free_knots])

    def locate(self, x: FloatArray) -> tuple[IntArray, FloatArray]:
        """Each value's piece, and how far along that it lies: from 0 to 1, between two knots."""
        gaps, pieces = np.diff(self.knots), np.searchsorted(self.knots, x, side="right")
        starts, widths = np.r_[self.knots[0], self.knots], np.r_[gaps[0], gaps, gaps[-1]]
        return pieces, (x - starts.take(pieces)) / widths.take(pieces)

    def powers(self, pieces: IntArray, along: FloatArray) -> "csr_array":
        """A row for each value, whose product with `polynomials` is the basis."""
        from scipy.sparse import csr_array

        values, places = np.empty((along.size, 4)), np.empty((along.size, 4), np.int32)
        squares, first = along * along, (4 * pieces).astype(np.int32)
        columns: tuple[FloatArray | float, ...] = (1.0, along, squares, squares * along)
        for power, column in enumerate(columns):
            values[:, power], places[:, power] = column, first + power
        starts = np.arange(0, values.size + 1, 4, dtype=np.int32)
        shape = (along.size, len(self.polynomials))
        return csr_array((values.ravel(), places.ravel(), starts), shape=shape)

    def __call__(self, x: FloatArray) -> FloatArray:
        """A row for each basis function."""
        return np.asarray(self.powers(*self.locate(x)) @ self.basis_polynomials).T


def overlaps(gaps: FloatArray) -> FloatArray:
    """The integrals of the products of hat functions at the inner knots, which are `gaps` apart."""
    beside = np.diag(gaps[1:-1] / 6, 1) if gaps.size > 1 else 0.0
    return np.asarray(np.diag((gaps[:-1] + gaps[1:]) / 3) + beside + np.transpose(beside))


def _place_knots(distinct: FloatArray, count: int) -> FloatArray:
    """Between quantiles and even steps, so that dense stretches and long tails both get some.

    No gap in the data gets more than one step, so an outlier costs one knot.
    """
    if distinct.size > count:
        shares = np.cbrt(np.diff(distinct))
        while shares.max() > 1.001 * (step := shares.sum() / (count - 1)):
            np.minimum(shares, step, out=shares)
        np.maximum(shares, _LEAST_SHARE * shares.mean(), out=shares)
        totals = shares.cumsum()
        places = np.searchsorted(totals - shares / 2, np.linspace(0, totals[-1], count))
        distinct = distinct[np.unique(places)]
    # Values that differ only by rounding are one knot.
    gaps = np.diff(distinct)
    least = np.maximum(1e-14 * np.abs(distinct[1:]), 1e-9 * np.quantile(gaps, 0.75, method="lower"))
    is_apart = (gaps > least) | (gaps == gaps.max())
    return distinct[np.r_[True, is_apart]]


def _means(knots: FloatArray, ordered: FloatArray) -> FloatArray:
    low, high = ordered[[ordered.size // 20, -1 - ordered.size // 20]]
    if low < high:
        fences = low - _FAR * (high - low), high + _FAR * (high - low)
        ordered = ordered[slice(*np.searchsorted(ordered, fences))]
    sums, gaps = np.zeros((knots.size + 1, 4)), np.diff(knots)
    for index, values in enumerate(np.split(ordered, np.searchsorted(ordered, knots[1:-1]))):
        along = (values - knots[index]) / gaps[index]
        squares = along * along
        sums[index + 1] = along.size, along.sum(), squares.sum(), (squares * along).sum()
    return sums.ravel() @ Spline(knots, np.zeros(knots.size)).polynomials / ordered.size


def s(site: Site, x: Value, k: Value | None = None) -> Value:
    values = site.vector(x)
    asked = None if k is None else whole("k", k, 3, MAX_BASIS)

    def spline(known: Values) -> FloatArray:
        ordered = np.sort(known.points)
        usual = min(max(ordered.size // _ROWS_PER_KNOT, _LEAST_USUAL_SIZE), USUAL_SIZE)
        knots = _place_knots(ordered[np.r_[True, ordered[1:] > ordered[:-1]]], asked or usual)
        return np.array([knots, _means(knots, ordered)])

    site.learn(values, spline)
    return Column(values)
