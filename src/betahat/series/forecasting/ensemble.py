"""Every method fitted to one stretch of a series, less its long season and its regressors' part."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.errors import DataError
from betahat.core.tags import tagged
from betahat.series.arima.inference import estimates_and_covariance
from betahat.series.arima.order_search import ArimaSettings, choose_fit
from betahat.series.ets.smoothing import Moments
from betahat.series.forecasting.methods import MOST_MISSING, RECIPES, Method
from betahat.series.forecasting.seasons import LongSeason, Seasons
from betahat.series.grid import Grid

_MOST_VALUES = 600  # the latest that the methods see; older ones add time and no accuracy
_MOST_CYCLES = 8  # of a long season


def _latest(grid: Grid, count: int) -> Grid:
    """From the first value that is present among so many periods; or all, if there is none."""
    start = max(grid.outcome.size - count, 0)
    present = np.flatnonzero(~np.isnan(grid.outcome[start:]))
    start = start + int(present[0]) if present.size else 0
    return Grid(grid.outcome[start:], grid.regressors[:, start:])


@tagged("Slopes")
@dataclass(frozen=True, eq=False)
class Slopes:
    """Of the regressors, which are measured from `centres`, their latest values."""

    estimates: FloatArray
    covariance: FloatArray
    centres: FloatArray

    @classmethod
    def of(cls, grid: Grid, period: int) -> "Slopes":
        """By a regression with ARIMA errors; by least squares where that has no solution."""
        count, is_present = len(grid.regressors), ~np.isnan(grid.outcome)
        centres = grid.regressors[:, -max(period, 4) :].mean(axis=1)
        if (~is_present).sum() <= MOST_MISSING:
            with contextlib.suppress(DataError):
                fit = choose_fit(grid, ArimaSettings(None, None, period, None), True)
                estimates, covariance, *_ = estimates_and_covariance(fit)
                return cls(estimates[-count:], covariance[-count:, -count:], centres)
        rows = np.vstack([grid.regressors, grid.outcome])[:, is_present]
        rows = rows - rows.mean(axis=1, keepdims=True)
        sizes = np.abs(rows[:-1]).max(axis=1)
        sizes[sizes < 1e-12 * np.abs(grid.regressors).max(axis=1) + 1e-300] = np.inf
        inverse = np.linalg.pinv(rows[:-1] / sizes[:, None], 1e-9) / sizes
        estimates = rows[-1] @ inverse
        left = rows[-1] - estimates @ rows[:-1]
        variance = left @ left / max(left.size - count - 1, 1)
        return cls(estimates, variance * inverse.T @ inverse, centres)

    def at(self, regressors: FloatArray) -> Moments:
        moves = regressors - self.centres[:, None]
        return Moments(self.estimates @ moves, (self.covariance @ moves * moves).sum(axis=0))


@tagged("Ensemble")
@dataclass(frozen=True, eq=False)
class Ensemble:
    """The methods that could be fitted, by name."""

    methods: dict[str, Method]
    long_season: LongSeason | None
    slopes: Slopes | None

    @classmethod
    def of(cls, grid: Grid, seasons: Seasons, names: Iterable[str]) -> "Ensemble":
        grid = _latest(grid, max(_MOST_VALUES, int(_MOST_CYCLES * seasons.long)))
        rest, long_season, slopes = grid.outcome, None, None
        if seasons.long > 1:
            long_season = LongSeason.of(rest, seasons)
            factors, amounts = long_season.at(np.arange(-rest.size, 0))
            rest = (rest - amounts) / factors
        adjusted = _latest(Grid(rest, grid.regressors), _MOST_VALUES + 20 * len(grid.regressors))
        rest = adjusted.outcome
        if len(grid.regressors):
            slopes = Slopes.of(adjusted, seasons.short)
            rest = rest - slopes.at(adjusted.regressors).means
        methods = {}
        for name in names:
            recipe = RECIPES[name]
            given = (grid.outcome, seasons.cycle) if recipe.is_baseline else (rest, seasons.short)
            with contextlib.suppress(DataError, np.linalg.LinAlgError):
                methods[name] = recipe.fit(*given)
        return cls(methods, long_season, slopes)

    def validate(self, n_regressors: int) -> None:
        if not self.methods.keys() <= RECIPES.keys():
            raise ValueError("it has an unknown method")
        for part in filter(None, (*self.methods.values(), self.long_season)):
            part.validate()
        if self.slopes is not None:
            require_shapes(
                (self.slopes.estimates, (n_regressors,)),
                (self.slopes.centres, (n_regressors,)),
                (self.slopes.covariance, (n_regressors, n_regressors)),
            )

    def forecasts(self, regressors: FloatArray) -> dict[str, Moments]:
        """By method, for as many periods as `regressors` has columns."""
        steps = regressors.shape[1]
        nothing = Moments(np.zeros(steps), np.zeros(steps))
        explained = self.slopes.at(regressors) if self.slopes else nothing
        factors, amounts = self.long_season.at(np.arange(steps)) if self.long_season else (1.0, 0.0)
        forecasts = {}
        for name, method in self.methods.items():
            means, variances = method.forecast(steps)
            if not RECIPES[name].is_baseline:
                means = (means + explained.means) * factors + amounts
                variances = (variances + explained.variances) * np.square(factors)
            forecasts[name] = Moments(means, variances)
        return forecasts
