"""Arithmetic on dates. Days, weeks and months are counted from the start of 1970."""

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.data.column import Column

MINUTE = 60_000_000  # microseconds
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MEAN_MONTH = 365.25 / 12  # days
_CLOCK_CHANGE = HOUR


def microseconds(times: Array) -> IntArray:
    return times.astype("datetime64[us]", copy=False).view(np.int64)


def as_dates(days: IntArray) -> Array:
    return days.astype("datetime64[D]")


def local_days(time: Column) -> IntArray:
    """The day that the local clock shows at each time."""
    wall = microseconds(time.wall_times())
    # Stamps that are fixed in another zone hop across midnight when the clocks change.
    nearest = (wall + DAY // 2) // DAY
    offsets = wall - nearest * DAY
    if offsets.size and offsets.min() < 0 <= offsets.max() <= offsets.min() + _CLOCK_CHANGE:
        return nearest
    return wall // DAY


def stamped_like(time: Column, days: IntArray) -> Column:
    """These days in the zone of `time`, a column of one time, and at its time of day."""
    time_of_day = microseconds(time.wall_times()) % DAY
    if not (time.zone or time_of_day.any()):
        return Column(as_dates(days), "date")
    return time.at_wall_times((days * DAY + time_of_day).astype("datetime64[us]"))


def weekday_of(days: IntArray) -> IntArray:
    """Monday is 0."""
    return (days + 3) % 7


def week_of(days: IntArray) -> IntArray:
    """Weeks run from Monday to Sunday."""
    return (days + 3) // 7


def monday_of(weeks: IntArray) -> IntArray:
    return 7 * weeks - 3


def month_of(days: IntArray) -> IntArray:
    return as_dates(days).astype("datetime64[M]").view(np.int64)


def first_day_of(months: IntArray) -> IntArray:
    return months.astype("datetime64[M]").astype("datetime64[D]").view(np.int64)


def last_day_of(months: IntArray) -> IntArray:
    return first_day_of(months + 1) - 1


def year_of(days: IntArray) -> IntArray:
    return month_of(days) // 12 + 1970


def january_of(years: IntArray) -> IntArray:
    return (years - 1970) * 12


def first_iso_week_of(years: IntArray) -> IntArray:
    """The week that holds 4 January."""
    return week_of(first_day_of(january_of(years)) + 3)


def months_earlier(wall: Array, count: int) -> Array:
    """The same day and time, or the month's last day if it is shorter or this is a last day too."""
    days, time_of_day = np.divmod(microseconds(wall), DAY)
    months = month_of(days)
    last = last_day_of(months - count)
    same = first_day_of(months - count) + days - first_day_of(months)
    earlier = np.where(days == last_day_of(months), last, np.minimum(same, last))
    return (earlier * DAY + time_of_day).astype("datetime64[us]")


def is_daily(time: Column) -> bool:
    """Whether there are times, and the local clock shows the same hour at all of them."""
    wall = microseconds(time.wall_times())[~time.missing()]
    return bool(wall.size) and not np.ptp(wall % DAY)


def local_day_counts(time: Column) -> FloatArray:
    """Days since 1970 on the local clock, by which no day is longer than another."""
    return Column(time.wall_times(), "date").numbers()
