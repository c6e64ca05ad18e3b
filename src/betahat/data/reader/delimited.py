"""CSV and its relatives: the layout from the opening lines, and then the cells."""

import contextlib
import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import BinaryIO

import polars as pl

from betahat.core.errors import FileError
from betahat.data.read_advice import with_option
from betahat.data.reader import aligned
from betahat.data.reader.body import table_in
from betahat.data.reader.contents import Contents, lines_of
from betahat.data.reader.layout import (
    OPENING_ROWS,
    BadLineError,
    Row,
    find_header,
    is_comment,
    is_value,
    require_names,
    trimmed,
)
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.sections import BLOCK_ROWS, MOST_BLOCKS, Block, chosen_section
from betahat.data.reader.tidy import interpret_cells

_SEPARATORS = "\t;|,"  # of two that fit alike, the comma is likelier to be part of a cell
_DECLARED = re.compile(r'"?sep=(.)"?\s*')  # a line that Excel understands
_BLANK_LINES = re.compile(r"\n(?:[ \t;|,]*\n)+")


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped: int  # the lines above the header
    has_padded_quotes: bool

    @property
    def is_plain(self) -> bool:
        """Whether polars can split the lines by itself."""
        return not self.has_padded_quotes and self.separator != aligned.SPACE


def opening_lines(lines: Iterable[str]) -> list[str]:
    """Enough to judge by, however many comments come first."""
    opening, count = [], 0
    for line in lines:
        opening.append(line)
        if line.strip() and line[0] != "#":
            count += 1
        if count == OPENING_ROWS:
            break
    return opening


def needs_decoding(lines: Iterable[str]) -> bool:
    """Whether they show UTF-16 or lone carriage returns, which polars cannot read as they are."""
    return any(re.search(r"\0|\r(?!\n)", line) for line in lines)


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


def _fit_of(separator: str, lines: list[str]) -> tuple[int, int]:
    """How much of the text this separator turns into values, and in how many even rows."""
    if separator not in "".join(lines):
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


def _separator(opening: list[str], options: ReadOptions) -> str:
    if options.separator:
        return options.separator
    if declared := _DECLARED.fullmatch(opening[0]):
        return declared[1]
    if aligned.is_spaced(opening):
        return aligned.SPACE
    fits = {mark: _fit_of(mark, opening) for mark in _SEPARATORS}
    return max(fits, key=fits.__getitem__) if any(map(any, fits.values())) else ","


def _header_line(lines: list[str], separator: str, source: str) -> tuple[int, Sequence[Row]]:
    """The number of lines above the header, and the rows from it on."""
    if separator == aligned.SPACE:
        place = aligned.header_line(lines)
        return place, list(map(aligned.fields_of, lines[place:]))
    starts, rows = zip(*_records(lines, separator, False), strict=True)
    if not any(any(trimmed(row)) for row in rows):
        raise FileError(f"{source} is empty. It needs a header row and some rows of data.")
    place = find_header(rows)
    return starts[place], rows[place:]


def _require_text(opening: list[str], options: ReadOptions, source: str) -> None:
    if not any(line.strip(f"{_SEPARATORS} \r\n") for line in opening):
        where = f" from line {options.header} on" if options.header else ""
        raise FileError(f"{source} is empty{where}. It needs a header row and some rows of data.")


def find_layout(opening: list[str], options: ReadOptions, source: str, above: int = 0) -> Layout:
    """`opening` has `above` lines before it, and starts at the header if the options say where."""
    _require_text(opening, options, source)
    separator, skipped = _separator(opening, options), above
    lines = ["\n", *opening[1:]] if _DECLARED.fullmatch(opening[0]) else opening
    if not options.header:
        place, rows = _header_line(lines, separator, source)
        skipped += place
        if not options.names:
            require_names(rows, skipped + 1, "line", source)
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
    if layout.separator == aligned.SPACE:
        return aligned.spaced_cells(text)
    if layout.is_plain:
        try:
            return pl.read_csv(
                text.encode(), separator=layout.separator, has_header=False, infer_schema=False
            )
        except pl.exceptions.PolarsError:
            pass
    return _uneven_grid(text, layout)


def _decode(raw: bytes, encoding: str | None, source: str) -> str:
    from charset_normalizer import from_bytes

    allowed = ["utf_8", "utf_16", "cp1252"]
    match: object = None
    if encoding:
        allowed = [encoding]
        with contextlib.suppress(LookupError, UnicodeError):
            match = raw.decode(encoding)
    else:
        found = from_bytes(
            raw, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False
        )
        # The library's own ranking takes some short UTF-8 files for Windows-1252.
        match = min(
            found, key=lambda guess: "utf_8" not in guess.could_be_from_charset, default=None
        )
    if match is None:
        raise FileError(
            f"{source} is not text in {' or '.join(allowed)}. Save it as a UTF-8 CSV file, "
            f"or name its encoding, as in {with_option('encoding', 'cp1251')}."
        )
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _offset(text: str, line: int) -> int:
    return sum(map(len, islice(_lines(text), line)))


def _blocks(text: str, separator: str) -> list[Block]:
    """The runs of lines between blank ones."""
    gaps = [gap.span() for gap in islice(_BLANK_LINES.finditer(text), MOST_BLOCKS)]
    if len(gaps) in (0, MOST_BLOCKS):
        return []
    blocks, line, quotes, start = list[Block](), 0, 0, 0
    for stop, after in [*gaps, (len(text), len(text))]:
        lines = list(islice(_lines(text[start:stop]), BLOCK_ROWS))
        if lines and quotes % 2 == 0:  # or else the blank line was inside a cell
            if separator == aligned.SPACE:
                rows: Iterable[Row] = filter(None, map(aligned.fields_of, lines))
            else:
                rows = (row for _, row in _records(lines, separator, False))
            blocks.append((line, list(map(trimmed, rows))))
        line += text.count("\n", start, after)
        quotes += text.count('"', start, after)
        start = after
    return blocks


def read_delimited(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    text = _decode(stream.read(), options.encoding, source)
    above = (options.header or 1) - 1
    _require_text(opening := opening_lines(islice(_lines(text), above, None)), options, source)
    options = replace(options, separator=(separator := _separator(opening, options)))
    try:
        section = chosen_section(_blocks(text, separator), options, source)
        above = section.start
        if section.stop is not None:
            text = text[: _offset(text, section.stop)]
        opening = opening_lines(islice(_lines(text), above, None))
        layout = find_layout(opening, options, source, above)
        above = layout.skipped
        grid = split_cells(text[_offset(text, above) :], layout)
    except BadLineError as error:
        place, fault = error.args
        raise FileError(
            f"Cannot read {source} as a table: line {above + place + 1:,} {fault}. Put quotes "
            f"around values that contain the separator; or name it, as in "
            f"{with_option('separator', ';')}; or give the line of the names, as in "
            f"{with_option('header', 3)}."
        ) from error
    quoted = grid if '"' in text else grid[:, :1]
    contents = table_in(grid, lines_of(quoted, above + 1), options)
    if section.remark:
        contents.remarks.append(section.remark)
    return interpret_cells(contents, options, layout.separator)
