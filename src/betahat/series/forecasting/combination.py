"""Weighing the methods by their errors from rolling origins.

Picking the winner of so few trials forecasts worse than a plain average does, so the evidence only
takes weight from methods that are clearly behind. It also sets the width of the intervals.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.results import critical_t
from betahat.core.tags import tagged
from betahat.core.threads import single_threaded_blas
from betahat.series.ets.smoothing import Moments
from betahat.series.forecaster import Predictive
from betahat.series.forecasting.ensemble import Ensemble
from betahat.series.forecasting.methods import FEWEST_FOR_MODELS, LAST_SEASON, RECIPES
from betahat.series.forecasting.seasons import Seasons
from betahat.series.grid import Grid

COMBINATION = "combination"
_ORIGINS = 6
_LEAST_HORIZON, _MOST_HORIZON = 6, 1_000
# The log of a method's error over the best's, at which its weight has fallen to 1/e.
_TOLERANCE, _NAIVE_TOLERANCE = 0.8, 0.4
_LONG_PRIORS = {LAST_SEASON: 1.0, "drift": 0.2}  # the last cycle has details that waves smooth away
_BANDS = 24  # of steps ahead, within which errors count alike
_LEAST_WEIGHT = 0.03
_EXACT = 1e-9  # an error that is only rounding, in a series of size 1
_MOST_DF = 30  # real errors have heavier tails than normal ones, however long the series
_MOST_SURPRISE = 10.0  # standard errors; more would let one outlier set every interval
_MEAN_ABSOLUTE = math.sqrt(2 / math.pi)  # of a standard normal


@tagged("MethodRecord")
@dataclass(frozen=True)
class Record:
    """How a method did. `relative_error` counts nearer steps more, and is 1 for the best method."""

    method: str
    model: str
    mae: float
    relative_error: float
    weight: float


@tagged("Combination")
@dataclass(frozen=True, eq=False)
class Combination:
    """`ensemble` is that of the series over `scale`, and holds the methods that have a weight."""

    ensemble: Ensemble
    records: tuple[Record, ...]  # the combination's own is the last
    seasons: Seasons
    scale: float
    widening: float  # of the standard errors that the methods claim
    df: int
    n_origins: int
    horizon: int

    @property
    def weights(self) -> dict[str, float]:
        return {record.method: record.weight for record in self.records[:-1] if record.weight}

    def validate(self, n_regressors: int) -> None:
        self.ensemble.validate(n_regressors)
        if not self.weights or self.weights.keys() != self.ensemble.methods.keys():
            raise ValueError("its weights are not those of its methods")

    def predictive(self, regressors: FloatArray, level: float) -> Predictive:
        means, variances = _combined(self.ensemble.forecasts(regressors), self.weights)
        means, errors = means * self.scale, np.sqrt(variances) * self.widening * self.scale
        margins = critical_t(level, self.df) * errors
        return Predictive(means, errors, means - margins, means + margins)


def _combined(forecasts: dict[str, Moments], weights: dict[str, float]) -> Moments:
    """The variance is the methods' disagreement, and the geometric mean of their own variances.

    A naive method's own says little, so it counts only if there is no other.
    """
    shares = np.array(list(weights.values()))
    means, variances = np.array([forecasts[name] for name in weights]).transpose(1, 0, 2)
    centre = means[0] + shares @ (means - means[0])
    trusted = shares * [not RECIPES[name].is_naive for name in weights]
    trusted = trusted if trusted.any() else shares
    own = np.prod(variances ** (trusted / trusted.sum())[:, None], axis=0)
    return Moments(centre, own + shares @ np.square(means - centre))


def _origins(grid: Grid, seasons: Seasons, horizon: int) -> IntArray:
    """Evenly spaced in the latest stretch; none if that would leave too little to fit."""
    count, present = grid.outcome.size, np.flatnonzero(~np.isnan(grid.outcome))
    fewest = max(2 * seasons.short + 4, FEWEST_FOR_MODELS + len(grid.regressors))
    if present.size <= fewest:
        return np.empty(0, np.int64)
    recent = max(2 * horizon, 2 * seasons.short, seasons.cycle, 2 * _ORIGINS)
    first = max(count - recent, count // 2, present[fewest], int(1.75 * seasons.long))
    last = count - max(horizon // 4, 1)
    spaced = np.linspace(first, last, _ORIGINS if first <= last else 0)
    return np.unique(spaced.astype(np.int64))


def _priors(grid: Grid, seasons: Seasons) -> dict[str, float]:
    priors = {
        name: recipe.seasonal_prior if seasons.short > 1 else recipe.plain_prior
        for name, recipe in RECIPES.items()
    }
    if seasons.long > 1:
        priors |= _LONG_PRIORS
    # A baseline ignores the regressors, so it is then only a yardstick.
    return {
        name: 0.0 if len(grid.regressors) and RECIPES[name].is_baseline else prior
        for name, prior in priors.items()
        if prior
    }


def _weights(priors: dict[str, float], errors: dict[str, float]) -> dict[str, float]:
    """`errors` are the methods' own, or else all 1."""
    names = [name for name in errors if priors[name]]
    if not names:
        raise DataError("No method could be fitted to the series. Use a longer one.")
    logs = np.log([errors[name] for name in names])
    tolerances = [_NAIVE_TOLERANCE if RECIPES[name].is_naive else _TOLERANCE for name in names]
    weights = np.exp(-(((logs - logs.min()) / tolerances) ** 4)) * [priors[name] for name in names]
    weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
    shares = (weights / weights.sum()).tolist()
    return {name: share for name, share in zip(names, shares, strict=True) if share}


