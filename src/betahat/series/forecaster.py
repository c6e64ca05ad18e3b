"""What every forecaster of one series shares: its calendar, forecasts and evaluation."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import is_command, option
from betahat.core.errors import DataError, OptionError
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
from betahat.data.table import Data
from betahat.data.zones import zone_info
from betahat.design.design import Design
from betahat.families.metrics import SQUARED_ERROR
from betahat.model.base import attached
from betahat.model.fit import Fit
from betahat.model.new_rows import NewRows
from betahat.series.grid import Grid, grid_of
from betahat.series.no_change import no_change_forecast

MAX_STEPS = 100_000


def _future_option() -> str:
    return option("future" if is_command() else "data")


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
        steps = None if steps is None else whole_number("steps", steps, 1, MAX_STEPS)
        if not self._blueprint.inputs:
            if data is not None:
                raise OptionError(
                    f"{_future_option()} holds future regressors, and this model has none. Remove it."
                )
            regressors, offset, times = np.empty((0, steps or 12)), 0.0, None
        else:
            regressors, offset, times = self._future_regressors(steps, data)
        predictive = self._predictive(regressors, confidence_level(level))
        return times or self._future_times(regressors.shape[1]), {
            "prediction": predictive.means + offset,
            "std_error": predictive.std_errors,
            "low": predictive.lows + offset,
            "high": predictive.highs + offset,
        }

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

    def _future_regressors(
        self, steps: int | None, data: Data
    ) -> tuple[FloatArray, Any, Column | None]:
        """The regressors, the offset, and the times if the data knows them better."""
        if data is None:
            raise OptionError(
                f"A forecast needs the future values of {', '.join(self._blueprint.inputs)}. Pass"
                f" them as {_future_option()}."
            )
        new, name = NewRows.of(self._blueprint, data), self._sample.roles.time
        rows, times = np.arange(new.table.n_rows), None
        if self._frequency is not None and name in new.table:
            time = time_column(new.table, name, self._frequency)
            if self._zone is None:
                time = Column(time.values, time.kind)
            with naming_rows(new.table.row_names):
                rows = self._future_rows(time)
            if self._frequency.unit == "weekdays":  # it shows the holidays to come
                times = stamped_like(self._last(), local_days(time.take(rows[:steps])))
        rows = rows[:steps]
        if (
            rows.size < (steps or 1)
            or not np.isin(rows, np.arange(new.table.n_rows)[new.rows]).all()
        ):
            raise DataError(
                f"{_future_option()} lacks regressors for some of the {steps or rows.size} periods"
                f" ahead. Fill them in, or lower {option('steps')}."
            )
        matrix = new.encoded.map_rows(
            np.asarray, rows, rows.size, np.zeros(self._blueprint.width), 1
        )
        offset = 0.0 if new.encoded.offset is None else new.encoded.offset[rows]
        return matrix[self._blueprint.intercept :], offset, times

    @strict_options
    def forecast(
        self, steps: int | None = None, data: Data = None, *, level: float = 0.95
    ) -> Frame:
        """time, prediction, std_error, low and high for the next `steps` periods (12 by default).

        `data` holds the regressors' future values. `std_error` takes the estimates as exact, as
        R's does. The intervals also allow for their error, and for that of a chosen order.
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
