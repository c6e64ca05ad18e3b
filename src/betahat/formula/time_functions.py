"""Lags, leads and trailing windows. They stay within each unit and never cross a missing period."""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, as_slice
from betahat.core.errors import DataError, FormulaError
from betahat.core.options import flag, number_in
from betahat.core.rows import naming_rows
from betahat.core.tags import tagged
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.spacing import BREAK
from betahat.data.calendar.timeline import Timeline
from betahat.data.column import Column
from betahat.data.table import Table
from betahat.formula.functions import Site, Value, whole
from betahat.formula.syntax import (
    Call,
    Constant,
    Name,
    Node,
    by_of,
    is_calendar,
    is_event,
    measured_in,
    phase_of,
    reads_time,
)
from betahat.formula.traits import Function

_MOST_PERIODS = 1_000_000
_HALFLIVES_THAT_COUNT = 4  # for the overlap of an outcome; they hold 94% of the weight


@tagged("Clock")
@dataclass(frozen=True)
class Clock:
    """What a model with lags or a trend needs of new data: these columns, at this frequency."""

    time: str
    unit: str
    frequency: Frequency


def _periods(k: Value, least: int = 1) -> int:
    return whole("k", k, least, _MOST_PERIODS)


def _lag(timeline: Timeline, site: Site, x: Value, k: Value = 1.0) -> Column:
    return timeline.shifted(site.column(x), _periods(k, 0))


def _lead(timeline: Timeline, site: Site, x: Value, k: Value = 1.0) -> Column:
    return timeline.shifted(site.column(x), -_periods(k, 0))


def _diff(timeline: Timeline, site: Site, x: Value, k: Value = 1.0) -> Column:
    values = site.vector(x)
    return Column(values - timeline.shifted(Column(values), _periods(k)).values)


def _returns(
    timeline: Timeline, site: Site, x: Value, k: Value = 1.0, log: Value = False
) -> Column:
    values = site.vector(x)
    before = timeline.shifted(Column(values), _periods(k)).values
    change = np.where(before <= 0, np.inf, (values - before) / before)  # a price must be positive
    return Column(np.log1p(change) if flag("log", log) else change)


def _along(
    timeline: Timeline, values: FloatArray, work: Callable[[FloatArray, FloatArray], None]
) -> FloatArray:
    """`work` reads the values in time order, and writes its results in that order."""
    rows, ordered = as_slice(timeline.order), np.empty(timeline.order.size)
    # One type of array, so that a kernel is compiled once.
    work(np.require(values[rows], np.float64, ["C", "W"]), ordered)
    if isinstance(rows, slice) and ordered.size == timeline.n_rows:
        return ordered
    results = np.full(timeline.n_rows, np.nan)
    results[rows] = ordered
    return results


def _trailing(timeline: Timeline, statistic: str, values: FloatArray, length: int) -> FloatArray:
    from betahat.formula.kernels import trailing as kernels  # which loads Numba

    code = {"sum": kernels.SUM, "sd": kernels.SD, "max": kernels.LARGEST}[statistic]
    tails = np.empty((2, length + 1))
    return _along(
        timeline,
        values,
        lambda ordered, out: kernels.trailing(code, ordered, timeline.keys, length, tails, out),
    )


