"""Choosing an ARIMA order: differences by tests, and the rest by a stepwise search on AICc.

The outline is that of Hyndman and Khandakar (2008), with exact likelihoods throughout.
"""

import contextlib
import itertools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.tags import tagged
from betahat.series.arima.arma_fit import ArmaFit, Differenced, Order, climb, fit_order
from betahat.series.grid import Grid, about_moving_average
from betahat.series.stationarity.unit_root import kpss_of

_MOST = (5, 5, 2, 2)
_FIELDS = ("p", "q", "seasonal_p", "seasonal_q")
_SEASONAL_STRENGTH = 0.64
_SMALLEST_ROOT = 1.01
_ROUGH = 1e-2  # in log likelihood, which is enough to rank orders


def _seasonal_strength(values: FloatArray, period: int) -> float:
    """The share of the variance about a moving average that a slowly changing season explains."""
    cycles = about_moving_average(values, period)
    nearby = np.lib.stride_tricks.sliding_window_view(
        np.pad(cycles, ((4, 4), (0, 0)), constant_values=np.nan), 9, axis=0
    )
    counts = np.isfinite(nearby).sum(axis=2)
    if counts.min() < 2 or not (variance := np.nanvar(cycles)):
        return 0.0
    return float(
        1
        - np.nanmean(np.square(cycles - np.nanmean(nearby, axis=2)) * counts / (counts - 1))
        / variance
    )


def choose_differences(grid: Grid, period: int, seasonal_d: int | None) -> tuple[int, int]:
    values = grid.filled()
    if len(grid.regressors):
        columns = (grid.regressors - grid.regressors.mean(axis=1, keepdims=True)).T
        values = values - columns @ np.linalg.lstsq(columns, values - values.mean())[0]
    values = values / np.abs(values).max()
    if seasonal_d is None:
        seasonal_d = int(
            period > 1
            and values.size >= 3 * period + 1
            and _seasonal_strength(values, period) > _SEASONAL_STRENGTH
        )
    for _ in range(seasonal_d):
        values = values[period:] - values[:-period]
    d = 0
    while (
        d < 2 - (seasonal_d > 0)
        and values.size > 8
        and kpss_of(values, "c", int(3 * values.size**0.5 / 13)).p_value < 0.05
    ):
        values, d = np.diff(values), d + 1
    return d, seasonal_d


def _warm_start(order: Order, near: ArmaFit | None) -> FloatArray:
    start = np.zeros(sum(order.counts))
    for polynomial, known in (
        zip(order.parts(start), near.order.parts(near.free), strict=True) if near else ()
    ):
        polynomial[: known.size] = known[: polynomial.size]
    return start


