"""Result frames that say which time, unit or group each row belongs to."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

from betahat.core.arrays import IntArray
from betahat.data.column import Column
from betahat.data.frames import Frame
from betahat.data.table import Table

Keys = Iterable[tuple[str, Column | None]]
"""Names, each with a value for every row of a table; None where a role is not filled."""


def key_columns(
    table: Table, keys: Keys, rows: IntArray | None = None, taken: Container[str] = ()
) -> dict[str, Column]:
    """The keys at `rows`, for `make_frame`. A name that is `taken` gains an underscore.

    A key that the table has by name is given as the user wrote it, and not as it was understood:
    202401 and "2024Q1" stay so, and the result can be joined to the data.
    """
    columns = {}
    for name, understood in keys:
        if understood is not None:
            column = table.raw(name) if name in table else understood
            columns[f"{name}_" if name in taken else name] = (
                column if rows is None else column.take(rows)
            )
    return columns


def keyed_frame(
    table: Table, keys: Keys, columns: Mapping[str, Any], rows: IntArray | None = None
) -> Frame:
    """A row for each of the table's `rows`, keys first. A key in the index stays there alone."""
    beside_index = [(name, key) for name, key in keys if name not in table.index_names]
    every = {**key_columns(table, beside_index, rows, columns), **columns}
    return table.frame(every, slice(None) if rows is None else rows)
