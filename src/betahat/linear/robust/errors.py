"""The standard errors of a robust fit."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import eigh

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.variability import Landmarks, quadratic_form
from betahat.linear.m_estimation.columns import Columns, gram, with_ridge
from betahat.linear.m_estimation.errors import WorkingRows, with_noisy_bread, without_errors
from betahat.linear.m_estimation.spread import expected_sizes
from betahat.linear.robust.losses import Loss
from betahat.lstsq.solve import Solution

_FLATTEST = 0.3  # of the average curvature. Few rows may, by chance, leave the loss nearly flat
_NOTABLE_LEVERAGE = 0.002
_PRIOR_ROWS = 5.0  # for each column, at which a row's own value and the expected one weigh the same
_MOST_FEEDBACK = 0.5
_WILD = 10.0  # scales, beyond which a residual says nothing of the spread
_LEVELS = (np.arange(20) + 0.5) / 20


def weights_of(
    columns: Columns, fitted: Solution, loss: Loss, scale: float
) -> tuple[FloatArray, FloatArray]:
    """Each row's weighted residual, and its weight in the fit."""
    residuals = columns.residuals(effects := columns.effects_of(fitted))
    if scale:
        return residuals, loss.weights(residuals / scale)
    return residuals, columns.is_on_fit(effects, residuals).astype(np.float64)


def _hubers_factor(scores: FloatArray, curvature: FloatArray, rank: int) -> float:
    """What multiplies the inverse of X'X, with Huber's (1981) correction for small samples."""
    count, mean = scores.size, curvature.mean()
    correction = 1 + rank * curvature.var(ddof=1) / (count * mean**2)
    return float(scores @ scores / (count - rank) * (correction / mean) ** 2)


def _steadied(
    working: WorkingRows, loss: Loss, u: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each row's working residual, in scales, and its curvature.

    Where few rows inform a direction, those that keep their weight agree with each other more than
    they should, for the fit chose them. Their values then yield to what a row of their spread gives.
    """
    leverage, residuals, curvature = working.leverage, u * np.sqrt(weights), loss.curvature(u)
    if not (rows := np.flatnonzero(leverage > _NOTABLE_LEVERAGE)).size:
        return residuals, curvature
    is_near, studentized = np.abs(u) < _WILD, u / np.sqrt(np.maximum(1 - leverage, 0.2))
    sizes = expected_sizes(working.columns.q, studentized, is_near)
    likely = np.outer(sizes[rows], np.quantile(np.abs(studentized / sizes)[is_near], _LEVELS))
    likely_weights = loss.weights(likely)
    total = np.maximum(likely_weights.sum(axis=1), 1e-9)
    doubt = 1 - 1 / (1 + _PRIOR_ROWS * leverage[rows])
    expected = weights[rows] * loss.curvature(likely).sum(axis=1) / total
    curvature[rows] += doubt * (expected - curvature[rows])
    squares = np.square(residuals[rows])
    expected = np.square(likely * likely_weights).sum(axis=1) / total * (1 - leverage[rows])
    residuals[rows] = np.copysign(np.sqrt(squares + doubt * (expected - squares)), residuals[rows])
    return residuals, curvature


def _with_estimated_scale(
    bread: FloatArray, q: FloatArray, loss: Loss, u: FloatArray, of_scale: FloatArray
) -> FloatArray:
    """Under skewed errors the fit moves with its scale (Croux, Dhaene and Hoorelbeke, 2003).

    This bread gives the plain scores the variance of those that allow for that.
    """
    terms, slopes = loss.scale_terms(of_scale)
    terms -= terms.mean()
    if not (steepness := float(slopes @ of_scale)) > 0.1 * u.size:
        return bread
    scores, pull = u * loss.weights(u), q @ (loss.curvature(u) * u) / steepness
    plain = gram(q, np.square(scores)) + 1e-9 * bread
    shared = np.outer(pull, q @ (scores * terms))
    whole = plain - shared - shared.T + np.outer(pull, pull) * (terms @ terms)
    ratios, axes = eigh(whole, plain)
    feedback = q @ slopes  # only a median deviation moves with the fit in its turn
    if abs(feedback @ np.linalg.solve(bread, pull)) < _MOST_FEEDBACK:
        bread = bread - np.outer(pull, feedback)
    return np.asarray(plain @ axes / np.sqrt(np.clip(ratios, 0.5, 4.0)) @ axes.T @ bread)


def _bread_noise(working: WorkingRows, weights: FloatArray, curvature: FloatArray) -> FloatArray:
    """What the bread adds to the inverse of the df: its relative variance in each direction."""
    places = Landmarks.places(working.solution.directions) @ working.to_coordinates
    rows = np.flatnonzero(working.leverage > _NOTABLE_LEVERAGE)
    gaps = curvature[rows] / quadratic_form(places, working.bread)[:, None] - weights[rows]
    shares = np.square(places @ working.columns.q[:, rows])
    return np.asarray(np.square(shares * gaps).sum(axis=1))


def robust_errors(
    design: Design,
    columns: Columns,
    fits: tuple[Solution, Solution],
    loss: Loss,
    scale: float,
    choice: ErrorChoice,
) -> dict[str, Any]:
    """The fields of a model that depend on its type of errors.

    `fits` are the robust fit, and the one whose residuals set its scale.
    """
    q, rank, (fitted, scaled_by) = columns.q, columns.rank, fits
    residuals, weights = weights_of(columns, fitted, loss, scale)
    if not scale:
        none = without_errors(rank, choice, is_certain=bool(weights.all()))
        return {"_solution": fitted, "_covariance": none}
    roots = np.sqrt(weights)
    weighted = q * roots
    cross = with_ridge(weighted @ weighted.T)
    working = WorkingRows(columns, fitted, weighted, residuals * roots, cross, cross)
    curvature = loss.curvature(residuals / scale)
    if choice.adjust:
        steady, curvature = _steadied(working, loss, residuals / scale, weights)
        if choice.kind == "HC3":
            working = replace(working, residuals=steady * scale)
    ratios, axes = eigh(gram(q, curvature), cross)
    ratios = np.maximum(ratios, _FLATTEST * max(curvature.sum() / weights.sum(), 0.1))
    bread = (cross @ axes * ratios) @ (cross @ axes).T
    if choice.adjust:
        of_scale = columns.residuals(columns.effects_of(scaled_by)) / scale
        bread = _with_estimated_scale(bread, q, loss, residuals / scale, of_scale)
    working = replace(working, bread=bread)
    covariance: AnyCovariance
    if choice.kind == "classical":
        # A row that has no say lends no precision, however far out its predictors lie.
        has_say = weights > 0
        inverse = np.linalg.inv(with_ridge(gram(q, has_say / has_say.mean())))
        variance = inverse * _hubers_factor(weights * residuals, curvature, rank)
        covariance = working.classical(variance, residuals.size - rank)
    else:
        covariance = with_noisy_bread(
            working.covariance(design, choice), _bread_noise(working, weights, curvature)
        )
    return {"_solution": working.solution, "_covariance": covariance}
