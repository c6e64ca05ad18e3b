"""The rows at the top of a table: its names, in one level or several, and what describes them."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from betahat.core.errors import FileError, abbreviate, counted
from betahat.data.names import joined_levels
from betahat.data.reader.details import first_dated_row, heads_times, is_detail
from betahat.data.reader.layout import Row, Shape, is_comment, is_value, is_word
from betahat.data.text.missing import MISSING_SPELLINGS

_MOST_EXTRA_ROWS = 3
_SURVEY_MARK = re.compile(r"\{\W*ImportId|(Open-Ended )?Response$")  # Qualtrics; SurveyMonkey


@dataclass(frozen=True)
class Header:
    names: list[str]
    height: int  # the rows of the grid that are not data
    remark: str = ""


def clean_names(header: Sequence[str | None]) -> list[str]:
    names = [unicodedata.normalize("NFC", name or "").strip() for name in header]
    return [re.sub(r"^#+\s*(?=[^\W\d]\w*$)", "", names[0]), *names[1:]]


def _has_repeats(names: Row) -> bool:
    return any(name and count > 1 for name, count in Counter(names).items())


def _is_from_survey(row: Row) -> bool:
    return any(map(_SURVEY_MARK.match, row)) and not any(map(is_value, row))


def _is_rule(row: Row) -> bool:
    """The dashes below the names, as in Markdown and in what databases print."""
    cells = list(filter(None, row))
    is_long = len(cells) > 1 or any(len(cell) > 2 for cell in cells)
    return is_long and all(re.fullmatch(r":?-[-+ ]*:?", cell) for cell in cells)


def _describes(cells: Row) -> bool:
    """Units, questions and the like, where the columns have values."""
    has_unit = any(is_word(cell) or cell in ("%", "$", "€", "£") for cell in cells)
    written = [cell for cell in cells if cell and cell not in MISSING_SPELLINGS]
    is_telling = len(written) > 1 or any(re.search(r"[?)\]]$", cell) for cell in written)
    return has_unit and is_telling and not any(map(is_value, cells))


def _extra_rows(rows: Sequence[Row], shape: Shape) -> int:
    """How many rows between the names and the data say more about the columns."""
    count = 0
    for place, row in enumerate(rows[1:-1][:_MOST_EXTRA_ROWS], 1):
        if _is_from_survey(row) or (count == place - 1 and _describes(shape.over_values(row))):
            count = place
        elif any(map(is_value, shape.over_values(row))):
            break
    return count


def _details(rows: Sequence[Row]) -> list[str]:
    """The first cells of the rows between the names and a column of dates, if they are no data."""
    firsts = [row[0] for row in rows[1:]]
    above = rows[1 : 1 + (first_dated_row(firsts) or 0)]
    labelled = [row[0] for row in above if row[0] or any(map(is_value, row))]
    if labelled and all(is_detail(cell) and is_word(cell) for cell in labelled):
        return firsts[: len(above)]
    return []


def _index_row(rows: Sequence[Row], shape: Shape) -> int | None:
    """Below several levels of names, pandas gives the names of the index a row of their own."""
    for place, row in enumerate(rows[2:-1][:_MOST_EXTRA_ROWS], 2):
        keys = list(itertools.takewhile(is_word, row))
        levels = [level[len(keys) :] for level in rows[1:place]]
        if not keys or any(row[len(keys) :]) or is_comment(row):
            continue
        if not all(map(any, levels)) or not all(levels[-1]):
            continue
        are_words = all(is_word(cell) for level in levels for cell in level if cell)
        is_over_values = shape.valued[:1] == (0,) and not any(
            is_value(cells[0]) for cells in rows[:place]
        )
        # Years may be a level too, below names that they tell apart.
        tells_apart = (
            place == 2 and _has_repeats(_spread(rows[0], rows[1])) and not is_value(rows[1][0])
        )
        if shape.valued and (are_words or is_over_values or tells_apart):
            return place
    return None


def _spread(names: Row, below: Row) -> list[str]:
    """A name over a group of columns is often written above the first of them alone."""
    spread = list(names)
    for place in range(1, len(names)):
        if not names[place] and below[place] and below[place - 1]:
            spread[place] = spread[place - 1]
    return spread


def given_header(rows: Sequence[Row], shape: Shape, names: Sequence[str], width: int) -> Header:
    if len(names) != width:
        raise FileError(
            f"{counted(len(names), 'name')} given for a table of {counted(width, 'column')}. "
            "Give one name for each column."
        )
    return Header(list(names), int(shape.has_words(rows[0])))


def read_header(grid: pl.DataFrame, rows: Sequence[Row], shape: Shape) -> Header:
    """`rows` are the grid's first, cut to the columns that are judged."""

    def level(place: int) -> list[str]:
        return clean_names(grid.row(place))

    names = level(0)
    if len(rows) > 2 and _is_rule(rows[1]):
        return Header(names, 2)
    details = _details(rows)
    place = _index_row(rows, shape)
    if place and len(details) <= place:
        keys = list(itertools.takewhile(bool, level(place)))
        levels = [level(above)[len(keys) :] for above in range(place)]
        columns = zip(*(_spread(cells, levels[-1]) for cells in levels), strict=True)
        return Header([*keys, *joined_levels(list(columns))], place + 1)
    extra = _extra_rows(rows, shape)
    if len(details) == 1 and heads_times(details[0]) and not any(rows[1][1:]):
        return Header([details[0], *names[1:]], 2)  # the name of the index, as pandas writes it
    if len(details) > extra:
        labels = abbreviate(list(filter(None, details)), 4)
        remark = f"The rows between the header and the first date are left out: {labels}."
        return Header(names, 1 + len(details), remark)
    if not extra:
        return Header(names, 1)
    below = level(1)
    counts = Counter(spread := _spread(names, below))
    names = [
        name if name and counts[name] == 1 else "_".join(dict.fromkeys(filter(None, (name, part))))
        for name, part in zip(spread, below, strict=True)
    ]
    if names != level(0) and extra == 1:
        return Header(names, 2)
    examples = [cell[:40] for cell in shape.over_values(rows[1]) if cell] or filter(None, rows[1])
    subject = "The row below the header is" if extra == 1 else f"{extra} rows below the header are"
    remark = f"{subject} left out, as units or descriptions: {abbreviate(list(examples), 4)}."
    return Header(names, 1 + extra, remark)
