"""What every forecaster of one series shares: its forecasts, and their evaluation."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray, IntArray
from betahat.core.files import FilePath
from betahat.core.options import confidence_level, strict_options, whole_number
from betahat.core.results import NOT_SAVED
from betahat.data.calendar.spacing import shown_times
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.families.metrics import SQUARED_ERROR
from betahat.series.future import Future, SeriesFit
from betahat.series.grid import Grid, grid_of
from betahat.series.no_change import no_change_forecast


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


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forecaster(SeriesFit):
    """A fit that predicts the periods after its series. It gives `_predictive` and `_backtests`."""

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

    def _predictive_in(self, future: Future, level: float) -> Predictive:
        return self._predictive(future.regressors, level)

    def _series(self) -> Grid:
        return grid_of(self._training_design())

    @abstractmethod
    def _backtests(
        self, grid: Grid, origins: IntArray, steps: int, level: float
    ) -> Iterator[Backtest]:
        """From each origin in turn, a forecast by a fit to the periods before it."""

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

    def _forecast_columns(self, steps: int | None, data: Data, level: float) -> dict[str, Any]:
        """The columns of `forecast`, by name, with the times as the local clock shows them."""
        times, columns = self._forecast(steps, data, level)
        return {"time": shown_times(times)} | columns

    def _forecast(
        self, steps: int | None, data: Data, level: float
    ) -> tuple[Column, dict[str, FloatArray]]:
        future = self._future(steps, data)
        predictive = self._predictive_in(future, confidence_level(level))
        return future.times, {
            "prediction": predictive.means + future.offset,
            "std_error": predictive.std_errors,
            "low": predictive.lows + future.offset,
            "high": predictive.highs + future.offset,
        }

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
        grid, level = self._series(), confidence_level(level)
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

    def _as_saved(self) -> "Forecaster":
        """With whatever a loaded model could not work out for itself."""
        return self

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the model to a file that `betahat.load` opens. It holds the state, not the series."""
        upward.save(self._as_saved(), path)
