"""Symmetric matrices of one sparse pattern: their determinants, solutions and selected inverses.

Columns are eliminated in their given order. Nested groups then fill in nothing. Crossed ones fill in
the last columns, which are held as one dense square. A small matrix is all square, and compiles nothing.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError

_ALL_DENSE_UP_TO = 160  # columns
MOST_DENSE = 10_000  # columns, which take 800 MB
_MOST_SPARSE = 100_000_000  # entries


def _too_crossed() -> DataError:
    return DataError(
        "The groupings are too large to be crossed: beside those of the largest, they can have about"
        f" {MOST_DENSE:,} effects. Remove a random term, or give ols the groups to absorb."
    )


def _sparse_columns(matrix: sparse.csr_array) -> tuple[IntArray, IntArray]:
    """The starts and the unsorted rows of the factor's sparse columns."""
    from betahat.linear.mixed.kernels.sparse import find_pattern

    size = matrix.shape[0]
    given = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)
    starts, room = np.empty(size + 1, np.int64), matrix.nnz + 2 * size
    while room < 4 * max(_MOST_SPARSE, matrix.nnz):
        rows = np.empty(room, np.int64)
        if (count := find_pattern(*given, starts, rows, np.full((3, size), -1))) >= 0:
            return starts[: count + 1], rows[: starts[count]]
        room *= 4
    raise _too_crossed()


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where each entry of the lower triangle lies in a vector of values."""

    size: int
    n_sparse: int
    starts: IntArray  # of each column, at its diagonal
    rows: IntArray  # of the values in the sparse columns
    _keys: IntArray  # their column times `size`, plus their row

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "Pattern":
        size, starts, rows = matrix.shape[0], np.zeros(1, np.int64), np.empty(0, np.int64)
        if size > _ALL_DENSE_UP_TO:
            starts, rows = _sparse_columns(matrix)
        n_sparse = starts.size - 1
        if (n_dense := size - n_sparse) > MOST_DENSE:
            raise _too_crossed()
        keys = np.sort(np.repeat(np.arange(n_sparse) * size, np.diff(starts)) + rows)
        starts = np.append(starts[:-1], starts[-1] + np.arange(n_dense) * (n_dense + 1))
        return cls(size, n_sparse, starts, keys % size, keys)

    def places(self, first: IntArray, second: IntArray) -> IntArray:
        """Those of the entries with these indices, in either order."""
        column, row = np.minimum(first, second), np.maximum(first, second)
        places: IntArray = self.starts[column] + row - column
        is_sparse = column < self.n_sparse
        places[is_sparse] = np.searchsorted(self._keys, (column * self.size + row)[is_sparse])
        return places

    def zeros(self) -> FloatArray:
        return np.zeros(self.rows.size + (self.size - self.n_sparse) ** 2)

    def solve_and_invert(self, values: FloatArray, sides: FloatArray) -> float:
        """Return the log determinant. `sides` become the solutions, and `values` the inverse's."""
        n_sparse, n_dense = self.n_sparse, self.size - self.n_sparse
        square = values[self.rows.size :].reshape(n_dense, n_dense).T
        layout = values, self.starts, self.rows, n_sparse
        if n_sparse:
            from betahat.linear.mixed.kernels import sparse as kernels

            kernels.eliminate(*layout)
            kernels.solve_forward(*layout, sides)
        _, failed = lapack.dpotrf(square, lower=True, clean=False, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        log_determinant = 2 * float(np.log(values[self.starts]).sum())
        sides[n_sparse:] = lapack.dpotrs(square, sides[n_sparse:], lower=True)[0]
        lapack.dpotri(square, lower=True, overwrite_c=True)
        if n_sparse:
            kernels.solve_backward(*layout, sides)
            kernels.invert(*layout, np.empty(self.size))
        return log_determinant
