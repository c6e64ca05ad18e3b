"""What messages call a row, so that the user can find it: its label, its line or its position."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import IntArray

_MOST_LISTED = 5


class RowNames:
    """By position, which is all that a polars frame or an array has."""

    legend = "Rows count from 0, in the order of the data."

    @property
    def in_all_data(self) -> "RowNames":
        """The names for positions in the user's whole data, of which this may be a block or a sample."""
        return self

    def of(self, rows: IntArray) -> list[Any]:
        """The name of each of these positions, for a table or a plot."""
        return list(rows.tolist())

    def _listed(self, rows: IntArray) -> str:
        shown, rest = ", ".join(map(str, self.of(rows[:_MOST_LISTED]))), rows.size - _MOST_LISTED
        return f"{shown} and {rest:,} more" if rest > 0 else shown

    def phrase(self, rows: IntArray) -> str:
        """Such as "row 4 (counting from 0)" or "2 rows (lines 6, 9)"."""
        listed = self._listed(rows)
        if rows.size == 1:
            return f"row {listed} (counting from 0)"
        return f"{rows.size:,} rows ({listed}; counting from 0)"


@dataclass(frozen=True, eq=False)
class RowLabels(RowNames):
    """By the labels of a pandas index."""

    index: Any
    legend = "Rows are named by their labels in the index."

    def of(self, rows: IntArray) -> list[Any]:
        chosen = self.index[rows]
        levels = [_label_texts(chosen.get_level_values(i)) for i in range(chosen.nlevels)]
        if len(levels) == 1:
            return levels[0]
        return [f"({', '.join(label)})" for label in zip(*levels, strict=True)]

    def phrase(self, rows: IntArray) -> str:
        labels = self._listed(rows)
        if self.index.is_unique:
            if rows.size == 1:
                return f"the row labelled {labels}"
            return f"{rows.size:,} rows (labelled {labels})"
        # A label that repeats does not tell which row is meant.
        return f"{BY_POSITION.phrase(rows)}, labelled {labels}"


def _label_texts(level: Any) -> list[str]:
    """As `.loc` would take them. pandas leaves the midnight off dates that all have it."""
    is_time = level.dtype.kind == "M" or str(level.dtype).startswith("period")
    return [repr(label) for label in (level.astype(str) if is_time else level).tolist()]


@dataclass(frozen=True, eq=False)
class FileLines(RowNames):
    """By the lines of a file, or the rows of a sheet, from 1. A function is asked only at need."""

    lines: Any  # an array, what can be indexed as one, or a function that gives either
    word: str = "line"

    @property
    def legend(self) -> str:  # type: ignore[override]
        return f"Rows are named by their {self.word} in the file, from 1."

    def of(self, rows: IntArray) -> list[Any]:
        lines = self.lines() if callable(self.lines) else self.lines
        return list(lines[rows].tolist())

    def phrase(self, rows: IntArray) -> str:
        listed = self._listed(rows)
        if rows.size == 1:
            return f"{self.word} {listed} of the file"
        return f"{rows.size:,} rows ({self.word}s {listed} of the file)"


@dataclass(frozen=True, eq=False)
class RowsWithin(RowNames):
    """Some rows of a larger table, under the names that they have there."""

    whole: RowNames
    positions: IntArray | int  # or the first, for a run of rows

    @property
    def in_all_data(self) -> RowNames:
        return self.whole.in_all_data

    def _in_whole(self, rows: IntArray) -> IntArray:
        return rows + self.positions if isinstance(self.positions, int) else self.positions[rows]

    def of(self, rows: IntArray) -> list[Any]:
        return self.whole.of(self._in_whole(rows))

    def phrase(self, rows: IntArray) -> str:
        return self.whole.phrase(self._in_whole(rows))


@dataclass(frozen=True, eq=False)
class RowsOfPart(RowNames):
    """Rows whose names hold within one part alone, such as a partition or one file of several."""

    names: RowNames
    part: str

    def of(self, rows: IntArray) -> list[Any]:
        return self.names.of(rows)

    def phrase(self, rows: IntArray) -> str:
        return f"{self.names.phrase(rows)} in {self.part}"


@dataclass(frozen=True, eq=False)
class RowsOfFiles(RowNames):
    """Several files end to end, each with its own names and its count of rows."""

    files: Sequence[str]
    names: Sequence[RowNames]
    sizes: Callable[[], Sequence[int]]
    legend = "Rows are named by their file, and their place in it."

    def _located(self, row: int) -> tuple[int, IntArray]:
        ends = np.cumsum(sizes := self.sizes())
        file = int(ends.searchsorted(row, side="right"))
        return file, np.array([row - ends[file] + sizes[file]])

    def of(self, rows: IntArray) -> list[Any]:
        places = map(self._located, rows)
        return [f"{self.files[file]}:{self.names[file].of(row)[0]}" for file, row in places]

    def phrase(self, rows: IntArray) -> str:
        file, row = self._located(rows[0])
        names = self.names[file]
        link = " " if isinstance(names, FileLines) else " of "
        first = f"{names.phrase(row)}{link}{self.files[file]}"
        return first if rows.size == 1 else f"{rows.size:,} rows (the first is {first})"


BY_POSITION = RowNames()
_in_use: ContextVar[RowNames] = ContextVar("row_names", default=BY_POSITION)


@contextmanager
def naming_rows(names: RowNames) -> Iterator[None]:
    """Inside the block, the positions that `name_rows` gets are those of one table."""
    token = _in_use.set(names)
    try:
        yield
    finally:
        _in_use.reset(token)


def row_names_in_use() -> RowNames:
    return _in_use.get()
