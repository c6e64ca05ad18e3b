"""The maximum of a GARCH likelihood, by Newton's method with an active set of constraints."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import BoolArray, FloatArray
from betahat.series.garch.likelihood import Likelihood, Point

LEAST_NU, MOST_NU = 2.05, 500.0
_LEAST_OMEGA = 1e-10  # of a typical variance
_TIGHT, _SETTLED, _MOST_STEPS = 1e-12, 1e-9, 200
# Each start is a reaction to a rise, one to a fall, and beta. GARCH takes the mean of the two.
_USUAL_START = (0.08, 0.08, 0.89)
_STARTS_IF_WEAK = ((0.03, 0.03, 0.0), (0.15, 0.15, 0.55), (0.01, 0.01, 0.985))
_STARTS_IF_WILD = ((0.6, 0.6, 0.35), (0.001, 0.001, 0.998), (0.0, 0.1, 0.94), (0.1, 0.0, 0.94))
_CLEAR_Z = 3.0
_WILD_SQUARE, _WILD_SHARE = 25.0, 0.025  # an outlier's square exceeds this plus this share of all
_SAME_PEAK = 0.5  # a squared distance, in standard errors


class Constraints(NamedTuple):
    """normals @ parameters >= limits."""

    normals: FloatArray
    limits: FloatArray

    @classmethod
    def of(cls, model: Likelihood) -> "Constraints":
        """No variance is negative, the persistence is at most 1, and t errors have a variance."""
        unit = np.eye(model.beta + 1 + model.has_t_errors)
        persistence = unit[model.reactions].mean(axis=0) + unit[model.beta]
        normals = [*unit[model.omega : model.beta + 1], -persistence]
        limits = [_LEAST_OMEGA, *[0.0] * (model.beta - model.omega), -1.0]
        if model.has_t_errors:
            normals += [unit[-1], -unit[-1]]
            limits += [1 / MOST_NU, -1 / LEAST_NU]
        return cls(np.array(normals), np.array(limits))

    def slack(self, parameters: FloatArray) -> FloatArray:
        return self.normals @ parameters - self.limits

    def tight(self, parameters: FloatArray) -> BoolArray:
        return self.slack(parameters) < _TIGHT


class Maximum(NamedTuple):
    point: Point
    has_converged: bool


def _uphill(gradient: FloatArray, information: FloatArray) -> FloatArray:
    """Newton's step, with any curvature of the wrong sign reversed."""
    _, step, failed = lapack.dposv(information, gradient)
    if not failed:
        return np.asarray(step)
    scale = 1 / np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-12))
    values, axes = np.linalg.eigh(information * scale * scale[:, None])
    return np.asarray(scale * (axes @ ((scale * gradient) @ axes / (np.abs(values) + 1e-8))))


def _step_within(point: Point, tight: FloatArray) -> FloatArray:
    """A step that crosses none of the constraints whose normals are `tight`."""
    gradient, information = point.derivatives
    if not len(tight):
        return _uphill(gradient, information)
    is_held = np.linalg.lstsq(tight.T, gradient)[0] < 0
    while is_held.sum() < gradient.size:
        free = np.linalg.svd(tight[is_held])[2][is_held.sum() :]
        step = _uphill(free @ gradient, free @ information @ free.T) @ free
        if not (is_crossed := (tight @ step < 0) & ~is_held).any():
            return step
        is_held |= is_crossed
    return np.zeros(gradient.size)


def _is_near(point: Point, peak: Point) -> bool:
    gap = point.parameters - peak.parameters
    is_just_below = 0 <= peak.loglik - point.loglik < _SAME_PEAK
    return is_just_below and bool(abs(gap @ peak.derivatives[1] @ gap) < _SAME_PEAK)


def _climb(point: Point, constraints: Constraints, known: Maximum | None = None) -> Maximum:
    """It stops early on the slopes of a peak that is `known`."""
    model = point.likelihood
    for _ in range(_MOST_STEPS):
        if known and known.has_converged and _is_near(point, known.point):
            return known
        slack = constraints.slack(point.parameters)
        step = _step_within(point, constraints.normals[slack < _TIGHT])
        if (promise := float(point.derivatives[0] @ step)) < _SETTLED:
            return Maximum(point, True)
        used = -(constraints.normals @ step) / np.where(slack < _TIGHT, np.inf, slack)
        length = 1 / max(used.max(), 1.0)
        rounding = 1e-14 * point.errors.size
        while True:
            parameters = point.parameters + length * step
            # Rounding must not take a parameter below its bound of zero.
            parameters[model.omega :] = np.maximum(parameters[model.omega :], 0.0)
            trial = model.at(parameters)
            if trial.loglik - point.loglik >= 0.1 * length * promise - rounding:
                break
            if not (length := length / 3) * promise > rounding:
                return Maximum(point, promise < 1e-4)
        point = trial
    return Maximum(point, False)


def _start(model: Likelihood, rise: float, fall: float, beta: float) -> Point:
    """The outcome is in units of its typical error, with least squares already taken off."""
    alpha = (rise + fall) / 2
    reactions = [rise, fall] if model.is_asymmetric else [alpha]
    shape = [1 / 8] * model.has_t_errors
    return model.at(np.array([*[0.0] * model.omega, 1 - alpha - beta, *reactions, beta, *shape]))


def _is_clear(point: Point) -> bool:
    """Whether the variance so plainly reacts to news that a second peak is not to be feared."""
    model = point.likelihood
    total = np.zeros(point.parameters.size)
    total[model.reactions] = 1.0
    variance = total @ _uphill(total, point.derivatives[1])
    return bool((total @ point.parameters) ** 2 > _CLEAR_Z**2 * variance)


def maximise(model: Likelihood) -> Maximum:
    """Weak clustering and outliers give several peaks, so then it climbs from several starts."""
    constraints = Constraints.of(model)
    best = _climb(_start(model, *_USUAL_START), constraints)
    squares = best.point.squares
    others: tuple[tuple[float, float, float], ...] = ()
    if squares.max() > _WILD_SQUARE + _WILD_SHARE * squares.size:
        others = _STARTS_IF_WEAK + _STARTS_IF_WILD
    elif not (best.has_converged and _is_clear(best.point)):
        others = _STARTS_IF_WEAK
    for start in others:
        found = _climb(_start(model, *start), constraints, best)
        best = max(best, found, key=lambda maximum: maximum.point.loglik)
    return best
