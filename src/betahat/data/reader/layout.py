"""Where the table starts, judged from a file's first rows alone."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from betahat.core.errors import FileError
from betahat.data.reader.cells import MISSING_SPELLINGS
from betahat.data.reader.options import with_option

Row = Sequence[str]
OPENING_ROWS = 100
JUDGED_COLUMNS = 50  # more would slow a wide file down and tell nothing new
_SIGNS = "$€£¥ \xa0\u202f"
_VALUE = re.compile(
    rf"[-+\u2212({_SIGNS}]*[.,]?\d[-+\d.,'/:TZQMeE \xa0\u202f]*[%){_SIGNS}]*"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d+|[A-Z][a-z]{2,8} \d\d?, \d{4}"
)
_LETTER = re.compile(r"[^\W\d_]")
_LONGEST_PREAMBLE = 30  # rows that may themselves look like a table


@functools.lru_cache(maxsize=8_192)  # several steps judge the same opening cells
def is_value(cell: str) -> bool:
    """Whether it looks like a number or a date, in any style."""
    return _VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return bool(_LETTER.search(cell)) and cell not in MISSING_SPELLINGS and not is_value(cell)


def _has_more_values_than_words(cells: Sequence[str]) -> bool:
    others = list(itertools.filterfalse(is_value, cells))
    return len(others) < len(cells) and len(cells) - len(others) > sum(map(is_word, others))


def is_comment(row: Row) -> bool:
    """Not a row that starts with a label such as #1, or with #N/A."""
    if not row or not row[0].startswith("#"):
        return False
    return bool(re.match(r"#+(\s|$)" if any(row[1:]) else r"#(?!N/?A$)", row[0]))


def trimmed(row: Row) -> list[str]:
    return [cell.strip() for cell in row[:JUDGED_COLUMNS]]


@dataclass(frozen=True)
class Shape:
    """What the rows of data look like."""

    filled: int  # the commonest number of filled cells
    valued: tuple[int, ...]  # the columns of numbers or dates

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Shape":
        rows = [row for row in rows if any(row) and not is_comment(row)]
        rows = [row for row in rows if any(map(is_value, row))] or rows
        counts = Counter(sum(map(bool, row)) for row in rows)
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
    """The position of the row of names: the first full one, unless that is a title or a detail."""
    rows = [trimmed(row) for row in opening]
    shape = Shape.of(rows)
    filled = [place for place, row in enumerate(rows) if any(row)]
    plain = [place for place in filled if not is_comment(rows[place])] or filled

    first = next((place for place in plain if shape.is_filled_by(rows[place])), plain[0])
    above = max((place for place in filled if place < first), default=first)
    if any(map(is_value, rows[first])) and not shape.has_words(rows[first]):
        # That was data. The header is "# x,y", as NumPy writes it, or leaves some names out.
        is_partial = above == first - 1 and any(rows[above][1:]) and shape.has_words(rows[above])
        if is_partial or shape.is_named_by(rows[above]):
            return above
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
    return first


def require_names(row: Row, line: int, source: str) -> None:
    """A file without a header would lose its first row to the names."""
    cells = [cell for cell in trimmed(row) if cell]
    if all(map(is_value, cells)) and not all(map(str.isdecimal, cells)):
        raise FileError(
            f"{source} has no column names: line {line} holds {cells[0]!r} and other values. Add "
            f"a line of names, or if these are the names, use {with_option('header', line)}."
        )
