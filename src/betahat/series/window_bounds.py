"""Which rows each rolling window holds."""

import re
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, IntArray
from betahat.core.errors import OptionError
from betahat.core.options import whole_number
from betahat.data.column import Column, rank_values
from betahat.formula.roles import Roles
from betahat.formula.timeline import in_time_order

_DURATION = re.compile(r"\s*([1-9]\d{0,5})\s*(s|min|h|d|w|mo|m|q|y)\s*", re.IGNORECASE)
_MONTHS = {"mo": 1, "m": 1, "q": 3, "y": 12}
_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Window:
    """A number of rows, or of calendar months or seconds."""

    text: str
    rows: int = 0
    months: int = 0
    seconds: int = 0

    @classmethod
    def of(cls, window: object, time: Column | None) -> "Window":
        if not isinstance(window, str):
            return cls(f"{window} rows", rows=whole_number("window", window, 2))
        if not (match := _DURATION.fullmatch(window)) or match[2] == "m":
            raise OptionError(
                f"window={window!r} is not a length. Give rows, or a time such as '30min', '90D',"
                " '6mo' or '5Y'."
            )
        if time is None or time.kind != "date":
            raise OptionError(
                f"window={window!r} is in calendar time, so it needs a column of dates. Name it"
                " with time=."
            )
        count, unit = int(match[1]), match[2].lower()
        return cls(
            window, months=count * _MONTHS.get(unit, 0), seconds=count * _SECONDS.get(unit, 0)
        )

    def _before(self, times: np.ndarray) -> np.ndarray:
        if self.seconds:
            return times - np.timedelta64(self.seconds, "s")
        month = times.astype("datetime64[M]")
        start, following = (
            (month + np.timedelta64(step - self.months, "M")).astype(times.dtype) for step in (0, 1)
        )
        day = np.timedelta64(1, "D")
        is_month_end = (times + day).astype("datetime64[M]") != month
        into_month = times - month.astype(times.dtype)
        last_day = following - day + into_month % day
        return np.where(is_month_end, last_day, np.minimum(start + into_month, last_day))

    def starts(self, firsts: IntArray, times: np.ndarray | None) -> tuple[IntArray, BoolArray]:
        """Each window's first row, and whether it is full, where groups begin at `firsts`."""
        if self.rows:
            starts = np.arange(1 - self.rows, firsts.size + 1 - self.rows)
            return np.maximum(starts, firsts), starts >= firsts
        assert times is not None
        distinct, moments = rank_values(times.astype("datetime64[us]"))
        cutoffs = self._before(distinct)
        keys = firsts * distinct.size + moments
        earliest = np.searchsorted(distinct, cutoffs, "right")
        starts = np.searchsorted(keys, firsts * distinct.size + earliest[moments])
        # A window is full if the period before its group's first row lies outside it.
        step = np.median(np.diff(distinct)) * 1.15 if distinct.size > 1 else np.timedelta64(0, "us")
        return starts, distinct[moments[firsts]] - step <= cutoffs[moments]


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows that have a place in time, by group and time."""

    roles: Roles
    order: IntArray
    firsts: IntArray  # for each, the place of its group's first row
    starts: IntArray
    is_full: BoolArray
    description: str


def layout_of(roles: Roles, window: Window, expanding: bool) -> Layout:
    time, unit = roles.time, roles.unit
    assert isinstance(time, Column)
    order = in_time_order(
        np.flatnonzero(~time.missing() if unit is None else ~(time.missing() | unit.missing())),
        time,
        unit,
    )
    groups = np.zeros(order.size, bool) if unit is None else unit.values[order]
    heads = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
    firsts = np.repeat(heads, np.diff(heads, append=order.size))
    starts, is_full = window.starts(firsts, None if window.rows else time.values[order])
    description = f"expanding from {window.text}" if expanding else f"sliding, of {window.text}"
    return Layout(roles, order, firsts, firsts if expanding else starts, is_full, description)
