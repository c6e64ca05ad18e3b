"""Penalties for rows whose errors move together, and so could pass for wiggles.

REML, with a correlation as one more parameter, tells how rough each curve is. The estimates still
weigh the rows as if they were independent, as those of `ols` and `glm` do, so each penalty is
then raised by the design effect on the wiggles that it decides.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.design.roles import Groups
from betahat.design.selection import Selection
from betahat.inference.error_choice import clusters_of
from betahat.smooths.reml import Penalty, Problem, Smoothing

_TRIALS = 7


class _SharedInGroups:
    """Each group has a random intercept. `strength` is the log of the design effect on a mean."""

    strongest = 12.0

    def __init__(self, lines: FloatArray, moments: FloatArray, groups: Groups) -> None:
        self.moments, self.sizes = moments, groups.sizes
        self.totals = groups.sums(lines)

    def _variance(self, strength: float) -> float:
        return math.expm1(strength) / float(self.sizes.mean())

    def whitened(self, strength: float) -> tuple[FloatArray, float]:
        """The moments of rows made independent, and the log determinant of their covariance."""
        variance = self._variance(strength)
        shared = (self.totals * (variance / (1 + variance * self.sizes))) @ self.totals.T
        return self.moments - shared, float(np.log1p(variance * self.sizes).sum())

    def score_covariance(self, strength: float) -> FloatArray:
        return self.moments + self._variance(strength) * self.totals @ self.totals.T


class _Autoregressive:
    """Each unit's errors are an AR(1), whose coefficient is 1 - exp(-strength)."""

    strongest = 6.0

    def __init__(self, lines: FloatArray, moments: FloatArray, units: Groups | None) -> None:
        self.lines, self.moments = lines, moments
        self.is_first = np.arange(lines.shape[1]) == 0
        if units is not None:
            self.is_first[1:] = units.codes[1:] != units.codes[:-1]
        earlier, first = lines[:, :-1] * ~self.is_first[1:], lines[:, self.is_first]
        lagged = earlier @ lines[:, 1:].T
        self.lagged, self.inner = lagged + lagged.T, earlier @ earlier.T - first @ first.T

    def whitened(self, strength: float) -> tuple[FloatArray, float]:
        rho = -math.expm1(-strength)
        moments = self.moments - rho * self.lagged + rho**2 * self.inner
        return moments, -np.count_nonzero(self.is_first) * math.log1p(-(rho**2))

    def score_covariance(self, strength: float) -> FloatArray:
        rho = -math.expm1(-strength)
        band = np.where(self.is_first, [[0.0], [math.sqrt(1 - rho**2)]], [[-rho], [1.0]])
        filtered = lapack.dtbtrs(band, self.lines.T)[0]
        return np.asarray(filtered.T @ filtered)


_Correlation = _SharedInGroups | _Autoregressive


def _correlations(lines: FloatArray, selection: Selection) -> Iterator[_Correlation]:
    moments, groupings = lines @ lines.T, list(clusters_of(selection))
    if selection.periods is not None:
        yield _Autoregressive(lines, moments, selection.units)
        groupings.append(selection.periods)
    for groups in groupings:
        if 1 < groups.count < selection.count:
            yield _SharedInGroups(lines, moments, groups)


def _likeliest(problem: Problem, correlation: _Correlation) -> tuple[float, Smoothing]:
    """Wiggles and correlation can each explain a pattern, so a grid comes before the search."""
    from scipy.optimize import minimize_scalar

    last: list[Penalty] = []

    @functools.cache
    def smoothing(strength: float) -> Smoothing:
        moments, log_determinant = correlation.whitened(strength)
        last[:], criterion = problem.solve(moments, last)
        return Smoothing(tuple(last), criterion + log_determinant)

    def criterion(strength: float) -> float:
        return smoothing(strength).criterion

    grid, step = np.linspace(correlation.strongest, 0, _TRIALS, retstep=True)
    rough = min(grid.tolist(), key=criterion)
    bounds = max(rough + step, 0.0), min(rough - step, correlation.strongest)
    fine = minimize_scalar(criterion, bounds=bounds, options={"xatol": 0.1}).x
    strength = min(rough, float(fine), key=criterion)
    return strength, smoothing(strength)


def _for_plain_weights(
    problem: Problem, penalties: Sequence[Penalty], information: FloatArray, meat: FloatArray
) -> list[Penalty]:
    raised = list(penalties)
    for _ in range(3):
        bread = np.linalg.inv(information + problem.total(raised, len(information)))
        robust, plain = bread @ meat @ bread, bread @ information @ bread
        for index, (smooth, penalty) in enumerate(zip(problem.smooths, penalties, strict=True)):
            block, effect = np.ix_(smooth.places, smooth.places), 1.0
            if penalty.edf > 1.01 and smooth.rank:
                effect = np.vdot(penalty.matrix, robust[block]) / np.vdot(
                    penalty.matrix, plain[block]
                )
            raised[index] = replace(
                penalty,
                matrix=max(effect, 1.0) * penalty.matrix,
                dispersion=max(effect, 1.0) * penalty.dispersion,
                edf=float(np.vdot(bread[smooth.places], information[smooth.places])),
            )
    return raised


def dependent_penalties(
    problem: Problem, lines: FloatArray, selection: Selection
) -> tuple[Penalty, ...]:
    """`lines` are the weighted columns and, last, the working outcome.

    Where the rows are tied in several ways, each smooth takes the heaviest penalty that any gives.
    """
    rivals = []
    for correlation in _correlations(lines, selection):
        strength, smoothing = _likeliest(problem, correlation)
        information, meat = correlation.moments, correlation.score_covariance(strength)
        rivals.append(
            _for_plain_weights(problem, smoothing.penalties, information[:-1, :-1], meat[:-1, :-1])
        )
    if not rivals:
        return problem.solve(lines @ lines.T).penalties
    return tuple(min(each, key=lambda penalty: penalty.edf) for each in zip(*rivals, strict=True))
