"""What every forecaster of one series shares: its calendar, forecasts and evaluation."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import has_option, is_command, option
from betahat.core.errors import DataError, OptionError, counted
from betahat.core.options import confidence_level, strict_options, whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.rows import naming_rows
from betahat.data.calendar.dates import local_days, stamped_like
from betahat.data.calendar.finding import time_column
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.spacing import shown_times
from betahat.data.calendar.timeline import dated_rows, number_series, time_text
from betahat.data.column import Column, concatenated
from betahat.data.frames import Frame, make_frame
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.data.zones import zone_info
from betahat.design.design import Design
from betahat.families.metrics import SQUARED_ERROR
from betahat.formula.time_functions import is_known_ahead
from betahat.model.base import attached
from betahat.model.fit import Fit
from betahat.model.new_rows import NewRows, columns_read
from betahat.series.grid import Grid, grid_of
from betahat.series.known_ahead import with_calendar
from betahat.series.no_change import no_change_forecast

MAX_STEPS, USUAL_STEPS = 100_000, 12


def _future_option() -> str:
    return option("future" if is_command() or has_option("future") else "data")


class Future(NamedTuple):
    """The periods ahead: a row for each regressor, the offset, and the times."""

    regressors: FloatArray
    offset: FloatArray
    times: Column


class Predictive(NamedTuple):
    """For each period ahead, less any offset."""

    means: FloatArray
    std_errors: FloatArray
    lows: FloatArray
    highs: FloatArray


class Backtest(NamedTuple):
    """The forecast from one origin, and the season of the no-change forecast that it must beat."""

    means: FloatArray
    lows: FloatArray
    highs: FloatArray
    season: int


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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecaster(Fit):
    """A fit that predicts the periods after its series. It gives `_predictive` and `_backtests`."""

    _n_periods: int
    _frequency: Frequency | None
    _last_time: str  # in UTC if there is a zone
    _zone: str | None  # None in a file of the first format, whose calendar is that of UTC
    _innovations: FloatArray | None = field(default=None, metadata=NOT_SAVED)  # by period

    @property
    def _title(self) -> str:
        """What a chart calls it."""
        return self.kind

    @property
    def _subject(self) -> str:
        """What its forecasts are of."""
        return self._blueprint.response

    @abstractmethod
    def _predictive(self, regressors: FloatArray, level: float) -> Predictive:
        """For as many periods as `regressors` has columns."""

    @abstractmethod
    def _backtests(
        self, grid: Grid, origins: IntArray, steps: int, level: float
    ) -> Iterator[Backtest]:
        """From each origin in turn, a forecast by a fit to the periods before it."""

    def _validate(self) -> None:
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

    @property
    def residuals(self) -> FloatArray:
        """Each row's innovation, scaled to the common variance; NaN where differencing used it up."""
        design = self._training_design()
        assert self._innovations is not None
        return design.selection.in_input_order(self._innovations[design.periods()])

    @property
    def fitted(self) -> FloatArray:
        """The outcome less the residuals."""
        design = self._training_design()
        return design.response[np.sort(design.selection.positions)] - self.residuals

    def _history(self) -> FloatArray:
        """The series in time order and in the units of its forecasts."""
        design = self._training_design()
        return design.selection.take(design.response)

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

    def _forecast_columns(self, steps: int | None, data: Data, level: float) -> dict[str, Any]:
        """The columns of `forecast`, by name, with the times as the local clock shows them."""
        times, columns = self._forecast(steps, data, level)
        return {"time": shown_times(times)} | columns

    def _forecast(
        self, steps: int | None, data: Data, level: float
    ) -> tuple[Column, dict[str, FloatArray]]:
        future = self._future(steps, data)
        predictive = self._predictive(future.regressors, confidence_level(level))
        return future.times, {
            "prediction": predictive.means + future.offset,
            "std_error": predictive.std_errors,
            "low": predictive.lows + future.offset,
            "high": predictive.highs + future.offset,
        }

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
            table = with_calendar(self._blueprint, table, self._sample.roles.time, times)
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

    @strict_options
    def forecast(
        self, steps: int | None = None, data: Data = None, *, level: float = 0.95
    ) -> Frame:
        """time, prediction, std_error, low and high for the next `steps` periods (12 by default).

        `data` holds the regressors' future values, unless they follow from the calendar, are lags
        that are known already, or stand in the fitted table's later rows. `std_error` takes the
        estimates as exact, as R's does. The intervals also allow for their error, and for that of a
        chosen order.
        """
        times, columns = self._forecast(steps, data, level)
        return make_frame({"time": times} | columns, self._frames)

    @strict_options
    def evaluate(self, steps: int = 1, *, origins: int = 20, level: float = 0.95) -> Frame:
        """Refit at each of several origins in the later half, and score forecasts up to `steps` ahead.

        By step: rmse, naive_rmse (the last value, or the last season's), their ratio, and the
        intervals' coverage. An automatic order is chosen again, before the first origin.
        """
        grid, level = grid_of(self._training_design()), confidence_level(level)
        steps = whole_number("steps", steps, 1, self._n_periods // 3)
        count = whole_number("origins", origins, 1, 10_000)
        spaced = np.linspace(self._n_periods // 2, self._n_periods - steps, count)
        starts, scores = np.unique(spaced.astype(int)), []
        for start, test in zip(starts, self._backtests(grid, starts, steps, level), strict=True):
            outcomes = grid.outcome[start : start + steps]
            naive = no_change_forecast(grid.head(start), test.season, steps)
            is_inside = (test.lows <= outcomes) & (outcomes <= test.highs)
            scores.append(
                [
                    SQUARED_ERROR.loss(outcomes, test.means),
                    SQUARED_ERROR.loss(outcomes, naive),
                    np.where(np.isnan(outcomes), np.nan, is_inside),
                ]
            )
        mse, naive_mse, coverage = np.nanmean(scores, axis=0)
        columns = {
            "step": np.arange(steps) + 1,
            "rmse": np.sqrt(mse),
            "naive_rmse": np.sqrt(naive_mse),
            "ratio": np.sqrt(mse / naive_mse),
            "coverage": coverage,
        }
        return make_frame(columns, self._frames)
