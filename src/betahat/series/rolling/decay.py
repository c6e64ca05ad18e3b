"""Weights that halve with every half-life by which a row precedes its window's end."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import number_in
from betahat.data.calendar import dates
from betahat.data.calendar.spans import Span
from betahat.data.column import Column

MEMORY = 50  # half-lives, after which a weight is lost in the rounding
_HALFLIVES_PER_RUN = 150  # whose weights, and their squares, float64 can hold side by side
_LONGEST = 1e9


@dataclass(frozen=True)
class Halflife:
    """`length` counts rows, or days for a length of calendar time."""

    text: str
    length: float
    is_calendar: bool

    @classmethod
    def of(cls, halflife: object, time: Column | None) -> "Halflife":
        if not isinstance(halflife, str):
            rows = number_in("halflife", halflife, 1, _LONGEST, ends="[]")
            return cls(f"{rows:g} rows", rows, False)
        if (span := Span.parse(halflife)) is None or time is None or time.kind != "date":
            raise OptionError(
                f"{option('halflife', halflife)} must be a number of rows; or, with dates as"
                f" {option('time')}, a length such as '90D' or '6mo'."
            )
        return cls(halflife, span.months * dates.MEAN_MONTH + span.seconds * 1e6 / dates.DAY, True)

    @property
    def first_window(self) -> int | str:
        return self.text if self.is_calendar else max(math.ceil(self.length), 2)

    def decay_along(self, time: Column, order: IntArray) -> "Decay":
        """For rows in `order`, group after group."""
        if not self.is_calendar:
            return Decay(np.arange(order.size, dtype=np.float64), self.length)
        days = time.take(order).numbers()
        steps = np.clip(np.diff(days, prepend=days[:1]), 0, (MEMORY + 1) * self.length)
        return Decay(np.cumsum(steps), self.length)


@dataclass(frozen=True, eq=False)
class Decay:
    """`clock` has an entry for each place of a layout, and never falls."""

    clock: FloatArray
    halflife: float

    def earliest(self) -> IntArray:
        """For each place, the first whose weight still counts."""
        return np.searchsorted(self.clock, self.clock - MEMORY * self.halflife)

    def factors(self, places: IntArray, reference: int) -> FloatArray:
        """1 at the place `reference`. Within any window, only their ratios matter."""
        return np.exp2((self.clock[places] - self.clock[reference]) / self.halflife)

    def runs(self, span: slice) -> Iterator[slice]:
        """The windows that end in `span`, cut into runs that can share one set of factors."""
        start = span.start
        while start < span.stop:
            limit = self.clock[start] + _HALFLIVES_PER_RUN * self.halflife
            stop = min(int(np.searchsorted(self.clock, limit, "right")), span.stop)
            yield slice(start, stop)
            start = stop