def _trailing_sum(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(_trailing(timeline, "sum", site.vector(x), _periods(k)))


def _trailing_mean(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(_trailing(timeline, "sum", site.vector(x), _periods(k)) / _periods(k))


def _trailing_sd(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(_trailing(timeline, "sd", site.vector(x), _periods(k, 2)))


def _trailing_max(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(_trailing(timeline, "max", site.vector(x), _periods(k)))


def _trailing_min(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(-_trailing(timeline, "max", -site.vector(x), _periods(k)))


def _halflife(call: Call) -> float:
    """That of ewma(), in whichever way it is given."""
    arguments = zip(call.keywords, call.children, strict=True)
    given = [(keyword.lower(), child) for keyword, child in arguments if not child.is_column()]
    if len(given) != 1 or not isinstance(number := getattr(given[0][1], "value", None), float):
        raise FormulaError(
            f"{call.text} needs one plain number for how fast it forgets, as in ewma(x, halflife ="
            " 10), ewma(x, span = 20) or ewma(x, alpha = 0.06)."
        )
    if given[0][0] == "span":
        number = 2 / (number_in("span", number, 1, _MOST_PERIODS) + 1)
    elif given[0][0] != "alpha":
        return number_in("halflife", number, 0, _MOST_PERIODS)
    return math.log(0.5) / math.log1p(-number_in("alpha", number, 1 / _MOST_PERIODS, 1))


def _ewma(
    timeline: Timeline,
    site: Site,
    x: Value,
    halflife: Value | None = None,
    span: Value | None = None,
    alpha: Value | None = None,
) -> Column:
    from betahat.formula.kernels.trailing import decaying_mean  # which loads Numba

    decay = 0.5 ** (1 / _halflife(site.node))
    return Column(
        _along(
            timeline,
            site.vector(x),
            lambda ordered, out: decaying_mean(ordered, timeline.keys, decay, BREAK, out),
        )
    )


def has_short_history(timeline: Timeline, call: Call) -> BoolArray:
    """For ewma(), the rows that lack even the periods that should have half of the weight."""
    return timeline.earlier(math.ceil(_halflife(call))) < 0


_over_time = functools.partial(
    Function, on_second_column="The time and the units are options of the fit."
)
TIME_FUNCTIONS = {
    "lag": _over_time(_lag, reach="back"),
    "lead": _over_time(_lead, reach="ahead"),
    "diff": _over_time(_diff, reach="window", is_change=True),
    "returns": _over_time(
        _returns, reach="window", is_change=True, undefined_where="was not positive"
    ),
    "trailing_sum": _over_time(_trailing_sum, reach="window"),
    "trailing_mean": _over_time(_trailing_mean, reach="window"),
    "trailing_sd": _over_time(_trailing_sd, reach="window"),
    "trailing_min": _over_time(_trailing_min, reach="window"),
    "trailing_max": _over_time(_trailing_max, reach="window"),
    "ewma": _over_time(_ewma, reach="window", has_long_memory=True),
}


def is_over_time(node: Node) -> bool:
    return isinstance(node, Call) and node.function in TIME_FUNCTIONS


def has_lags(node: Node) -> bool:
    """Whether any part of it reads other periods."""
    return any(map(is_over_time, node.walk()))


def is_whole_input(node: Node) -> bool:
    """Whether it is a call whose value a model takes as it would a column's, as lag(x) is."""
    if is_calendar(node):
        return isinstance(node, Call) and node.function != "fourier"  # which has several columns
    return is_over_time(node) or is_event(node) or by_of(node) is not None


def is_known_ahead(source: Node, time: str) -> bool:
    """Whether the column `time` settles this input."""
    return set(source.column_names()) <= {time} and not has_lags(source)


@functools.lru_cache(maxsize=65_536)
def inputs_of(node: Node) -> dict[str, Node]:
    """What a node is computed from, row by row: columns, and whole calls such as lag(x)."""
    if isinstance(node, Name):
        return {node.name: node}
    if is_whole_input(node):
        return {node.text: node}
    if isinstance(node, Call) and reads_time(node):
        return inputs_of(phase_of(node))
    return {name: found for child in node.children for name, found in inputs_of(child).items()}


class Window(NamedTuple):
    """The periods whose news a value holds, counted from its own row; the past is negative."""

    first: int
    last: int

    @property
    def length(self) -> int:
        return self.last - self.first + 1


def window_of(node: Node) -> Window:
    windows = [window_of(child) for child in measured_in(node) if child.column_names()]
    if (by := by_of(node)) is not None and has_lags(by):  # plain groups are known all along
        windows.append(window_of(by))
    if not windows:
        return Window(0, 0)
    last = max(window.last for window in windows)
    # Values at two times, as in lead(p, 12) / p, measure what happened after the earlier one.
    first = min(
        window.last + 1 if window.length == 1 and window.last < last else window.first
        for window in windows
    )
    if not isinstance(node, Call) or not is_over_time(node):
        return Window(first, last)
    periods, reach = _stated_periods(node), TIME_FUNCTIONS[node.function].reach
    if reach == "ahead":
        return Window(first + periods, last + periods)
    if reach == "back":
        return Window(first - periods, last - periods)
    return Window(first - periods + 1, last)


def _stated_periods(node: Call) -> int:
    if TIME_FUNCTIONS[node.function].has_long_memory:
        return math.ceil(_HALFLIVES_THAT_COUNT * _halflife(node))
    for keyword, child in zip(node.keywords, node.children, strict=True):
        if keyword in ("", "k") and not child.is_column():
            if isinstance(child, Constant) and isinstance(child.value, float):
                return int(min(child.value, _MOST_PERIODS))
            if child.text.startswith("-"):
                raise FormulaError(
                    f"In {node.text}, the periods cannot be negative. lag(x, k) looks back, and"
                    " lead(x, k) ahead."
                )
            raise FormulaError(
                f"In {node.text}, write the number of periods as a plain whole number. A range such"
                " as 1:12 makes several terms, and so belongs on the right side."
            )
    return 1


def reach_of(node: Node) -> int:
    """How many periods past its own row the node looks: negative if it sees only the past."""
    return window_of(node).last


def _blank_rows(table: Table, names: Iterable[str]) -> BoolArray | None:
    """Those without a value in any of these columns, as some publishers list holidays."""
    blank = None
    for name in names:
        missing = table.raw(name).missing()
        blank = missing if blank is None else blank & missing
        if not blank.any():
            return None
    return blank


@dataclass(eq=False)
class LazyTimeline:
    """Most fits with a time have no lags, and then their times need not be regular."""

    table: Table
    names: list[str]  # of the formula's columns, but for the time and the unit
    time: Column
    unit: Column | None
    frequency: Frequency | None = None
    timeline: Timeline | None = None

    def __call__(self) -> Timeline:
        if self.timeline is None:
            blank = _blank_rows(self.table, self.names)
            with naming_rows(self.table.row_names):
                self.timeline = Timeline.of(self.time, self.unit, self.frequency, blank)
        return self.timeline


def new_times(clock: Clock, table: Table) -> Column:
    """Those of rows to predict, which may repeat."""
    if (time := clock.time if clock.time in table else time_of(table, None)) is None:
        raise DataError(
            f"The model has terms in time, so the new data needs the column {clock.time!r}. Add it."
        )
    return time_column(table, time, clock.frequency)


def new_timeline(clock: Clock | None, table: Table, names: Iterable[str]) -> Timeline:
    """That of rows to predict, which hold some of the formula's columns, `names`."""
    roles = [name for name in (clock.time, clock.unit) if name] if clock else ["time"]
    time = None
    if clock is not None and (not clock.unit or clock.unit in table):
        time = time_of(table, clock.time if clock.time in table else None, clock.unit or None)
    if clock is None or time is None:
        raise DataError(
            "The model has lags, so the new data needs the earlier rows and their"
            f" {' and '.join(map(repr, roles))}. Add them."
        )
    held = [name for name in names if name in table and name not in roles]
    unit = table.raw(clock.unit) if clock.unit else None
    column = time_column(table, time, clock.frequency)
    return LazyTimeline(table, held, column, unit, clock.frequency)()
