"""Exponential smoothing (ETS), with its error, trend and season chosen by AICc."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.core.options import flag, one_of, strict_options, whole_number
from betahat.core.results import HypothesisTest, critical_t
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.series.ets.estimation import (
    EtsSettings,
    ranked_fits,
    smoothings_of,
)
from betahat.series.ets.smoothing import Error, Form, Seasonal, Smoothings
from betahat.series.forecaster import Backtest, Forecaster, Predictive
from betahat.series.future import timed
from betahat.series.grid import Grid, calendar_season, grid_of
from betahat.series.input import is_constant, require_usable, series_design
from betahat.series.likelihood import residual_tests

_LEAST_SIZE = 1e-100
_MOST_PERIOD = 168  # a week of hours; the work grows with its square


@tagged("EtsStats")
@dataclass(frozen=True)
class EtsStats:
    """The likelihood is the full Gaussian one. `sigma` is relative if the errors are."""

    nobs: int
    sigma: float
    loglik: float
    aic: float
    aicc: float
    bic: float


def _predictive(found: Smoothings, df: int, steps: int, level: float) -> Predictive:
    """The likeliest model's forecast, with the error that all the plausible ones expect of it."""
    best, average = found.models[0], found.forecast(steps)
    means, variances = best.forecast(steps, is_exact=True)
    margins = critical_t(level, df) * np.sqrt(average.variances + np.square(average.means - means))
    lows = means - margins
    if best.form.error == "multiplicative":
        lows = np.maximum(lows, np.minimum(means, 0))
    return Predictive(means, np.sqrt(variances), lows, means + margins)


