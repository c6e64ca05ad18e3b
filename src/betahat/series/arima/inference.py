"""What follows from an ARIMA fit: its covariance, its residuals and the state that forecasts start from."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.series.arima.arma_fit import ArmaFit, Differenced, Order
from betahat.series.grid import Grid

_STEP = 1e-4


def estimates_and_covariance(fit: ArmaFit) -> tuple[FloatArray, FloatArray, float, FloatArray]:
    """Estimates in the data's units, their covariance from the Hessian, the variance, and the residuals."""
    data, order, count = fit.data, fit.order, fit.coefficients.size
    steps, pairs = _STEP * np.eye(count), list(itertools.combinations(range(count), 2))
    mixed = np.array([steps[i] + steps[j] for i, j in pairs]).reshape(len(pairs), count)
    values, model = data.evaluate(
        order, fit.coefficients + np.vstack([steps, mixed, -steps, -mixed, np.zeros(count)])
    )
    above, below = np.split(values[:-1], 2)
    with np.errstate(invalid="ignore"):  # a step may leave the stationary region
        bends = (above[:, 0] + below[:, 0] - 2 * values[-1, 0]) * data.nobs / (2 * _STEP**2)
        hessian = np.diag(bends[:count])
        for (i, j), bend in zip(pairs, bends[count:], strict=True):
            hessian[i, j] = hessian[j, i] = (bend - bends[i] - bends[j]) / 2
    is_curved = np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian).min(initial=1) > 0
    arma = np.linalg.inv(hessian) if is_curved else np.full((count, count), np.nan)

    # The slopes were concentrated out, so they move with the ARMA coefficients.
    regression, variance = slice(1 + data.n_missing, -1), values[-1, -1] / data.nobs
    to_units, shift = data.to_units(order)
    inverse = np.linalg.inv(model.cross[regression.start - 1 : -1, regression.start - 1 : -1])
    moves = (
        to_units
        @ (above[:count, regression] - below[:count, regression]).T
        / (2 * _STEP)
        * is_curved
    )
    slopes = (
        variance * to_units @ inverse.T @ inverse @ to_units.T
        + moves @ np.nan_to_num(arma) @ moves.T
    )
    covariance = np.block([[arma, arma @ moves.T], [moves @ arma, slopes]])
    estimates = np.concatenate([fit.coefficients, to_units @ values[-1, regression] + shift])
    return (
        estimates,
        covariance,
        float(variance * data.scales[-1] ** 2),
        model.residuals * data.scales[-1],
    )


@tagged("Outlook")
@dataclass(frozen=True, eq=False)
class Outlook:
    """The first forecasts of the ARIMA error, from which the later follow by its AR recursion.

    `covariance` is the part of theirs, per unit variance, that comes from the past being finite.
    """

    means: FloatArray
    covariance: FloatArray

    @classmethod
    def of(cls, grid: Grid, order: Order, estimates: FloatArray) -> "Outlook":
        """Future values are missing values, which the likelihood estimates anyway."""
        count = sum(order.counts)
        periods = np.arange(grid.outcome.size) + 1.0
        errors = grid.outcome - estimates[count:] @ order.regression_columns(
            periods, grid.regressors
        )
        ahead, plain = order.n_first_forecasts, replace(order, constant=False)
        extended = Grid(
            np.concatenate([errors, np.full(ahead, np.nan)]), np.empty((0, errors.size + ahead))
        )
        data = Differenced.of(extended, plain, checked=False)
        values, model = data.evaluate(plain, estimates[None, :count])
        means = extended.filled()[-ahead:] - values[0, -1 - ahead : -1] * data.scales[-1]
        inverse = np.linalg.inv(model.cross[-1 - ahead : -1, -1 - ahead : -1])
        shocks = shock_covariances(order, estimates[None, :count])[0]
        return cls(means, inverse.T @ inverse - shocks)

    def forecast(
        self, order: Order, coefficients: FloatArray, steps: int
    ) -> tuple[FloatArray, FloatArray]:
        """The means, and the variances per unit variance."""
        ar, ma = order.polynomials(coefficients[None])
        reach = continued(ar, np.eye(self.means.size)[None], steps)[0]
        shocks = np.cumsum(np.square(impulse_responses(ar, ma, steps)[0]))
        return reach @ self.means, shocks + np.maximum(
            ((reach @ self.covariance) * reach).sum(axis=1), 0
        )


def continued(
    ar: FloatArray, first: FloatArray, steps: int, start: int | None = None
) -> FloatArray:
    """Run each AR recursion on from its `first` rows, which it filters too from row `start`."""
    count, known, width = first.shape
    rows = np.zeros((count, max(steps, known), width))
    rows[:, :known] = first
    oldest_first, reach = ar[:, None, :0:-1], ar.shape[1] - 1
    for step in range(known if start is None else start, steps):
        earlier = rows[:, max(step - reach, 0) : step]
        rows[:, step] -= (oldest_first[:, :, reach - earlier.shape[1] :] @ earlier)[:, 0]
    return rows[:, :steps]


def impulse_responses(ar: FloatArray, ma: FloatArray, steps: int) -> FloatArray:
    return continued(ar, ma[:, :, None], steps, start=1)[:, :, 0]


def shock_covariances(order: Order, coefficients: FloatArray) -> FloatArray:
    """For each row, the covariance that the shocks to come give the first forecasts' errors."""
    ahead = order.n_first_forecasts
    lags = np.subtract.outer(np.arange(ahead), np.arange(ahead))
    responses = impulse_responses(*order.polynomials(coefficients), ahead)[:, lags] * (lags >= 0)
    return np.asarray(responses @ responses.transpose(0, 2, 1))
