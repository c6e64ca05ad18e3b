"""Lags, leads and trailing windows. They stay within each unit and never cross a missing period."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, name_rows
from betahat.core.options import flag
from betahat.data.column import MISSING_CODE, Column, rank_values, show_time
from betahat.formula.calendar import Frequency, infer_frequency
from betahat.formula.functions import Site, Value, whole
from betahat.formula.syntax import Call, Constant, Name, Node

_MOST_PERIODS = 1_000_000


def in_time_order(index: IntArray, time: Column, unit: Column | None) -> IntArray:
    """These rows by unit and time, which together must not repeat."""
    if unit is not None and ((units := unit.values[index])[1:] < units[:-1]).any():
        codes = rank_values(units)[1]
        index = index[np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")]
        units = unit.values[index]
    keys = [time.values[index]]
    if ((keys[0][1:] > keys[0][:-1]) | (unit is not None and units[1:] != units[:-1])).all():
        return index
    if unit is not None:  # one integer key sorts far faster than two
        distinct, moments = rank_values(keys[0])
        keys = [rank_values(units)[1] * distinct.size + moments]
    order = np.argsort(keys[0], kind="stable")
    index, ordered = index[order], keys[0][order]
    if (repeats := ordered[1:] == ordered[:-1]).any():
        first = int(repeats.argmax())
        cure = (
            "If the data is a panel, name its units with unit=; otherwise keep one row per time."
            if unit is None
            else "Keep one row for each unit and time."
        )
        raise DataError(
            f"The time {show_time(time.values[index[first]])} repeats in"
            f" {name_rows(index[first : first + 2])}. {cure}"
        )
    return index


@dataclass(frozen=True)
class Clock:
    """What a model with lags needs of new data: these columns, at this frequency."""

    time: str
    unit: str
    frequency: Frequency


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows that have a time, in order. `keys` rise by 1 from one period of a unit to its next."""

    n_rows: int
    order: IntArray
    keys: IntArray
    frequency: Frequency

    @classmethod
    def of(
        cls, time: Column, unit: Column | None, frequency: Frequency | None = None
    ) -> "Timeline":
        present = ~time.missing() if unit is None else ~(time.missing() | unit.missing())
        order = in_time_order(np.flatnonzero(present), time, unit)
        distinct, moments = rank_values(time.values[order])
        frequency = frequency or infer_frequency(distinct)
        keys = frequency.periods(distinct)[moments]
        if unit is not None:
            keys += rank_values(unit.values[order])[1] * (keys.max(initial=0) + 2 * _MOST_PERIODS)
        return cls(present.size, order, keys, frequency)

    def earlier(self, periods: int) -> IntArray:
        """For each row, its unit's row that many periods before; -1 if there is none."""
        places = np.minimum(np.searchsorted(self.keys, self.keys - periods), self.keys.size - 1)
        rows = np.full(self.n_rows, -1)
        rows[self.order] = np.where(
            self.keys[places] == self.keys - periods, self.order[places], -1
        )
        return rows

    def shifted(self, column: Column, periods: int) -> Column:
        rows = self.earlier(periods)
        values = (
            column.values[rows]
            if column.is_labelled or column.kind == "date"
            else column.numbers()[rows]
        )
        values[rows < 0] = MISSING_CODE if column.is_labelled else None
        return Column(values, column.kind, column.levels)

    def trailing_sum(self, values: FloatArray, periods: int) -> FloatArray:
        """From sums over 1, 2, 4, ... periods. Nothing is subtracted, so an outlier leaves no trace."""
        run = values[self.order]
        total = np.zeros(self.order.size)
        length = 1
        covered = 0
        while length <= periods:
            if periods & length:
                total[covered:] += run[: max(run.size - covered, 0)]
                covered += length
            run = np.concatenate([run[:length], run[length:] + run[:-length]])
            length *= 2
        first = np.arange(total.size) - (periods - 1)
        is_whole = (first >= 0) & (self.keys - self.keys[np.maximum(first, 0)] == periods - 1)
        sums = np.full(self.n_rows, np.nan)
        sums[self.order[is_whole]] = total[is_whole]
        return sums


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


def _trailing_sum(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(timeline.trailing_sum(site.vector(x), _periods(k)))


def _trailing_mean(timeline: Timeline, site: Site, x: Value, k: Value) -> Column:
    return Column(timeline.trailing_sum(site.vector(x), _periods(k)) / _periods(k))


TIME_FUNCTIONS: dict[str, Callable[..., Column]] = {
    "lag": _lag,
    "lead": _lead,
    "diff": _diff,
    "returns": _returns,
    "trailing_sum": _trailing_sum,
    "trailing_mean": _trailing_mean,
}


def is_over_time(node: Node) -> bool:
    return isinstance(node, Call) and node.function in TIME_FUNCTIONS


@functools.lru_cache(maxsize=65_536)
def inputs_of(node: Node) -> dict[str, Node]:
    """What a node is computed from, row by row: columns, and whole calls such as lag(x)."""
    if isinstance(node, Name):
        return {node.name: node}
    if is_over_time(node):
        return {node.text: node}
    return {name: found for child in node.children for name, found in inputs_of(child).items()}


class Window(NamedTuple):
    """The periods whose news a value holds, counted from its own row; the past is negative."""

    first: int
    last: int

    @property
    def length(self) -> int:
        return self.last - self.first + 1


def window_of(node: Node) -> Window:
    windows = [window_of(child) for child in node.children if child.column_names()]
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
    periods = _stated_periods(node)
    if node.function == "lead":
        return Window(first + periods, last + periods)
    if node.function == "lag":
        return Window(first - periods, last - periods)
    return Window(first - periods + 1, last)


def _stated_periods(node: Call) -> int:
    for keyword, child in zip(node.keywords, node.children, strict=True):
        if keyword in ("", "k") and not child.column_names():
            if isinstance(child, Constant) and isinstance(child.value, float):
                return int(min(child.value, _MOST_PERIODS))
            raise FormulaError(
                f"In {node.text}, write the number of periods as a plain whole number."
            )
    return 1


def reach_of(node: Node) -> int:
    """How many periods past its own row the node looks: negative if it sees only the past."""
    return window_of(node).last


@dataclass(eq=False)
class LazyTimeline:
    """Most fits with a time have no lags, and then their times need not be regular."""

    time: Column
    unit: Column | None
    frequency: Frequency | None = None
    timeline: Timeline | None = None

    def __call__(self) -> Timeline:
        self.timeline = self.timeline or Timeline.of(self.time, self.unit, self.frequency)
        return self.timeline