@dataclass(frozen=True, eq=False)
class _Trials:
    """Every outcome that followed an origin, how far ahead it lay, and the forecasts of it."""

    outcomes: FloatArray
    steps: FloatArray
    forecasts: dict[str, Moments]  # of the methods that worked at every origin

    @classmethod
    def of(
        cls, grid: Grid, seasons: Seasons, names: list[str], origins: IntArray, horizon: int
    ) -> "_Trials":
        known = np.empty((2, 0))
        forecasts = {name: np.empty((2, 0)) for name in names}
        for origin in origins:
            ahead = slice(origin, origin + horizon)
            ensemble = Ensemble.of(grid.head(origin), seasons, forecasts)
            present = np.flatnonzero(~np.isnan(grid.outcome[ahead]))
            known = np.hstack([known, [grid.outcome[origin + present], present + 1]])
            forecasts = {
                name: np.hstack([forecasts[name], np.array(moments)[:, present]])
                for name, moments in ensemble.forecasts(grid.regressors[:, ahead]).items()
                if np.isfinite(moments).all()
            }
        return cls(known[0], known[1], {name: Moments(*rows) for name, rows in forecasts.items()})

    def errors(self, forecast: Moments) -> tuple[float, float]:
        """The mean absolute error, plain and with the nearer steps counting more."""
        if not self.steps.size:
            return np.nan, 1.0
        misses = np.abs(self.outcomes - forecast.means)
        bands = np.ceil(self.steps / max(self.steps.max() / _BANDS, 1))
        return float(misses.mean()), float(np.average(misses, weights=1 / bands)) + _EXACT

    def widening(self, forecast: Moments) -> float:
        """At most half way, in variance, from what the methods claim to what the trials showed."""
        if not self.steps.size:
            return 1.0
        surprises = np.abs(self.outcomes - forecast.means) / (np.sqrt(forecast.variances) + _EXACT)
        shown = np.minimum(surprises, _MOST_SURPRISE).mean() / _MEAN_ABSOLUTE
        trust = 0.5 * self.steps.size / (self.steps.size + _ORIGINS)
        return math.sqrt(1 - trust + trust * shown**2)


def combine(grid: Grid, seasons: Seasons, steps: int) -> Combination:
    """Each method is chosen and fitted anew at each origin, on the periods before it alone."""
    scale = float(np.nanmax(np.abs(grid.outcome))) or 1.0
    grid, priors = Grid(grid.outcome / scale, grid.regressors), _priors(grid, seasons)
    # A regressor may be a lag that is known only as far ahead as was asked.
    least = 1 if len(grid.regressors) else _LEAST_HORIZON
    horizon = min(max(steps, least), max(grid.outcome.size // 3, 1), _MOST_HORIZON)
    origins = _origins(grid, seasons, horizon)
    with single_threaded_blas(), np.errstate(all="ignore"):
        ensemble = Ensemble.of(grid, seasons, priors)
        trials = _Trials.of(grid, seasons, list(ensemble.methods), origins, horizon)
    errors = {name: trials.errors(forecast) for name, forecast in trials.forecasts.items()}
    weights = _weights(priors, {name: error for name, (_, error) in errors.items()})
    best = min(error for _, error in errors.values()) if origins.size else np.nan
    errors[COMBINATION] = trials.errors(combined := _combined(trials.forecasts, weights))
    models = {name: method.model for name, method in ensemble.methods.items()}
    shares = weights | {COMBINATION: 1.0}
    return Combination(
        replace(ensemble, methods={name: ensemble.methods[name] for name in weights}),
        tuple(
            Record(name, models.get(name, ""), mae * scale, error / best, shares.get(name, 0.0))
            for name, (mae, error) in errors.items()
        ),
        seasons,
        scale,
        trials.widening(combined),
        int(np.clip(np.isfinite(grid.outcome).sum() - len(grid.regressors) - 2, 1, _MOST_DF)),
        origins.size,
        horizon,
    )
