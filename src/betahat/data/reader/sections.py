"""Several tables in one file or sheet, one below the other."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from betahat.core.errors import OptionError, abbreviate, counted
from betahat.data.read_advice import with_option
from betahat.data.reader.layout import Row, count_values, first_data_row, is_comment, is_word
from betahat.data.reader.options import ReadOptions

BLOCK_ROWS = 20  # of each run of lines between blank ones, enough to judge it by
MOST_BLOCKS = 1_000  # more blank lines than that are spacing
_FEWEST_ROWS = 3  # of a first table; less is a note above it
Block = tuple[int, Sequence[Row]]
"""The position of its first line, and its first rows."""


@dataclass(frozen=True)
class Section:
    start: int  # of its lines, from 0
    stop: int | None
    remark: str = ""


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell]


def _is_header(row: Row, data: Sequence[Row]) -> bool:
    """Not the label of a group of rows, nor a row that has words for its missing values."""
    names, width = _filled(row), min(len(_filled(cells)) for cells in data)
    return (
        len(names) >= width - 1
        and (len(names) > 1 or not row[0])
        and (len(names) <= 2 or len(set(names[1:])) > 1)
        and sum(map(is_word, row)) > max(sum(map(is_word, cells)) for cells in data)
    )


def _are_details(data: Sequence[Row], next_header: Row) -> bool:
    """Such as "Latitude, 52.5", above a wider table."""
    are_pairs = all(len(_filled(row)) <= 2 and is_word(row[0]) for row in data)
    return are_pairs and len(_filled(next_header)) > 2


def _starts(blocks: Sequence[Block]) -> dict[int, str]:
    """The tables after the first, with their titles."""
    starts: dict[int, str] = {}
    earlier: Sequence[Row] = ()
    header: Row = ()
    title = ""
    for start, block in blocks:
        rows = [row for row in block if not is_comment(row)]
        first = first_data_row(rows)
        data = list(itertools.takewhile(count_values, rows[first:])) if first is not None else []
        if not first and len(data) < _FEWEST_ROWS:
            title = " ".join(_filled(block[0])) if block else ""
            continue
        above = rows[first - 1] if first else ()
        is_headed = bool(above) and (above == header or _is_header(above, data))
        if is_headed and earlier and (starts or not _are_details(earlier, above)):
            starts[start] = title if first == 1 else " ".join(_filled(rows[0]))
        if len(data) >= _FEWEST_ROWS and len({len(row) for row in data[:_FEWEST_ROWS]}) == 1:
            earlier, header = data, above or header
        title = ""
    return starts


def chosen_section(blocks: Sequence[Block], options: ReadOptions, source: str) -> Section:
    """The first table, unless the options name another or the line of its header."""
    later = _starts(blocks) if 1 < len(blocks) <= MOST_BLOCKS else {}
    starts, stops = [0, *later], [*later, None]
    if options.header:
        return Section(options.header - 1, next((s for s in later if s >= options.header), None))
    if options.table and options.table > len(starts):
        raise OptionError(
            f"{source} holds {counted(len(starts), 'table')}, so there is no table "
            f"{options.table}. Choose an earlier one."
        )
    if options.table or not later:
        return Section(starts[(options.table or 1) - 1], stops[(options.table or 1) - 1])
    titles = [title or f"from line {start + 1}" for start, title in later.items()]
    return Section(
        0,
        stops[0],
        f"{source} holds {len(starts)} tables, and the first was read. After it: "
        f"{abbreviate(titles, 12)}. For the second, use {with_option('table', 2)}.",
    )
