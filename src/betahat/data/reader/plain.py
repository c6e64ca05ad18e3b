"""The fast way through a long CSV file: polars parses it straight into the types of its opening."""

import math
import re
from typing import BinaryIO

import polars as pl

from betahat.core.errors import FileError
from betahat.data.reader.body import table_in, with_names
from betahat.data.reader.cells import MAY_BE_GROUPED, are_long_with_gaps, tidied, type_columns
from betahat.data.reader.contents import Contents, lines_of
from betahat.data.reader.delimited import find_layout, needs_decoding, opening_lines, split_cells
from betahat.data.reader.headers import clean_names
from betahat.data.reader.layout import BadLineError, is_value
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.tidy import distinct_labels, interpret_cells
from betahat.data.text.missing import MISSING_SPELLINGS

SMALLEST_SIZE = 500_000  # bytes; below this, reading the opening twice gains nothing
_NEVER_WHOLE = re.compile(r"\d+\.[1-9]\d*")


def _parsed_type(cells: pl.Series, typed: pl.Series, separator: str) -> pl.DataType | None:
    """The type that polars can safely parse; None if all the column's text must be seen first."""
    values = [cell for cell in cells.to_list() if cell and cell not in MISSING_SPELLINGS]
    if not values:
        return None
    if typed.dtype == pl.String:
        return None if all(map(is_value, values)) else pl.String()
    if typed.dtype == pl.Float64 and (
        all(map(_NEVER_WHOLE.fullmatch, values))  # perhaps ids, of which 1.10 is still to come
        or (separator != "," and all(re.match(MAY_BE_GROUPED, cell) for cell in values))
    ):
        return None
    if typed.dtype == pl.Date:
        return typed.dtype if re.fullmatch(r"\d{4}-\d\d-\d\d", values[0]) else None
    if typed.dtype.is_numeric():
        return typed.dtype if all(re.fullmatch(r"[-+.\deE]+", cell) for cell in values) else None
    return typed.dtype if typed.dtype == pl.Boolean else None


def _holds_surprise(column: pl.Series) -> bool:
    """What polars lets through, and the full reader has to judge."""
    if column.dtype == pl.Float64:
        return math.isnan(column.sum())
    if column.dtype == pl.Int64:
        return are_long_with_gaps(column)
    return column.dtype == pl.Date and bool((column.to_physical() < -300_000).any())  # 24-01-31


def read_plain(stream: BinaryIO, options: ReadOptions, source: str) -> Contents | None:
    """The same table as `read_delimited` gives, or None if the file turns out not to be plain."""
    if options.changes_layout or options.decimal == ",":
        return None
    try:
        return _read_as_it_opens(stream, options, source)
    except (pl.exceptions.PolarsError, UnicodeError, BadLineError, FileError):
        return None
    finally:
        stream.seek(0)


def _read_as_it_opens(stream: BinaryIO, options: ReadOptions, source: str) -> Contents | None:
    lines = opening_lines(line.decode("utf-8-sig") for line in stream)
    if needs_decoding(lines):
        return None
    layout = find_layout(lines, options, source)
    grid = split_cells("".join(lines[layout.skipped :]), layout)
    names, opening = clean_names(grid.row(0)), table_in(grid)
    cells = opening.frame
    if not layout.is_plain or cells.shape != (grid.height - 1, grid.width) or grid.width < 2:
        return None
    in_use = type_columns(opening, options, layout.separator)
    types = [
        _parsed_type(*pair, layout.separator) for pair in zip(cells, opening.frame, strict=True)
    ]
    above = layout.skipped + sum(name.count("\n") for name in grid.row(0) if name) + 1
    absent = () if options.keeps_every_label else (*in_use, *(options.missing or ()))
    stream.seek(0)
    frame = pl.read_csv(
        stream,
        separator=layout.separator,
        skip_lines=above,
        has_header=False,
        schema={str(place): dtype or pl.String() for place, dtype in enumerate(types)},
        null_values=sorted(absent) or None,
    )
    contents = with_names(frame, names)
    pending = [place for place, dtype in enumerate(types) if dtype is None]
    if contents.frame.columns != cells.columns or any(map(_holds_surprise, frame)):
        return None
    # A row without any value may be blank, a comment or a footer.
    valued = [column.name for column in frame if column.dtype != pl.String]
    if all(frame[name].has_nulls() for name in valued) and (
        not valued or frame.select(pl.all_horizontal(pl.col(valued).is_null()).any()).item()
    ):
        return None
    labels = distinct_labels(contents.frame.drop(pl.selectors.by_index(pending)))
    broken = [
        name for name, distinct in labels.items() if distinct.str.contains("\n", literal=True).any()
    ]
    others = [name for name in cells.columns if name in labels and name not in broken]
    contents.lines = lines_of(contents.frame.drop(others), above + 1)
    if pending:
        contents.frame = contents.frame.with_columns(tidied(pl.nth(pending)))
        in_use |= type_columns(contents, options, layout.separator)
        labels = {}
    return interpret_cells(contents, options, layout.separator, in_use, labels)
