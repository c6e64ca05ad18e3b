"""scikit-learn's X, y and sample_weight as columns.

Its own checks take longer than a small fit, so plain arrays and frames go past them.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from betahat.core.arrays import Array
from betahat.core.errors import DataError, OptionError, suggest
from betahat.core.threads import run_all, spans
from betahat.data.column import Column
from betahat.data.convert import is_instance, to_column
from betahat.data.frames import FrameKind
from betahat.data.inputs import as_table
from betahat.data.table import Table

MAX_DENSE_VALUES = 500_000_000
_CACHED_VALUES = 2**15


class InputTypeError(DataError, TypeError):
    """Bad input for which scikit-learn's callers expect a TypeError."""


class _ReadyTable(Table):
    def preload(self, names: Sequence[str]) -> None:
        """Every column is converted already."""


@dataclass(slots=True)
class Features:
    """The columns of X. `names` is None unless X is a frame whose column names are text."""

    columns: list[Column]
    names: tuple[str, ...] | None
    n_rows: int
    frames: FrameKind = "polars"
    index: Any = None

    def table(self, names: Sequence[str], **more: Column) -> Table:
        columns = dict(zip(names, self.columns, strict=True)) | more
        table = _ReadyTable.of_columns(columns, self.n_rows)
        table.frames, table.index = self.frames, self.index
        return table

    def declare_categorical(self, chosen: Sequence[str | int], names: Sequence[str]) -> None:
        for key in [chosen] if isinstance(chosen, str | Integral) else chosen:
            is_position = isinstance(key, Integral) and not isinstance(key, bool)
            if not (0 <= int(key) < len(names) if is_position else key in names):
                raise OptionError(
                    f"categorical_features has {key!r}, which is neither the name nor the position"
                    f" of a column of X. {suggest(str(key), names)}"
                )
            position = int(key) if is_position else names.index(str(key))
            self.columns[position] = self.columns[position].categorical()

    def per_row(self, vector: Any, role: str) -> Any:
        """`vector` without row labels, once it is certain that they are those of X."""
        if not is_instance(vector, "pandas", "Series", "DataFrame"):
            return vector
        if self.index is not None and not vector.index.equals(self.index):
            # A pipeline's step may have renumbered X, so matching by label is no safer.
            raise DataError(
                f"X and {role} have different row labels. Pass {role}.loc[X.index] to match them "
                f"by label, or {role}.to_numpy() to match them by position."
            )
        return vector.to_numpy()

    def numbers(self, vector: Any, role: str) -> Array:
        values = self.per_row(vector, role)
        if is_instance(values, "polars", "Series"):
            values = values.to_numpy()
        elif role == "sample_weight" and isinstance(values, Real):
            values = np.full(self.n_rows, float(values))
        if not _is_plain(values, 1):
            with _as_our_errors(role):
                values = check_array(values, ensure_2d=False, dtype=np.float64, input_name=role)
                values = column_or_1d(values, warn=True) if role == "y" else values
        if values.shape != (self.n_rows,):
            raise DataError(
                f"{role} has the shape {values.shape}, but X has {self.n_rows:,} rows. Give one "
                "number for each row."
            )
        return values

    def labels(self, vector: Any) -> Array:
        values = self.per_row(vector, "y")
        with _as_our_errors("y"):
            values = column_or_1d(values, warn=True)
            values = check_array(values, ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(values)
        if values.shape != (self.n_rows,):
            raise DataError(
                f"y has {values.size:,} labels, but X has {self.n_rows:,} rows. Give one for each row."
            )
        return values


@functools.lru_cache(maxsize=8)
def numbered(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


def is_frame(X: Any) -> bool:
    return type(X) is not np.ndarray and (
        is_instance(X, "pandas", "DataFrame")
        or is_instance(X, "polars", "DataFrame")
        or is_instance(X, "pyarrow", "Table")
    )


def has_names(X: Any) -> bool:
    is_pandas = is_instance(X, "pandas", "DataFrame")
    return all(isinstance(name, str) for name in X.columns.tolist()) if is_pandas else is_frame(X)


def read_features(X: Any, n_jobs: int | None) -> Features:
    if is_frame(X):
        table = as_table(X)
        table.preload(table.names)
        names = table.names if has_names(X) else None
        return Features(
            list(map(table.raw, table.names)), names, table.n_rows, table.frames, table.index
        )
    matrix = X if _is_plain(X, 2) else _as_matrix(X)
    if matrix.dtype.kind in "fiu":
        return Features(list(map(Column, _columns_of(matrix, n_jobs))), None, len(matrix))
    return Features(
        list(map(_mixed_column, matrix.T, numbered(matrix.shape[1]))), None, len(matrix)
    )


def _is_plain(values: Any, ndim: int) -> bool:
    return (
        type(values) is np.ndarray
        and values.ndim == ndim
        and values.dtype.kind in "fiu"
        and values.size > 0
    )


@contextmanager
def _as_our_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = InputTypeError if isinstance(error, TypeError) else DataError
        raise kind(f"Cannot use {name}: {error}") from error


def _as_matrix(X: Any) -> Array:
    if sparse.issparse(X):
        if np.prod(X.shape, dtype=float) > MAX_DENSE_VALUES:
            raise DataError(
                f"X is sparse, of shape {X.shape}, and would be over {MAX_DENSE_VALUES:,} values "
                "when dense, the limit. Pass categories as they are, without one-hot encoding."
            )
        X = X.toarray(order="F")
    with _as_our_errors("X"):
        if isinstance(X, np.ma.MaskedArray):
            X = np.ma.filled(X.astype(np.float64), np.nan)
        elif isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, object)  # or the numbers among the labels would become text
        matrix: Array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return matrix.view(np.uint8) if matrix.dtype == bool else matrix


def _mixed_column(values: Array, name: str) -> Column:
    if values.dtype.kind != "O" or any(isinstance(value, str) for value in values):
        return to_column(values, name)
    with _as_our_errors(f"column {name} of X"):
        return Column(values.astype(np.float64))


def _columns_of(matrix: Array, n_jobs: int | None) -> Array:
    """Contiguous columns: fits pass over each several times, which is slow in row-major order."""
    if matrix.strides[0] == matrix.itemsize or matrix.size <= _CACHED_VALUES:
        return matrix.T
    columns = np.empty(matrix.shape[::-1], matrix.dtype)
    height = max(_CACHED_VALUES // matrix.shape[1], 64)

    def transpose(part: slice) -> None:
        source, target = matrix[part], columns[:, part]
        for span in spans(len(source), height):
            target[:, span] = source[span].T

    run_all(transpose, spans(len(matrix), 64 * height), n_jobs)
    return columns
