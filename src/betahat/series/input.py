"""One series, from whatever form it came in, checked for what the tests need."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError, name_rows
from betahat.data.calendar.finding import time_of
from betahat.data.calendar.timeline import time_text
from betahat.data.convert import is_instance
from betahat.data.frames import FrameKind
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.formula.syntax import quote

_LONGEST_CLOSURE = 10  # in trading days
SeriesOption = Any
"""The values in time order; a pandas series; or a column or expression of `data`, as "diff(gdp)"."""


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    values: FloatArray
    frames: FrameKind = "polars"


def read_series(series: SeriesOption, data: Data, time: Vector, fewest: int) -> Series:
    """Missing values at the ends are trimmed; a hole inside is an error."""
    if isinstance(series, str):
        table = as_table(data)
    elif data is not None:
        raise DataError("With data=, name the series by its column. Or pass the values alone.")
    else:
        name = str(getattr(series, "name", None) or "series")
        is_pandas = is_instance(series, "pandas", "Series")
        table, series = as_table(series.to_frame(name) if is_pandas else {name: series}), name
    return series_in(table, series, time_of(table, time), fewest)


def series_in(table: Table, series: str, time: Vector, fewest: int) -> Series:
    """A column or expression. With no `time`, the rows are consecutive."""
    is_plain = time is None and series in table and table.settled(series).kind == "number"
    if is_plain and np.isfinite(values := table.raw(series).numbers()).all():
        require_usable(series, values, fewest)
        return Series(series, values, table.frames)
    expression = quote(series) if series in table else series
    design = unbroken_design(f"{expression} ~ 1", table, time, series)
    require_usable(series, values := design.outcome_less_offset(), fewest)
    return Series(series, values, table.frames)


def series_design(formula: str, data: Data, time: Vector) -> Design:
    """In the order of `time`, or of the time that the table is found to have."""
    table = as_table(data)
    return build_design(formula, table, time=time_of(table, time))


def unbroken_design(
    formula: str, table: Table, time: Vector, name: str = "", *, skips_holidays: bool = False
) -> Design:
    """Its rows are consecutive periods. `name` is what a message calls them.

    With `skips_holidays`, a few trading days may be absent, as when one of two markets is closed.
    """
    design = build_design(formula, table, time=np.arange(table.n_rows) if time is None else time)
    rows, absent = design.selection.positions, np.diff(design.periods()) - 1
    is_traded = design.evaluator.timeline().frequency.unit == "weekdays"
    allowed = _LONGEST_CLOSURE if skips_holidays and is_traded else 0
    if (holes := np.flatnonzero(absent > allowed)).size:
        assert design.roles.time is not None
        after = (
            name_rows(rows[holes[:1]], table.row_names)
            if time is None
            else time_text(design.roles.time, rows[holes[0]])
        )
        raise DataError(
            f"{name or formula} has a gap after {after}. Fill it, or pass the longest unbroken"
            " stretch; arima() allows gaps."
        )
    return design


def is_constant(values: FloatArray, size: float = 0.0) -> bool:
    """Up to the rounding of numbers of the given size, or of their own."""
    low, high = values.min(), values.max()
    return bool(high - low <= 1e-13 * max(size, high, -low))


def require_usable(name: str, values: FloatArray, fewest: int) -> None:
    if values.size < fewest:
        raise DataError(
            f"{name} has {values.size:,} values, and this needs {fewest:,} or more. Use a longer"
            " series, or fewer lags."
        )
    if is_constant(values):
        raise DataError(
            f"{name} is a constant series, so there is nothing to test or model. Check the column."
        )
