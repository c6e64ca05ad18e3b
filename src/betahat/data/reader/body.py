"""From a grid of cells that starts at the header, to named columns that hold only data."""

import re
import unicodedata
from collections.abc import Sequence

import polars as pl

from betahat.core.errors import abbreviate
from betahat.data.reader.cells import MISSING_SPELLINGS, matching, tidied
from betahat.data.reader.contents import Contents
from betahat.data.reader.layout import (
    JUDGED_COLUMNS,
    OPENING_ROWS,
    Row,
    Shape,
    is_comment,
    is_value,
    is_word,
)

_CREDIT = re.compile(r"(?i)#+ |©|(data )?(sources?|notes?):|copyright |\(?\d+ (rows?|records?)\b")
_MAYBE_FOOTNOTE = re.compile(
    r"(?i)[#*†]|.*:( |$)|(generated|exported|downloaded|printed|created|last updated|end of)\b"
)


def clean_names(header: Sequence[str | None]) -> list[str]:
    names = [unicodedata.normalize("NFC", name or "").strip() for name in header]
    return [re.sub(r"^#+\s+(?=\w+$)", "", names[0]), *names[1:]]


def with_names(frame: pl.DataFrame, names: Sequence[str]) -> Contents:
    """Columns with no name are called as pandas calls them, and those that share one are numbered."""
    kept: dict[str, dict[int, pl.Series]] = {}
    for place, (name, column) in enumerate(zip(names, frame, strict=True)):
        if name or column.null_count() < len(column):
            namesakes = kept.setdefault(name or f"Unnamed: {place}", {})
            if not any(column.equals(other) for other in namesakes.values()):
                namesakes[place] = column
    columns, repeats = {}, dict[str, dict[str, int]]()
    for name, namesakes in kept.items():
        for count, (place, column) in enumerate(namesakes.items(), 1):
            own = name
            if len(namesakes) > 1:
                while (own := f"{own}.{count}") in kept:
                    pass
                repeats.setdefault(name, {})[own] = place + 1
            columns[place] = column.alias(own)
    return Contents(pl.DataFrame([columns[place] for place in sorted(columns)]), repeats=repeats)


def rows_of(grid: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in grid[:, :JUDGED_COLUMNS].rows()]


def table_in(grid: pl.DataFrame) -> Contents:
    names = clean_names(grid.row(0))
    body = grid.slice(1).select(tidied(pl.all()))
    shape = Shape.of(rows_of(body.head(OPENING_ROWS)))
    body, footer = _split_footer(_without_comments(body), shape)
    remarks = [
        f"The line {' '.join(filter(None, row))!r} below the table is left out as a footer."
        for row in footer
        if any(map(is_value, shape.over_values(row)))
    ]
    if all(column.has_nulls() for column in body):
        is_filled = body.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        is_lone_series = sum(map(bool, names)) < 2  # in which a blank line is a missing value
        body = body.slice(is_filled.arg_max() or 0) if is_lone_series else body.filter(is_filled)
    if body.height > 1 and _are_units(units := shape.over_values(rows_of(body.head(1))[0])):
        remarks.append(f"The row below the header is left out, as units: {abbreviate(units)}.")
        body = body.slice(1)
    contents = with_names(body, names)
    contents.remarks += remarks
    return contents


def _are_units(cells: Row) -> bool:
    has_unit = any(is_word(cell) or cell in ("%", "$", "€", "£") for cell in cells)
    written = [cell for cell in cells if cell and cell not in MISSING_SPELLINGS]
    return has_unit and len(written) > 1 and not any(map(is_value, cells))


def _without_comments(body: pl.DataFrame) -> pl.DataFrame:
    if not 0 < len(matching(body.to_series(), "^#")) <= body.height / 2:  # or they are labels
        return body
    marked = body.to_series().str.starts_with("#").arg_true()
    rows = zip(marked, rows_of(body[marked]), strict=True)
    comments = [place for place, row in rows if is_comment(row) and not any(map(is_value, row))]
    return body.filter(~pl.int_range(pl.len()).is_in(comments)) if comments else body


def _is_remark(row: Row, shape: Shape, follows_blank: bool) -> bool:
    place, text = next((place, cell) for place, cell in enumerate(row) if cell)
    if is_value(text) or len(text) < 3 or text in MISSING_SPELLINGS:
        return False
    has_values = any(map(is_value, shape.over_values(row)))
    is_short = sum(map(bool, row)) < shape.filled
    if place in shape.valued:
        is_marked = _CREDIT.match(text) or (_MAYBE_FOOTNOTE.match(text) and " " in text)
        return bool(is_marked or text[-1] == ":" or (not has_values and (is_short or " " in text)))
    # Among labels, "Alien: Covenant" with a number beside it is data.
    is_likely = follows_blank or _MAYBE_FOOTNOTE.match(text)
    return is_short and bool(_CREDIT.match(text) or (is_likely and not has_values))


def _split_footer(body: pl.DataFrame, shape: Shape) -> tuple[pl.DataFrame, list[list[str]]]:
    """A footer starts with a remark, and no row of data follows it."""
    last = rows_of(body.tail(OPENING_ROWS))
    start = len(last)
    for place, row in reversed(list(enumerate(last))):
        if not any(row):
            start -= start == place + 1
        elif _is_remark(row, shape, place > 0 and not any(last[place - 1])):
            start = place
        elif any(map(is_value, shape.over_values(row))) or sum(map(bool, row)) >= shape.filled:
            break
    return body.head(body.height - len(last) + start), last[start:]
