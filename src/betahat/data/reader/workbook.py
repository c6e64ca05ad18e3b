"""One sheet of an Excel or OpenDocument workbook, read by the same rules as a CSV file."""

import functools
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from betahat.core.errors import FileError, OptionError, abbreviate, suggest
from betahat.data.read_advice import with_option
from betahat.data.reader import xlsx
from betahat.data.reader.body import rows_of, table_in
from betahat.data.reader.contents import Contents
from betahat.data.reader.layout import (
    OPENING_ROWS,
    Shape,
    find_header,
    require_names,
    trimmed,
)
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.sections import BLOCK_ROWS, MOST_BLOCKS, Block, chosen_section
from betahat.data.reader.sheet_cells import Cells, filled_down, sheet_cells
from betahat.data.reader.tidy import interpret_cells


class _Book:
    def __init__(self, raw: bytes) -> None:
        import fastexcel

        self.raw = raw
        self.reader: Any = fastexcel.read_excel(raw)
        self.sheets: list[str] = self.reader.sheet_names
        self.load = functools.cache(self._load)

    def _load(self, sheet: str, dtype: str) -> pl.DataFrame:
        cells = self.reader.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)
        return pl.DataFrame(cells)

    def opening(self, sheet: str) -> pl.DataFrame:
        return self.load(sheet, "string").head(OPENING_ROWS)

    def cells(self, sheet: str) -> Cells:
        cells = sheet_cells(functools.partial(self.load, sheet))
        if xlsx.is_xlsx(self.raw) and any(column.has_nulls() for column in cells.grid):
            cells.grid = filled_down(cells.grid, xlsx.merged_rows(self.raw, sheet))
        return cells


def _named(sheets: list[str], choice: str | int, source: str) -> str:
    if choice in sheets:
        return str(choice)
    if str(choice).isdecimal() and 1 <= int(choice) <= len(sheets):
        return sheets[int(choice) - 1]
    raise OptionError(f"{source} has no sheet {choice!r}. {suggest(str(choice), sheets)}")


def _has_table(opening: pl.DataFrame) -> bool:
    """Not a cover, which has a few lines of text and at most a date or two."""
    rows = [row for row in map(trimmed, rows_of(opening)) if any(row)]
    shape = Shape.of(rows)
    data = [row for row in rows if any(shape.over_values(row)) and not shape.has_words(row)]
    return (len(data) > 1 and 2 * len(data) > len(rows) - 10) or (
        len(rows) > 20 and shape.filled > 1
    )


def _count_wanted(opening: pl.DataFrame, wanted: set[str]) -> int:
    """The most of these names that one row has. A list of variables has one in each row."""
    rows = ({(cell or "").strip().casefold() for cell in row} for row in opening.iter_rows())
    return max((len(wanted & row) for row in rows), default=0) if _has_table(opening) else 0


def _likeliest(book: _Book, options: ReadOptions, source: str) -> str:
    """The first sheet with a table, unless just one other has more of the columns wanted."""
    sheets = book.sheets
    tables = (sheet for sheet in sheets if _has_table(book.opening(sheet)))
    filled = (sheet for sheet in sheets if not book.opening(sheet).is_empty())
    first = next(tables, None) or next(filled, sheets[-1])
    wanted = {name.casefold() for name in options.wanted}
    if len(sheets) == 1 or _count_wanted(book.opening(first), wanted) == len(wanted):
        return first
    counts = {sheet: _count_wanted(book.opening(sheet), wanted) for sheet in sheets}
    best = [sheet for sheet, count in counts.items() if count == max(counts.values())]
    if first in best:
        return first
    if len(best) > 1:
        raise FileError(
            f"The sheets {abbreviate(best)} of {source} all have the columns in use. Choose one, "
            f"as in {with_option('sheet', best[0])}."
        )
    return best[0]


def _open(raw: bytes, options: ReadOptions, source: str) -> tuple[list[str], str, Cells]:
    book = _Book(raw)
    if options.sheet is None:
        sheet = _likeliest(book, options, source)
    else:
        sheet = _named(book.sheets, options.sheet, source)
    return book.sheets, sheet, book.cells(sheet)


def _blocks(grid: pl.DataFrame) -> list[Block]:
    if grid.is_empty():
        return []
    is_filled = grid.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    edges = np.flatnonzero(np.diff(is_filled, prepend=False, append=False)).reshape(-1, 2)
    return [
        (start, list(map(trimmed, rows_of(grid[start : min(stop, start + BLOCK_ROWS)]))))
        for start, stop in edges[: MOST_BLOCKS + 1].tolist()
    ]


def _read_sheet(cells: Cells, options: ReadOptions, source: str) -> Contents:
    section = chosen_section(_blocks(cells.grid), options, source)
    start, grid = section.start, cells.grid[: section.stop]
    opening = rows_of(grid.slice(start, OPENING_ROWS))
    if not any(any(trimmed(row)) for row in opening):
        raise FileError(f"{source} is empty. It needs a header row and data.")
    if not options.header:
        start += (place := find_header(opening))
        if not options.names:
            require_names(opening[place:], start + 1, "row", source)
    contents = table_in(grid.slice(start), np.arange(start, grid.height) + 1, options)
    contents.line_word = "row"
    contents.remarks += filter(None, [section.remark])
    for column in contents.frame if cells.durations else ():
        if column.drop_nulls().head(OPENING_ROWS).is_in(cells.durations).mean() == 1:
            contents.add_note(column.name, f"Column {column.name!r} holds times, read as days.")
    return interpret_cells(contents, options, respelt=cells.respelt)


def read_workbook(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    import fastexcel

    raw = stream.read()
    try:
        try:
            sheets, sheet, cells = _open(raw, options, source)
        except fastexcel.FastExcelError:
            if not xlsx.is_xlsx(raw):
                raise
            sheets, sheet, cells = _open(xlsx.with_plain_errors(raw), options, source)
    except fastexcel.FastExcelError as error:
        raise FileError(
            f"{source} is not a workbook, or is damaged or locked ({str(error).splitlines()[0]}). "
            "Save it again as .xlsx or CSV."
        ) from error
    contents = _read_sheet(cells, options, f"Sheet {sheet!r} of {source}")
    place = sheets.index(sheet)
    if options.sheet is None and (others := sheets[place + 1 :] + sheets[:place]):
        contents.remarks.append(
            f"Sheet {sheet!r} was read; {source} also has {abbreviate(others)}. To choose, use "
            f"{with_option('sheet', others[0])}."
        )
    return contents
