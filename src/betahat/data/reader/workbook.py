"""One sheet of an Excel or OpenDocument workbook, read by the same rules as a CSV file."""

from typing import Any, BinaryIO

import polars as pl

from betahat.core.errors import FileError, OptionError, abbreviate, suggest
from betahat.data.reader.body import rows_of, table_in
from betahat.data.reader.contents import Contents
from betahat.data.reader.layout import OPENING_ROWS, find_header, require_names, trimmed
from betahat.data.reader.options import ReadOptions, with_option
from betahat.data.reader.tidy import interpret_cells


def _grid(book: Any, sheet: str) -> pl.DataFrame:
    """Every cell as text. fastexcel rounds numbers to nine places, so those are read again."""

    def load(dtype: str) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))

    columns = []
    for text, exact in zip(load("string"), load("float"), strict=True):
        is_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_rounded, text))
    return pl.DataFrame(columns)


def _chosen(sheets: list[str], choice: str | int, source: str) -> str:
    if choice in sheets:
        return str(choice)
    if str(choice).isdecimal() and 1 <= int(choice) <= len(sheets):
        return sheets[int(choice) - 1]
    raise OptionError(f"{source} has no sheet {choice!r}. {suggest(str(choice), sheets)}")


def read_workbook(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    import fastexcel

    try:
        book = fastexcel.read_excel(stream.read())
        sheets = book.sheet_names
        for sheet in sheets if options.sheet is None else [_chosen(sheets, options.sheet, source)]:
            if not (grid := _grid(book, sheet)).is_empty():
                break
    except fastexcel.FastExcelError as error:
        raise FileError(
            f"{source} is not a workbook, or is damaged or locked ({str(error).splitlines()[0]}). "
            "Save it again as .xlsx or CSV."
        ) from error
    grid = grid.slice((options.header or 1) - 1)
    opening = rows_of(grid.head(OPENING_ROWS))
    if not any(any(trimmed(row)) for row in opening):
        raise FileError(f"Sheet {sheet!r} of {source} is empty. It needs a header row and data.")
    if not options.header:
        grid = grid.slice(place := find_header(opening))
        require_names(opening[place], place + 1, source)
    contents = interpret_cells(table_in(grid), options)
    if options.sheet is None and (others := sheets[sheets.index(sheet) + 1 :]):
        contents.remarks.append(
            f"Sheet {sheet!r} was read; {source} also has {abbreviate(others)}. To choose, use "
            f"{with_option('sheet', others[0])}."
        )
    return contents
