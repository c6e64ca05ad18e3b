"""Where the table starts, judged from a file's first rows alone."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from betahat.core.errors import FileError
from betahat.data.read_advice import with_option
from betahat.data.reader.details import first_dated_row, heads_times
from betahat.data.text.missing import MISSING_SPELLINGS
from betahat.data.text.numerals import FLAG

Row = Sequence[str]
OPENING_ROWS = 100
JUDGED_COLUMNS = 50  # more would slow a wide file down and tell nothing new
_SIGNS = "$€£¥ \xa0\u202f"
_VALUE = re.compile(
    rf"[-+\u2212({_SIGNS}]*[.,]?\d[-+\d.,'/:TZQMeE \xa0\u202f]*[%){_SIGNS}]*"
    rf"(?:{FLAG})?"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d+|[A-Z][a-z]{2,8} \d\d?, \d{4}"
)
_LETTER = re.compile(r"[^\W\d_]")
_PERIOD = re.compile(r"(1[89]|2[01])\d\d($|[-/.QM]?\d\d?([-/.]?\d\d?)?$)|\d\d?[-/.]\d\d?[-/.]\d+$")
_MOST_EXAMPLES = 20
_LONGEST_PREAMBLE = 30  # rows that may themselves look like a table


class BadLineError(Exception):
    """Its position from 0, and what is wrong with it."""


@functools.lru_cache(maxsize=8_192)  # several steps judge the same opening cells
def is_value(cell: str) -> bool:
    """Whether it looks like a number or a date, in any style."""
    return _VALUE.fullmatch(cell) is not None


@functools.lru_cache(maxsize=8_192)
def is_word(cell: str) -> bool:
    return bool(_LETTER.search(cell)) and cell not in MISSING_SPELLINGS and not is_value(cell)


def _has_more_values_than_words(cells: Sequence[str]) -> bool:
    others = list(itertools.filterfalse(is_value, cells))
    return len(others) < len(cells) and len(cells) - len(others) > sum(map(is_word, others))


def count_values(row: Row) -> int:
    return sum(is_value(cell) or cell in MISSING_SPELLINGS for cell in row)


def first_data_row(rows: Sequence[Row]) -> int | None:
    """Where the run of rows with the usual number of values starts, whichever cells hold them."""
    values = list(map(count_values, rows))
    if not (counts := Counter(filter(None, values))):
        return None
    usual = max(counts, key=lambda count: (counts[count], count))
    places = [place for place, count in enumerate(values) if count == usual]
    first = next((place for place in places if min(values[place : place + 3]) >= usual), places[0])
    data = (
        row for row, count in zip(rows[first:], values[first:], strict=True) if 2 * count > usual
    )
    most_words = max(sum(map(is_word, row)) for row in data)
    while first and values[first - 1] and sum(map(is_word, rows[first - 1])) <= most_words:
        first -= 1
    return first


def is_comment(row: Row) -> bool:
    """Not a row that starts with a label such as #1, or with #N/A."""
    if not row or not row[0].startswith("#"):
        return False
    return bool(re.match(r"#+(\s|$)" if any(row[1:]) else r"#(?!N/?A$)", row[0]))


def trimmed(row: Row) -> list[str]:
    return list(map(str.strip, row[:JUDGED_COLUMNS]))


@dataclass(frozen=True)
class Shape:
    """What the rows of data look like."""

    filled: int  # the commonest number of filled cells
    valued: tuple[int, ...]  # the columns of numbers or dates

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Shape":
        rows = [row for row in rows if any(row) and not is_comment(row)]
        rows = [row for row in rows if any(map(is_value, row))] or rows
        counts = Counter(len(row) - row.count("") for row in rows)
        columns = enumerate(itertools.zip_longest(*rows, fillvalue=""))
        return cls(
            max(counts, key=lambda filled: (counts[filled], filled), default=0),
            tuple(place for place, cells in columns if _has_more_values_than_words(cells)),
        )

    def over_values(self, row: Row) -> list[str]:
        """The row's cells in the columns of values."""
        return [row[place] if place < len(row) else "" for place in self.valued]

    def has_words(self, row: Row) -> bool:
        return any(map(is_word, self.over_values(row)))

    def is_filled_by(self, row: Row) -> bool:
        """R and pandas leave the index without a name, and R may leave out its field too."""
        count = sum(map(bool, row))
        if count != self.filled - 1:
            return count >= self.filled
        return not row[0] or (count > 1 and all(is_word(cell) and " " not in cell for cell in row))

    def is_named_by(self, row: Row) -> bool:
        cells = self.over_values(row)
        if self.valued[:1] == (0,) and not cells[0]:  # an index needs no name
            cells = cells[1:]
        return bool(cells) and all(map(is_word, cells))


