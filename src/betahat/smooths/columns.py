"""The design's columns, in a form whose products a fit can take again and again."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.threads import map_ordered
from betahat.design.design import Design
from betahat.lstsq.moments import inverse_of, upper_factor
from betahat.smooths.smooth import Smooth, parametric_columns

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BINS_PER_PIECE = 10


class Dense:
    """Every value, with a line for each column."""

    def __init__(self, design: Design, shift: FloatArray) -> None:
        self.lines = design.block(slice(0, design.n_rows), shift, weighted=False)[:-1]

    def times(self, coefficients: FloatArray) -> FloatArray:
        return coefficients @ self.lines

    def sums(self, values: FloatArray) -> FloatArray:
        return self.lines @ values

    def cross(self, weights: FloatArray) -> FloatArray:
        weighted = self.lines * np.sqrt(weights)
        return weighted @ weighted.T

    def leverage(self, kept: IntArray, r: FloatArray) -> FloatArray:
        """That of each row if it had a weight of 1. R'R is the kept columns' information."""
        q = inverse_of(r).T @ self.lines[kept]
        return np.asarray(np.einsum("ij,ij->j", q, q))


@dataclass(frozen=True, eq=False)
class _BinnedBasis:
    powers: "csr_array"
    bins: IntArray
    table: FloatArray  # the basis at the mean of each bin's values

    @classmethod
    def of(cls, design: Design, variable: int) -> "_BinnedBasis":
        spline = design.blueprint.splines[variable]
        pieces, along = spline.locate(design.selection.take(design.encoded.values[variable]))
        bins = (along * _BINS_PER_PIECE).astype(np.int64).clip(0, _BINS_PER_PIECE - 1)
        bins += pieces * _BINS_PER_PIECE
        count = (spline.knots.size + 1) * _BINS_PER_PIECE
        means = np.bincount(bins, along, count) / np.maximum(np.bincount(bins, None, count), 1)
        table = spline.powers(np.arange(count) // _BINS_PER_PIECE, means) @ spline.basis_polynomials
        return cls(spline.powers(pieces, along), bins, table)

    def sums(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self.bins, values, len(self.table)), np.float64)


class Binned:
    """For long tables, as in Li and Wood (2020): cross products come from the counts of narrow bins.

    Those are right to about 0.3%. `times` and `sums` are exact, and so are the estimates.
    """

    def __init__(self, design: Design, shift: FloatArray, smooths: Sequence[Smooth]) -> None:
        plan, rows = design.blueprint, design.selection.rows(slice(None))
        self.smooths, self.width, self.n_jobs = smooths, plan.width, design.n_jobs
        self.parametric = parametric_columns(plan)
        terms = (term for term in plan.terms if plan.splines.keys().isdisjoint(term.variables))
        self.lines = np.vstack(
            [np.ones((int(plan.intercept), design.n_rows))]
            + [design.encoded.product(term, rows) for term in terms]
        )
        self.lines -= shift[self.parametric, None]
        bases = map_ordered(lambda index: _BinnedBasis.of(design, index), plan.splines, self.n_jobs)
        by_variable = dict(zip(plan.splines, bases, strict=True))
        self.bases = [by_variable[smooth.variable] for smooth in smooths]
        self.multipliers = [smooth.multiplier(design.encoded, rows) for smooth in smooths]

    def _multiplied(self, index: int, values: FloatArray) -> FloatArray:
        return values if (multiplier := self.multipliers[index]) is None else multiplier * values

    def times(self, coefficients: FloatArray) -> FloatArray:
        total = np.dot(coefficients[self.parametric], self.lines)
        for index, (smooth, basis) in enumerate(zip(self.smooths, self.bases, strict=True)):
            polynomials = smooth.spline.basis_polynomials @ coefficients[smooth.columns]
            total += self._multiplied(index, basis.powers @ polynomials)
        return np.asarray(total)

    def sums(self, values: FloatArray) -> FloatArray:
        sums = np.empty(self.width)
        sums[self.parametric] = self.lines @ values
        for index, (smooth, basis) in enumerate(zip(self.smooths, self.bases, strict=True)):
            by_power = basis.powers.T @ self._multiplied(index, values)
            sums[smooth.columns] = by_power @ smooth.spline.basis_polynomials
        return sums

    def _between(self, first: int, second: int, weights: FloatArray) -> FloatArray:
        one, other = self.bases[first], self.bases[second]
        weights = self._multiplied(first, self._multiplied(second, weights))
        if one is other:
            return (one.table.T * one.sums(weights)) @ one.table
        shape = len(one.table), len(other.table)
        counts = np.bincount(one.bins * shape[1] + other.bins, weights, shape[0] * shape[1])
        return np.asarray(one.table.T @ counts.reshape(shape) @ other.table)

    def cross(self, weights: FloatArray) -> FloatArray:
        cross, weighted = np.empty((self.width, self.width)), self.lines * weights

        def put(rows: IntArray, columns: IntArray, block: FloatArray) -> None:
            cross[np.ix_(rows, columns)], cross[np.ix_(columns, rows)] = block, block.T

        put(self.parametric, self.parametric, weighted @ self.lines.T)
        for index, (smooth, basis) in enumerate(zip(self.smooths, self.bases, strict=True)):
            sums = np.array([basis.sums(self._multiplied(index, line)) for line in weighted])
            put(self.parametric, smooth.columns, sums.reshape(-1, len(basis.table)) @ basis.table)
        pairs = list(itertools.combinations_with_replacement(range(len(self.smooths)), 2))
        blocks = map_ordered(lambda pair: self._between(*pair, weights), pairs, self.n_jobs)
        for (first, second), block in zip(pairs, blocks, strict=True):
            put(self.smooths[first].columns, self.smooths[second].columns, block)
        return cross

    def leverage(self, kept: IntArray, r: FloatArray) -> FloatArray:
        """As if the terms were unrelated. In a long table only a row far out in one has any."""

        def root(columns: IntArray) -> FloatArray:
            return inverse_of(upper_factor(r[:, columns]))

        q = np.dot(root(self.parametric).T, self.lines)
        leverage = np.einsum("ij,ij->j", q, q)
        for index, (smooth, basis) in enumerate(zip(self.smooths, self.bases, strict=True)):
            by_bin = np.square(basis.table @ root(smooth.columns)).sum(axis=1)
            leverage += self._multiplied(index, self._multiplied(index, by_bin.take(basis.bins)))
        return np.asarray(leverage)


Columns = Dense | Binned
