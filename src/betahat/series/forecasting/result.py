"""The forecast of one series, and the evidence for it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.errors import OptionError, TooFewRowsError, counted
from betahat.core.files import FilePath
from betahat.core.options import strict_options, whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.lstsq.size import require_width
from betahat.model.original_units import BackTransform
from betahat.series.forecaster import (
    USUAL_STEPS,
    Backtest,
    Forecaster,
    Future,
    Predictive,
    timed,
)
from betahat.series.forecasting.combination import Combination, Record, combine
from betahat.series.forecasting.methods import FEWEST_FOR_MODELS
from betahat.series.forecasting.seasons import Seasons, season_lengths
from betahat.series.grid import Grid, grid_of
from betahat.series.input import is_constant

_FEWEST_VALUES, _MOST_REGRESSORS = 3, 200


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
    def _inverse(self) -> BackTransform | None:
        with contextlib.suppress(OptionError):
            return BackTransform.of(self._blueprint.response)
        return None

    @property
    def _subject(self) -> str:
        return super()._subject if self._inverse is None else self._inverse.argument

    def _history(self) -> FloatArray:
        return super()._history() if self._inverse is None else self._inverse(super()._history())

    def _future(self, steps: int | None, data: Data) -> Future:
        known = self._offset.size
        if data is None and known and (steps is None or whole_number("steps", steps, 1) <= known):
            times, ahead = self._times or self._future_times(known), np.arange(steps or known)
            return Future(self._regressors[:, ahead], self._offset[ahead], times.take(ahead))
        return super()._future(steps, data)

    def _predictive(self, regressors: FloatArray, level: float) -> Predictive:
        return self._combination.predictive(regressors, level)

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

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write it to a file that `betahat.load` opens. It holds the methods' states, not the series."""
        upward.save(self, path)


@dataclass(frozen=True)
class Request:
    """What the caller asked of every series."""

    formula: str
    steps: int | None
    period: float | None
    level: float


@dataclass(frozen=True, eq=False)
class Task:
    """A series that is ready to forecast. The slow part, `combine`, takes `arguments` alone."""

    request: Request
    design: Design
    grid: Grid
    seasons: Seasons
    cautions: tuple[str, ...]

    @classmethod
    def of(cls, request: Request, design: Design) -> "Task":
        name, values = design.blueprint.response, design.outcome_less_offset()
        if n_regressors := design.blueprint.width - design.blueprint.intercept:
            require_width(design, _MOST_REGRESSORS)
        if values.size < (fewest := _FEWEST_VALUES + 2 * n_regressors):
            raise TooFewRowsError(
                f"{name} has {counted(values.size, 'value')}, and this forecast needs {fewest} or"
                f" more. Use a longer series{', or fewer regressors' if n_regressors else ''}."
            )
        grid, cautions = grid_of(design), []
        frequency = None if design.roles.time is None else design.evaluator.timeline().frequency
        lengths = [request.period] if request.period else season_lengths(grid, frequency)
        seasons = Seasons.of(lengths, values.size)
        if is_constant(values):
            cautions.append("The series is constant, so it says nothing of how far it may move.")
        elif values.size < FEWEST_FOR_MODELS:
            cautions.append(f"{values.size} values are too few for any but the simplest methods.")
        elif lengths and lengths[0] > values.size / 2:
            cautions.append(
                f"{values.size} values are too few to show a season of {lengths[0]:.4g}, which takes"
                " two cycles, so none is forecast."
            )
        return cls(request, design, grid, seasons, tuple(cautions))

    @property
    def arguments(self) -> tuple[Grid, Seasons, int]:
        return self.grid, self.seasons, self.request.steps or USUAL_STEPS

    def finished(self, combination: Combination, future: Data) -> Forecast:
        cautions = self.cautions
        if not (cautions or combination.n_origins):
            cautions = ("The series is too short to test the methods on, so they are averaged.",)
        result = Forecast(
            **timed(self.design, self.grid),
            _combination=combination,
            _floor=-np.inf,
            _regressors=np.empty((0, 0)),
            _offset=np.empty(0),
            level=self.request.level,
            cautions=cautions,
        )
        ahead = result._future(self.request.steps, future)
        return replace(
            result,
            _floor=0.0 if result._history().min() >= 0 else -np.inf,
            _regressors=ahead.regressors,
            _offset=ahead.offset,
            _times=ahead.times,
        )
