"""The frequency of some times, and the periods from each to the next.

Daily and coarser times follow the local date, and finer ones elapsed time. The times are in order,
by unit if there are several, and `follows` says for each but the first whether it has the unit of
the one before.
"""

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.caller import advice
from betahat.core.errors import DataError
from betahat.data.calendar import dates, month_parts, months, trading
from betahat.data.calendar.frequency import Frequency
from betahat.data.column import Column, show_time

BREAK = 2_000_000  # periods: more than any lag reaches across
_ROUNDING = 0.05  # of a step
_MOST_ODD_PERIODS = 0.1  # of a panel's, where firms change their fiscal years


def _cure() -> str:
    return advice(
        "Put the data on a regular calendar, or number the periods 1, 2, ... and pass that as {time}.",
        "Put the data on a regular calendar.",
    )


def infer_frequency(time: Column, follows: BoolArray) -> Frequency:
    if not follows.any():
        raise DataError("A series needs two different times or more. Check the time column.")
    if time.kind != "date":
        return Frequency("number", _shortest(np.diff(time.values)[follows]))
    elapsed = np.diff(dates.microseconds(time.values))[follows]
    if elapsed.min() < 1:
        raise DataError(f"Some times are less than a microsecond apart. {_cure()}")
    if 2 * np.count_nonzero(elapsed < dates.DAY // 2) > elapsed.size:
        return _intraday(time, follows, elapsed)
    days = dates.local_days(time)
    gaps = np.diff(days)[follows]
    is_part_days = abs(elapsed.min() / dates.DAY - round(elapsed.min() / dates.DAY)) > 0.1
    if gaps.min() < 1 or (is_part_days and not (elapsed % elapsed.min()).any()):
        return _intraday(time, follows, elapsed)
    typical, least = np.median(gaps), int(gaps.min())
    is_exact = not (gaps % least).any()
    if typical >= 25 and not (is_exact and _is_count_of_days(least, gaps.size)):
        length = months.months_in_period(gaps, not follows.all())
        return Frequency("months", float(length), anchor=months.learn_anchor(days))
    if 9 <= typical <= 17 and not is_exact and np.mean(gaps % 7 == 0) < 0.75:
        per_month = 2 if typical > 12 else 3
        if month_days := month_parts.learn_month_days(days, per_month):
            return Frequency("month parts", 1.0, month_days=month_days)
    if typical % 7 == 0 and (least % 7 == 0 or np.mean(gaps % 7 == 0) >= 0.5):
        usual_weekday = int(np.bincount(dates.weekday_of(days[-25:])).argmax())
        return Frequency("weeks", _shortest(_week_gaps(days, follows)[follows]), (usual_weekday,))
    if typical <= 3 and not (is_exact and least > 1):
        for market, _ in trading.markets(days, follows):
            if market.has_weekends:
                return Frequency("weekdays", 1.0, market.week, market.holidays)
    return Frequency("days", _shortest(gaps))


def _intraday(time: Column, follows: BoolArray, elapsed: IntArray) -> Frequency:
    """By elapsed time, unless only the local clock keeps step, as with readings at 6 and 18."""
    if time.zone and (elapsed % int(np.median(elapsed))).any():
        on_wall = np.diff(dates.microseconds(time.wall_times()))[follows]
        step = int(on_wall.min())
        if step > 0 and not (on_wall % step).any() and (elapsed % step).any():
            return Frequency("clock", _shortest(on_wall), follows_wall_clock=True)
    return Frequency("clock", _shortest(elapsed))


def _is_count_of_days(length: int, n_gaps: int) -> bool:
    """Whether equal gaps are more than chance: three years in a row may have 365 days."""
    return n_gaps >= 4 or (n_gaps > 1 and length % 7 == 0)


def _shortest(gaps: Array) -> float:
    if np.median(gaps) > 3 * gaps.min():
        raise DataError(
            "The times are irregular: most are over three times as far apart as the closest two."
            f" {_cure()}"
        )
    return float(np.median(gaps[gaps < 1.5 * gaps.min()]))


def _week_gaps(days: IntArray, follows: BoolArray) -> FloatArray:
    """By calendar weeks, unless a stamp has slipped into the week of the next."""
    gaps, elapsed = np.diff(dates.week_of(days)), np.rint(np.diff(days) / 7)
    if not gaps[follows].all():
        return elapsed
    # Weeks that start afresh on 1 January drift across the weekend.
    gaps = np.where(np.abs(np.diff(days) - 7 * elapsed) <= 2, np.maximum(elapsed, 1), gaps)
    if not dates.weekday_of(days).any():  # numbered weeks, of which some count 52 in every year
        is_53rd = dates.week_of(days) - dates.first_iso_week_of(dates.year_of(days + 3)) == 52
        before = days[1:] - 7
        skips_53rd = dates.week_of(before) - dates.first_iso_week_of(dates.year_of(before)) == 52
        if not is_53rd.any():
            gaps = gaps - (skips_53rd & (gaps == 2) & (np.median(gaps[follows]) == 1))
    return gaps.astype(np.float64)


def _trading_steps(days: IntArray, follows: BoolArray, week: tuple[int, ...]) -> FloatArray:
    steps, markets = np.ones(follows.size), trading.markets(days, follows)
    for market, rows in markets:
        pairs = follows & rows[1:]
        own_week = week if len(markets) == 1 else market.week
        steps[pairs] = market.steps(days[:-1][pairs], days[1:][pairs], own_week)
    return np.where(np.diff(days) > 0, steps, 0)


def _fractional_steps(frequency: Frequency, time: Column, follows: BoolArray) -> FloatArray:
    if frequency.unit == "number":
        return np.diff(time.values) / frequency.step
    if frequency.unit == "clock":
        times = time.wall_times() if frequency.follows_wall_clock else time.values
        return np.diff(dates.microseconds(times)) / frequency.step
    days = dates.local_days(time)
    if frequency.unit == "month parts":
        return month_parts.steps(days, frequency.month_days)
    if frequency.unit == "months":
        return months.month_steps(days, follows, int(frequency.step))
    if frequency.unit == "weekdays":
        return _trading_steps(days, follows, frequency.week)
    gaps = _week_gaps(days, follows) if frequency.unit == "weeks" else np.diff(days)
    return gaps / frequency.step


def number_periods(frequency: Frequency, time: Column, follows: BoolArray) -> IntArray:
    """From 0, rising by 1 from a period to the next, and by `BREAK` from a unit to the next."""
    frequency.require_kind(time)
    if not follows.any():
        return BREAK * np.arange(time.values.size)
    steps = _fractional_steps(frequency, time, follows)
    whole = np.rint(steps)
    is_even = follows & (np.abs(steps - whole) <= _ROUNDING) & (whole >= 1)
    uneven = np.flatnonzero(follows & ~is_even)
    is_fiscal = frequency.unit == "months" and not follows.all()
    if uneven.size > (_MOST_ODD_PERIODS * follows.sum() if is_fiscal else 0):
        first, second = map(show_time, shown_times(time.take(uneven[0] + np.arange(2))))
        raise DataError(
            f"The times should be {frequency}, but {first} is followed by {second}. {_cure()}"
        )
    return np.concatenate([[0], np.cumsum(np.where(is_even, whole, BREAK).astype(np.int64))])


def shown_times(time: Column) -> Array:
    """As the user's clock shows them."""
    return time.wall_times() if time.kind == "date" else time.values
