"""The deviance of a mixed model and its gradient, with the coefficients and the residual SD profiled out.

As in Bates, Maechler, Bolker and Walker (2015), the effects are b = Lu, where u has the residuals'
variance, and the entries of each grouping's lower triangle L are the parameters. All that is needed
are cross products, and the inverse of A = L'Z'ZL + I on A's own pattern.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.column import rank_values
from betahat.design.roles import effective_count
from betahat.linear.mixed.cholesky import Pattern
from betahat.linear.mixed.groupings import Grouping, GroupRows
from betahat.lstsq.moments import inverse_of

_CANCELLED = 1e-4  # the share of a sum of squares below which a subtraction loses too many digits


@dataclass(frozen=True, eq=False)
class Cells:
    """The pairs of levels of two groupings that share a row. A grouping is paired with itself too."""

    first: int
    second: int
    keys: IntArray  # rising: the first's level times the second's number of levels, plus its level
    products: FloatArray  # for each pair of their columns, its sum in each cell
    indices: tuple[IntArray, IntArray]  # in Z'Z, of the same shape


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The fit at one value of the parameters. Variances are relative to the residuals'."""

    factors: list[FloatArray]  # L, by grouping
    deviance: float
    gradients: list[FloatArray]  # in every entry of each L
    root: FloatArray  # upper, of the information about the coefficients
    coefficients: FloatArray
    rss: float  # with the penalty, |u|^2
    effects: list[FloatArray]  # b for each design column and last the outcome: [column, level, :]
    inverse: list[FloatArray]  # of A, laid out as the cells' products

    def lean(self) -> "Evaluation":
        """With the effects of the residuals alone, and no inverse."""
        combination = np.append(-self.coefficients, 1.0)
        return replace(self, effects=[part @ combination for part in self.effects], inverse=[])


def _kron(first: FloatArray, second: FloatArray) -> FloatArray:
    """np.kron spends longer on its arguments than a small model does on a step."""
    size = len(first) * len(second)
    return (first[:, None, :, None] * second[:, None]).reshape(size, size)