def search_order(
    grid: Grid, base: Order, constants: tuple[bool, ...], searches_season: bool
) -> ArmaFit:
    """`base` has the differences and the period, and the seasonal order if that is not searched."""
    data = {constants[-1]: Differenced.of(grid, replace(base, constant=constants[-1]))}
    for constant in constants[:-1]:
        with contextlib.suppress(DataError):  # a trend among the regressors is the drift already
            data[constant] = Differenced.of(grid, replace(base, constant=constant))
    constants = tuple(constant for constant in constants if constant in data)
    nobs, fits = data[constants[0]].nobs, dict[Order, ArmaFit | None]()
    is_seasonal = searches_season and base.period > 1
    n_searched = 4 if is_seasonal else 2  # the first so many of _FIELDS
    most = [
        min(limit, nobs // (3 * step))
        for limit, step in zip(_MOST, (1, 1, base.period, base.period), strict=True)
    ]
    if base.period > 1:
        most[:2] = [min(limit, base.period - 1) for limit in most[:2]]

    def attempt(order: Order, near: ArmaFit | None) -> None:
        differenced, free = data[order.constant], order.counts[:n_searched]
        if (
            order in fits
            or min(free) < 0
            or any(map(int.__gt__, free, most))
            or sum(order.counts) + len(differenced.series) + 2 > nobs
        ):
            return
        fits[order] = None
        # A neighbour's maximum is quick, but may end on a unit root.
        for start in [near, None] if near else [None]:
            fit = climb(differenced, order, _warm_start(order, start), _ROUGH)
            if fit and fit.smallest_root() >= _SMALLEST_ROOT:
                fits[order] = fit
                return

    def leaders() -> list[ArmaFit]:
        return sorted(filter(None, fits.values()), key=lambda fit: fit.aicc)

    for counts in ((2, 2, 1, 1), (0, 0, 0, 0), (1, 0, 1, 0), (0, 1, 0, 1), (1, 1, 0, 1)):
        sizes = {
            name: min(count, limit)
            for name, count, limit in list(zip(_FIELDS, counts, most, strict=True))[:n_searched]
        }
        attempt(replace(base, constant=constants[0], **sizes), None)
    explored: set[Order] = set()
    while unexplored := [fit for fit in leaders()[:2] if fit.order not in explored]:
        near = unexplored[0]
        explored.add(near.order)
        pairs = [_FIELDS[:2], _FIELDS[2:]] if is_seasonal else [_FIELDS[:2]]
        for pair, steps in itertools.product(pairs, itertools.product((0, -1, 1), repeat=2)):
            attempt(
                replace(
                    near.order,
                    **{
                        name: getattr(near.order, name) + step
                        for name, step in zip(pair, steps, strict=True)
                    },
                ),
                near,
            )
        for constant in constants:
            attempt(replace(near.order, constant=constant), near)
    if not (ranked := leaders()):
        raise DataError(
            f"No order could be fitted to {nobs:,} values. Use a longer series, or give {option('order')}."
        )
    best = ranked[0]
    with contextlib.suppress(DataError):
        if (
            polished := fit_order(best.data, best.order, [best.free])
        ).smallest_root() >= _SMALLEST_ROOT:
            return polished
    return climb(best.data, best.order, best.free, 1e-7) or best


@tagged("ArimaSettings")
@dataclass(frozen=True)
class ArimaSettings:
    order: tuple[int, ...] | None
    seasonal: tuple[int, ...] | None
    period: int
    drift: bool | None


def choose_fit(grid: Grid, settings: ArimaSettings, intercept: bool) -> ArmaFit:
    seasonal = settings.seasonal or (0, 0, 0)
    if settings.order is not None:
        (p, d, q), (sp, sd, sq) = settings.order, seasonal
        order = Order(p, d, q, sp, sd, sq, settings.period if any(seasonal) else 1)
    else:
        d, seasonal_d = choose_differences(
            grid, settings.period, seasonal[1] if settings.seasonal else None
        )
        order = Order(
            0,
            max(1 - seasonal_d, 0) if settings.drift else d,
            0,
            seasonal[0],
            seasonal_d,
            seasonal[2],
            settings.period,
        )
    differences = order.d + order.seasonal_d
    if settings.drift and differences != 1:
        raise OptionError(
            f"{option('drift', True)} needs exactly one difference, and there are {differences}. For a trend,"
            " add the time as a regressor."
        )
    if settings.order is not None:
        order = replace(order, constant=bool(settings.drift) if differences else intercept)
        return fit_order(Differenced.of(grid, order), order)
    constants = (
        (intercept,)
        if not differences
        else (
            (True, False)
            if differences == 1 and settings.drift is None
            else (bool(settings.drift),)
        )
    )
    return search_order(grid, order, constants, settings.seasonal is None)


def rival_fits(grid: Grid, fit: ArmaFit, settings: ArimaSettings) -> list[ArmaFit]:
    """What a chosen order most often lacks: an AR term, a drift, or a difference."""
    order, rivals = fit.order, []
    differences = order.d + order.seasonal_d
    neighbours = [replace(order, p=order.p + 1)]
    if differences == 1 and settings.drift is None:
        neighbours.append(replace(order, constant=not order.constant))
    for other in neighbours:
        with contextlib.suppress(DataError):
            rivals.append(fit_order(Differenced.of(grid, other), other))
    if differences < 2:
        constants = (True, False) if not differences and settings.drift is None else (False,)
        base = replace(order, p=0, d=order.d + 1, q=0)
        with contextlib.suppress(DataError):
            rivals.append(search_order(grid, base, constants, False))
    return rivals
