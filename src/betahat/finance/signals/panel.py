"""A table of units and times as matrices, with a row for each period and a column for each unit."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.threads import jobs_for, map_ordered, spans
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.spacing import BREAK
from betahat.data.calendar.timeline import Timeline, dated_rows, shared_times
from betahat.data.column import Column, rank_values
from betahat.data.table import Table
from betahat.formula.catalog import traits_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.functions import numeric
from betahat.formula.syntax import Call, Constant, Node
from betahat.formula.time_functions import LazyTimeline, reach_of

T = TypeVar("T")
_CELLS_AT_ONCE = 262_144  # with fewer, threads wait for the GIL; with more, for memory
_MOST_CELLS_A_ROW, _FEW_CELLS = 25, 30_000_000


def rows_at(values: FloatArray, span: slice, ahead: int) -> FloatArray:
    """The rows that lie `ahead` of those of `span`; NaN beyond either end."""
    start, stop = span.start + ahead, span.stop + ahead
    if start >= 0 and stop <= len(values):
        return values[start:stop]
    rows = np.full((stop - start, *values.shape[1:]), np.nan)
    if (first := max(start, 0)) < (last := min(stop, len(values))):
        rows[first - start : last - start] = values[first:last]
    return rows


def shifted(values: FloatArray, ahead: int) -> FloatArray:
    return rows_at(values, slice(0, len(values)), ahead)


class _MatrixTimeline(LazyTimeline):
    """Read off the matrix of rows, which spares sorting them."""

    def __init__(self, table: Table, time: Column, rows: Array, frequency: Frequency) -> None:
        super().__init__(table, [], time, None, frequency)
        self.rows = rows

    def __call__(self) -> Timeline:
        if self.timeline is None:
            assert self.frequency is not None
            by_unit, none = np.ascontiguousarray(self.rows.T), np.empty(0, np.int64)
            n_units, n_periods = by_unit.shape
            keys = np.arange(n_units)[:, None] * (n_periods + BREAK) + np.arange(n_periods)
            order = by_unit[(is_held := by_unit >= 0)].astype(np.int64)
            self.timeline = Timeline(
                self.table.n_rows, order, keys[is_held], self.frequency, none, none
            )
        return self.timeline


@dataclass(frozen=True, eq=False)
class Panel:
    """A period that the table lacks has an empty row, so that no shift crosses it unseen."""

    table: Table
    time: Column  # of each of its rows
    rows: Array  # the table's row in each cell; -1 where it has none
    periods: IntArray  # those that the table has
    time_rows: IntArray  # for each of those, one of the table's rows
    times: Column  # and its time
    frequency: Frequency
    n_jobs: int | None

    @classmethod
    def of(
        cls, table: Table, time: Column, unit: Column, names: Sequence[str], n_jobs: int | None
    ) -> "Panel":
        """A trading day on which all the columns in `names` are blank is a holiday."""
        placed = np.arange(table.n_rows, dtype=np.min_scalar_type(-table.n_rows - 1))
        keys = time, unit
        if (lacking := time.missing() | unit.missing()).any():
            placed = placed[~lacking]
            keys = time.take(placed), unit.take(placed)
        if not placed.size:
            raise DataError("No row has both a time and a unit. Check those columns.")
        rows, times = _by_time_and_unit(*keys, placed)
        line = Timeline.of(times, None, blank=_blank_times(table, rows, names))
        periods = line.keys - line.keys[0]
        _require_dense(int(periods[-1]) + 1, rows.shape[1], placed.size)
        time_rows = rows.max(axis=1)[line.order].astype(np.int64)
        if not len(rows) == periods.size == periods[-1] + 1:
            every = np.full((periods[-1] + 1, rows.shape[1]), -1, rows.dtype)
            every[periods] = rows[line.order]
            rows = every
        return cls(
            table, time, rows, periods, time_rows, times.take(line.order), line.frequency, n_jobs
        )

    def map_periods(self, work: Callable[[slice], T]) -> list[T]:
        """`work` on each run of periods, in threads."""
        runs = spans(len(self.rows), max(_CELLS_AT_ONCE // self.rows.shape[1], 1))
        return list(map_ordered(work, runs, jobs_for(4 * self.rows.size, self.n_jobs)))

    @functools.cached_property
    def _timeline(self) -> LazyTimeline:
        return _MatrixTimeline(self.table, self.time, self.rows, self.frequency)

    def evaluator(self) -> Evaluator:
        """A new one each time, since it keeps all that it computes."""
        return Evaluator(self.table, {}, slice(None), self._timeline)

    def values(self, node: Node, ahead: int = 0) -> FloatArray:
        """An expression's value in each cell, as of `ahead` periods later."""
        # A lag is a shift of the matrix. It then keeps a unit that has no row in the later period.
        if _is_plain_shift(node):
            inner = node.children[0]
            return self.values(inner, ahead + reach_of(node) - reach_of(inner))
        evaluator = self.evaluator()
        column = evaluator.column(node)
        if column.kind == "basis":
            raise DataError(f"{node.text} makes several columns, where one is needed. Remove it.")
        numbers = np.asarray(numeric(column, node.text), np.float64)
        # A gap that is only the start of a window is slow to trace, and needs no tracing.
        if np.isinf(numbers).any() or any(map(_may_be_undefined, node.walk())):
            evaluator.require_defined(node, column)
        return self.spread(numbers, ahead)

    def spread(self, numbers: FloatArray, ahead: int = 0) -> FloatArray:
        """From a value for each of the table's rows."""
        matrix = np.empty(self.rows.shape)

        def fill(span: slice) -> None:
            sources = np.arange(span.start, span.stop) + ahead
            rows = self.rows.take(sources, axis=0, mode="clip")
            rows[(sources < 0) | (sources >= len(matrix))] = -1
            numbers.take(rows, out=matrix[span], mode="wrap")
            np.copyto(matrix[span], np.nan, where=rows < 0)

        self.map_periods(fill)
        return matrix


