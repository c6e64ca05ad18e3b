"""Periods of half a month or a third of one, whose stamps keep to certain days of the month."""

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.data.calendar import dates

LAST_DAY = 31  # stands for the last day of any month
_MOST_SLIP = 3  # days by which a weekend and a holiday may move a stamp
_FEWEST_DAYS = 6
_LEAST_ON_TIME = 0.55  # five stamps in seven are, where weekends move them


def _due_days(first: int, last: int, month_days: tuple[int, ...]) -> IntArray:
    """Every day on which a stamp is due, from the month before `first` to that after `last`."""
    low, high = dates.month_of(np.array([first, last]))
    months = np.arange(low - 1, high + 2)[:, None]
    due = dates.first_day_of(months) + np.array(month_days) - 1
    return np.minimum(due, dates.last_day_of(months)).ravel()


def _nearest_due(days: IntArray, month_days: tuple[int, ...]) -> tuple[IntArray, IntArray]:
    """The days that are due, and the position among them of the nearest to each of `days`."""
    due = _due_days(days.min(), days.max(), month_days)
    return due, np.searchsorted((due[1:] + due[:-1]) / 2, days)


def learn_month_days(days: IntArray, per_month: int) -> tuple[int, ...]:
    """Such as the 1st and the 15th; none if the stamps drift through the month, as fortnights do."""
    days = np.unique(days)
    months = dates.month_of(days)
    in_month = np.where(
        days == dates.last_day_of(months), LAST_DAY, days - dates.first_day_of(months) + 1
    )
    counts, found = np.bincount(in_month, minlength=LAST_DAY + 1), []
    for _ in range(per_month):
        found.append(int(counts[1:].argmax()) + 1)
        apart = np.abs(np.arange(counts.size) - found[-1])
        counts[np.minimum(apart, LAST_DAY - apart) <= 2 * _MOST_SLIP] = -1
    month_days = tuple(sorted(found))
    due, places = _nearest_due(days, month_days)
    slips = np.abs(days - due[places])
    is_kept = slips.max() <= _MOST_SLIP and np.mean(slips == 0) >= _LEAST_ON_TIME
    return month_days if is_kept and days.size >= _FEWEST_DAYS else ()


def steps(days: IntArray, month_days: tuple[int, ...]) -> FloatArray:
    """The periods from each day to the next; NaN beside a day that is far from any that is due."""
    due, places = _nearest_due(days, month_days)
    return np.diff(np.where(np.abs(days - due[places]) <= _MOST_SLIP, places, np.nan))


def first_days(days: IntArray, month_days: tuple[int, ...]) -> IntArray:
    """Of the half or third of the month, so that the 1st and 15th meet the 15th and last."""
    due, places = _nearest_due(days, month_days)
    into_month = places % len(month_days) * (30 // len(month_days))
    return dates.first_day_of(dates.month_of(due[places])) + into_month


def days_after(day: int, count: int, month_days: tuple[int, ...]) -> IntArray:
    due = _due_days(day, day + LAST_DAY * count, month_days)
    return due[due > day + _MOST_SLIP][:count]
