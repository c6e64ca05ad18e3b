"""What follows from an ARIMA fit: its covariance, its residuals and the state that forecasts start from."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import toeplitz

from betahat.core.arrays import FloatArray
from betahat.series.arma_fit import ArmaFit, Differenced, Order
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
    own, variance = slice(1 + data.n_missing, -1), values[-1, -1] / data.nobs
    to_units = np.diag(data.scales[-1] / data.scales[:-1])
    shift = np.zeros(len(to_units))
    if order.constant:
        to_units[0, 1:] = -data.centres[1:-1] * to_units.diagonal()[1:] / data.scales[0]
        shift[0] = data.centres[-1] / data.scales[0]
    inverse = np.linalg.inv(model.cross[own.start - 1 : -1, own.start - 1 : -1])
    moves = to_units @ (above[:count, own] - below[:count, own]).T / (2 * _STEP) * is_curved
    slopes = (
        variance * to_units @ inverse.T @ inverse @ to_units.T
        + moves @ np.nan_to_num(arma) @ moves.T
    )
    covariance = np.block([[arma, arma @ moves.T], [moves @ arma, slopes]])
    estimates = np.concatenate([fit.coefficients, to_units @ values[-1, own] + shift])
    return (
        estimates,
        covariance,
        float(variance * data.scales[-1] ** 2),
        model.residuals * data.scales[-1],
    )


def regression_part(
    order: Order, slopes: FloatArray, periods: np.ndarray, regressors: FloatArray
) -> FloatArray:
    """`periods` count from 1."""
    constant = (
        slopes[0] * (periods if order.constant_name == "drift" else 1) if order.constant else 0.0
    )
    return constant + slopes[order.constant :] @ regressors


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
        ar, ma = order.polynomials(estimates[:count])
        errors = grid.outcome - regression_part(
            order, estimates[count:], np.arange(grid.outcome.size) + 1.0, grid.regressors
        )
        ahead, plain = max(ar.size, ma.size, 2) - 1, replace(order, constant=False)
        extended = Grid(
            np.concatenate([errors, np.full(ahead, np.nan)]), np.empty((0, errors.size + ahead))
        )
        data = Differenced.of(extended, plain, checked=False)
        values, model = data.evaluate(plain, estimates[None, :count])
        means = extended.filled()[-ahead:] - values[0, -1 - ahead : -1] * data.scales[-1]
        inverse = np.linalg.inv(model.cross[-1 - ahead : -1, -1 - ahead : -1])
        responses = np.tril(toeplitz(_continued(ar, ma[:, None], ahead, is_impulse=True)[:, 0]))
        return cls(means, inverse.T @ inverse - responses @ responses.T)

    def forecast(
        self, order: Order, coefficients: FloatArray, steps: int
    ) -> tuple[FloatArray, FloatArray]:
        """The means, and the variances per unit variance."""
        ar, ma = order.polynomials(coefficients)
        reach = _continued(ar, np.eye(self.means.size), steps, is_impulse=False)
        shocks = np.cumsum(np.square(_continued(ar, ma[:, None], steps, is_impulse=True)[:, 0]))
        return reach @ self.means, shocks + np.maximum(
            ((reach @ self.covariance) * reach).sum(axis=1), 0
        )


def _continued(ar: FloatArray, first: FloatArray, steps: int, is_impulse: bool) -> FloatArray:
    """Run the AR recursion on from the `first` rows; an impulse is filtered from its start."""
    rows = np.zeros((max(steps, len(first)), first.shape[1]))
    rows[: len(first)] = first
    for step in range(1 if is_impulse else len(first), steps):
        earlier = rows[max(step - ar.size + 1, 0) : step][::-1]
        rows[step] -= ar[1 : len(earlier) + 1] @ earlier
    return rows[:steps]
