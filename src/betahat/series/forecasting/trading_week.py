"""Trading days with their holidays put back as gaps, so that a weekly season keeps its step."""

import numpy as np

from betahat.core.arrays import IntArray
from betahat.data.calendar.dates import as_dates, local_days
from betahat.data.column import Column
from betahat.design.design import Design
from betahat.series.grid import MAX_MISSING, frequency_of


def weekday_numbers(times: Column, week: tuple[int, ...]) -> IntArray:
    """They rise by 1 from each day of the trading `week` to the next, holiday or not."""
    is_open = [day in week for day in range(7)]
    return np.asarray(np.busday_count("1970-01-01", as_dates(local_days(times)), is_open))


def periods_with_holidays(design: Design) -> IntArray | None:
    """Each row's, from 0. None unless the rows are trading days, of a week that never changed."""
    frequency, time = frequency_of(design), design.roles.time
    if frequency is None or time is None or frequency.unit != "weekdays":
        return None
    numbers = weekday_numbers(time.take(design.selection.positions), frequency.week)
    periods = numbers - numbers[0]
    is_full = periods[-1] + 1 - periods.size <= min(MAX_MISSING, periods.size)
    return periods if is_full and np.diff(periods).all() else None
