"""Times as whole numbers of periods, so that a missing period can be told from a weekend."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from betahat.core.arrays import Array, IntArray
from betahat.core.errors import DataError
from betahat.data.column import Column, show_time

_DAY = 86_400_000_000  # microseconds
_LONGEST_HOLIDAY = 4  # weekdays
_NAMES = {
    ("months", 1): "monthly",
    ("months", 3): "quarterly",
    ("months", 12): "yearly",
    ("clock", _DAY): "daily",
    ("clock", 7 * _DAY): "weekly",
    ("weeks", 1): "weekly",
}


@dataclass(frozen=True)
class Frequency:
    """`step` counts months, weeks, weekdays, microseconds or the time column's own units."""

    unit: Literal["months", "weeks", "weekdays", "clock", "number"]
    step: float

    def __str__(self) -> str:
        return (
            "daily (trading days)"
            if self.unit == "weekdays"
            else _NAMES.get((self.unit, int(self.step)), "evenly spaced")
        )

    @property
    def per_year(self) -> float | None:
        years = {"months": 12, "weeks": 52, "weekdays": 252, "clock": 365.25 * _DAY}
        return years[self.unit] / self.step if self.unit in years else None

    @property
    def season(self) -> int:
        """The periods in the calendar's most usual cycle; 1 if it has none."""
        if self.unit == "months":
            return int(12 // self.step) if 12 % self.step == 0 else 1
        return {_DAY: 7, _DAY // 24: 24}.get(int(self.step), 1) if self.unit == "clock" else 1

    def keys(self, times: Array) -> Array:
        """Numbers that are equal for two times in the same period."""
        ticks = _ticks(times, self.unit)
        return ticks // int(self.step) if self.unit == "months" else ticks

    def periods(self, times: Array) -> IntArray:
        """Increasing distinct times as period numbers from 0."""
        ticks = _ticks(times, self.unit)
        steps = np.diff(ticks) / self.step
        if self.unit == "weekdays":
            steps = np.where(steps <= _LONGEST_HOLIDAY + 1, np.minimum(steps, 1), steps)
        if (uneven := (np.abs(steps - np.rint(steps)) > 0.02) | (steps < 0.5)).any():
            first, second = (show_time(times[uneven.argmax() + offset]) for offset in (0, 1))
            raise DataError(
                f"The times should be {self}, but {first} is followed by {second}. {_CURE}"
            )
        return np.concatenate([[0], np.cumsum(np.rint(steps))]).astype(np.int64)[: times.size]

    def after(self, last: Array, count: int) -> Array:
        """The `count` times that follow `last`, an array of one time."""
        ahead = np.arange(1, count + 1)
        if self.unit == "number":
            return last + ahead * last.dtype.type(self.step)
        if self.unit == "weekdays":
            return np.busday_offset(last.astype("datetime64[D]"), ahead, roll="backward")
        if self.unit != "months":
            return last + ahead * np.timedelta64(
                int(self.step * (7 * _DAY if self.unit == "weeks" else 1)), "us"
            )
        month, day = last.astype("datetime64[M]"), last.astype("datetime64[D]")
        months = month + ahead * np.timedelta64(int(self.step), "M")
        ends = (months + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
        into_month = day - month.astype("datetime64[D]")
        return (
            ends
            if into_month[0] >= np.timedelta64(27, "D")
            else months.astype("datetime64[D]") + into_month
        )


_CURE = (
    "Put the data on a regular calendar, or number the periods 1, 2, ... and pass that as time=."
)


def _ticks(times: Array, unit: str) -> Array:
    if (unit == "number") != (times.dtype.kind != "M"):
        raise DataError(
            "The time column must hold dates if the model was fitted on dates, and else numbers."
            " Convert it."
        )
    if unit == "number":
        return times
    if unit == "weekdays":
        return np.busday_count("1970-01-01", times.astype("datetime64[D]"))
    if unit == "weeks":  # from Monday, so that a Thursday stands in for a Friday holiday
        return (times.astype("datetime64[D]").astype(np.int64) + 3) // 7
    return times.astype("datetime64[M]" if unit == "months" else "datetime64[us]").astype(np.int64)


def infer_frequency(times: Array) -> Frequency:
    """From increasing distinct times."""
    if times.size < 2:
        raise DataError("A series needs two different times or more. Check the time column.")
    unit: Literal["months", "weeks", "weekdays", "clock", "number"] = "number"
    if times.dtype.kind == "M":
        days = np.diff(_ticks(times, "clock")) / _DAY
        if days.min() >= 25 and np.diff(_ticks(times, "months")).all():
            unit = "months"
        elif (
            days.min() >= 3
            and np.median(days) == 7
            and (days % 7).any()
            and np.diff(_ticks(times, "weeks")).all()
        ):
            unit = "weeks"
        elif (
            days.min() > 0.9
            and np.median(days) < 3.1
            and days.max() > 2
            and np.is_busday(times.astype("datetime64[D]")).all()
        ):
            unit = "weekdays"
        else:
            unit = "clock"
    steps = np.diff(_ticks(times, unit))
    if unit != "weekdays" and np.median(steps) > 3 * steps.min():
        raise DataError(
            "The times are irregular: most are over three times as far apart as the closest two."
            f" {_CURE}"
        )
    shortest = steps[steps < 1.5 * steps.min()]
    return Frequency(unit, float(np.median(shortest)))


def as_time(column: Column) -> Column:
    """Whole numbers such as 202401 and 20240131 as the dates that they stand for."""
    if column.kind != "number" or (column.values[:100] < 160_001).any():
        return column
    values = column.values[present := ~column.missing()]
    if not values.size or (values % 1).any():
        return column
    for digits in (6, 8):
        stamps = values.astype(np.int64) * 100 + 1 if digits == 6 else values.astype(np.int64)
        years, months, days = stamps // 10_000, stamps // 100 % 100, stamps % 100
        if (
            (years >= 1600)
            & (years < 2300)
            & (months >= 1)
            & (months <= 12)
            & (days >= 1)
            & (days <= 31)
        ).all():
            dates = np.full(present.size, "NaT", "datetime64[D]")
            dates[present] = ((years - 1970) * 12 + months - 1).astype("datetime64[M]").astype(
                "datetime64[D]"
            ) + (days - 1).astype("timedelta64[D]")
            return Column(dates, "date")
    return column
