"""The periods after a fitted series: their times, and the regressors' values in them."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import has_option, is_command, option
from betahat.core.errors import DataError, OptionError, counted
from betahat.core.options import whole_number
from betahat.core.rows import naming_rows
from betahat.data.calendar.dates import local_days, stamped_like
from betahat.data.calendar.finding import time_column
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.timeline import dated_rows, number_series, time_text
from betahat.data.column import Column, concatenated
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.data.zones import zone_info
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.encoding import evaluator_for
from betahat.formula.calendar_terms import TREND
from betahat.formula.time_functions import is_known_ahead
from betahat.model.base import attached
from betahat.model.fit import Fit
from betahat.model.new_rows import NewRows, columns_read
from betahat.series.grid import Grid

MAX_STEPS, USUAL_STEPS = 100_000, 12


def _future_option() -> str:
    return option("future" if is_command() or has_option("future") else "data")


class Future(NamedTuple):
    """The periods ahead: a row for each regressor, the offset, and the times."""

    regressors: FloatArray
    offset: FloatArray
    times: Column


def timed(design: Design, grid: Grid) -> dict[str, Any]:
    """The fields of a forecaster that was fitted on `design`, whose periods are `grid`."""
    fields = attached(design) | {"_n_periods": grid.outcome.size}
    if (time := design.roles.time) is None:
        return fields | {"_frequency": None, "_last_time": "", "_zone": ""}
    return fields | {
        "_frequency": design.evaluator.timeline().frequency,
        "_last_time": str(time.values[design.selection.positions[-1]]),
        "_zone": time.zone,
    }


def _with_calendar(blueprint: Blueprint, given: Table, time: str, times: Column) -> Table:
    """`given` has no time column, and a row for each of `times`; it gains those terms' values.

    For a series without a time, `time` is empty and `times` number the rows from 1.
    """
    ahead = Table.of_columns({time or TREND.text: times}, given.n_rows)
    evaluator, inputs = evaluator_for(blueprint, ahead), blueprint.inputs
    columns = {
        name: evaluator.input(node) for name, node in inputs.items() if is_known_ahead(node, time)
    }
    needed = (*inputs, *(name for node in inputs.values() for name in node.column_names()))
    columns |= {name: given.raw(name) for name in needed if name in given}
    return Table.of_columns(columns, given.n_rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeriesFit(Fit):
    """A fit to one series, which knows where that ends and what follows."""

    _n_periods: int
    _frequency: Frequency | None
    _last_time: str  # in UTC if there is a zone
    _zone: str | None  # None in a file of the first format, whose calendar is that of UTC

    @abstractmethod
    def _validate(self) -> None:
        """Each kind of model adds the checks of its own parts."""
        if self._frequency is not None:
            self._frequency.validate()
        if self._zone:
            zone_info(self._zone)

    def _training_design(self) -> Design:
        """The series that was fitted; an error after `load`."""
        if self._design is None:
            raise DataError(
                "This needs the series, and a saved model holds only what its forecasts start from."
                " Fit it again."
            )
        self._design.require_unchanged(self._sample)
        return self._design

    def _last(self) -> Column:
        assert self._frequency is not None
        if self._frequency.unit == "number":
            return Column(np.array([float(self._last_time)]))
        zone = (self._zone,) if self._zone else ()
        return Column(np.array([self._last_time], "datetime64"), "date", zone)

    def _future_times(self, steps: int) -> Column:
        """The times of the next `steps` periods, or their numbers without a calendar."""
        if self._frequency is None:
            return Column(np.arange(steps) + self._n_periods + 1)
        return self._frequency.after(self._last(), steps)

    def _future(self, steps: int | None, data: Data) -> Future:
        steps = None if steps is None else whole_number("steps", steps, 1, MAX_STEPS)
        if inputs := self._blueprint.inputs.values():
            is_calendar = all(is_known_ahead(node, self._sample.roles.time) for node in inputs)
            if data is None and is_calendar:
                data = Table.of_columns({}, steps or USUAL_STEPS)
            return self._known_future(steps) if data is None else self._given_future(steps, data)
        if data is not None:
            raise OptionError(
                f"{_future_option()} holds future regressors, and this model has none. Remove it."
            )
        steps = steps or USUAL_STEPS
        return Future(np.empty((0, steps)), np.zeros(steps), self._future_times(steps))

    def _future_rows(self, time: Column) -> IntArray:
        """Those of the periods after the series, in order. Earlier rows may supply lags."""
        assert self._frequency is not None
        rows, last = dated_rows(time, None), self._last()
        rows = rows[self._frequency.starts(time.take(rows)) > self._frequency.starts(last)]
        onwards = concatenated([self._on_own_clock(time.take(rows)), last])
        if not rows.size or number_series(onwards, self._frequency)[0].max() > rows.size:
            raise DataError(
                "The future values must have one row for each period from"
                f" {time_text(self._future_times(1), 0)}. Add the missing ones."
            )
        return rows

    def _on_own_clock(self, time: Column) -> Column:
        """Daily and coarser times keep their local dates, and finer ones their instants."""
        assert self._frequency is not None
        if time.kind != "date":
            return time
        if self._frequency.unit == "clock" and time.zone:
            return replace(self._last(), values=time.values)
        return self._last().at_wall_times(time.wall_times())

    def _with_history(self, later: Table, time: Column) -> Table:
        """Those rows, which are at `time`, under the series' earlier ones, which lags reach into."""
        name, parts = self._sample.roles.time, [(later, time, np.arange(later.n_rows))]
        if self._design is not None and self._frequency is not None:
            design, starts = self._training_design(), self._frequency.starts
            own = design.roles.time
            assert own is not None
            rows = dated_rows(own, None)
            first = starts(time.take(dated_rows(time, None)[:1]))
            parts.insert(0, (design.table, own, rows[starts(own.take(rows)) < first]))
        columns = {name: concatenated([times.take(rows) for _, times, rows in parts])}
        for read in {*columns_read(self._blueprint), *later.names} - {name}:
            if any(read in table for table, _, _ in parts):
                columns[read] = concatenated(
                    [
                        table.raw(read).take(rows) if read in table else Column(rows * np.nan)
                        for table, _, rows in parts
                    ]
                )
        return Table.of_columns(columns, columns[name].values.size)

    def _known_future(self, steps: int | None) -> Future:
        """From the calendar, lags that are known already, and the table's rows after the series."""
        count, future = steps or USUAL_STEPS, None
        if self._frequency is not None:
            times = self._future_times(count)
            later = self._own_later_rows(times)
            if all(name in later for name in columns_read(self._blueprint)):
                future = self._future_in(later, count)
        known = 0 if future is None else future.offset.size
        if future is None or known < (steps or 1):
            needed = ", ".join(
                name
                for name, node in self._blueprint.inputs.items()
                if not is_known_ahead(node, self._sample.roles.time)
            )
            if not known:
                raise OptionError(
                    f"A forecast needs the future values of {needed}. Pass them as"
                    f" {_future_option()}."
                )
            raise OptionError(
                f"The values of {needed} are known for only {counted(known, 'period')} ahead. Lower"
                f" {option('steps')}, or pass the rest as {_future_option()}."
            )
        return future

    def _own_later_rows(self, times: Column) -> Table:
        """The fitted table, if it is at hand, carried on with empty rows to the last of `times`."""
        assert self._frequency is not None
        starts = self._frequency.starts
        if self._design is not None and (own := self._design.roles.time) is not None:
            last = starts(own.take(dated_rows(own, None)[-1:]))
            if not (beyond := np.flatnonzero(starts(times) > last)).size:
                return self._training_design().table
            times = times.take(beyond)
        return self._with_history(Table.of_columns({}, times.values.size), times)

    def _time_in(self, table: Table) -> Column | None:
        if self._frequency is None or self._sample.roles.time not in table:
            return None
        time = time_column(table, self._sample.roles.time, self._frequency)
        return Column(time.values, time.kind) if self._zone is None else time

    def _given_future(self, steps: int | None, data: Data) -> Future:
        table = as_table(data, columns_read(self._blueprint))
        if (time := self._time_in(table)) is None:
            times = self._future_times(table.n_rows)
            table = _with_calendar(self._blueprint, table, self._sample.roles.time, times)
        elif self._blueprint.clock is not None and self._design is not None:
            with naming_rows(table.row_names):
                self._future_rows(time)  # so that a fault is named by its own row
            table = self._with_history(table, self._on_own_clock(time))
        future = self._future_in(table, steps)
        time = self._time_in(table)
        wanted = steps or (table.n_rows if time is None else self._future_rows(time).size)
        if future.offset.size < max(wanted, 1):
            raise DataError(
                f"{_future_option()} lacks regressors for some of the {wanted} periods ahead. Fill"
                f" them in, or lower {option('steps')}."
            )
        return future

    def _future_in(self, table: Table, most: int | None) -> Future:
        """The periods ahead, up to the first that lacks a regressor."""
        new, time = NewRows.of(self._blueprint, table), self._time_in(table)
        every = np.arange(table.n_rows)
        with naming_rows(table.row_names):
            rows = (every if time is None else self._future_rows(time))[:most]
        rows = rows[np.logical_and.accumulate(np.isin(rows, every[new.rows]))]
        matrix = np.empty((self._blueprint.width, rows.size))
        new.encoded.fill(rows, matrix, np.zeros(self._blueprint.width))
        offset = np.zeros(rows.size) if new.encoded.offset is None else new.encoded.offset[rows]
        if time is not None and self._frequency and self._frequency.unit == "weekdays":
            times = stamped_like(self._last(), local_days(time.take(rows)))  # it shows the holidays
        else:
            times = self._future_times(rows.size)
        return Future(matrix[self._blueprint.intercept :], offset, times)
