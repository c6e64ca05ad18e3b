"""Which column is a table's time, and the dates or numbers that it holds."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.core.rows import naming_rows
from betahat.core.warning import warn
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.labels import dates_of_labels
from betahat.data.calendar.numbered import dates_of_numbers, may_spell_periods
from betahat.data.calendar.spacing import BREAK
from betahat.data.calendar.timeline import Timeline, dated_rows, number_series
from betahat.data.column import Column
from betahat.data.names import is_unnamed
from betahat.data.table import Table
from betahat.data.text.interpret import interpret_text

_YEAR_NAMES = ("year", "yr", "fyear")
_COUNTER_NAMES = (*_YEAR_NAMES, "date", "period", "time", "t")
_PERIOD_NAMES = (*_COUNTER_NAMES, "month", "quarter", "week", "day")


def as_time(column: Column, name: str, like: Frequency | None = None) -> Column:
    """As dates if it spells periods in any way, and else as numbers."""
    if column.is_labelled:
        column = dates_of_labels(column, like) or interpret_text(column, name)
    if column.is_labelled:
        raise DataError(
            f"{option('time')} needs dates or numbers, but gets labels such as {column.levels[0]!r}, whose "
            "order is unknown. Write them as 2024-03-31, 2024-03 or 2024Q1, or number the periods."
        )
    return column if column.kind == "date" else dates_of_numbers(column, like) or column


def time_column(table: Table, time: Any, like: Frequency | None = None) -> Column:
    """`time` is a name or a vector. `like` is its frequency, which a few rows may not show."""
    name = time if isinstance(time, str) else "time"
    column = table.settled(time) if isinstance(time, str) else table.aligned(time, name)
    if isinstance(time, str) and time in table.notes and not column.is_labelled:
        warn(table.notes[time])
    with naming_rows(table.row_names):
        return as_time(column, name, like)


def spelt_periods(column: Column) -> Column | None:
    """The dates that numbers spell, if they also fill their span as no measurement would."""
    if not may_spell_periods(column.values) or (found := dates_of_numbers(column)) is None:
        return None
    try:
        periods = np.unique(number_series(found.take(np.flatnonzero(~found.missing())))[0])
    except DataError:
        return None
    return found if periods.size >= max(5, 0.6 * periods[-1]) else None


def _dates_in(table: Table, name: str) -> Column | None:
    is_named_so = name.lower() in _PERIOD_NAMES or is_unnamed(name)
    try:
        column = table.raw(name)
        if column.kind == "number":
            return dates_of_numbers(column) if is_named_so else spelt_periods(column)
        if column.is_labelled and not any(map(str.isdigit, "".join(column.levels[:1]))):
            return None
        if column.is_labelled and column.levels[0].isdecimal() and not is_named_so:
            return None  # an id
        time = as_time(column, name)
    except DataError:
        if name.lower() == "date":  # the rows' order is no safe stand-in for dates in doubt
            raise
        return None
    return time if time.kind == "date" else None


def _counters(table: Table, names: Iterable[str], unit: Column | None) -> dict[str, Column]:
    """Evenly spaced numbers under a name such as year."""
    found = {}
    for name in names:
        if name.lower() in _COUNTER_NAMES and (column := table.raw(name)).kind == "number":
            try:
                steps = np.diff(Timeline.of(column, unit).keys)
            except DataError:
                if name.lower() in _YEAR_NAMES:
                    _require_oldest_first(name, column)
                continue
            # With many gaps they may be durations, or dates in some unknown code.
            if name.lower() in _YEAR_NAMES or np.mean(steps[steps < BREAK] == 1) >= 0.9:
                found[name] = column
    return found


def _require_oldest_first(name: str, years: Column) -> None:
    changes = np.diff(years.numbers())
    if (changes <= 0).all() and np.count_nonzero(changes) > 1:
        raise OptionError(
            f"The rows run back in time, and {name!r} alone does not order them. Sort them with"
            f" the oldest first, or name a column of periods with {option('time')}."
        )


def _only_one(candidates: dict[str, Column], unit: Column | None) -> str | None:
    """Columns that order the rows alike are one time, and one that repeats is the last resort."""
    if len(candidates) < 2:
        return next(iter(candidates), None)
    orders = {}
    for name, column in candidates.items():
        try:
            orders[name] = dated_rows(column, unit)
        except DataError:
            continue
    if orders:
        first, *others = orders
        if all(np.array_equal(orders[first], orders[other]) for other in others):
            return first
    raise OptionError(
        f"The data has several date columns ({abbreviate(list(orders or candidates))}). Name one"
        f" with {option('time')}."
    )


def _varies(time: Column) -> bool:
    present = time.values[~time.missing()]
    return bool((present != present[:1]).any())


def time_of(table: Table, time: Any, unit: Any = None) -> Any:
    """`time` if it is given; else the name of the table's time index or only time column, if any."""
    if time is not None:
        return time
    if unit is not None:
        unit = table.settled(unit) if isinstance(unit, str) else table.aligned(unit, "unit")
    table.load(table.names)
    for names in (table.index_names, table.names):
        dated = {
            name: column
            for name in names
            if (column := _dates_in(table, name)) is not None and _varies(column)
        }
        if dated:
            return _only_one(dated, unit)
    return _only_one(_counters(table, (*table.index_names, *table.names), unit), unit)
