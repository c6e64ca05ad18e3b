"""Periods written as numbers, such as 20194, 2019.4, 202252, 1871.01 and 1958.2027, as dates.

Each stands for the first day of its period. Numbers that count on evenly, such as 0, 1, 2 or plain
years, stay numbers.
"""

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.data.calendar import dates
from betahat.data.calendar.frequency import Frequency
from betahat.data.column import Column, rank_values

_FIRST_YEAR, _LAST_YEAR = 1600, 2299
_PER_YEAR = {("months", 1): 12, ("months", 3): 4, ("months", 6): 2, ("weeks", 1): 52}


def periods_per_year(frequency: Frequency | None) -> int:
    """0 unless the periods are of a kind that is numbered within each year."""
    return _PER_YEAR.get((frequency.unit, int(frequency.step)), 0) if frequency else 0


def _are_years(years: Array) -> bool:
    return bool(years.min() >= _FIRST_YEAR and years.max() <= _LAST_YEAR)


def month_starts(years: IntArray, counts: IntArray, per_year: int) -> IntArray | None:
    if counts.min() < 1 or counts.max() > per_year:
        return None
    return dates.first_day_of(dates.january_of(years) + (counts - 1) * (12 // per_year))


def week_starts(years: IntArray, counts: IntArray) -> IntArray | None:
    """ISO weeks. Other systems have a week 0 or other years of 53, and are counted back from the end."""
    if counts.min() < 0 or counts.max() > 53:
        return None
    weeks = dates.first_iso_week_of(years) + counts - 1
    if counts.min() < 1 or (weeks >= dates.first_iso_week_of(years + 1)).any():
        since = years - years.min()
        first, last = np.ones(since.max() + 1, np.int64), np.full(since.max() + 1, 52)
        np.minimum.at(first, since, counts)
        np.maximum.at(last, since, counts)
        places = np.cumsum(last - first + 1)[since] - last[since] + counts
        weeks = places + (weeks - places)[places.argmax()]
    return dates.monday_of(weeks)


def starts_in_years(
    years: IntArray, counts: IntArray, digits: int, per_year: int
) -> IntArray | None:
    """The `counts`-th periods of the `years`. Unless `per_year` is known, the counts must show it."""
    if not _are_years(years):
        return None
    if not per_year:
        crosses_a_year = np.ptp(years) > 0
        if digits == 1:
            if not crosses_a_year or not np.ptp(counts):
                return None
            per_year = 2 if counts.max() == 2 and np.ptp(years) > 1 else 4
        elif counts.max() <= 12:
            per_year = 12
        elif crosses_a_year and counts.max() > 31:
            per_year = 52
        else:
            return None
    return week_starts(years, counts) if per_year == 52 else month_starts(years, counts, per_year)


def full_dates(stamps: IntArray) -> IntArray | None:
    years, months, days = stamps // 10_000, stamps // 100 % 100, stamps % 100
    if not _are_years(years) or (firsts := month_starts(years, months, 12)) is None:
        return None
    found = firsts + days - 1
    return found if (dates.month_of(found) == dates.month_of(firsts)).all() else None


def _are_short_dates(stamps: IntArray) -> bool:
    """Such as 800103, for 3 January 1980: daily, and with the jump of a month's end."""
    gaps, months = np.diff(stamps), stamps // 100 % 100
    return bool(
        stamps.size >= 40
        and np.median(gaps) == 1
        and gaps.max() >= 69
        and 28 <= (stamps % 100).max() <= 31
        and months.max() <= 12
    )


def _with_century(stamps: IntArray) -> IntArray:
    return stamps + np.where(stamps < 500_000, 20_000_000, 19_000_000)


def _ordinal_dates(stamps: IntArray) -> IntArray | None:
    years, days = np.divmod(stamps, 1000)
    if not _are_years(years) or days.min() < 1 or days.max() > 366:
        return None
    return dates.first_day_of(dates.january_of(years)) + days - 1


def _decimal_years(numbers: FloatArray, per_year: int) -> IntArray | None:
    """Years and their fractions, at the start or the middle of each period, and perhaps rounded."""
    if not per_year:
        if numbers.size < 3 or int(numbers[0]) == int(numbers[-1]):
            return None
        gap = np.median(np.diff(numbers))
        per_year = next((count for count in (2, 4, 12) if abs(gap * count - 1) < 0.1), 0)
    if per_year not in (2, 4, 12):
        return None
    places = np.floor(numbers * per_year + 0.15).astype(np.int64)
    if not np.diff(places).all() or np.ptp(numbers * per_year - places) > 0.3:
        return None
    return month_starts(places // per_year, places % per_year + 1, per_year)


def _from_fractions(numbers: FloatArray, per_year: int) -> IntArray | None:
    if not _are_years(np.floor(numbers)):
        return None
    for digits in (1, 2):
        whole = np.rint(numbers * 10**digits)
        if np.abs(numbers * 10**digits - whole).max() > 0.02:  # allows for float32
            continue
        years, counts = np.divmod(whole.astype(np.int64), 10**digits)
        is_possible = per_year in ((0, 2, 4) if digits == 1 else (0, 12, 52))
        if is_possible and counts.min() >= 1 and (per_year or np.ptp(years)):
            days = starts_in_years(years, counts, digits, per_year)
            if days is not None and (per_year or np.median(np.diff(whole)) == 1):
                return days
    return _decimal_years(numbers, per_year)


def _months_before_years(numbers: Array) -> IntArray | None:
    """Such as 3.2024, which is how 03.2024 is read from a file."""
    digits = np.rint(numbers * 10_000)
    months, years = np.divmod(digits.astype(np.int64), 10_000)
    is_exact = np.abs(numbers * 10_000 - digits).max() < 0.02  # allows for float32
    if not is_exact or not np.ptp(months) or years.min() < 1800 or years.max() > 2100:
        return None
    return month_starts(years, months, 12)


def days_of_numbers(numbers: Array, like: Frequency | None) -> IntArray | None:
    """For increasing distinct numbers. `like` is the frequency that they must have, if it is known."""
    per_year = periods_per_year(like)
    if 1 < numbers[0] <= numbers[-1] < 13:
        return _months_before_years(numbers)
    if _are_years(numbers[:1]) and (per_year or (numbers % 1).any()):
        return _from_fractions(numbers.astype(np.float64), per_year)
    if not _FIRST_YEAR <= numbers[0] <= numbers[-1] < 1e8 or (numbers % 1).any():
        return None
    stamps = numbers.astype(np.int64)
    digits = len(str(stamps[0])) - 4
    if digits == 0:
        is_yearly = like is not None and like.unit == "months" and _are_years(stamps)
        return dates.first_day_of(dates.january_of(stamps)) if is_yearly else None
    if digits == 4:
        return full_dates(stamps)
    if digits == 3:
        is_daily = stamps[-1] // 1000 > stamps[0] // 1000 and np.median(np.diff(stamps)) <= 16
        return _ordinal_dates(stamps) if like or is_daily else None
    if digits == 2 and (like.unit in ("days", "weekdays") if like else _are_short_dates(stamps)):
        return full_dates(_with_century(stamps))
    if digits == 2 and per_year != 52 and like is not None:
        per_year = 12  # quarters and years may be written by their months
    return starts_in_years(stamps // 10**digits, stamps % 10**digits, digits, per_year)


def may_spell_periods(values: Array) -> bool:
    """A quick look at a few numbers, which spares nearly all measurements the full one."""
    if not values.size or values[0] < _FIRST_YEAR:
        return False
    few = values[:: max(values.size // 101, 1)].astype(np.float64)
    few = few[~np.isnan(few)]
    if not few.size or few.min() < _FIRST_YEAR or few.max() >= 1e8:
        return False
    if (few % 1).any():
        return _are_years(np.floor(few))
    return bool(few.min() > _LAST_YEAR and len(str(int(few.min()))) == len(str(int(few.max()))))


def dates_of_numbers(column: Column, like: Frequency | None = None) -> Column | None:
    """None unless the numbers spell periods."""
    opening = column.values[:100]
    may_start_with_months = not ((opening == np.floor(opening)) | (opening >= 13)).any()
    if (opening < _FIRST_YEAR).any() and not may_start_with_months:
        return None
    if like and like.unit in ("number", "clock"):
        return None
    present = ~column.missing()
    distinct, positions = rank_values(column.values[present])
    if not distinct.size or np.isinf(distinct[-1]):
        return None
    if (days := days_of_numbers(distinct, like)) is None:
        return None
    values = np.full(present.size, "NaT", "datetime64[D]")
    values[present] = dates.as_dates(days)[positions]
    return Column(values, "date")
