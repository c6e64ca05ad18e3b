"""The sandwich of an M-estimator, as that of least squares on working rows.

The working rows have the estimator's scores, and the leverages of a weighted fit. Their columns
are mixed so that they also have its bread, which no positive weights might give.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.design import Design, Part
from betahat.design.rows import Rows
from betahat.design.transforms import Block, Transform
from betahat.inference.corrected import AnyCovariance, CorrectedCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import ErrorChoice, choose_errors
from betahat.inference.sandwich import estimate_covariance
from betahat.inference.scores import leverage_of
from betahat.inference.variability import Landmarks
from betahat.linear.m_estimation.columns import Columns
from betahat.lstsq.moments import inverse_of, upper_factor
from betahat.lstsq.solve import Solution


def choose_sandwich(rows: Rows, errors: str | None, lags: int | None, adjust: bool) -> ErrorChoice:
    """As for least squares, but never classical by default."""
    is_default = errors is None and lags is None
    choice = choose_errors(rows.selection, errors, lags, adjust and not is_default)
    if is_default and choice.kind == "classical":
        return ErrorChoice.corrected("HC3")
    return choice


@dataclass(frozen=True, eq=False)
class WorkingRows(Transform):
    """Row i has the score q[:, i] * residuals[i]. `cross` is q q'.

    `bread` is the derivative of the scores' sum in the coordinates of `columns`.
    """

    columns: Columns
    fitted: Solution
    q: FloatArray
    residuals: FloatArray
    cross: FloatArray
    bread: FloatArray

    @functools.cached_property
    def _whitening(self) -> FloatArray:
        return inverse_of(np.asarray(np.linalg.cholesky(self.cross).T, np.float64)).T

    @functools.cached_property
    def leverage(self) -> FloatArray:
        return leverage_of(self._whitening @ self.q)

    @functools.cached_property
    def solution(self) -> Solution:
        """The fit's, with the root of this bread."""
        r = upper_factor(self._whitening @ self.bread) @ self.columns.frame.r
        rss, frame = float(self.residuals @ self.residuals), self.columns.frame
        shifted = self.fitted.shifted
        if not np.array_equal(frame.shift, self.fitted.shift):
            shifted = frame.r_inverse @ self.columns.effects_of(self.fitted)
        return replace(frame, r=r, shifted=shifted, estimate=self.fitted.estimate, rss=rss)

    @functools.cached_property
    def rotation(self) -> FloatArray:
        """From coordinates in which `cross` is the identity to those of `solution`."""
        return np.asarray(np.linalg.qr(self._whitening @ self.bread)[0].T)

    @property
    def to_coordinates(self) -> FloatArray:
        """From `q` to the coordinates of `solution`."""
        return self.rotation @ self._whitening

    def block(self, inner: Design, part: Part, shift: FloatArray, out: FloatArray | None) -> Block:
        mix = np.zeros((shift.size, len(self.q)))
        mix[self.fitted.kept] = self.solution.r.T @ self.to_coordinates
        values = mix @ self.q[:, part]
        values[-1] = self.residuals[part]
        return Block(values, None)

    def carried_to(self, inner: Design, changed: Design) -> Design:
        raise NotImplementedError

    def covariance(self, design: Design, choice: ErrorChoice) -> AnyCovariance:
        at_zero = replace(self.solution, shifted=np.zeros(len(self.q)))  # the outcome is a residual
        return estimate_covariance(design.transformed(self), at_zero, choice)

    def classical(self, variance: FloatArray, df: float) -> TextbookCovariance:
        """From the estimates' covariance in the coordinates of `columns`."""
        to_own = self.solution.r @ self.columns.frame.r_inverse
        return TextbookCovariance.with_df(
            "classical", "classical", to_own @ variance @ to_own.T, df
        )


def with_noisy_bread(covariance: AnyCovariance, lost: FloatArray | float) -> AnyCovariance:
    """A corrected sandwich, with fewer degrees of freedom because its bread is estimated too.

    `lost` is what the inverse of the df gains at each of the `Landmarks.places`.
    """
    if not isinstance(covariance, CorrectedCovariance):
        return covariance
    first, rank = covariance.first, len(covariance.meat)
    loss = Landmarks.of(first.directions, lost * np.ones(2 * rank), np.eye(rank))
    return replace(covariance, first=replace(first, kurtosis=loss))


def without_errors(rank: int, choice: ErrorChoice, is_certain: bool) -> TextbookCovariance:
    """For a fit that leaves no spread to measure: errors of 0 if `is_certain`, or else none."""
    covariance = TextbookCovariance.with_df(choice.kind, "none", np.zeros((rank, rank)), np.inf)
    return covariance if is_certain else replace(covariance, without_variance=np.eye(rank))
