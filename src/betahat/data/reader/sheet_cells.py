"""A sheet's cells as text from which their own values can be told, whatever stands beside them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from betahat.core.arrays import IntArray
from betahat.data.reader.typed_numbers import may_be_misread, without_points

_DURATION = r"^(1899|190[0-7])-\d\d-\d\d \d|^PT?\d"  # they arrive as dates near the epoch
_LONGEST_DURATION = 4 * 365  # days


@dataclass
class Cells:
    grid: pl.DataFrame
    durations: set[str] = field(default_factory=set)  # the text of the cells that were such
    respelt: dict[str, str] = field(default_factory=dict)  # numbers, with their usual text


def sheet_cells(load: Callable[[str], pl.DataFrame]) -> Cells:
    """`load` gives the sheet in one type, with null for the cells that cannot have it."""
    cells, columns = Cells(load("string")), []
    for place, (text, exact) in enumerate(zip(cells.grid, load("float"), strict=True)):
        # fastexcel's text rounds numbers to nine places.
        is_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
        is_rounded &= ~text.is_in(["true", "false"]).fill_null(False)
        text = exact.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
        if text.str.contains(_DURATION).any():
            days = load("duration")[:, place].dt.total_milliseconds() / 86_400_000
            if (days.abs() < _LONGEST_DURATION).all():
                text = days.cast(pl.String).zip_with(days.is_not_null(), text).alias(text.name)
                cells.durations.update(days.drop_nulls().cast(pl.String))
        if may_be_misread(text):
            is_number = load("boolean")[:, place].is_not_null()  # text has no truth value
            text, usual = without_points(text, is_number)
            cells.respelt |= usual
        columns.append(text)
    cells.grid = pl.DataFrame(columns)
    return cells


def filled_down(grid: pl.DataFrame, merges: Iterable[tuple[int, range]]) -> pl.DataFrame:
    """A merged cell's value holds for each of its rows."""
    sources: dict[int, IntArray] = {}
    for place, rows in merges:
        if 0 <= place < grid.width and rows.start < grid.height:
            if place not in sources:
                sources[place] = np.arange(grid.height)
            sources[place][rows.start : rows.stop] = rows.start
    return grid.with_columns(grid[:, place].gather(rows) for place, rows in sources.items())