def _is_plain_shift(node: Node) -> bool:
    if not isinstance(node, Call) or node.function not in ("lag", "lead"):
        return False
    return node.keywords in (("",), ("", ""), ("", "k")) and all(
        isinstance(k, Constant) and k.text.isdecimal() for k in node.children[1:]
    )


def _may_be_undefined(node: Node) -> bool:
    """Without being infinite, as the log of a negative number is."""
    traits = traits_of(node)
    is_division = getattr(node, "operator", "") in ("/", "^")
    return is_division or (bool(traits.undefined_where) and not traits.reach)


def _require_dense(n_periods: int, n_units: int, n_rows: int) -> None:
    if n_periods * n_units > max(_MOST_CELLS_A_ROW * n_rows, _FEW_CELLS):
        raise DataError(
            f"The {n_rows:,} rows fill too few of {n_periods:,} periods by {n_units:,} units. Check"
            " that each unit keeps its name over time, and that the units share their times."
        )


def _by_time_and_unit(time: Column, unit: Column, placed: Array) -> tuple[Array, Column]:
    """The rows as a matrix, and the distinct times."""
    units = unit.values if unit.is_labelled else rank_values(unit.ids)[1]
    counts = np.bincount(units)
    if not counts.all():
        units, counts = (np.cumsum(counts > 0) - 1)[units], counts[counts > 0]
    distinct, moments = rank_values(time.values)
    times = Column(distinct, time.kind, time.levels)
    steps = np.diff(np.sort(moments[units == counts.argmax()]))
    if time.kind == "date" and steps.size and np.mean(steps > 1) > 0.2:
        # The units may end their months on different days.
        order = dated_rows(time, unit)
        shared = shared_times(time, unit, order)
        distinct, moments[order] = rank_values(shared.values)
        times = Column(distinct, shared.kind, shared.levels)
    _require_dense(distinct.size, counts.size, placed.size)
    rows = np.full((distinct.size, counts.size), -1, placed.dtype)
    moments *= counts.size
    moments += units
    rows.ravel()[moments] = placed
    if np.count_nonzero(rows >= 0) < placed.size:
        dated_rows(time, unit)  # which names the rows that repeat
    return rows, times


def _blank_times(table: Table, rows: Array, names: Sequence[str]) -> BoolArray:
    columns = [table.raw(name) for name in names]

    def are_blank(cells: Array) -> BoolArray:
        missing = [column.take(cells.ravel()).missing() for column in columns]
        return np.asarray((np.all(missing, axis=0).reshape(cells.shape) | (cells < 0)).all(axis=1))

    blank = are_blank(rows[:, :: rows.shape[1] // 50 + 1])  # a few units clear most times
    blank[blank] = are_blank(rows[blank])
    return blank
