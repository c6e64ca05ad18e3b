"""CSV and its relatives: the layout from the opening lines, and then the cells."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

import polars as pl

from betahat.core.errors import FileError
from betahat.data.reader.body import table_in
from betahat.data.reader.contents import Contents
from betahat.data.reader.layout import (
    OPENING_ROWS,
    Row,
    find_header,
    is_comment,
    is_value,
    require_names,
    trimmed,
)
from betahat.data.reader.options import ReadOptions, with_option
from betahat.data.reader.tidy import interpret_cells

_SEPARATORS = "\t;|,"  # of two that fit alike, the comma is likelier to be part of a cell


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # the lines above the header
    has_padded_quotes: bool


def opening_lines(lines: Iterable[str]) -> list[str]:
    """Enough to judge by, however many comments come first."""
    opening, count = [], 0
    for line in lines:
        opening.append(line)
        if (count := count + bool(line.strip() and line[0] != "#")) == OPENING_ROWS:
            break
    return opening


def _records(lines: Iterable[str], separator: str, strict: bool) -> Iterator[tuple[int, Row]]:
    """Each record, with the number of lines before it."""
    padding = re.compile(
        rf'(?<=") +(?={re.escape(separator)}|$)|(?<![^{re.escape(separator)}]) +(?=")'
    )
    unpadded = (padding.sub("", line) if '"' in line else line for line in lines)
    reader, before = csv.reader(unpadded, delimiter=separator, strict=strict), 0
    try:
        for row in reader:
            yield before, row
            before = reader.line_num
    except csv.Error as error:
        raise BadLineError(before, f"has a quotation mark that is not closed ({error})") from error


class BadLineError(Exception):
    """Its position from 0, and what is wrong with it."""


def _fit_of(separator: str, lines: list[str]) -> tuple[int, int]:
    """How much of the text this separator turns into values, and in how many even rows."""
    if not any(separator in line for line in lines):
        return 0, 0
    try:
        rows = [row for _, row in _records(lines, separator, False) if row and not is_comment(row)]
    except BadLineError:
        return 0, 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths or 3 * widths.total() < len(rows) - min(len(rows) // 2, 20):
        return 0, 0
    split = [row for row in rows if len(row) > 1][-20:]
    values = sum(len(cell) for row in split for cell in trimmed(row) if is_value(cell))
    return values, max(widths.values())


def find_layout(opening: list[str], options: ReadOptions, source: str) -> Layout:
    """`opening` starts at the header, if the options say where that is."""
    if not any(line.strip(f"{_SEPARATORS} \r\n") for line in opening):
        where = f" from line {options.header} on" if options.header else ""
        raise FileError(f"{source} is empty{where}. It needs a header row and some rows of data.")
    declared = re.fullmatch(r'"?sep=(.)"?\s*', opening[0])  # a line that Excel understands
    lines = ["\n", *opening[1:]] if declared else opening
    fits = {mark: _fit_of(mark, lines) for mark in _SEPARATORS}
    best = max(fits, key=fits.__getitem__) if any(map(any, fits.values())) else ","
    separator = options.separator or (declared[1] if declared else best)
    skipped = (options.header or 1) - 1
    if not options.header:
        starts, rows = zip(*_records(lines, separator, False), strict=True)
        if not any(any(trimmed(row)) for row in rows):
            raise FileError(f"{source} is empty. It needs a header row and some rows of data.")
        skipped = starts[place := find_header(rows)]
        require_names(rows[place], skipped + 1, source)
    is_padded = any(f'{separator} "' in line or line.startswith(' "') for line in lines)
    return Layout(separator, skipped, is_padded)


def _uneven_grid(text: str, layout: Layout) -> pl.DataFrame:
    """For what polars refuses: stray quotes, and rows that are longer than the header."""
    starts, rows = zip(*_records(io.StringIO(text), layout.separator, True), strict=True)
    header, body = rows[0] or [""], list(rows[1:])
    if _has_row_names(header, body):
        header = ["", *header]
    width = max(place for place, name in enumerate(header) if name.strip() or not place) + 1
    width = len(header) if len(header) > width + 1 else width
    cells = [header[:width]]
    for start, row in zip(starts[1:], body, strict=True):
        if any(map(str.strip, row[len(header) :])):
            if any(map(is_value, trimmed(row[:width]))) and not is_comment(row):
                raise BadLineError(start, f"has more fields ({len(row)}) than the header ({width})")
            row = [layout.separator.join(row)]  # a remark with separators in it
        cells.append([*row[:width], *[""] * (width - len(row))])
    return pl.DataFrame(
        [pl.Series(str(i), column, pl.String) for i, column in enumerate(zip(*cells, strict=True))]
    )


def _has_row_names(header: Row, body: list[Row]) -> bool:
    """R's write.table gives the row names no field in the header."""
    rows = [row for row in body if row]
    if any(len(row) != len(header) + 1 for row in rows) or not any(row[-1].strip() for row in rows):
        return False
    names = [row[0] for row in rows]
    if all(map(str.isdecimal, names)):
        numbers = list(map(int, names))
        return len(rows) > 2 and numbers == sorted(set(numbers)) and numbers[-1] < 3 * len(rows)
    return len(set(names)) == len(names) and not any(map(is_value, names))


def split_cells(text: str, layout: Layout) -> pl.DataFrame:
    """Whole lines, from the header on, as a grid of text."""
    if not layout.has_padded_quotes:
        try:
            return pl.read_csv(
                text.encode(), separator=layout.separator, has_header=False, infer_schema=False
            )
        except pl.exceptions.PolarsError:
            pass
    return _uneven_grid(text, layout)


def _decode(raw: bytes, encoding: str | None, source: str) -> str:
    from charset_normalizer import from_bytes

    allowed = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(raw, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False)
    # The library's own ranking takes some short UTF-8 files for Windows-1252.
    match = min(matches, key=lambda found: "utf_8" not in found.could_be_from_charset, default=None)
    if match is None:
        raise FileError(
            f"{source} is not text in {' or '.join(allowed)}. Save it as a UTF-8 CSV file, "
            f"or name its encoding, as in {with_option('encoding', 'cp1251')}."
        )
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def read_delimited(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    text = _decode(stream.read(), options.encoding, source)
    above = (options.header or 1) - 1
    try:
        layout = find_layout(opening_lines(islice(_lines(text), above, None)), options, source)
        above = layout.skipped
        grid = split_cells(text[sum(map(len, islice(_lines(text), above))) :], layout)
    except BadLineError as error:
        place, fault = error.args
        raise FileError(
            f"Cannot read {source} as a table: line {above + place + 1:,} {fault}. Put quotes "
            f"around values that contain the separator; or name it, as in "
            f"{with_option('separator', ';')}; or give the line of the names, as in "
            f"{with_option('header', 3)}."
        ) from error
    return interpret_cells(table_in(grid), options, layout.separator)
