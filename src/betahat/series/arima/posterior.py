"""The error of ARIMA forecasts whose coefficients are estimates.

It is the mean squared error under the posterior, with flat priors on the partial autocorrelations,
the slopes and the log of the variance. For white noise about a mean, that gives the exact t interval.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import Array, FloatArray, require_shapes
from betahat.core.tags import tagged
from betahat.core.threads import spans
from betahat.series.arima.arma_fit import ArmaFit, Differenced, Order
from betahat.series.arima.inference import continued, impulse_responses, shock_covariances
from betahat.series.arima.order_search import ArimaSettings, rival_fits
from betahat.series.grid import Grid
from betahat.series.likelihood import akaike_weights

_DRAWS, _PROPOSALS, _ROUNDS = 64, 384, 3
_LONG_SERIES = 1_000  # values, beyond which the ARMA coefficients' error adds too little to show
_MOST_NUMBERS = 100_000  # in the draws' covariances, which a saved model holds
_TAILS = 5  # degrees of freedom of the proposal
_EDGE = 0.999
_LEAST_SHARE = 1e-3
_MOST_WORK = 2_000_000  # products in one likelihood, which missing periods add to


def _is_short(data: Differenced) -> bool:
    return data.nobs <= _LONG_SERIES and data.series.size * len(data.series) <= _MOST_WORK


def _from_partials(partials: FloatArray) -> FloatArray:
    """AR coefficients by the Durbin-Levinson recursion, for each row."""
    weights = partials.copy()
    for lag in range(1, partials.shape[1]):
        weights[:, :lag] -= partials[:, lag, None] * weights[:, :lag][:, ::-1]
    return weights


def _to_partials(weights: FloatArray) -> FloatArray:
    partials = weights.copy()
    for lag in reversed(range(weights.size)):
        top = partials[lag] = np.clip(partials[lag], -_EDGE, _EDGE)
        partials[:lag] = (partials[:lag] + top * partials[:lag][::-1]) / (1 - top**2)
    return partials


def _coefficients(order: Order, partials: FloatArray) -> FloatArray:
    parts = order.parts(partials)
    return np.hstack(
        [sign * _from_partials(part) for sign, part in zip((1, -1, 1, -1), parts, strict=True)]
    )


def _normalised(logs: FloatArray) -> FloatArray:
    weights = np.exp(logs - logs.max())
    return np.asarray(weights / weights.sum())


def _sample(data: Differenced, order: Order, estimate: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Coefficients drawn in proportion to their likelihood, and how often each was drawn.

    Each round of importance sampling centres its proposal on the round before.
    """
    signed = zip((1, -1, 1, -1), order.parts(estimate), strict=True)
    centre = np.concatenate([_to_partials(sign * part) for sign, part in signed])
    count, rng = centre.size, np.random.default_rng(0)
    covariance = np.eye(count) * 1.5 / data.nobs
    for _ in range(_ROUNDS):
        steps = rng.standard_normal((_PROPOSALS // 2, count))
        steps /= np.sqrt(rng.chisquare(_TAILS, (len(steps), 1)) / _TAILS)
        steps = np.vstack([np.zeros(count), steps, -steps])
        partials = centre + steps @ np.linalg.cholesky(covariance).T
        is_inside = np.abs(partials).max(axis=1) <= _EDGE
        partials, steps = partials[is_inside], steps[is_inside]
        deviances = data.evaluate(order, _coefficients(order, partials))[0][:, 0]
        if not np.isfinite(deviances).any():
            return estimate[None], np.ones(1)
        proposed = -(_TAILS + count) / 2 * np.log1p(np.square(steps).sum(axis=1) / _TAILS)
        weights = _normalised(-data.nobs / 2 * deviances - proposed)
        centre = weights @ partials
        # Few effective draws say little about the shape, so the last one still counts.
        trust = 1 / (1 + 2 * count * np.square(weights).sum())
        apart = partials - centre
        covariance = trust * (weights * apart.T) @ apart + (1 - trust) * covariance
    ranked = np.argsort(partials[:, 0])
    picks = np.searchsorted(np.cumsum(weights[ranked]), (np.arange(_DRAWS) + 0.5) / _DRAWS)
    drawn, counts = np.unique(ranked[picks], return_counts=True)
    return _coefficients(order, partials[drawn]), counts.astype(np.float64)


@tagged("Draws")
@dataclass(frozen=True, eq=False)
class Draws:
    """Coefficients of one order that the series makes plausible; each array has a row for each.

    `means` are the first forecasts of the ARIMA error and then the slopes, and `covariances` theirs
    per unit variance, leaving out the shocks to come.
    """

    order: Order
    weights: FloatArray
    coefficients: FloatArray
    variances: FloatArray
    means: FloatArray
    covariances: FloatArray
    df: int

    @classmethod
    def of(cls, grid: Grid, order: Order, estimate: FloatArray) -> "Draws":
        """`estimate` holds the ARMA coefficients at the likelihood's maximum."""
        past = Differenced.of(grid, order, checked=False)
        ahead, n_slopes = order.n_first_forecasts, past.scales.size - 1
        is_sampled = _is_short(past) and _DRAWS * (ahead + n_slopes) ** 2 <= _MOST_NUMBERS
        points, counts = estimate[None], np.ones(1)
        if estimate.size and is_sampled:
            points, counts = _sample(past, order, estimate)

        # Future values are missing values, which the likelihood estimates beside the slopes.
        future = Grid(
            np.append(grid.outcome, np.full(ahead, np.nan)),
            np.pad(grid.regressors, ((0, 0), (0, ahead)), "edge"),
        )
        data, size = Differenced.of(future, order, checked=False), ahead + n_slopes
        values, factors = data.evaluate_with_factors(order, points, size)
        to_slopes, shift = data.to_units(order)
        periods = np.arange(grid.outcome.size, future.outcome.size) + 1.0
        columns = order.regression_columns(periods, future.regressors[:, -ahead:])
        to_means = np.block(
            [
                [-data.scales[-1] * np.eye(ahead), -columns.T @ to_slopes],
                [np.zeros((n_slopes, ahead)), to_slopes],
            ]
        )
        start = np.concatenate([future.filled()[-ahead:] - shift @ columns, shift])
        roots = np.linalg.inv(factors) @ to_means.T / data.scales[-1]
        covariances = roots.transpose(0, 2, 1) @ roots
        covariances[:, :ahead, :ahead] -= shock_covariances(order, points)

        # The likelihood took the slopes as known; integrating them out favours persistence.
        rss, df = values[:, -1], data.nobs - n_slopes
        spreads = np.log(factors.diagonal(axis1=1, axis2=2)[:, ahead:]).sum(axis=1)
        weights = _normalised(np.log(counts) + n_slopes / 2 * np.log(rss) - spreads)
        means = start + values[:, -1 - size : -1] @ to_means.T
        return cls(order, weights, points, rss / df * data.scales[-1] ** 2, means, covariances, df)

    def squared_errors(
        self, forecasts: FloatArray, periods: Array, regressors: FloatArray
    ) -> FloatArray:
        """Those expected of `forecasts`, on the scale of Student's t."""
        steps, ahead = forecasts.size, self.order.n_first_forecasts
        columns = self.order.regression_columns(periods, regressors).T
        total = np.zeros(steps)
        for batch in spans(self.weights.size, max(10_000_000 // (steps * self.means.shape[1]), 1)):
            ar, ma = self.order.polynomials(self.coefficients[batch])
            first = np.broadcast_to(np.eye(ahead), (len(ar), ahead, ahead))
            slopes = np.broadcast_to(columns, (len(ar), *columns.shape))
            reach = np.concatenate([continued(ar, first, steps), slopes], axis=2)
            misses = (reach @ self.means[batch, :, None])[:, :, 0] - forecasts
            unknown = np.maximum(((reach @ self.covariances[batch]) * reach).sum(axis=2), 0)
            shocks = np.cumsum(np.square(impulse_responses(ar, ma, steps)), axis=1)
            noise = self.variances[batch, None] * (shocks + unknown)
            total += self.weights[batch] @ (noise + np.square(misses))
        return total


@tagged("Posterior")
@dataclass(frozen=True, eq=False)
class Posterior:
    """The orders that may hold, the fitted one first, and their probabilities."""

    draws: tuple[Draws, ...]
    shares: FloatArray

    @classmethod
    def of(cls, grid: Grid, fit: ArmaFit, settings: ArimaSettings) -> "Posterior":
        """An order that was chosen from the data shares with its rivals, by Akaike weights."""
        fits = [fit]
        if settings.order is None and _is_short(fit.data):
            fits += rival_fits(grid, fit, settings)
        # A difference costs a value, so the likelihoods are scaled to one length.
        scores = [
            rival.aicc + 2 * rival.loglik * (1 - fit.data.nobs / rival.data.nobs) for rival in fits
        ]
        shares = akaike_weights(scores)
        kept = [0, *(place for place in range(1, len(fits)) if shares[place] > _LEAST_SHARE)]
        draws = tuple(Draws.of(grid, fits[place].order, fits[place].coefficients) for place in kept)
        return cls(draws, shares[kept] / shares[kept].sum())

    def validate(self, n_regressors: int) -> None:
        require_shapes((self.shares, (len(self.draws),)))
        for of_order in self.draws:
            of_order.order.validate()
            count = of_order.weights.size
            size = of_order.order.n_first_forecasts + of_order.order.constant + n_regressors
            require_shapes(
                (of_order.coefficients, (count, sum(of_order.order.counts))),
                (of_order.variances, (count,)),
                (of_order.means, (count, size)),
                (of_order.covariances, (count, size, size)),
            )

    def margins(
        self, forecasts: FloatArray, periods: Array, regressors: FloatArray, level: float
    ) -> FloatArray:
        """Half the intervals' widths. `periods` count from 1."""
        errors = [
            of_order.squared_errors(forecasts, periods, regressors) for of_order in self.draws
        ]
        quantile = special.stdtrit(self.draws[0].df, 0.5 + level / 2)
        return np.asarray(quantile * np.sqrt(self.shares @ np.array(errors)))
