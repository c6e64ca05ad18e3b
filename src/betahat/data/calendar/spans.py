"""Lengths of calendar time, such as "90D" and "5Y"."""

import re
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import IntArray
from betahat.core.errors import DataError
from betahat.data.calendar import dates
from betahat.data.calendar.timeline import number_series
from betahat.data.column import Column

_SPAN = re.compile(r"\s*([1-9]\d{0,5})\s*(s|min|h|d|w|mo|m|q|y)\s*", re.IGNORECASE)
_MONTHS = {"mo": 1, "m": 1, "q": 3, "y": 12}
_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Span:
    months: int
    seconds: int

    @classmethod
    def parse(cls, text: str) -> "Span | None":
        """A small m could be minutes or months, and is neither."""
        if not (match := _SPAN.fullmatch(text)) or match[2] == "m":
            return None
        count, unit = int(match[1]), match[2].lower()
        return cls(count * _MONTHS.get(unit, 0), count * _SECONDS.get(unit, 0))

    def ends_and_cutoffs(self, time: Column) -> tuple[IntArray, IntArray]:
        """For increasing distinct times: each, and the moment this long before, on one scale."""
        days = dates.local_days(time)
        if not np.diff(days).all():  # finer than daily
            instants = dates.microseconds(time.values)
            if not self.months:
                return instants, instants - self.seconds * 1_000_000
            cutoffs = time.at_wall_times(dates.months_earlier(time.wall_times(), self.months))
            return instants, dates.microseconds(cutoffs.values)
        if not self.months:
            return days * dates.DAY, days * dates.DAY - self.seconds * 1_000_000
        days = _period_days(time, days)
        earlier = dates.months_earlier(dates.as_dates(days), self.months)
        return days * dates.DAY, dates.microseconds(earlier)


def _period_days(time: Column, days: IntArray) -> IntArray:
    """Monthly stamps count as their months, so that a year is twelve whichever days they fall on."""
    try:
        frequency = number_series(time)[1]
    except DataError:
        return days
    if frequency.unit != "months":
        return days
    starts = frequency.starts(time).view(np.int64)
    return starts if np.diff(starts).all() else days
