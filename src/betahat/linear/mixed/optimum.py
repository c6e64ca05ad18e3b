"""The variances of least deviance, and the fits beside them that show how sure those are.

The search is over the inverse hyperbolic sines of the factors' entries. Those need no bounds: a
variance of zero is an ordinary point, and a huge one is reached as fast as on a log scale.
"""

import contextlib
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import DataError
from betahat.linear.mixed.likelihood import Evaluation, Likelihood

_START, _LOW_START = 4.0, 0.3  # SDs of an average level's effect, in units of its standard error
_MANY_LEVELS = 30  # with fewer, the deviance may have a second dip near zero
_EM_STEPS, _MOST_STEPS, _MOST_HALVINGS, _MOST_ROUNDS = 2, 200, 25, 12
_LONGEST_STEP = 1.5
_STEP = 1e-4  # of the finite differences
_SETTLED, _CLOSE = 1e-12, 1e-5  # the fall in deviance that a Newton step promises
_FLAT = 1e-5  # curvature
_REPULSION, _LEVEL_OFF = 0.6, 100.0  # benchmarks/mixed_coverage.py measures the result
_ROUGHLY_SETTLED = 1e-6
ZERO = 1e-3  # a column of a factor that is shorter holds a millionth of a level's sampling variance


class _Point(NamedTuple):
    place: FloatArray
    value: float
    gradient: FloatArray
    fit: Evaluation


@dataclass(frozen=True, eq=False)
class Optimum:
    """`neighbours` are pairs of fits on either side of it, one pair for each parameter.

    `deviations` turns the pairs' differences into the changes that a standard error brings, along
    each independent direction of the parameters' uncertainty.
    """

    fit: Evaluation
    neighbours: list[tuple[Evaluation, Evaluation]]
    deviations: FloatArray
    has_flat_direction: bool


def _nearness_to_singular(factor: FloatArray) -> tuple[float, FloatArray]:
    """Minus the covariance's log determinant, levelling off where that is large; and its gradient."""
    padded = factor @ factor.T + _LEVEL_OFF * np.eye(len(factor))
    value = np.linalg.slogdet(padded)[1] - 2 * np.linalg.slogdet(factor)[1]
    return float(value), 2 * (np.linalg.solve(padded, factor) - np.linalg.inv(factor).T)


