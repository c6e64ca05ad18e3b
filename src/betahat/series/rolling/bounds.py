"""Which rows each rolling window holds."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import whole_number
from betahat.data.calendar.spans import Span
from betahat.data.calendar.timeline import dated_rows, shared_times
from betahat.data.column import Column, rank_values
from betahat.design.roles import Roles
from betahat.series.rolling.decay import Decay, Halflife


@dataclass(frozen=True)
class Window:
    """A number of rows, or a length of calendar time."""

    text: str
    rows: int = 0
    span: Span | None = None

    @classmethod
    def of(cls, window: object, time: Column | None) -> "Window":
        if not isinstance(window, str):
            return cls(f"{window} rows", rows=whole_number("window", window, 2))
        if (span := Span.parse(window)) is None:
            raise OptionError(
                f"{option('window', window)} is not a length. Give rows, or a time such as '30min', '90D',"
                " '6mo' or '5Y'."
            )
        if time is None or time.kind != "date":
            raise OptionError(
                f"{option('window', window)} is in calendar time, so it needs a column of dates. Name it"
                f" with {option('time')}."
            )
        return cls(window, span=span)

    def starts(self, firsts: IntArray, time: Column | None) -> tuple[IntArray, BoolArray]:
        """Each window's first row, and whether it is full, where groups begin at `firsts`."""
        if self.rows:
            starts = np.arange(1 - self.rows, firsts.size + 1 - self.rows)
            return np.maximum(starts, firsts), starts >= firsts
        assert time is not None
        assert self.span is not None
        times, moments = rank_values(time.values)
        distinct, cutoffs = self.span.ends_and_cutoffs(Column(times, "date", time.levels))
        keys = firsts * distinct.size + moments
        earliest = np.searchsorted(distinct, cutoffs, "right")
        starts = np.searchsorted(keys, firsts * distinct.size + earliest[moments])
        # A window is full if the period before its group's first row lies outside it.
        step = np.median(np.diff(distinct)) * 1.15 if distinct.size > 1 else 0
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
    decay: Decay | None = None

    def decaying(self, halflife: Halflife, is_unbounded: bool) -> "Layout":
        """With weights that fall with age. `is_unbounded` says that the caller gave no window."""
        assert self.roles.time is not None
        decay = halflife.decay_along(self.roles.time, self.order)
        shape = "all earlier rows" if is_unbounded else self.description
        return replace(
            self,
            starts=np.maximum(self.starts, decay.earliest()),
            description=f"{shape}, weighted with a half-life of {halflife.text}",
            decay=decay,
        )


def layout_of(roles: Roles, window: Window, expanding: bool) -> Layout:
    time, unit = roles.time, roles.unit
    assert isinstance(time, Column)
    order = dated_rows(time, unit)
    groups = np.zeros(order.size, bool) if unit is None else unit.ids[order]
    heads = np.flatnonzero(np.concatenate([[True], groups[1:] != groups[:-1]]))
    firsts = np.repeat(heads, np.diff(heads, append=order.size))
    starts, is_full = window.starts(
        firsts, None if window.rows else shared_times(time, unit, order)
    )
    description = f"expanding from {window.text}" if expanding else f"sliding, of {window.text}"
    return Layout(roles, order, firsts, firsts if expanding else starts, is_full, description)
