"""Times that programs write as one number: Unix times, 2024033114 and spreadsheets' serial dates."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.data.calendar import dates
from betahat.data.calendar.numbered import full_dates
from betahat.data.column import Column
from betahat.data.names import names_a_date

_UNIX_SECONDS = (3e8, 2.5e9)  # 1979 to 2049
# 1973 to 2064. Days since 1960 or 1970, as Stata and R count them, end below this.
_LAST_SERIALS = (27_000, 60_000)
_FIRST_SERIAL = 61  # before March 1900, spreadsheets disagree
_SERIAL_OF_1970 = 25_569
_SECOND = 1_000_000  # microseconds
_HALF_HOUR = 30 * dates.MINUTE


def _dated(column: Column, microseconds: Array) -> Column:
    values = np.full(column.values.size, "NaT", "datetime64[us]")
    values[~column.missing()] = microseconds.astype(np.int64).view("datetime64[us]")
    return Column(values, "date")


def _digits_of_times(numbers: FloatArray) -> Array | None:
    """A date's eight digits, then the hour's two, and perhaps the minute's and the second's."""
    n_parts = {10: 1, 12: 2, 14: 3}.get(len(str(int(numbers.min()))))
    if n_parts is None or numbers.max() >= 1e14 or (numbers % 1).any():
        return None
    day_digits, clock = np.divmod(numbers.astype(np.int64), 100**n_parts)
    clock *= 100 ** (3 - n_parts)
    hours, minutes, seconds = clock // 10_000, clock // 100 % 100, clock % 100
    days = full_dates(day_digits)
    if days is None or hours.max() > 24 or max(minutes.max(), seconds.max()) > 59:
        return None
    return days * dates.DAY + hours * dates.HOUR + minutes * dates.MINUTE + seconds * _SECOND


def _unix_times(numbers: FloatArray) -> Array | None:
    """In seconds or milliseconds. Finer counts have more digits than a float."""
    for per_second in (1, 1_000):
        low, high = (per_second * limit for limit in _UNIX_SECONDS)
        if low <= numbers.min() and numbers.max() <= high:
            return np.rint(numbers * (_SECOND // per_second))
    return None


def _eastern_month_starts(instants: IntArray) -> IntArray | None:
    """A Unix time has no zone, and east of Greenwich a month begins on the eve in UTC."""
    eves, time_of_day = np.divmod(instants, dates.DAY)
    are_midnights = time_of_day.min() >= 11 * dates.HOUR and not (time_of_day % _HALF_HOUR).any()
    are_eves = (eves == dates.last_day_of(dates.month_of(eves))).all()
    is_one_zone = np.ptp(time_of_day) <= dates.HOUR
    return eves + 1 if are_midnights and are_eves and is_one_zone and np.ptp(eves) else None


def dates_of_timestamps(column: Column) -> Column | None:
    """For numbers that are known to be times."""
    numbers = column.numbers()[~column.missing()]
    if not numbers.size or numbers.min() < _UNIX_SECONDS[0] or np.isinf(numbers.max()):
        return None
    if (wall := _digits_of_times(numbers)) is not None:
        return _dated(column, wall)
    if (instants := _unix_times(numbers)) is None:
        return None
    if (firsts := _eastern_month_starts(instants.astype(np.int64))) is not None:
        return _dated(column, firsts * dates.DAY)
    return replace(_dated(column, instants), levels=("UTC",))


def dates_of_serials(column: Column, name: str) -> Column | None:
    """Days since 1899, which is what a spreadsheet's dates become without their format."""
    if not names_a_date(name) or not (numbers := column.numbers()[~column.missing()]).size:
        return None
    if numbers.min() < _FIRST_SERIAL or not _LAST_SERIALS[0] <= numbers.max() <= _LAST_SERIALS[1]:
        return None
    seconds = np.rint((numbers - _SERIAL_OF_1970) * (dates.DAY // _SECOND))
    return _dated(column, seconds * _SECOND)
