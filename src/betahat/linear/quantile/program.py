"""The linear program of quantile regression, solved exactly.

An interior-point method comes close, and a last few moves reach a vertex: a fit through as many
rows as there are columns. Of many rows, those surely above or below the fit are first merged
(Portnoy and Koenker, 1997).
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError
from betahat.linear.m_estimation.columns import gram, typical_size, with_ridge

_MOST_STEPS = 300
_GAP = 1e-11  # for each row, in typical residuals
_ROUGH_GAP = 1e-3
_TO_BOUNDARY = 0.9995
_FEWEST_TO_MERGE = 4_000
_FLAT = 1e-5  # a move to a vertex, in typical residuals, that shows other fits to be as good


class Vertex(NamedTuple):
    effects: FloatArray
    is_unique: bool


def _longest(values: FloatArray, changes: FloatArray) -> float:
    """The step, up to 1, that keeps the values positive."""
    return _TO_BOUNDARY / max(-float((changes / values).min()), _TO_BOUNDARY)


def _interior_point(
    q: FloatArray, y: FloatArray, quantiles: FloatArray, unit: float, gap: float
) -> FloatArray:
    """Mehrotra's predictor and corrector, from zero.

    The dual is to maximise y'a, for a in [0, 1], with q a = q (1 - quantiles). `duals` holds a and
    1 - a, and `slacks` the parts of each residual below and above zero.
    """
    duals = np.array([1 - quantiles, quantiles])
    slacks = np.maximum(np.array([-y, y]), 0.0) + unit / 4
    target, effects, signs = q @ duals[0], np.zeros(len(q)), np.array([[1.0], [-1.0]])
    for _ in range(_MOST_STEPS):
        product = float(np.vdot(duals, slacks))
        if product < gap * unit * y.size:
            return effects
        ratios = slacks / duals
        weights, residuals = 1 / (ratios[0] + ratios[1]), slacks[1] - slacks[0]
        factor = lapack.dpotrf(with_ridge(gram(q, weights)))[0]
        excess, aims = q @ duals[0] - target, np.zeros((2, 1))
        for is_corrector in (False, True):
            pull = residuals + (aims[0] - aims[1])
            step = lapack.dpotrs(factor, q @ (weights * pull) + excess)[0]
            dual_step = signs * (weights * (pull - step @ q))
            slack_step = aims - slacks - ratios * dual_step
            dual_length, length = _longest(duals, dual_step), _longest(slacks, slack_step)
            new_duals, new_slacks = duals + dual_length * dual_step, slacks + length * slack_step
            if not is_corrector:
                centring = (float(np.vdot(new_duals, new_slacks)) / product) ** 3
                second_order = dual_step * slack_step * min(dual_length, length) ** 0.5
                aims = (centring * product / duals.size - second_order) / duals
        duals, slacks, effects = new_duals, new_slacks, effects + length * step
    raise DataError(
        "The quantile fit did not converge. Look for values or weights of wildly different sizes."
    )


def _to_vertex(q: FloatArray, y: FloatArray, effects: FloatArray, unit: float) -> Vertex:
    """Each move keeps the fit on the rows that it has met, and goes on to the nearest other."""
    rank = len(q)
    free, lengths = np.eye(rank), np.sqrt(np.einsum("ij,ij->j", q, q))
    generic, residuals = np.cos(np.arange(1, rank + 1) ** 2), y - effects @ q
    rows, is_unique = [], True
    for _ in range(rank):
        direction = free @ generic
        rates = direction / np.linalg.norm(direction) @ q
        rates[np.abs(rates) <= 1e-9 * lengths] = 0.0
        with np.errstate(divide="ignore", invalid="ignore"):
            # Of rows that are as near, the one that moves most gives the best-conditioned basis.
            distances = (np.abs(residuals) + 1e-10 * unit) / np.abs(rates)
        rows.append(row := int(distances.argmin()))
        is_unique &= bool(abs(residuals[row]) < _FLAT * unit)
        residuals = residuals - rates * (residuals[row] / rates[row])
        axis = free @ (free @ q[:, row])
        free -= np.outer(axis, axis / (axis @ axis))
    return Vertex(np.asarray(np.linalg.solve(q[:, rows].T, y[rows]), np.float64), is_unique)


def _exactly(q: FloatArray, y: FloatArray, quantiles: FloatArray, unit: float) -> Vertex:
    effects = _interior_point(q, y, quantiles, unit, _GAP)
    if (left := typical_size(y - effects @ q)) < 1e-2 * unit:  # wild rows had dragged the start
        unit = max(left, 1e-6 * unit)
        effects += _interior_point(q, y - effects @ q, quantiles, unit, _GAP)
    return _to_vertex(q, y, effects, unit)


def _pilot(
    q: FloatArray, y: FloatArray, quantiles: FloatArray, leverage: FloatArray, count: int
) -> FloatArray:
    """The fit to a sample that favours high leverage, and so holds the rows of every rare dummy."""
    chances = np.minimum(count / 2 * (leverage / leverage.sum() + 1 / y.size), 1.0)
    rows = np.flatnonzero(np.random.default_rng(0).random(y.size) < chances)
    sample, outcome = q.take(rows, axis=1) / chances[rows], y[rows] / chances[rows]
    effects = np.zeros(len(q))
    for _ in range(3):
        unit = typical_size(outcome - effects @ sample)
        effects += _interior_point(
            sample, outcome - effects @ sample, quantiles[rows], unit, _ROUGH_GAP
        )
        if typical_size(outcome - effects @ sample) > 0.1 * unit:
            break
    return effects


def _with_merged(
    q: FloatArray, y: FloatArray, quantiles: FloatArray, is_kept: BoolArray, unit: float
) -> Vertex:
    """The other rows become one row above the fit and one below, each with their summed slope."""
    rows = np.flatnonzero(is_kept)
    is_above, pulls = y > 0, np.empty((2, y.size))
    np.multiply(quantiles, is_above & ~is_kept, out=pulls[0])
    np.multiply(1 - quantiles, ~(is_above | is_kept), out=pulls[1])
    merged = np.hstack([q.take(rows, axis=1), 2 * np.column_stack([q @ pull for pull in pulls])])
    outcome = np.append(y[rows], 2 * (pulls @ y))
    return _exactly(merged, outcome, np.append(quantiles[rows], [0.5, 0.5]), unit)


def solve_program(q: FloatArray, y: FloatArray, quantile: float | FloatArray) -> Vertex:
    """The effects that minimise the pinball loss of y - effects @ q. Rows may differ in `quantile`."""
    quantiles = np.broadcast_to(quantile, y.shape)
    start = np.linalg.solve(with_ridge(q @ q.T), q @ y)
    count = int((len(q) * y.size) ** (2 / 3))
    if y.size >= _FEWEST_TO_MERGE and 3 * count < y.size:
        leverage = np.einsum("ij,ij->j", q, q)
        start += _pilot(q, y - start @ q, quantiles, leverage, count)
        residuals = y - start @ q
        distances, unit = np.abs(residuals) / np.sqrt(leverage + 1e-300), typical_size(residuals)
        is_kept = np.zeros(y.size, bool)
        while 2 * count < y.size:
            # Rows that tie with the pilot fit may end on either side.
            is_kept |= distances <= np.partition(distances, count)[count]
            is_kept |= np.abs(residuals) <= 1e-3 * unit
            for _ in range(3):
                move, is_unique = _with_merged(q, residuals, quantiles, is_kept, unit)
                has_crossed = ((residuals - move @ q) * residuals < 0) & ~is_kept
                if not has_crossed.any():
                    return Vertex(start + move, is_unique)
                if has_crossed.sum() > count / 4:
                    break
                is_kept |= has_crossed
            count *= 2
    residuals = y - start @ q
    move, is_unique = _exactly(q, residuals, quantiles, unit := typical_size(residuals))
    if typical_size(residuals := y - (start + move) @ q) < 1e-3 * unit:
        # Wild rows had dragged the start so far that its residuals had lost their digits.
        start += move
        move, is_unique = _exactly(
            q, residuals, quantiles, max(typical_size(residuals), 1e-15 * unit)
        )
    return Vertex(start + move, is_unique)