@tagged("EtsModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EtsModel(Forecaster):
    """`tests` are those of the residuals; an exact fit has none."""

    _settings: EtsSettings
    _found: Smoothings
    _df: int
    _forms: tuple[Form, ...]
    _aiccs: FloatArray
    stats: EtsStats
    tests: dict[str, HypothesisTest]

    kind = "ets"

    @property
    def form(self) -> Form:
        """The `error`, `trend`, `seasonal` and `period` that were chosen."""
        return self._found.models[0].form

    @property
    def _title(self) -> str:
        return str(self.form)

    @property
    def parameters(self) -> dict[str, float]:
        """Those that the form has of alpha, beta, gamma and phi, in innovations form as in R."""
        best, form = self._found.models[0], self.form
        has = {
            "alpha": True,
            "beta": form.trend != "none",
            "gamma": form.seasonal != "none",
            "phi": form.trend == "damped",
        }
        return {name: getattr(best, name) for name in has if has[name]}

    @property
    def state(self) -> dict[str, Any]:
        """The last level and slope, and the seasons from the next period's on, which average 0 or 1."""
        best = self._found.models[0]
        middle = float(best.seasons.mean())
        level, slope, seasons = best.level + middle, best.slope, best.seasons - middle
        if self.form.seasonal == "multiplicative":
            level, slope, seasons = best.level * middle, slope * middle, best.seasons / middle
        return {"level": level, "slope": slope, "seasons": seasons}

    def _candidate_columns(self) -> dict[str, Any]:
        return {"model": [str(form) for form in self._forms], "aicc": self._aiccs.copy()}

    @property
    def candidates(self) -> Frame:
        """Every form that was fitted, from the lowest AICc."""
        return make_frame(self._candidate_columns(), self._frames)

    def _predictive(self, regressors: FloatArray, level: float) -> Predictive:
        return _predictive(self._found, self._df, regressors.shape[1], level)

    def _backtests(
        self, grid: Grid, origins: IntArray, steps: int, level: float
    ) -> Iterator[Backtest]:
        for origin in origins:
            fits = ranked_fits(grid.outcome[:origin], self._settings)
            means, _, lows, highs = _predictive(smoothings_of(fits), fits[0].df, steps, level)
            yield Backtest(means, lows, highs, min(self.form.period, origin))

    def _validate(self) -> None:
        super()._validate()
        self._found.validate()
        require_shapes((self._aiccs, (len(self._forms),)))


def _choices(name: str, value: str | None, choices: tuple[str, ...]) -> tuple[Any, ...]:
    return choices if value is None else (one_of(name, value, choices),)


def _trends(trend: str | None, damped: bool | None) -> tuple[Any, ...]:
    trends = _choices("trend", trend, ("none", "additive"))
    if damped is None:
        return (*trends, "damped") if "additive" in trends else trends
    if not flag("damped", damped):
        return trends
    if "additive" not in trends:
        raise OptionError(f"{option('damped', True)} needs a trend. Remove {option('trend')}.")
    return ("damped",)


@strict_options
def ets(
    formula: str,
    data: Data,
    *,
    time: Vector = None,
    period: int | None = None,
    error: str | None = None,
    trend: str | None = None,
    damped: bool | None = None,
    seasonal: str | None = None,
) -> EtsModel:
    """Fit exponential smoothing to the series in "y ~ 1". Missing periods are allowed.

    The components that are left out are chosen by AICc.

    Args:
        time: The column of dates or periods; by default the table's time index or only time
            column. Without one, the rows are consecutive.
        period: The length of the season, up to 168: by default 12 for monthly dates, 4 for
            quarterly, 7 for daily and 24 for hourly. 1 turns it off.
        error: "additive" or "multiplicative".
        trend: "none" or "additive".
        damped: Whether the trend levels off.
        seasonal: "none", "additive" or "multiplicative".

    Examples:
        >>> import betahat as bh
        >>> model = bh.ets("realgdp ~ 1", bh.example("macro"))
        >>> print(model.form)
        ETS(A,Ad,N)
        >>> model.forecast(3)["prediction"].round().to_list()
        [12976.0, 12962.0, 12949.0]
    """
    design = series_design(formula, data, time)
    name = design.blueprint.response
    if design.blueprint.variables:
        raise FormulaError(
            f"Exponential smoothing takes no regressors. Write '{name} ~ 1', or use forecast() or"
            " arima()."
        )
    require_usable(name, values := design.outcome_less_offset(), 5)
    if period is None:
        period = calendar_season(design)
    elif whole_number("period", period, 1) > _MOST_PERIOD:
        raise OptionError(
            f"{option('period', period)} is past the limit of {_MOST_PERIOD}. For a longer season,"
            " use forecast()."
        )
    settings = EtsSettings(
        int(period),
        _choices("error", error, get_args(Error)),
        _trends(trend, damped),
        _choices("seasonal", seasonal, get_args(Seasonal)),
    )
    if period == 1 and "none" not in settings.seasonals:
        raise OptionError(f"A season needs its length. Give it as in {option('period', 12)}.")
    if ("multiplicative",) in (settings.errors, settings.seasonals) and values.min() <= 0:
        raise DataError(
            f"A multiplicative model needs positive values, and {name} falls to {values.min():g}."
            " Use an additive one."
        )
    if not _LEAST_SIZE < np.abs(values).max() < 1 / _LEAST_SIZE:
        raise DataError(f"{name} is so far from 1 that its variance cannot be held. Rescale it.")
    grid = grid_of(design)
    best = (fits := ranked_fits(grid.outcome, settings))[0]
    found, count = smoothings_of(fits), best.form.n_parameters
    residuals = best.recursion.residuals[~np.isnan(grid.outcome)]
    n_weights = 1 + (best.form.trend != "none") + (best.form.seasonal != "none")
    return EtsModel(
        **timed(design, grid),
        _settings=settings,
        _found=found,
        _df=best.df,
        _forms=tuple(fit.form for fit in fits),
        _aiccs=np.array([fit.aicc for fit in fits]),
        stats=EtsStats(
            values.size,
            found.models[0].sigma,
            best.loglik,
            2 * count - 2 * best.loglik,
            best.aicc,
            math.log(values.size) * count - 2 * best.loglik,
        ),
        tests={} if is_constant(residuals, 1e4) else residual_tests(residuals, period, n_weights),
        _innovations=grid.outcome - best.recursion.means * best.scale,
    )
