"""Periods of whole months: calendar months, quarters and years, and fiscal ones of whole weeks."""

from typing import Literal

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.data.calendar import dates

Anchor = Literal[
    "unknown", "same day", "last day", "first weekday", "last weekday", "nth weekday", "whole weeks"
]
"""Where in its month a stamp lies."""

_USUAL_LENGTHS = (1, 3, 6, 12)
_SLACK = 0.25  # of a period; a month of five weeks is 15% too long
_MOST_SLACK = 2.5  # months


def _elapsed_steps(gaps: IntArray, length: int) -> FloatArray:
    """Gaps in days as whole periods of `length` months; NaN for those that are not."""
    periods = gaps / (dates.MEAN_MONTH * length)
    whole = np.rint(periods)
    is_near = np.abs(periods - whole) <= min(_SLACK, _MOST_SLACK / length)
    return np.where(is_near & (whole >= 1), whole, np.nan)


def months_in_period(gaps: IntArray, is_panel: bool) -> int:
    """From the days between stamps. In a panel, a few firms' short years set no rule."""
    typical = float(np.median(gaps)) / dates.MEAN_MONTH
    shortest = max(round(np.quantile(gaps, 0.05 if is_panel else 0) / dates.MEAN_MONTH), 1)
    fits = np.mean(np.isfinite(_elapsed_steps(gaps, shortest))) >= (0.95 if is_panel else 1)
    nearest = min(_USUAL_LENGTHS, key=lambda length: abs(np.log(typical / length)))
    is_usual = abs(typical / nearest - 1) < _SLACK
    if fits and round(typical) <= 3 * shortest and (not is_usual or nearest % shortest == 0):
        return shortest
    return nearest if is_usual else max(round(typical), 1)


def month_steps(days: IntArray, follows: BoolArray, length: int) -> FloatArray:
    """The periods from each day to the next, where `follows` says that one unit has both.

    A unit with at most one stamp in each calendar period follows the calendar, wherever in the
    periods its stamps lie. Any other, such as one with quarters of 13 weeks, follows elapsed time.
    """
    gaps = np.diff(days)
    elapsed = _elapsed_steps(gaps, length)
    if length not in _USUAL_LENGTHS:
        return elapsed
    by_calendar = np.diff(dates.month_of(days) // length)
    units = np.cumsum(~follows)

    def total(values: FloatArray | BoolArray) -> FloatArray:
        return np.asarray(np.bincount(units, np.where(follows, values, 0)), np.float64)

    is_even = total(np.isnan(elapsed)) == 0
    is_weeks = total(gaps % 7 != 0) == 0
    is_denser = ~is_weeks & (total(by_calendar - np.nan_to_num(elapsed)) <= 0)
    is_mostly_unbroken = total(by_calendar == 1) >= 0.8 * total(follows)
    is_on_calendar = (total(by_calendar < 1) == 0) & np.where(
        is_even, is_denser, is_mostly_unbroken
    )
    return np.where(is_on_calendar[units], by_calendar, elapsed)


def fiscal_months(days: IntArray) -> IntArray:
    """Each day's month. Periods that end on one weekday near a month's end may spill into the next."""
    months = dates.month_of(days)
    is_early = days - dates.first_day_of(months) < 7
    is_late = dates.last_day_of(months) - days < 7
    if is_late.any() and (is_early | is_late).all() and not np.ptp(dates.weekday_of(days)):
        return np.where(is_early, months - 1, months)
    return months


def anchored_days(day: IntArray, ahead: IntArray, anchor: Anchor) -> IntArray:
    """The stamps that lie these numbers of months after `day`."""
    if anchor == "whole weeks":
        return day + 7 * np.rint(ahead * 52 / 12).astype(np.int64)
    month = dates.month_of(day)
    first, last = dates.first_day_of(month + ahead), dates.last_day_of(month + ahead)
    into_month = day - dates.first_day_of(month)
    if anchor == "first weekday":
        return np.busday_offset(dates.as_dates(first), 0, "forward").view(np.int64)
    if anchor == "last weekday":
        return np.busday_offset(dates.as_dates(last), 0, "backward").view(np.int64)
    if anchor == "nth weekday":  # as the third Friday
        return np.minimum(
            first + (day - first) % 7 + 7 * (into_month // 7), last - (last - day) % 7
        )
    if anchor == "last day":
        return last
    if anchor == "unknown":
        return np.where(into_month >= 27, last, first + into_month)
    return np.minimum(first + into_month, last)


def learn_anchor(days: IntArray) -> Anchor:
    """The rule that gives most of the latest stamps; holidays move a few."""
    days = days[-36:]
    months = dates.month_of(days)
    ahead = months - months[-1]
    if days.size > 3 and not np.ptp(dates.weekday_of(days)):
        is_nth = (anchored_days(days[-1:], ahead, "nth weekday") == days).all()
        return "nth weekday" if is_nth else "whole weeks"
    rules: tuple[Anchor, ...] = ("last day", "same day", "first weekday", "last weekday")
    return max(rules, key=lambda rule: int(np.sum(anchored_days(days[-1:], ahead, rule) == days)))
