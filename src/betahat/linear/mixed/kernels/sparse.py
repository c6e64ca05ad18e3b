"""The sparse columns of a Cholesky factor whose last columns are dense.

Column j starts at `starts[j]` in `values`, with its diagonal. For the first `n_sparse` columns,
`rows` gives the rising row of each value. A later column has a value for every row from its own on.
"""

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.jit import kernel

_DENSE_FROM = 0.15  # the share of nonzeros in a column, above which LAPACK is faster


@kernel
def find_pattern(
    given_starts: IntArray,
    given_rows: IntArray,
    starts: IntArray,
    rows: IntArray,
    links: IntArray,
) -> int:
    """Fill in `starts` and, unsorted, `rows`. Return `n_sparse`, or -1 if `rows` is too short.

    A column has its given rows, and those of its children in the elimination tree.
    `links` is scratch: three lines of -1.
    """
    size, end = given_starts.size - 1, 0
    for column in range(size):
        starts[column] = end
        if end + size > rows.size:
            return -1
        rows[end], links[0, column], parent = column, column, size
        end += 1
        source, first, last = given_rows, given_starts[column], given_starts[column + 1]
        child = links[1, column]
        while True:
            for place in range(first, last):
                row = source[place]
                if row > column and links[0, row] != column:
                    rows[end], links[0, row], parent = row, column, min(parent, row)
                    end += 1
            if child < 0:
                break
            source, first, last = rows, starts[child], starts[child + 1]
            child = links[2, child]
        if end - starts[column] > _DENSE_FROM * (size - column):
            return column
        if parent < size:
            links[2, column], links[1, parent] = links[1, parent], column
    return size


@kernel
def eliminate(values: FloatArray, starts: IntArray, rows: IntArray, n_sparse: int) -> None:
    """Factor the sparse columns in place, and leave their Schur complement in the others."""
    for column in range(n_sparse):
        first, end = starts[column], starts[column + 1]
        values[first] = values[first] ** 0.5
        for place in range(first + 1, end):
            values[place] /= values[first]
        for place in range(first + 1, end):
            later, value = rows[place], values[place]
            target = starts[later]
            if later >= n_sparse:
                for other in range(place, end):
                    values[target + rows[other] - later] -= value * values[other]
            else:
                for other in range(place, end):
                    while rows[target] != rows[other]:
                        target += 1
                    values[target] -= value * values[other]


@kernel
def solve_forward(
    values: FloatArray, starts: IntArray, rows: IntArray, n_sparse: int, sides: FloatArray
) -> None:
    for column in range(n_sparse):
        for side in range(sides.shape[1]):
            sides[column, side] /= values[starts[column]]
        for place in range(starts[column] + 1, starts[column + 1]):
            for side in range(sides.shape[1]):
                sides[rows[place], side] -= values[place] * sides[column, side]


@kernel
def solve_backward(
    values: FloatArray, starts: IntArray, rows: IntArray, n_sparse: int, sides: FloatArray
) -> None:
    for column in range(n_sparse - 1, -1, -1):
        for place in range(starts[column] + 1, starts[column + 1]):
            for side in range(sides.shape[1]):
                sides[column, side] -= values[place] * sides[rows[place], side]
        for side in range(sides.shape[1]):
            sides[column, side] /= values[starts[column]]


@kernel
def invert(
    values: FloatArray, starts: IntArray, rows: IntArray, n_sparse: int, sums: FloatArray
) -> None:
    """Takahashi's recurrence: the inverse's entries take the factor's places.

    The dense columns must hold the inverse's already. `sums` is scratch for one column.
    """
    for column in range(n_sparse - 1, -1, -1):
        first, end = starts[column], starts[column + 1]
        for place in range(first, end):
            sums[place - first] = 0.0
        for place in range(first + 1, end):
            later, value = rows[place], values[place]
            source = starts[later]
            total = values[source] * value
            for other in range(place + 1, end):
                if later >= n_sparse:
                    source = starts[later] + rows[other] - later
                else:
                    while rows[source] != rows[other]:
                        source += 1
                total += values[source] * values[other]
                sums[other - first] += values[source] * value
            sums[place - first] += total
        root, diagonal = values[first], 1.0
        for place in range(first + 1, end):
            diagonal += sums[place - first] * values[place]
            values[place] = -sums[place - first] / root
        values[first] = diagonal / root**2
