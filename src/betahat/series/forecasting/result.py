"""The forecast of one series, and the evidence for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.errors import OptionError
from betahat.core.options import whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.series.forecaster import Backtest, Forecaster, Predictive
from betahat.series.forecasting.combination import Combination, Record, combine
from betahat.series.forecasting.seasons import Seasons
from betahat.series.forecasting.trading_week import periods_with_holidays, weekday_numbers
from betahat.series.forecasting.units import Inverse
from betahat.series.future import MAX_STEPS, Future
from betahat.series.grid import Grid, grid_of


@tagged("ForecastStats")
@dataclass(frozen=True)
class ForecastStats:
    """`mae` is the combination's, up to `horizon` periods ahead of each of the `origins`."""

    nobs: int
    origins: int
    horizon: int
    mae: float


@tagged("Forecast")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecast(Forecaster):
    """A weighted mean of several methods' forecasts. `cautions` say where the series falls short."""

    _combination: Combination
    _floor: float  # 0 for a series that has never been negative
    _regressors: FloatArray  # these three describe the periods of `table`
    _offset: FloatArray
    _times: Column | None = field(default=None, metadata=NOT_SAVED)
    _counts_holidays: bool = False  # as periods of the combination, though not of the forecast
    level: float
    cautions: tuple[str, ...]

    kind = "forecast"

    @property
    def _title(self) -> str:
        return "Forecast"

    @property
    def table(self) -> Frame:
        """time, prediction, std_error, low and high, for each period ahead."""
        return self.forecast(level=self.level)

    @property
    def weights(self) -> dict[str, float]:
        """By method, for those that have any."""
        return self._combination.weights

    @property
    def periods(self) -> tuple[float, ...]:
        """The lengths of the seasons that were allowed for."""
        seasons = self._combination.seasons
        return tuple(length for length in (seasons.short, seasons.long) if length > 1)

    @property
    def stats(self) -> ForecastStats:
        """The rows used, and how the combination did from the rolling origins."""
        found = self._combination
        return ForecastStats(
            self._sample.n_used, found.n_origins, found.horizon, found.records[-1].mae
        )

    def _evidence_columns(self) -> dict[str, Any]:
        records = self._combination.records
        return {
            part.name: [getattr(record, part.name) for record in records] for part in fields(Record)
        }

    @property
    def evidence(self) -> Frame:
        """For each method: its model, its errors from the rolling origins, and its weight."""
        return make_frame(self._evidence_columns(), self._frames)

    @property
    def residuals(self) -> FloatArray:
        raise OptionError(
            "A combination of forecasts has no residuals or fitted values. See its evidence and"
            " evaluate(), or fit ets() or arima()."
        )

    @property
    def _inverse(self) -> Inverse | None:
        return Inverse.of(self._blueprint.response)

    @property
    def _subject(self) -> str:
        return super()._subject if self._inverse is None else self._inverse.subject

    def _history(self) -> FloatArray:
        return super()._history() if self._inverse is None else self._inverse(super()._history())

    def _future(self, steps: int | None, data: Data) -> Future:
        known = self._offset.size
        if (
            data is None
            and known
            and (steps is None or whole_number("steps", steps, 1, MAX_STEPS) <= known)
        ):
            times, ahead = self._times or self._future_times(known), np.arange(steps or known)
            return Future(self._regressors[:, ahead], self._offset[ahead], times.take(ahead))
        return super()._future(steps, data)

    def _predictive(self, regressors: FloatArray, level: float) -> Predictive:
        return self._combination.predictive(regressors, level)

    def _predictive_in(self, future: Future, level: float) -> Predictive:
        if not self._counts_holidays or self._frequency is None:
            return super()._predictive_in(future, level)
        week = self._frequency.week
        places = weekday_numbers(future.times, week) - weekday_numbers(self._last(), week) - 1
        places = np.maximum(places, 0)  # a day outside the week counts as the next one in it
        regressors = future.regressors[:, places.searchsorted(np.arange(places[-1] + 1))]
        return Predictive(*(each[places] for each in self._predictive(regressors, level)))

    def _series(self) -> Grid:
        design = self._training_design()
        return grid_of(design, periods_with_holidays(design) if self._counts_holidays else None)

    def _forecast(
        self, steps: int | None, data: Data, level: float
    ) -> tuple[Column, dict[str, FloatArray]]:
        """In the original units. A log's forecast then is a median, and its interval is skewed."""
        times, columns = super()._forecast(steps, data, level)
        middle, error = columns["prediction"], columns["std_error"]
        if (inverse := self._inverse) is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                columns = {name: inverse(values) for name, values in columns.items()}
                columns["std_error"] = (inverse(middle + error) - inverse(middle - error)) / 2
        # An interval that lies below the floor moves up whole, and does not close.
        columns["high"] = columns["high"] + np.maximum(self._floor - columns["prediction"], 0)
        return times, {name: np.maximum(values, self._floor) for name, values in columns.items()}

    def _backtests(
        self, grid: Grid, origins: IntArray, steps: int, level: float
    ) -> Iterator[Backtest]:
        floor = -np.inf if self._inverse or self._blueprint.offsets else self._floor
        for origin in origins:
            found = combine(grid.head(origin), Seasons.of(list(self.periods), origin), steps)
            ahead = found.predictive(grid.regressors[:, origin : origin + steps], level)
            means, _, lows, highs = np.maximum(ahead, floor)
            yield Backtest(means, lows, highs, found.seasons.cycle)

    def _validate(self) -> None:
        super()._validate()
        count = self._blueprint.width - self._blueprint.intercept
        self._combination.validate(count)
        require_shapes((self._regressors, (count, self._offset.size)))
