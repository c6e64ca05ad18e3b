"""A fitted ARIMA model."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.results import NOT_SAVED, HypothesisTest, inference_columns
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.series.arima.arma_fit import ArmaFit, Differenced, Order, climb, fit_order
from betahat.series.arima.inference import Outlook, estimates_and_covariance
from betahat.series.arima.order_search import ArimaSettings, choose_fit
from betahat.series.arima.posterior import Posterior
from betahat.series.forecaster import Backtest, Forecaster, Predictive
from betahat.series.grid import Grid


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
class ArimaModel(Forecaster):
    """Moving-average terms have a plus sign. `tests` are those of the residuals."""

    _settings: ArimaSettings
    order: Order
    terms: tuple[str, ...]
    estimate: FloatArray
    vcov: FloatArray
    stats: ArimaStats
    tests: dict[str, HypothesisTest]
    _outlook: Outlook
    _posterior: Posterior | None  # `save` fills it in; a file of the first format has none
    _fit: ArmaFit | None = field(default=None, metadata=NOT_SAVED)
    _grid: Grid | None = field(default=None, metadata=NOT_SAVED)

    kind = "arima"

    @property
    def _title(self) -> str:
        return str(self.order)

    def _coefficient_columns(self) -> dict[str, Any]:
        """The columns of `coefficients`, by name."""
        return inference_columns(
            self.terms, self.estimate.copy(), np.sqrt(self.vcov.diagonal()), np.inf
        )

    @property
    def coefficients(self) -> Frame:
        """The estimates, with p-values and intervals from the normal distribution."""
        return make_frame(self._coefficient_columns(), self._frames)

    @functools.cached_property
    def _known_posterior(self) -> Posterior | None:
        if self._fit is None or self._grid is None:
            return self._posterior
        return Posterior.of(self._grid, self._fit, self._settings)

    def _predictive(self, regressors: FloatArray, level: float) -> Predictive:
        count, steps = sum(self.order.counts), regressors.shape[1]
        means, variances = self._outlook.forecast(self.order, self.estimate[:count], steps)
        periods = np.arange(steps) + self._n_periods + 1.0
        means = means + self.estimate[count:] @ self.order.regression_columns(periods, regressors)
        errors = np.sqrt(variances * self.stats.sigma2)
        if self._known_posterior is None:
            margins = special.ndtri(0.5 + level / 2) * errors
        else:
            margins = self._known_posterior.margins(means, periods, regressors, level)
        return Predictive(means, errors, means - margins, means + margins)

    def _backtests(
        self, grid: Grid, origins: IntArray, steps: int, level: float
    ) -> Iterator[Backtest]:
        fit = choose_fit(grid.head(origins[0]), self._settings, self._blueprint.intercept)
        order, count = fit.order, sum(fit.order.counts)
        for origin in origins:
            past, ahead = grid.head(origin), np.arange(origin, origin + steps)
            data = Differenced.of(past, order)
            fit = climb(data, order, fit.free) or fit_order(data, order)
            estimates = estimates_and_covariance(fit)[0]
            periods, regressors = ahead + 1.0, grid.regressors[:, ahead]
            means = Outlook.of(past, order, estimates).forecast(order, estimates[:count], steps)[0]
            means = means + estimates[count:] @ order.regression_columns(periods, regressors)
            posterior = Posterior.of(past, fit, self._settings)
            margins = posterior.margins(means, periods, regressors, level)
            season = order.period if order.seasonal_d else 1
            yield Backtest(means, means - margins, means + margins, season)

    def _validate(self) -> None:
        """Refuse a loaded model whose parts do not fit together."""
        super()._validate()
        order, size = self.order, self._outlook.means.size
        order.validate()
        if self._posterior is not None:
            self._posterior.validate(self._blueprint.width - self._blueprint.intercept)
        count = (
            sum(order.counts) + order.constant + self._blueprint.width - self._blueprint.intercept
        )
        require_shapes(
            (self.estimate, (count,)),
            (self.vcov, (len(self.terms),) * 2),
            (self._outlook.covariance, (size, size)),
        )

    def _as_saved(self) -> Forecaster:
        return replace(self, _posterior=self._known_posterior)
