"""Huber's loss and Tukey's bisquare, of residuals in units of their scale."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray

MEDIAN_DEVIATION = 0.6745  # of a standard normal, to the digits that Huber used
S_TUNING = 1.54764  # a mean bisquare of 1/2 then gives the SD of normal errors
_BLUR = 0.25  # in scales, of the step that defines a median


@dataclass(frozen=True)
class Huber:
    """Squared within `tuning` of the fit, and absolute beyond."""

    tuning: float = 1.345  # 95% efficient for normal errors

    def weights(self, u: FloatArray) -> FloatArray:
        return self.tuning / np.maximum(np.abs(u), self.tuning)

    def curvature(self, u: FloatArray) -> FloatArray:
        """The derivative of psi, the score, which is u times its weight."""
        return (np.abs(u) <= self.tuning).astype(np.float64)

    def scale_terms(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row's term in the equation that sets the scale, and its slope in u."""
        beyond = np.abs(u) - MEDIAN_DEVIATION
        slopes = np.copysign(np.maximum(1 - np.abs(beyond) / _BLUR, 0.0) / _BLUR, u)
        return (beyond > 0).astype(np.float64), slopes


@dataclass(frozen=True)
class Bisquare:
    """Flat beyond `tuning`, so that a row so far away has no say."""

    tuning: float = 4.685061  # 95% efficient for normal errors

    def _nearness(self, u: FloatArray) -> FloatArray:
        nearness = u * u
        nearness *= -1 / self.tuning**2
        nearness += 1
        return np.maximum(nearness, 0.0, out=nearness)

    def weights(self, u: FloatArray) -> FloatArray:
        return np.square(self._nearness(u))

    def curvature(self, u: FloatArray) -> FloatArray:
        nearness = self._nearness(u)
        return nearness * (5 * nearness - 4)

    def scale_terms(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row's term in the equation that sets the S-estimate's scale, and its slope in u."""
        nearness = Bisquare(S_TUNING)._nearness(u)
        return 1 - nearness**3, 6 * u * np.square(nearness) / S_TUNING**2

    def total(self, u: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Along the last axis: the sum of the losses, each at most 1, and its slope in log u."""
        nearness = self._nearness(u)
        squares = np.square(nearness)
        cubes = np.vecdot(squares, nearness)
        return u.shape[-1] - cubes, 6 * (squares.sum(axis=-1) - cubes)


Loss = Huber | Bisquare
LOSSES: dict[str, type[Loss]] = {"MM": Bisquare, "huber": Huber}
