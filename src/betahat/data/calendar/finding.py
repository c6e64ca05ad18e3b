"""Which column is a table's time, and the dates or numbers that it holds."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate
from betahat.core.rows import naming_rows
from betahat.core.warning import warn
from betahat.data.calendar import dates
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.numbered import dates_of_numbers
from betahat.data.calendar.spacing import BREAK
from betahat.data.calendar.spelling import as_time, spelt_periods
from betahat.data.calendar.timeline import Timeline, dated_rows
from betahat.data.calendar.timestamps import dates_of_serials, dates_of_timestamps
from betahat.data.column import Column
from betahat.data.names import YEAR_NAMES, is_unnamed, names_a_time
from betahat.data.table import JOINER, Table

_COUNTER_NAMES = (*YEAR_NAMES, "date", "period", "time", "t")
_PERIOD_NAMES = (*_COUNTER_NAMES, "month", "quarter", "week", "day")
_YEAR_PARTS = (("month", "day"), ("month",), ("quarter",), ("qtr",), ("week",), ("period",))
_DATED = r"(?<!\d)(19|20)\d\d(?!\d)|^\d\d?([-/.])\d\d?\2\d\d$"


def time_column(table: Table, time: Any, like: Frequency | None = None) -> Column:
    """`time` is a name or a vector. `like` is its frequency, which a few rows may not show."""
    name = time if isinstance(time, str) else "time"
    column = table.settled(time) if isinstance(time, str) else table.aligned(time, name)
    if isinstance(time, str) and time in table.notes and not column.is_labelled:
        warn(table.notes[time])
    with naming_rows(table.row_names):
        return as_time(column, name, like)


def _may_be_dated(labels: Column) -> bool:
    return bool(labels.levels) and any(map(str.isdigit, labels.levels[0]))


def _require_no_unread_time(table: Table) -> None:
    """The rows' order is no safe stand-in for times whose spelling is unknown or in doubt."""
    for name in (*table.index_names, *table.names):
        try:
            column = table.raw(name)
        except DataError:
            continue
        if column.is_labelled and _looks_like_times(column, name):
            with naming_rows(table.row_names):
                as_time(column, name)


def _looks_like_times(labels: Column, name: str) -> bool:
    """A label for each row, each with a year or in the shape of a date."""
    if not 2 < len(labels.levels) == np.count_nonzero(labels.values >= 0):
        return False
    sample = labels.levels[:: len(labels.levels) // 200 + 1]
    if names_a_time(name) and all(sum(map(str.isdigit, level)) >= 4 for level in sample):
        return True
    dated = [level for level in sample if re.search(_DATED, level)]
    if len(dated) <= 0.8 * len(sample):
        return False
    if names_a_time(name) or is_unnamed(name):
        return True
    # Ids such as INV-2024-0017 have a year too, and then a long count.
    are_ids = any(len(re.findall(r"\d{3,}", level)) > 1 for level in dated)
    # The names of months come again, unlike the authors in "Smith 1990".
    words = {re.sub(r"[\W\d]", "", level) for level in dated}
    return not are_ids and 2 * len(words) <= len(dated)


def _dates_in(table: Table, name: str) -> Column | None:
    is_named_so = name.lower() in _PERIOD_NAMES or is_unnamed(name)
    try:
        column = table.raw(name)
        if column.kind == "number":
            spelt = dates_of_numbers if is_named_so else spelt_periods
            return dates_of_serials(column, name) or spelt(column)
        if column.is_labelled and not _may_be_dated(column):
            return None
        if column.is_labelled and column.levels[0].isdecimal() and not is_named_so:
            return None  # an id
        time = as_time(column, name)
    except DataError:
        if name.lower() == "date":  # no other column is likelier to be meant
            raise
        return None
    return time if time.kind == "date" else None


def _year_and_part(table: Table, unit: Column | None) -> str | None:
    """A name such as year+month, if those columns together tell the rows apart."""
    names = {name.lower(): name for name in (*table.index_names, *table.names)}
    year = next((names[name] for name in YEAR_NAMES if name in names), None)
    for parts in _YEAR_PARTS:
        if year is None or not all(part in names for part in parts):
            continue
        joined = JOINER.join([year, *(names[part] for part in parts)])
        try:
            if (time := as_time(table.raw(joined), joined)).kind == "date":
                dated_rows(time, unit)
                return None if _has_fiscal_years(time) else joined
        except DataError:
            continue
    return None


def _has_fiscal_years(time: Column) -> bool:
    """Where July to June share a year, rows that are in order seem to leap a year on and back."""
    changes = np.diff(dates.month_of(dates.local_days(time)[~time.missing()]))
    changes = changes[changes != 0]
    for step in (1, -1, 3, -3):
        usual, on, back = (np.count_nonzero(changes == step + leap) for leap in (0, 12, -12))
        if on and back and usual + on + back >= 0.9 * changes.size:
            return True
    return False


def _timestamps(table: Table) -> dict[str, Column]:
    names = filter(names_a_time, (*table.index_names, *table.names))
    found = {}
    for name in names:
        with contextlib.suppress(DataError):  # a column that no model can use
            column = table.raw(name)
            time = dates_of_timestamps(column) if column.kind == "number" else None
            if time is not None and _varies(time):
                found[name] = time
    return found


def _counters(table: Table, names: Iterable[str], unit: Column | None) -> dict[str, Column]:
    """Evenly spaced numbers under a name such as year."""
    found = {}
    for name in names:
        if name.lower() in _COUNTER_NAMES and (column := table.raw(name)).kind == "number":
            try:
                steps = np.diff(Timeline.of(column, unit).keys)
            except DataError:
                if name.lower() in YEAR_NAMES:
                    _require_oldest_first(name, column)
                continue
            # With many gaps they may be durations, or dates in some unknown code.
            if name.lower() in YEAR_NAMES or np.mean(steps[steps < BREAK] == 1) >= 0.9:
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
    found = (
        _year_and_part(table, unit)
        or _only_one(_counters(table, (*table.index_names, *table.names), unit), unit)
        or _only_one(_timestamps(table), unit)
    )
    if found is None:
        _require_no_unread_time(table)
    return found
