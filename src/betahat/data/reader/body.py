"""From a grid of cells that starts at the header, to named columns that hold only data."""

import re
from collections.abc import Sequence

import polars as pl

from betahat.core.arrays import IntArray
from betahat.data.read_advice import with_option
from betahat.data.reader.cells import matching, tidied
from betahat.data.reader.contents import Contents, lines_of
from betahat.data.reader.headers import given_header, read_header
from betahat.data.reader.layout import (
    JUDGED_COLUMNS,
    OPENING_ROWS,
    Row,
    Shape,
    is_comment,
    is_value,
    is_word,
    trimmed,
)
from betahat.data.reader.options import ReadOptions
from betahat.data.text.missing import MISSING_SPELLINGS

_CREDIT = re.compile(r"(?i)#+ |©|(data )?(sources?|notes?):|copyright |\(?\d+ (rows?|records?)\b")
_JOINED_KEYS = re.compile(r"(\w+(?:,\w+)*)\\\w+")  # unit,geo\TIME_PERIOD
_MAYBE_FOOTNOTE = re.compile(
    r"(?i)[#*†]|.*:( |$)|(generated|exported|downloaded|printed|created|last updated|end of)\b"
)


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
            numbered = name
            if len(namesakes) > 1:
                while (numbered := f"{numbered}.{count}") in kept:
                    pass
                repeats.setdefault(name, {})[numbered] = place + 1
            columns[place] = column.alias(numbered)
    return Contents(pl.DataFrame([columns[place] for place in sorted(columns)]), repeats=repeats)


def rows_of(grid: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in grid[:, :JUDGED_COLUMNS].rows()]


def table_in(
    grid: pl.DataFrame, lines: IntArray | None = None, options: ReadOptions | None = None
) -> Contents:
    """`lines` are those of the grid's rows in the file."""
    body = Contents(grid.select(tidied(pl.all())), lines_of(grid, 1) if lines is None else lines)
    opening = list(map(trimmed, rows_of(body.frame.head(OPENING_ROWS + 1))))
    shape = Shape.of(opening[1:])
    if options and options.names:
        header = given_header(opening, shape, options.names, grid.width)
    else:
        header = read_header(grid, opening, shape)
    names_row = body.frame.row(0)
    if header.remark:
        body.remarks.append(header.remark)
    body.keep(slice(header.height, None))
    body.drop(_comments(body.frame))
    if header.height and shape.has_words(opening[0]):
        _drop_repeated_header(body, names_row)
    _drop_footer(body, shape)
    _drop_blanks(body, is_lone_series=sum(map(bool, header.names)) < 2)
    contents = with_names(body.frame, header.names)
    contents.lines, contents.remarks = body.lines, body.remarks
    _split_keys(contents)
    return contents


def _comments(body: pl.DataFrame) -> list[int]:
    n_marked = len(matching(body.to_series(), "^#"))
    if not n_marked or n_marked > max(body.height / 2, 1):  # so many are labels
        return []
    marked = body.to_series().str.starts_with("#").arg_true()
    rows = zip(marked, rows_of(body[marked]), strict=True)
    return [place for place, row in rows if is_comment(row) and not any(map(is_value, row))]


def _drop_repeated_header(body: Contents, names: Sequence[str | None]) -> None:
    """As where files were joined end to end, or at the top of each printed page."""
    named = [place for place, name in enumerate(names) if name]
    if len(named) < 2:
        return
    places = (body.frame[:, named[-1]] == names[named[-1]]).arg_true()
    rows = zip(places, body.frame[places].iter_rows(), strict=True)
    repeats = [place for place, row in rows if row == names]
    titled = [place for place in repeats if place and _is_title(body.frame.row(place - 1))]
    if titled and body.lines is not None:
        body.remarks.append(
            f"Another table starts in {body.name_lines(titled[:1])}, and is left out. To read that"
            f" one, use {with_option('header', int(body.lines[titled[0]]))}."
        )
        body.keep(slice(titled[0] - 1))
        repeats = repeats[: repeats.index(titled[0])]
    if repeats:
        body.remarks.append(
            f"The header comes again in {body.name_lines(repeats)}, and is left out there."
        )
        body.drop(repeats)


def _is_title(row: Sequence[str | None]) -> bool:
    return is_word(row[0] or "") and not any(row[1:])


def _drop_blanks(body: Contents, is_lone_series: bool) -> None:
    """In a lone series, a blank line is a missing value."""
    if all(column.has_nulls() for column in body.frame):
        is_filled = body.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        body.keep(slice(is_filled.arg_max(), None) if is_lone_series else is_filled)


def _split_keys(contents: Contents) -> None:
    """Eurostat packs a row's keys into its first cell."""
    frame = contents.frame
    if frame.is_empty() or not (joined := _JOINED_KEYS.fullmatch(frame.columns[0])):
        return
    names, keys, others = joined[1].split(","), frame[:, 0], frame[:, 1:]
    is_even = (keys.str.count_matches(",") == len(names) - 1).all()
    if is_even and len({*names, *others.columns}) == len(names) + others.width:
        parts = keys.str.split_exact(",", len(names) - 1).struct.rename_fields(names)
        contents.frame = parts.struct.unnest().hstack(others)


def _is_remark(row: Row, shape: Shape, follows_blank: bool) -> bool:
    place, text = next((place, cell) for place, cell in enumerate(row) if cell)
    if is_value(text) or len(text) < 3 or text in MISSING_SPELLINGS:
        return False
    has_values = any(map(is_value, shape.over_values(row)))
    is_short = sum(map(bool, row)) < shape.filled
    if text == "```":  # the end of a table that was copied from Markdown
        return is_short
    if place in shape.valued:
        is_marked = _CREDIT.match(text) or (_MAYBE_FOOTNOTE.match(text) and " " in text)
        return bool(is_marked or text[-1] == ":" or (not has_values and (is_short or " " in text)))
    # Among labels, "Alien: Covenant" with a number beside it is data.
    is_likely = follows_blank or _MAYBE_FOOTNOTE.match(text)
    return is_short and bool(_CREDIT.match(text) or (is_likely and not has_values))


def _drop_footer(body: Contents, shape: Shape) -> None:
    """A footer starts with a remark, and no row of data follows it."""
    last = rows_of(body.frame.tail(OPENING_ROWS))
    start = len(last)
    for place, row in reversed(list(enumerate(last))):
        if not any(row):
            if start == place + 1:
                start = place
        elif _is_remark(row, shape, place > 0 and not any(last[place - 1])):
            start = place
        elif any(map(is_value, shape.over_values(row))) or sum(map(bool, row)) >= shape.filled:
            break
    body.keep(slice(body.frame.height - len(last) + start))
    body.remarks += [
        f"The line {' '.join(filter(None, row))!r} below the table is left out as a footer."
        for row in last[start:]
        if any(map(is_value, shape.over_values(row)))
    ]
