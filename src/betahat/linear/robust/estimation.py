"""MM and Huber estimates, by reweighted least squares."""

from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.warning import warn
from betahat.design.design import Design
from betahat.linear.m_estimation.columns import Columns, gram, with_ridge
from betahat.linear.quantile.program import solve_program
from betahat.linear.robust.losses import MEDIAN_DEVIATION, Huber, Loss
from betahat.linear.robust.s_estimate import is_dummy, remoteness, s_estimate

_MOST_STEPS = 2_000
_SETTLED = 1e-6  # a step, in standard errors
_STEADY = 1e-2  # a step, in scales for each row, after which the cross products hardly change
_LEAST_TRUST = 1e-6  # in a row that the fit keeps; with less, its cross products swamp the others'


class Estimate(NamedTuple):
    """`scale` is 0 if most rows lie exactly on the fit. MM takes it from the fit `start`."""

    columns: Columns
    effects: FloatArray
    scale: float
    start: FloatArray | None = None


def _median_scale(residuals: FloatArray) -> float:
    sizes, middle = np.abs(residuals), residuals.size // 2
    sizes.partition(middle)
    lower = sizes[middle] if sizes.size % 2 else sizes[:middle].max()
    return float(lower + sizes[middle]) / 2 / MEDIAN_DEVIATION


def _reweighted(columns: Columns, loss: Loss, effects: FloatArray, given: float | None) -> Estimate:
    """Without a `given` scale, each step takes it from the residuals."""
    q, size, cross = columns.q, np.inf, np.eye(columns.rank)
    for _ in range(_MOST_STEPS):
        residuals = columns.residuals(effects)
        scale = given or _median_scale(residuals)
        if scale <= (rounding := columns.rounding(effects)):
            return Estimate(columns, effects, 0.0)
        weights = loss.weights(residuals / scale)
        if size > _STEADY * scale * np.sqrt(min(residuals.size * 1e-4, 1.0) * residuals.size):
            cross = with_ridge(gram(q, weights))
        step = np.linalg.solve(cross, q @ (weights * residuals))
        effects, size = effects + step, float(np.sqrt(step @ cross @ step))
        if size <= max(_SETTLED * scale, 1e-3 * rounding * np.sqrt(residuals.size)):
            break
    else:
        warn(f"The robust fit had not settled after {_MOST_STEPS:,} steps. Try fewer terms.")
    return Estimate(columns, effects, scale)


def _on_exact_rows(found: Estimate) -> Estimate:
    """The median fit of the nearer half of the rows, and of any that fix a direction alone."""
    columns, residuals = found.columns, found.columns.residuals(found.effects)
    is_near = np.abs(residuals) <= 100 * max(_median_scale(residuals), 1e-300)
    weights = np.where(is_near, 1.0, 1e-4 / (1 + columns.leverage))
    move = solve_program(columns.q * weights, residuals * weights, 0.5).effects
    return Estimate(columns, found.effects + move, 0.0)


def _start(design: Design, plain: Columns, loss: Loss, seed: int) -> Estimate:
    """The S-estimate, in coordinates that suit the rows that it keeps."""
    values = design.block(slice(None), np.zeros(plain.frame.shift.size), weighted=False)
    values = values[plain.frame.kept]
    has_levels = is_dummy(values)

    def search(trust: FloatArray) -> Estimate:
        columns = plain.orthonormal_under(trust)
        return Estimate(columns, *s_estimate(columns, trust, has_levels, seed))

    found = search(trust := remoteness(values[~has_levels]) ** -2)
    is_kept = np.abs(found.columns.residuals(found.effects)) < loss.tuning * found.scale
    # Where a column is nearly zero in most rows, as a spline's is, the others only seem wild.
    if (trust[is_kept] < _LEAST_TRUST).any():
        return search(np.where(is_kept, 1.0, trust))
    return found


def estimate(design: Design, loss: Loss, seed: int) -> Estimate:
    columns = Columns.of(design)
    if isinstance(loss, Huber):
        found = _reweighted(columns, loss, columns.q @ columns.y, None)
        return found if found.scale else _on_exact_rows(found)
    start = _start(design, columns, loss, seed)
    if not start.scale:
        return start
    return _reweighted(start.columns, loss, start.effects, start.scale)._replace(
        start=start.effects
    )
