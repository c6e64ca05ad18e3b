"""A fitted ARIMA model, its forecasts and its evaluation."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from betahat.core import upward
from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.caller import is_command, option
from betahat.core.errors import DataError, OptionError
from betahat.core.files import FilePath
from betahat.core.options import confidence_level, strict_options, whole_number
from betahat.core.results import NOT_SAVED, HypothesisTest, inference_columns
from betahat.core.rows import naming_rows
from betahat.core.tags import tagged
from betahat.data.calendar.dates import local_days, stamped_like
from betahat.data.calendar.finding import time_column
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.spacing import shown_times
from betahat.data.calendar.timeline import dated_rows, number_series, time_text
from betahat.data.column import Column, concatenated
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.data.zones import zone_info
from betahat.design.design import Design
from betahat.model.fit import Fit
from betahat.model.new_rows import NewRows
from betahat.series.arima.arma_fit import ArmaFit, Differenced, Order, climb, fit_order
from betahat.series.arima.inference import Outlook, estimates_and_covariance
from betahat.series.arima.order_search import ArimaSettings, choose_fit
from betahat.series.arima.posterior import Posterior
from betahat.series.grid import Grid, grid_of

MAX_STEPS = 100_000


def _future_option() -> str:
    return option("future" if is_command() else "data")


@tagged("ArimaStats")
@dataclass(frozen=True)
class ArimaStats:
    """The likelihood is the exact one of the `nobs` differenced values, and `sigma2` is its maximiser."""

    nobs: int
    sigma2: float
    loglik: float
    aic: float
    aicc: float
    bic: float


@tagged("ArimaModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ArimaModel(Fit):
    """Moving-average terms have a plus sign. `tests` are those of the residuals."""

    _settings: ArimaSettings
    order: Order
    terms: tuple[str, ...]
    estimate: FloatArray
    vcov: FloatArray
    stats: ArimaStats
    tests: dict[str, HypothesisTest]
    _outlook: Outlook
    _n_periods: int
    _frequency: Frequency | None
    _last_time: str  # in UTC if there is a zone
    _zone: str | None  # None in a file of the first format, whose calendar is that of UTC
    _posterior: Posterior | None  # `save` fills it in; a file of the first format has none
    _fit: ArmaFit | None = field(default=None, metadata=NOT_SAVED)
    _grid: Grid | None = field(default=None, metadata=NOT_SAVED)
    _design: Design | None = field(default=None, metadata=NOT_SAVED)
    _innovations: FloatArray | None = field(default=None, metadata=NOT_SAVED)

    kind = "arima"

    @property
    def _frames(self) -> FrameKind:
        """Whether tables come back as pandas or as polars."""
        return "polars" if self._design is None else self._design.table.frames

    def _coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        return inference_columns(
            self.terms, self.estimate.copy(), np.sqrt(self.vcov.diagonal()), np.inf
        )

    @property
    def coefficients(self) -> Frame:
        """The estimates, with p-values and intervals from the normal distribution."""
        return make_frame(self._coefficient_columns(), self._frames)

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

    @functools.cached_property
    def _known_posterior(self) -> Posterior | None:
        if self._fit is None or self._grid is None:
            return self._posterior
        return Posterior.of(self._grid, self._fit, self._settings)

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
        count, steps = sum(self.order.counts), regressors.shape[1]
        means, variances = self._outlook.forecast(self.order, self.estimate[:count], steps)
        periods, level = np.arange(steps) + self._n_periods + 1.0, confidence_level(level)
        means = means + self.estimate[count:] @ self.order.regression_columns(periods, regressors)
        error = np.sqrt(variances * self.stats.sigma2)
        if self._known_posterior is None:
            margin = special.ndtri(0.5 + level / 2) * error
        else:
            margin = self._known_posterior.margins(means, periods, regressors, level)
        means = means + offset
        return times or self._future_times(steps), {
            "prediction": means,
            "std_error": error,
            "low": means - margin,
            "high": means + margin,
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
        ends = np.unique(
            np.linspace(
                self._n_periods // 2,
                self._n_periods - steps,
                whole_number("origins", origins, 1, 10_000),
            ).astype(int)
        )
        fit, scores = choose_fit(grid.head(ends[0]), self._settings, self._blueprint.intercept), []
        order = fit.order
        count = sum(fit.order.counts)
        season = fit.order.period if fit.order.seasonal_d else 1
        for end in ends:
            past, ahead = grid.head(end), np.arange(end, end + steps)
            data = Differenced.of(past, order)
            fit = climb(data, order, fit.free) or fit_order(data, order)
            estimates = estimates_and_covariance(fit)[0]
            periods, regressors = ahead + 1.0, grid.regressors[:, ahead]
            means = Outlook.of(past, order, estimates).forecast(order, estimates[:count], steps)[0]
            means = means + estimates[count:] @ order.regression_columns(periods, regressors)
            errors = grid.outcome[ahead] - means
            naive = grid.outcome[ahead] - past.filled()[end - season + np.arange(steps) % season]
            posterior = Posterior.of(past, fit, self._settings)
            inside = np.abs(errors) <= posterior.margins(means, periods, regressors, level)
            scores.append([np.square(errors), np.square(naive), inside + 0 * errors])
        mse, naive_mse, coverage = np.nanmean(scores, axis=0)
        columns = {
            "step": np.arange(steps) + 1,
            "rmse": np.sqrt(mse),
            "naive_rmse": np.sqrt(naive_mse),
            "ratio": np.sqrt(mse / naive_mse),
        }
        return make_frame(columns | {"coverage": coverage}, self._frames)

    def _validate(self) -> None:
        """Refuse a loaded model whose parts do not fit together."""
        order, size = self.order, self._outlook.means.size
        order.validate()
        if self._posterior is not None:
            self._posterior.validate(self._blueprint.width - self._blueprint.intercept)
        if self._frequency is not None:
            self._frequency.validate()
        if self._zone:
            zone_info(self._zone)
        count = (
            sum(order.counts) + order.constant + self._blueprint.width - self._blueprint.intercept
        )
        require_shapes(
            (self.estimate, (count,)),
            (self.vcov, (len(self.terms),) * 2),
            (self._outlook.covariance, (size, size)),
        )

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the model to a file that `betahat.load` opens. It holds the state, not the series."""
        upward.save(replace(self, _posterior=self._known_posterior), path)