def find_header(opening: Sequence[Row]) -> int:
    """The position of the row of names."""
    rows = [trimmed(row) for row in opening]
    shape = Shape.of(rows)
    place = _first_full_row(opening, rows, shape)
    # Below a block of details, a row that starts with "Date" has the names after all.
    last = (first_dated_row([row[0] if row else "" for row in rows]) or 0) - 1
    is_among_details = bool(rows[place][0]) and any(map(any, rows[:place]))
    is_below_details = last > place + 1 or (last > place and is_among_details)
    if is_below_details and heads_times(rows[last][0] if rows[last] else ""):
        is_headed = heads_times(rows[place][0]) and not rows[place][0].endswith(":")
        dated = Shape.of(rows[last + 1 :])
        if not is_headed and dated.is_named_by(rows[last]) and all(rows[last][: dated.filled]):
            return last
    return place


def _first_full_row(opening: Sequence[Row], rows: Sequence[Row], shape: Shape) -> int:
    """Unless that is a title or a detail. `rows` are those of the `opening`, trimmed."""
    filled = [place for place, row in enumerate(rows) if any(row)]
    plain = [place for place in filled if not is_comment(rows[place])] or filled

    first = next((place for place in plain if shape.is_filled_by(rows[place])), plain[0])
    above = max((place for place in filled if place < first), default=first)
    if any(map(is_value, rows[first])) and not shape.has_words(rows[first]):
        # That was data. The header is "# x,y", as NumPy writes it, or leaves some names out.
        is_partial = above == first - 1 and any(rows[above][1:]) and shape.has_words(rows[above])
        if is_partial or shape.is_named_by(rows[above]):
            return _top_level(rows, above)
        for place in reversed(range(first)):
            row = rows[place]
            if is_comment(row) and shape.is_named_by(row) and sum(map(bool, row)) >= shape.filled:
                return place
    for place in plain[plain.index(first) + 1 :][:_LONGEST_PREAMBLE]:
        if not (shape.is_filled_by(rows[place]) and shape.is_named_by(rows[place])):
            continue
        before = [rows[p] for p in plain if first <= p < place]
        after = [rows[p] for p in plain if p > place]
        data = [row for row in before if not shape.has_words(row)]
        if shape.is_named_by(rows[first]):
            is_set_apart = not any(rows[place - 1]) and len(before) < len(after)
            is_prose = all(cell[:1] == " " for cell in opening[first][1:]) and not any(
                cell[:1] == " " for cell in opening[place]
            )
            is_preamble = (is_set_apart or is_prose) and len(data) < 2
        else:
            is_preamble = len(data) < 3 and len(before) < len(after)
        if is_preamble and rows[place] != rows[first]:
            first = place
    return _top_level(rows, first)


def _top_level(rows: Sequence[Row], place: int) -> int:
    """The row above, if it has the names that this one lacks, or groups the ones that it repeats."""
    if not place or is_comment(above := rows[place - 1]) or len(above) != len(rows[place]):
        return place
    names = [name for name in rows[place] if name]
    lacking = [top for top, name in zip(above[1:], rows[place][1:], strict=True) if not name]
    is_incomplete = len(set(names)) < len(names) or any(lacking)
    return place - 1 if is_incomplete and sum(map(bool, above[1:])) > 1 else place


def _could_be_names(values: Row, below: Row) -> bool:
    """Periods over other values, or a scale such as 0, 1, 2."""
    if all(map(_PERIOD.match, values)) and not all(map(_PERIOD.match, below)):
        return True
    if len(values) < 2 or not all(map(str.isdecimal, values)):
        return False
    steps = {int(after) - int(before) for before, after in itertools.pairwise(values)}
    return len(steps) == 1 and min(steps) > 0 and (len(values) > 2 or values[0] == "0")


def _is_labelled_data(row: Row, values: Row, others: Sequence[Row]) -> bool:
    """Its labels come again below, or it has fractions that are not a scale such as 0.5, 1, 2."""
    below = {cell for other in others for cell in other}
    if any(cell in below for cell in row if is_word(cell)):
        return True
    is_scale = len(values) > 2 and list(values) == sorted(set(values), key=lambda v: (len(v), v))
    return any("." in cell for cell in values) and not is_scale


def require_names(rows: Sequence[Row], line: int, word: str, source: str) -> None:
    """A file without a header would lose its first row to the names. `rows` start at that row."""
    if not any(map(is_value, first := trimmed(rows[0]))):
        return
    others = list(map(trimmed, rows[1:]))
    shape, cells = Shape.of(others), [cell for cell in first if cell]
    values = cells if all(map(is_value, cells)) else list(filter(None, shape.over_values(first)))
    if not values or not all(map(is_value, values)):
        return
    if len(values) < len(cells) and not _is_labelled_data(first, values, others):
        return
    if not _could_be_names(values, shape.over_values(others[0]) if others else [""]):
        example = [f"x{place + 1}" for place in range(len(rows[0]))]
        names = ",".join(example if len(example) <= _MOST_EXAMPLES else [*example[:2], "..."])
        raise FileError(
            f"{source} has no column names: {word} {line} holds {values[0]!r} and other data. Give "
            f"them, as in {with_option('names', names)}; or if these are the names, use "
            f"{with_option('header', line)}."
        )
