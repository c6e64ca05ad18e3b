"""The length of a period, and where in the calendar the periods lie."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from betahat.core.arrays import Array, IntArray
from betahat.core.errors import DataError
from betahat.core.tags import tagged
from betahat.data.calendar import dates, month_parts, trading
from betahat.data.calendar.months import Anchor, anchored_days, fiscal_months
from betahat.data.column import Column

Unit = Literal["months", "month parts", "weeks", "weekdays", "days", "clock", "number"]
_PER_YEAR = {"months": 12, "weeks": 52, "days": 365.25, "clock": 365.25 * dates.DAY}
_TRADING_DAYS = 252  # in a year of five-day weeks
_NAMES = {
    ("months", 1): "monthly",
    ("months", 3): "quarterly",
    ("months", 6): "half-yearly",
    ("months", 12): "yearly",
    ("weeks", 1): "weekly",
    ("weeks", 13): "quarterly",
    ("weekdays", 1): "daily (trading days)",
    ("days", 1): "daily",
    ("clock", dates.HOUR): "hourly",
}
_SEASONS = {("weeks", 4): 13, ("weeks", 13): 4, ("days", 1): 7, ("clock", dates.HOUR): 24}


@tagged("Frequency")
@dataclass(frozen=True)
class Frequency:
    """`step` counts months, weeks, trading days, days, microseconds or the column's own units."""

    unit: Unit
    step: float
    week: tuple[int, ...] = ()  # the weekdays that lately have a period; Monday is 0
    holidays: tuple[int, ...] = ()  # see trading.holiday_rules
    anchor: Anchor = "unknown"
    month_days: tuple[int, ...] = ()  # on which the parts of a month are stamped
    follows_wall_clock: bool = False  # so that a step across a clock change is longer or shorter

    def __str__(self) -> str:
        if self.unit == "month parts":
            return "twice-monthly" if len(self.month_days) == 2 else "ten-daily"
        return _NAMES.get((self.unit, int(self.step)), "evenly spaced")

    @property
    def per_year(self) -> float | None:
        if self.unit == "month parts":
            return 12 * len(self.month_days)
        if self.unit == "weekdays":
            return _TRADING_DAYS * len(self.week) / 5
        return _PER_YEAR[self.unit] / self.step if self.unit in _PER_YEAR else None

    @property
    def season(self) -> int:
        """The periods in the calendar's most usual cycle; 1 if it has none."""
        if self.unit == "months":
            return int(12 // self.step) if 12 % self.step == 0 else 1
        if self.unit == "month parts":
            return 12 * len(self.month_days)
        return _SEASONS.get((self.unit, int(self.step)), 1)

    def validate(self) -> None:
        has_week = bool(self.week) or self.unit != "weekdays"
        has_month_days = bool(self.month_days) or self.unit != "month parts"
        are_days = set(self.week) <= set(range(7)) and set(self.month_days) <= set(range(1, 32))
        if not (self.step > 0 and has_week and has_month_days and are_days):
            raise ValueError("its calendar is impossible")

    def require_kind(self, time: Column) -> None:
        if (self.unit == "number") == (time.kind == "date"):
            raise DataError(
                "The time column must hold dates if the model was fitted on dates, and else"
                " numbers. Convert it."
            )

    def starts(self, time: Column) -> Array:
        """When each time's period begins, which is the same wherever in it the stamp lies."""
        self.require_kind(time)
        if self.unit == "number":
            return time.values
        if self.unit == "clock":
            return time.values.astype("datetime64[us]")
        days = dates.local_days(time)
        if self.unit == "weeks":
            days = dates.monday_of(dates.week_of(days))
        elif self.unit == "month parts":
            days = month_parts.first_days(days, self.month_days)
        elif self.unit == "months":
            days = dates.first_day_of(fiscal_months(days) // int(self.step) * int(self.step))
        return dates.as_dates(days)

    def after(self, last: Column, count: int) -> Column:
        """The `count` times that follow `last`, a column of one time, in its zone."""
        ahead = np.arange(1, count + 1)
        if self.unit == "number":
            times = last.values + ahead * self.step
            return Column(times if (times % 1).any() else times.astype(np.int64))
        if self.follows_wall_clock:
            wall = dates.microseconds(last.wall_times()) + ahead * int(self.step)
            return last.at_wall_times(wall.astype("datetime64[us]"))
        if self.unit == "clock":
            instants = dates.microseconds(last.values) + ahead * int(self.step)
            return Column(instants.astype("datetime64[us]"), "date", last.levels)
        day = dates.local_days(last)
        return dates.stamped_like(last, self._days_after(day, ahead * int(self.step)))

    def _days_after(self, day: IntArray, ahead: IntArray) -> IntArray:
        if self.unit == "months":
            return anchored_days(day, ahead, self.anchor)
        if self.unit == "month parts":
            return month_parts.days_after(int(day[0]), ahead.size, self.month_days)
        if self.unit == "weekdays":
            return trading.open_days_after(int(day[0]), ahead.size, self.week, self.holidays)
        if self.unit == "days":
            return day + ahead
        if self.week:  # the last stamp may have moved for a holiday
            day = dates.monday_of(dates.week_of(day)) + self.week[0]
        return day + 7 * ahead
