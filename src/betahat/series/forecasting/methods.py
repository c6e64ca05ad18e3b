"""The methods that a forecast weighs. Each takes a series, with NaN in its gaps, and its period."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.errors import DataError, TooFewRowsError
from betahat.core.tags import tagged
from betahat.series.arima.arma_fit import ArmaFit, Differenced, Order, climb
from betahat.series.arima.inference import Outlook
from betahat.series.arima.order_search import choose_differences
from betahat.series.ets.estimation import EtsSettings, ranked_fits, smoothings_of
from betahat.series.ets.smoothing import Form, Moments, Smoothing, mixture
from betahat.series.grid import Grid, about_moving_average
from betahat.series.likelihood import likely_shares
from betahat.series.no_change import NO_CHANGE

LAST_SEASON = "last season"
FEWEST_FOR_MODELS = 8
_ORDERS = ((0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (0, 2), (2, 1), (2, 2))
_MOST_ORDERS, _LEAST_SHARE = 3, 0.1  # of those that are averaged
MOST_MISSING = 60  # each is one more regressor in ARIMA's likelihood
_ROUGH = 1e-2  # in log likelihood
_LARGEST_LOG = 200.0  # whose square is still finite
_FADING = 0.8  # the weight of a cycle in Theta's season, beside the next one's


@tagged("ArimaState")
@dataclass(frozen=True, eq=False)
class ArimaState:
    """What an ARIMA forecast starts from. `estimates` end with the mean or drift, if there is one."""

    order: Order
    estimates: FloatArray
    outlook: Outlook
    variance: float
    n_periods: int
    is_log: bool = False

    @classmethod
    def of(cls, grid: Grid, fit: ArmaFit) -> "ArimaState":
        data, order = fit.data, fit.order
        values = data.evaluate(order, fit.coefficients[None])[0][0]
        to_units, shift = data.to_units(order)
        estimates = np.append(fit.coefficients, to_units @ values[1 + data.n_missing : -1] + shift)
        variance = float(values[-1] * data.scales[-1] ** 2 / (data.nobs - estimates.size))
        outlook = Outlook.of(grid, order, estimates)
        return cls(order, estimates, outlook, variance, grid.outcome.size)

    def validate(self) -> None:
        self.order.validate()
        size = self.order.n_first_forecasts
        require_shapes(
            (self.estimates, (sum(self.order.counts) + self.order.constant,)),
            (self.outlook.means, (size,)),
            (self.outlook.covariance, (size, size)),
        )

    def forecast(self, steps: int) -> Moments:
        count, periods = sum(self.order.counts), np.arange(steps) + self.n_periods + 1.0
        means, variances = self.outlook.forecast(self.order, self.estimates[:count], steps)
        constant = self.order.regression_columns(periods, np.empty((0, steps)))
        means, variances = means + self.estimates[count:] @ constant, variances * self.variance
        if not self.is_log:
            return Moments(means, variances)
        medians = np.exp(np.minimum(means, _LARGEST_LOG))
        return Moments(medians, variances * np.square(medians))


@tagged("ForecastMethod")
@dataclass(frozen=True, eq=False)
class Method:
    """A fitted method: one model, or several with their Akaike weights, the likeliest first."""

    model: str
    states: tuple[Smoothing | ArimaState, ...]
    shares: FloatArray

    @classmethod
    def only(cls, model: str, state: Smoothing | ArimaState) -> "Method":
        return cls(model, (state,), np.ones(1))

    def validate(self) -> None:
        require_shapes((self.shares, (max(len(self.states), 1),)))
        for state in self.states:
            state.validate()

    def forecast(self, steps: int) -> Moments:
        return mixture([state.forecast(steps) for state in self.states], self.shares)


def _repeated(values: FloatArray, period: int, drifts: bool) -> Smoothing:
    """The last cycle over again, which is smoothing that forgets all else."""
    filled = Grid.of(values).filled()
    changes = (filled[period:] - filled[:-period])[~np.isnan(values[period:])]
    if changes.size <= drifts + (period > 1):
        raise TooFewRowsError("The series is too short.")
    growth = changes.mean() if drifts else 0.0
    variance = np.square(changes - growth).sum() / (changes.size - drifts)
    of_slope = variance / (changes.size * period)
    return Smoothing(
        form=Form("additive", "additive", "additive", period),
        alpha=0.0,
        gamma=1.0,
        level=0.0,
        slope=float(growth / period),
        seasons=filled[-period:] + growth * np.arange(period)[::-1] / period,
        sigma=float(np.sqrt(variance)),
        covariance=np.diag([0, 0, of_slope] + [0] * period) if drifts else None,
    )


def _no_change(values: FloatArray, period: int) -> Method:
    return Method.only("last value", _repeated(values, 1, False))


def _last_season(values: FloatArray, period: int) -> Method:
    return Method.only(f"last {period} values", _repeated(values, period, False))


def _drift(values: FloatArray, period: int) -> Method:
    last = "season" if period > 1 else "value"
    return Method.only(f"last {last} + mean change", _repeated(values, period, True))


def _require_length(values: FloatArray, fewest: int = FEWEST_FOR_MODELS) -> None:
    if np.isfinite(values).sum() < fewest:
        raise TooFewRowsError("The series is too short.")


def _ets(values: FloatArray, period: int) -> Method:
    _require_length(values)
    found = smoothings_of(ranked_fits(values, EtsSettings(period)))
    return Method(str(found.models[0].form), found.models, found.shares)


def _seasonal_indices(filled: FloatArray, period: int) -> FloatArray:
    """From the first period's on. Recent cycles count most, and noise shrinks them all."""
    if period == 1 or filled.size < 3 * period:
        return np.zeros(1)
    cycles = about_moving_average(filled, period)
    weights = _FADING ** np.arange(len(cycles))[::-1, None] * np.isfinite(cycles)
    weights /= weights.sum(axis=0)
    indices = np.nansum(weights * cycles, axis=0)
    repeats = np.square(weights).sum(axis=0)
    noise = np.nansum(weights * np.square(cycles - indices), axis=0) * repeats / (1 - repeats)
    kept = max(1 - noise.mean() / indices.var(), 0) if indices.var() else 0.0
    return np.asarray(np.roll(indices - indices.mean(), period // 2) * kept)


def _theta(values: FloatArray, period: int) -> Method:
    """Simple smoothing with half the series' linear trend (Hyndman and Billah, 2003)."""
    _require_length(values)
    filled = Grid.of(values).filled()
    count, is_positive = filled.size, filled.min() > 0
    indices = _seasonal_indices(np.log(filled) if is_positive else filled, period)
    seasons = np.exp(indices) if is_positive else indices
    adjusted = (np.divide if is_positive else np.subtract)(values, np.resize(seasons, count))
    fit = ranked_fits(adjusted, EtsSettings(1, ("additive",), ("none",), ("none",)))[0]
    simple, times = fit.smoothing(), np.flatnonzero(~np.isnan(values))
    centred = times - times.mean()
    slope = float(centred @ adjusted[times] / (centred @ centred)) / 2
    lag = (1 - (1 - simple.alpha) ** count) / simple.alpha - 1  # of the level behind a trend
    form = Form(
        "additive", "additive", "multiplicative" if is_positive else "additive", seasons.size
    )
    sigma = simple.sigma
    if is_positive and fit.recursion.means.min() > 0:
        relative = fit.recursion.residuals / fit.recursion.means
        form, sigma = replace(form, error="multiplicative"), np.sqrt(relative @ relative / fit.df)
    state = Smoothing(
        form=form,
        alpha=simple.alpha,
        level=simple.level + slope * lag,
        slope=slope,
        seasons=np.roll(seasons, -count),
        sigma=float(sigma),
    )
    return Method.only("smoothing + half the trend", state)


def _arima_of(grid: Grid, orders: list[Order]) -> Method:
    """The orders share their differences."""
    if np.isnan(grid.outcome).sum() > MOST_MISSING:
        raise DataError("The series has too many gaps.")
    fits, differenced = [], dict[bool, Differenced]()
    for order in orders:
        with contextlib.suppress(DataError):
            if order.constant not in differenced:
                differenced[order.constant] = Differenced.of(grid, order)
            data, count = differenced[order.constant], sum(order.counts)
            if data.nobs >= 3 * (count + 2) and (
                fit := climb(data, order, np.zeros(count), _ROUGH)
            ):
                fits.append(fit)
    if not fits:
        raise DataError("No order could be fitted.")
    fits = sorted(fits, key=lambda fit: fit.aicc)[:_MOST_ORDERS]
    shares = likely_shares([fit.aicc for fit in fits], _LEAST_SHARE)
    states = tuple(ArimaState.of(grid, fit) for fit in fits[: shares.size])
    return Method(str(fits[0].order), states, shares)


def _arima(values: FloatArray, period: int) -> Method:
    """A few small orders, averaged, forecast better than the winner of a wide search."""
    _require_length(values)
    grid = Grid.of(values)
    d, seasonal_d = choose_differences(grid, period, None)
    seasonal = [(0, seasonal_d)]
    if not seasonal_d and period > 1:
        seasonal.append((1, 1))
    constants = {0: [True], 1: [True, False], 2: [False]}[d + seasonal_d]
    orders = [
        Order(p, d, q, seasonal_p, seasonal_d, seasonal_q, period, constant)
        for (p, q), (seasonal_p, seasonal_q), constant in itertools.product(
            _ORDERS, seasonal, constants
        )
    ]
    return _arima_of(grid, orders)


def _is_steadier_in_logs(filled: FloatArray, period: int) -> bool:
    """Whether its changes from one cycle to the next are likelier to be relative than absolute."""
    if filled.min() <= 0:
        return False
    changes = np.diff([filled, logs := np.log(filled)])
    plain, relative = np.abs(changes[:, period:] - changes[:, :-period]).mean(axis=1)
    return bool(relative * np.exp(logs.mean()) < plain)


def _airline(values: FloatArray, period: int) -> Method:
    """Box and Jenkins's model of a season and a trend that both wander."""
    _require_length(values, 2 * period + 2)
    is_log = _is_steadier_in_logs(Grid.of(values).filled(), period)
    plain = _arima_of(
        Grid.of(np.log(values) if is_log else values), [Order(0, 1, 1, 0, 1, 1, period)]
    )
    if not is_log:
        return plain
    (state,) = plain.states
    assert isinstance(state, ArimaState)
    return Method.only(f"{plain.model} of the logs", replace(state, is_log=True))


class Recipe(NamedTuple):
    """A method, and what is believed of it before any evidence.

    Attributes:
        seasonal_prior: Its weight for a series with a short season; `plain_prior` is that for any
            other. They were chosen on series of the M1, M3 and tourism competitions.
        is_naive: Whether it takes the series for a random walk, whatever the series is like.
        is_baseline: Whether it gets the series with nothing taken out, and the longest season.
    """

    fit: Callable[[FloatArray, int], Method]
    seasonal_prior: float
    plain_prior: float
    is_naive: bool = False
    is_baseline: bool = False


RECIPES = {
    NO_CHANGE: Recipe(_no_change, 0.1, 0.3, is_naive=True, is_baseline=True),
    LAST_SEASON: Recipe(_last_season, 0.1, 0.0, is_naive=True, is_baseline=True),
    "drift": Recipe(_drift, 0.2, 1.0, is_naive=True),
    "ETS": Recipe(_ets, 1.0, 1.0),
    "ARIMA": Recipe(_arima, 1.0, 1.0),
    "airline": Recipe(_airline, 1.0, 0.0),
    "Theta": Recipe(_theta, 1.3, 1.0),
}
