"""ARMA, ARIMA and seasonal ARIMA, with regressors, by exact maximum likelihood."""

import math
from collections.abc import Sequence

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import flag, strict_options, whole_number
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.lstsq.size import require_width
from betahat.series.arima.inference import Outlook, estimates_and_covariance
from betahat.series.arima.model import ArimaModel, ArimaStats
from betahat.series.arima.order_search import ArimaSettings, choose_fit
from betahat.series.future import timed
from betahat.series.grid import calendar_season, grid_of
from betahat.series.input import require_usable, series_design
from betahat.series.likelihood import residual_tests

_MOST_ORDER, _MOST_PERIOD, _MOST_REGRESSORS = 30, 400, 200


def _whole_numbers(
    name: str, values: object, lengths: tuple[int, ...], example: str
) -> tuple[int, ...]:
    if not isinstance(values, list | tuple) or len(values) not in lengths:
        raise OptionError(f"{name}={values!r} is not an order. Write it as {example}.")
    limits = (
        _MOST_ORDER if name == "order" else 4,
        2,
        _MOST_ORDER if name == "order" else 4,
        _MOST_PERIOD,
    )
    return tuple(
        whole_number(name, value, 0, most) for value, most in zip(values, limits, strict=False)
    )


@strict_options
def arima(
    formula: str,
    data: Data,
    *,
    order: Sequence[int] | None = None,
    seasonal_order: Sequence[int] | None = None,
    period: int | None = None,
    drift: bool | None = None,
    time: Vector = None,
) -> ArimaModel:
    """Fit a regression with ARIMA errors; "y ~ 1" is a plain series. Missing periods are allowed.

    Args:
        order: (p, d, q). Without it, the order is chosen, and the seasonal one too unless given.
        seasonal_order: (P, D, Q, period), or (P, D, Q) with the period from `period` or the dates.
        period: The length of the season: by default 12 for monthly dates, 4 for quarterly, 7 for
            daily and 24 for hourly. 1 turns it off.
        drift: Whether a series differenced once has a trend: by default no, or chosen with the order.
        time: The column of dates or periods; by default the table's time index or only time
            column. Without one, the rows are consecutive.

    Examples:
        >>> import betahat as bh
        >>> model = bh.arima("unemp ~ 1", bh.example("macro"), order=(1, 1, 0))
        >>> model.forecast(3)["prediction"].round(1).to_list()
        [9.9, 10.1, 10.2]
    """
    design = series_design(formula, data, time)
    if design.blueprint.width:
        require_width(design, _MOST_REGRESSORS)
    season = (
        None
        if seasonal_order is None
        else _whole_numbers("seasonal_order", seasonal_order, (3, 4), "(P, D, Q, period)")
    )
    if period is not None:
        period = whole_number("period", period, 1, _MOST_PERIOD)
    if season is not None and len(season) == 4:
        if period not in (None, season[3]):
            raise OptionError(
                f"{option('seasonal_order')} and {option('period')} give different periods. Remove one."
            )
        period, season = max(season[3], 1), season[:3]
    period = period or calendar_season(design)
    if period == 1 and any(season or ()):
        raise OptionError(
            f"A seasonal order needs the season's length. Give it as in {option('period', 12)}."
        )
    stated = None if order is None else _whole_numbers("order", order, (3,), "(p, d, q)")
    return fit_arima(
        design,
        ArimaSettings(stated, season, period, None if drift is None else flag("drift", drift)),
    )


def fit_arima(design: Design, settings: ArimaSettings) -> ArimaModel:
    require_usable(design.blueprint.response, design.outcome_less_offset(), 6)
    grid = grid_of(design)
    fit = choose_fit(grid, settings, design.blueprint.intercept)
    estimates, covariance, variance, residuals = estimates_and_covariance(fit)
    innovations = np.concatenate([np.full(grid.outcome.size - residuals.size, np.nan), residuals])
    innovations[np.isnan(grid.outcome)] = np.nan
    count, nobs = fit.n_parameters, fit.data.nobs
    stats = ArimaStats(
        nobs,
        variance,
        fit.loglik,
        2 * count - 2 * fit.loglik,
        fit.aicc,
        math.log(nobs) * count - 2 * fit.loglik,
    )
    return ArimaModel(
        **timed(design, grid),
        _settings=settings,
        order=fit.order,
        terms=(*fit.order.names(), *design.blueprint.column_names[design.blueprint.intercept :]),
        estimate=estimates,
        vcov=covariance,
        stats=stats,
        tests=residual_tests(
            innovations[~np.isnan(innovations)], fit.order.period, sum(fit.order.counts)
        ),
        _outlook=Outlook.of(grid, fit.order, estimates),
        _posterior=None,
        _fit=fit,
        _grid=grid,
        _innovations=innovations,
    )
