"""Refits under restrictions, for likelihood-ratio tests and for the intervals that invert them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import lapack, null_space

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.results import critical_t, two_sided_p
from betahat.core.tags import tagged
from betahat.linear.generalized.estimation import converged
from betahat.linear.generalized.likelihood import AnyLikelihood
from betahat.linear.generalized.newton import Minimum, minimise
from betahat.lstsq.solve import Solution

_MOST_TRIALS, _MOST_FAILURES = 60, 6


class Restrictions:
    """Of one fit. Directions and gaps are in the coordinates in which its bread is the identity."""

    def __init__(
        self, likelihood: AnyLikelihood, solution: Solution, origin: FloatArray | float = 0.0
    ) -> None:
        """`origin` has coefficients at which every row has a moderate likelihood."""
        self.likelihood, self.solution, self.origin = likelihood, solution, origin
        self.best = converged(self.likelihood, self.likelihood(solution.shifted))

    def rise(self, basis: FloatArray, gap: FloatArray) -> float:
        """That of the deviance, once the coordinates along the rows of `basis` are `gap` less.

        It is NaN if that fit does not converge.
        """
        if not len(basis):
            return 0.0
        inverse, likelihood = self.solution.r_inverse, self.likelihood
        free = inverse @ null_space(basis)
        start = self.best.coefficients - inverse @ (gap @ basis)
        # The quadratic's guess can be far off, and the allowed point nearest to the origin is tame.
        lengths = np.linalg.norm(self.solution.r, axis=0)
        tame = (
            start
            - free @ np.linalg.lstsq(free * lengths[:, None], (start - self.origin) * lengths)[0]
        )
        points = [point for point in map(likelihood, (start, tame)) if point is not None]
        for point in sorted(points, key=lambda point: point.value):
            fit = minimise(likelihood, point, likelihood.tolerance, free, plain_steps=1)
            if fit.has_converged:
                return max(fit.value - self.best.value, 0.0)
        return math.nan

    def reach(self, direction: FloatArray, root: float) -> float:
        """How far along a unit `direction` the deviance has risen by `root` squared.

        It is infinite if the means leave the range of floating point first.
        """
        free = self.solution.r_inverse @ null_space(direction[None])
        functional = direction @ self.solution.r
        inside, outside, distance = 0.0, math.inf, root
        last, reached, failures = self.best, 0.0, 0
        for _ in range(_MOST_TRIALS):
            if (fit := self._moved(last, functional, distance - reached, free)) is None:
                if (failures := failures + 1) > _MOST_FAILURES:
                    break
                distance = (distance + reached) / 2
                continue
            last, reached = fit, distance
            found = math.sqrt(max(fit.value - self.best.value, 1e-300))
            if abs(found - root) < 1e-7 * root or outside - inside < 1e-7 * distance:
                return distance
            inside, outside = (distance, outside) if found < root else (inside, distance)
            slope = -(fit.point.score @ fit.point.r) @ self._path(fit, functional) / found
            distance += float((root - found) / slope) if slope > 0 else math.inf
            if abs(found / root - 1) < 1e-4 and abs(distance / reached - 1) < 1e-3:
                return distance  # Newton's last step leaves about the square of that error
            if not inside < distance < min(outside, 3 * reached):
                distance = min((inside + outside) / 2, 3 * reached)
        return outside

    @staticmethod
    def _path(fit: Minimum, functional: FloatArray) -> FloatArray:
        """How the coefficients change as the functional rises by 1 and the rest follow it."""
        whitened = lapack.dtrtrs(fit.point.r, functional, trans=1)[0]
        return np.asarray(lapack.dtrtrs(fit.point.r, whitened)[0] / (whitened @ whitened))

    def _moved(
        self, fit: Minimum, functional: FloatArray, change: float, free: FloatArray
    ) -> Minimum | None:
        start = self.likelihood(fit.coefficients + change * self._path(fit, functional))
        if start is None:
            return None
        moved = minimise(self.likelihood, start, 1e-5, free, most_steps=50, plain_steps=0)
        return moved if moved.has_converged else None


@tagged("ProfileIntervals")
@dataclass(frozen=True, eq=False)
class ProfileIntervals:
    """For the coefficients at `places` among the terms, what replaces Wald's columns."""

    places: IntArray
    p_value: FloatArray
    ci_low: FloatArray
    ci_high: FloatArray

    def applied_to(self, columns: dict[str, Any]) -> dict[str, Any]:
        for key in ("p_value", "ci_low", "ci_high"):
            columns[key][self.places] = getattr(self, key)
        return columns


def profile_intervals(
    restrictions: Restrictions, variances: FloatArray, df: FloatArray, level: float, count: int
) -> ProfileIntervals:
    """Heinze and Schemper's (2002). Only the `count` least certain terms get them.

    `variances` are the model's own over the classical ones at a dispersion of 1. They divide the
    likelihood ratio, as Rao and Scott's correction does.
    """
    solution = restrictions.solution
    lengths = np.linalg.norm(solution.unshifted_r_inverse, axis=1)
    inflation = lengths * np.linalg.norm(solution.r, axis=0)
    found = []
    for index in np.sort(np.argsort(-inflation, kind="stable")[:count]):
        direction, estimate = solution.directions[index], solution.estimate[index]
        root = float(critical_t(level, df[index])) * math.sqrt(variances[index])
        low, high = (
            estimate + side * lengths[index] * restrictions.reach(side * direction, root)
            for side in (-1, 1)
        )
        rise = restrictions.rise(direction[None], np.array([estimate / lengths[index]]))
        p_value = two_sided_p(math.sqrt(rise / variances[index]), df[index])
        found.append((solution.kept[index], p_value, low, high))
    places, *columns = np.array(found).T.copy()
    return ProfileIntervals(places.astype(np.int64), *columns)