class _Search:
    """`repulsion` is the weight of a penalty on covariances that are nearly singular."""

    def __init__(self, likelihood: Likelihood, repulsion: float = 0.0) -> None:
        self.likelihood, self.repulsion = likelihood, repulsion
        self.splits = np.cumsum([free.sum() for free in likelihood.is_free])[:-1]
        self.rounding = 1e-11 * len(likelihood.columns)  # of the deviance

    def _packed(self, matrices: list[FloatArray]) -> FloatArray:
        parts = zip(matrices, self.likelihood.is_free, strict=True)
        return np.concatenate([matrix[free] for matrix, free in parts])

    def at(self, place: FloatArray) -> _Point:
        factors = [np.zeros(free.shape) for free in self.likelihood.is_free]
        parts = np.split(np.sinh(place), self.splits)
        for factor, free, entries in zip(factors, self.likelihood.is_free, parts, strict=True):
            factor[free] = entries
        fit = self.likelihood.at(factors)
        value, gradient = fit.deviance, self._packed(fit.gradients)
        if self.repulsion:
            penalties, slopes = zip(*map(_nearness_to_singular, factors), strict=True)
            value += self.repulsion * sum(penalties)
            gradient += self.repulsion * self._packed(list(slopes))
        return _Point(place, value, gradient * np.cosh(place), fit)

    def at_factors(self, factors: list[FloatArray]) -> _Point:
        return self.at(np.arcsinh(self._packed(factors)))

    def start(self, size: float) -> _Point:
        """A few steps of the EM algorithm, which is sure-footed far from the optimum."""
        likelihood = self.likelihood
        point = self.at_factors([size * np.eye(len(free)) for free in likelihood.is_free])
        for _ in range(_EM_STEPS):
            factors = []
            for factor, gradient, free, count in zip(
                point.fit.factors,
                point.fit.gradients,
                likelihood.is_free,
                likelihood.n_levels,
                strict=True,
            ):
                moments = np.eye(len(free)) - factor.T @ gradient / (2 * count)
                factors.append(factor @ np.linalg.cholesky(moments * (free | free.T)))
            point = self.at_factors(factors)
        return point

    def _rough_hessian(self, point: _Point) -> FloatArray:
        """With its curvatures made positive, so that a step goes downhill."""
        steps = _STEP * np.eye(point.place.size)
        rises = np.array([self.at(point.place + step).gradient - point.gradient for step in steps])
        curvatures, axes = np.linalg.eigh((rises + rises.T) / (2 * _STEP))
        return np.asarray(axes * np.maximum(np.abs(curvatures), 100 * _FLAT) @ axes.T)

    def _along(self, point: _Point, step: FloatArray) -> _Point | None:
        """The first halving of the step that does not go uphill."""
        step = step / max(np.abs(step).max() / _LONGEST_STEP, 1.0)
        for halvings in range(_MOST_HALVINGS):
            with contextlib.suppress(np.linalg.LinAlgError):
                reached = self.at(point.place + step / 2**halvings)
                if reached.value <= point.value + self.rounding:
                    return reached
        return None

    def descend(self, point: _Point, tolerance: float = _SETTLED) -> _Point:
        """BFGS, with the Hessian measured again whenever its updates have gone stale."""
        hessian, age, last_promise = self._rough_hessian(point), 0, math.inf
        for _ in range(_MOST_STEPS):
            step = -np.asarray(np.linalg.solve(hessian, point.gradient), np.float64)
            promise = float(-step @ point.gradient) / 2
            is_lost_in_rounding = not age and last_promise <= promise < _CLOSE
            if promise < tolerance or is_lost_in_rounding:
                break
            if (reached := self._along(point, step)) is None:
                break
            moved, change = reached.place - point.place, reached.gradient - point.gradient
            point, age, last_promise = reached, age + 1, promise
            expected = hessian @ moved
            if age > 8 + moved.size or not change @ moved > 0.1 * (expected @ moved):
                hessian, age = self._rough_hessian(point), 0
            else:
                hessian = hessian + np.outer(change, change) / (change @ moved)
                hessian -= np.outer(expected, expected) / (expected @ moved)
        return point

    def _on_boundary(self, point: _Point) -> _Point:
        """A factor's rows and columns that are as good as zero, made exactly so."""
        factors = []
        for factor in point.fit.factors:
            rows, columns = (np.linalg.norm(factor, axis=axis) >= ZERO for axis in (1, 0))
            factors.append(factor * np.outer(rows, columns))
        is_same = all(map(np.array_equal, factors, point.fit.factors))
        return point if is_same else self.at_factors(factors)

    def settle(self, point: _Point) -> Optimum:
        """A variance of zero always has a slope of zero, so only the curvature shows a minimum."""
        for _ in range(_MOST_ROUNDS):
            point = self._on_boundary(point)
            neighbours, rises = [], []
            for step in _STEP * np.eye(point.place.size):
                below, above = self.at(point.place - step), self.at(point.place + step)
                rises.append(above.gradient - below.gradient)
                neighbours.append((below.fit.lean(), above.fit.lean()))
            curvatures, axes = np.linalg.eigh((rises + np.transpose(rises)) / (4 * _STEP))
            is_curved = curvatures > max(_FLAT, 1e-8 * curvatures[-1])
            spreads = axes[:, is_curved] * np.sqrt(2 / curvatures[is_curved])
            if curvatures[0] < -max(100 * _FLAT, 1e-6 * curvatures[-1]):
                onward = self._along(point, axes[:, 0] / 2)
            elif np.square(point.gradient @ spreads).sum() / 4 > _CLOSE:
                onward = point
            else:
                return Optimum(point.fit, neighbours, spreads.T / (2 * _STEP), not is_curved.all())
            point = self.descend(onward or point)
        raise np.linalg.LinAlgError


def maximise(likelihood: Likelihood) -> Optimum:
    search = _Search(likelihood)
    try:
        ends = [search.descend(search.start(_START))]
        if min(likelihood.n_levels) < _MANY_LEVELS and likelihood.pattern.n_sparse == 0:
            ends.append(search.descend(search.start(_LOW_START)))
        return search.settle(min(ends, key=lambda point: point.value))
    except np.linalg.LinAlgError:
        raise DataError(
            "The variances have no best value, as when the outcome hardly varies within a group."
            " Keep one row for each group and use ols, or simplify the random terms."
        ) from None


def off_the_boundary(likelihood: Likelihood, fit: Evaluation) -> Evaluation | None:
    """The fit at larger variances that the data make as plausible; None if those are well known.

    A penalty keeps it from being singular, as in Chung and others (2013).
    """
    covariances = [factor @ factor.T for factor in fit.factors]
    if all(
        count >= _MANY_LEVELS or np.linalg.eigvalsh(covariance)[0] > _LEVEL_OFF
        for count, covariance in zip(likelihood.effective_levels, covariances, strict=True)
    ) and all(np.linalg.matrix_rank(factor, ZERO) == len(factor) for factor in fit.factors):
        return None
    search = _Search(likelihood, _REPULSION)
    factors: list[Array] = [
        np.linalg.cholesky(covariance + np.eye(len(covariance)) * 2 / math.sqrt(count))
        for count, covariance in zip(likelihood.n_levels, covariances, strict=True)
    ]
    return search.descend(search.at_factors(factors), _ROUGHLY_SETTLED).fit
