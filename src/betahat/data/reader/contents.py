"""A file's table, with what its reader has to say about it."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from betahat.core.arrays import IntArray
from betahat.core.errors import DataError, name_rows
from betahat.core.rows import BY_POSITION, FileLines, RowNames, naming_rows
from betahat.data.convert import to_column
from betahat.data.text.interpret import interpret_text


@dataclass
class Contents:
    frame: pl.DataFrame
    lines: IntArray | None = None  # each row's line in the file, from 1, if the format has lines
    line_word: str = "line"  # a sheet's are rows
    remarks: list[str] = field(default_factory=list)  # on the whole table
    notes: dict[str, str] = field(default_factory=dict)  # on one column, for the fits that use it
    doubts: dict[str, str] = field(default_factory=dict)  # why a column's values cannot be trusted
    mixed_case: set[str] = field(default_factory=set)  # columns with labels such as "a" and "A"
    labelled: set[str] = field(default_factory=set)  # numbers that are read as their value labels
    variable_labels: dict[str, str] = field(default_factory=dict)  # what each column measures
    repeats: dict[str, dict[str, int]] = field(default_factory=dict)
    """For a name that several columns have: what each is now called, and its place from 1."""

    def keep(self, rows: slice | pl.Series) -> None:
        """Only a run of the rows, or those that a mask marks."""
        is_run = isinstance(rows, slice)
        self.frame = self.frame[rows] if isinstance(rows, slice) else self.frame.filter(rows)
        if self.lines is not None:
            self.lines = self.lines[rows if is_run else np.asarray(rows)]

    def drop(self, rows: list[int]) -> None:
        if rows:
            self.keep(~pl.int_range(self.frame.height, eager=True).is_in(rows))

    @property
    def row_names(self) -> RowNames:
        return BY_POSITION if self.lines is None else FileLines(self.lines, self.line_word)

    def name_lines(self, rows: list[int]) -> str:
        return name_rows(rows, self.row_names)

    def add_note(self, name: str, note: str) -> None:
        self.notes[name] = f"{self.notes.get(name, '')} {note}".strip()

    def rename(self, name: str, new: str) -> None:
        self.frame = self.frame.rename({name: new})
        for by_column in (self.notes, self.doubts, self.variable_labels):
            if name in by_column:
                by_column[new] = by_column.pop(name)
        if name in self.labelled:
            self.labelled.add(new)


def lines_of(cells: pl.DataFrame, first: int) -> IntArray:
    """The line on which each row starts. A quoted cell may run over several."""
    lines = np.arange(first, first + cells.height)
    for column in cells:
        if column.dtype == pl.String and column.str.contains("\n", literal=True).any():
            breaks = column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
            lines[1:] += np.cumsum(breaks[:-1], dtype=np.int64)
    return lines


def text_doubt(column: pl.Series, contents: Contents) -> str:
    """Why a fit would refuse this column of a file, if it would."""
    try:
        with naming_rows(contents.row_names):
            interpret_text(to_column(column, column.name), column.name)
    except DataError as error:
        return str(error)
    return ""