class Likelihood:
    """`columns` has a row for each row of the data: orthonormal predictors, and then their residual."""

    def __init__(
        self,
        groupings: Sequence[Grouping],
        rows: Sequence[GroupRows],
        columns: FloatArray,
        is_restricted: bool,
    ) -> None:
        """`rows` and `columns` are weighted already."""
        self.is_free = [grouping.is_free > 0 for grouping in groupings]
        self.n_levels = [grouping.n_levels for grouping in groupings]
        self.is_restricted, self.columns = is_restricted, columns
        self.df = len(columns) - (columns.shape[1] - 1 if is_restricted else 0)
        sizes = [len(free) * count for free, count in zip(self.is_free, self.n_levels, strict=True)]
        self.bounds = np.cumsum([0, *sizes])
        self.z = self._indicators(rows)
        self.z_columns = self.z.T @ columns
        self.cross = columns.T @ columns
        pairs = itertools.combinations_with_replacement(range(len(rows)), 2)
        self.cells = [self._cells(first, second, rows) for first, second in pairs]
        self.z_cross = self._z_cross()
        self.effective_levels = [effective_count(np.bincount(some.codes)) for some in rows]
        self.pattern = Pattern.of(self.z_cross)
        self.places = [self.pattern.places(*cells.indices) for cells in self.cells]

    def _indices(self, grouping: int, levels: IntArray) -> IntArray:
        """In Z, a line for each of the grouping's columns."""
        firsts = np.arange(
            self.bounds[grouping], self.bounds[grouping + 1], self.n_levels[grouping]
        )
        return np.asarray(firsts[:, None] + levels)

    def _indicators(self, rows: Sequence[GroupRows]) -> sparse.csr_array:
        values = np.vstack([some.columns for some in rows]).T
        indices = np.vstack([self._indices(index, some.codes) for index, some in enumerate(rows)]).T
        starts = np.arange(0, values.size + 1, values.shape[1])
        return sparse.csr_array(
            (values.ravel(), indices.ravel(), starts), (len(values), self.bounds[-1])
        )

    def _cells(self, first: int, second: int, rows: Sequence[GroupRows]) -> Cells:
        one, other, count = rows[first], rows[second], self.n_levels[second]
        if first == second:
            keys, codes = np.arange(count) * (count + 1), one.codes
        else:
            keys, codes = rank_values(one.codes * count + other.codes)
        sums = [np.bincount(codes, a * b) for a in one.columns for b in other.columns]
        left = self._indices(first, keys // count).repeat(len(other.columns), axis=0)
        right = np.tile(self._indices(second, keys % count), (len(one.columns), 1))
        return Cells(first, second, keys, np.array(sums, np.float64), (left, right))

    def _z_cross(self) -> sparse.csr_array:
        entries = [(cells.products, *cells.indices) for cells in self.cells]
        entries += [
            (cells.products, *cells.indices[::-1])
            for cells in self.cells
            if cells.first != cells.second
        ]
        values, left, right = (
            np.concatenate(part, axis=None) for part in zip(*entries, strict=True)
        )
        return sparse.csr_array((values, (left, right)), (self.bounds[-1],) * 2)

    def by_grouping(self, values: FloatArray) -> list[FloatArray]:
        """Views of values that have a row for each column of Z, as [column, level, :]."""
        return [
            values[start:stop].reshape(-1, count, values.shape[1])
            for (start, stop), count in zip(
                itertools.pairwise(self.bounds), self.n_levels, strict=True
            )
        ]

    def _times(self, matrices: Sequence[FloatArray], values: FloatArray) -> FloatArray:
        """Each level's rows of `values`, multiplied by its grouping's matrix."""
        parts = zip(matrices, self.by_grouping(values), strict=True)
        products = [matrix @ part.reshape(len(matrix), -1) for matrix, part in parts]
        return np.concatenate(products, axis=None).reshape(values.shape)

    def at(self, factors: list[FloatArray]) -> Evaluation:
        """Raises LinAlgError where the variances are too far apart to be worked with."""
        values = self.pattern.zeros()
        for cells, places in zip(self.cells, self.places, strict=True):
            values[places] = _kron(factors[cells.first], factors[cells.second]).T @ cells.products
        values[self.pattern.starts] += 1
        sides = self._times([factor.T for factor in factors], self.z_columns)
        modes = sides.copy()
        deviance = self.pattern.solve_and_invert(values, modes)
        effects = self._times(factors, modes)
        left = self.cross - sides.T @ modes
        if not left[-1, -1] > _CANCELLED * self.cross[-1, -1]:
            residuals = self.columns - self.z @ effects
            left = residuals.T @ residuals + modes.T @ modes
        root = np.asarray(np.linalg.cholesky(left).T, np.float64)
        logs = 2 * np.log(root.diagonal())
        deviance += self.df * (1 + math.log(2 * math.pi / self.df) + logs[-1])
        deviance += logs[:-1].sum() if self.is_restricted else 0.0
        root_inverse, inverse = inverse_of(root), [values[places] for places in self.places]
        counts = np.append(np.full(logs.size - 1, float(self.is_restricted)), self.df)
        pulls = (self.z_columns - self.z_cross @ effects) @ (root_inverse * counts @ root_inverse.T)
        gradients = self._determinant_gradients(factors, inverse)
        for gradient, pull, mode in zip(
            gradients, self.by_grouping(pulls), self.by_grouping(modes), strict=True
        ):
            gradient -= 2 * pull.reshape(len(pull), -1) @ mode.reshape(len(mode), -1).T
        if not math.isfinite(deviance):
            raise np.linalg.LinAlgError
        return Evaluation(
            factors,
            float(deviance),
            gradients,
            root[:-1, :-1],
            root_inverse[:-1, :-1] @ root[:-1, -1],
            float(root[-1, -1] ** 2),
            self.by_grouping(effects),
            inverse,
        )

    def _determinant_gradients(
        self, factors: Sequence[FloatArray], inverse: Sequence[FloatArray]
    ) -> list[FloatArray]:
        """Those of log det A, which is 2 Z'Z L inverse(A), summed over each grouping's levels."""
        gradients = [np.zeros(factor.shape) for factor in factors]
        for cells, entries in zip(self.cells, inverse, strict=True):
            first, second = factors[cells.first], factors[cells.second]
            sums = (cells.products @ entries.T).reshape((len(first), len(second)) * 2)
            gradients[cells.first] += 2 * np.einsum("abcd,bd->ac", sums, second)
            if cells.first != cells.second:
                gradients[cells.second] += 2 * np.einsum("abcd,ac->bd", sums, first)
        return gradients

    def conditional_covariances(self, fit: Evaluation) -> list[FloatArray]:
        """Of the effects, given the coefficients: for each of `cells`, [column, column, cell]."""
        pairs = ((fit.factors[cells.first], fit.factors[cells.second]) for cells in self.cells)
        return [
            (_kron(first, second) @ entries).reshape(len(first), len(second), -1)
            for (first, second), entries in zip(pairs, fit.inverse, strict=True)
        ]
