"""One robust variance with the correction that every default error gets.

The variance of a contrast is divided by what it would average, over what it should be, under a
reference covariance of the errors (Bell and McCaffrey, 2002; Hansen, 2025).
"""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.core.arrays import FloatArray, require_shapes
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.inference.variability import (
    MOST_TENSOR_RANK,
    NO_INFORMATION,
    ExactVariability,
    Landmarks,
    Tensor,
    Variability,
    quadratic_form,
)


@tagged("VarianceEstimator")
@dataclass(frozen=True, eq=False)
class VarianceEstimator:
    """The matrices are in the coordinates of Q. `exact` is as large as the rows, so is never saved."""

    meat: FloatArray
    expected: FloatArray  # the meat's mean under the reference
    actual: FloatArray | None  # the effects' covariance under the reference; None for the identity
    directions: FloatArray  # of the coefficients
    most_df: float
    summary: Tensor | Landmarks | None = None
    exact: ExactVariability | None = field(default=None, metadata=NOT_SAVED)
    kurtosis: Landmarks | None = None  # what errors that are not normal add to 1 / df

    @functools.cached_property
    def summarised(self) -> "VarianceEstimator":
        """Without `exact`: for a model file, another process, or very many contrasts."""
        if self.exact is None:
            return self
        if len(self.meat) <= MOST_TENSOR_RANK:
            return replace(self, summary=Tensor.of(self.exact, self.expected), exact=None)
        places = Landmarks.places(self.directions)
        summary = Landmarks.of(self.directions, self.exact.squares(places), self.expected)
        return replace(self, summary=summary, exact=None)

    @property
    def _variability(self) -> Variability:
        variability = self.exact or self.summary
        assert variability is not None
        return variability

    def _times_actual(self, contrasts: FloatArray) -> FloatArray:
        return contrasts if self.actual is None else contrasts @ self.actual

    def under_reference(self, basis: FloatArray) -> FloatArray:
        """The true covariance of several contrasts, if the errors have the reference's."""
        return self._times_actual(basis) @ basis.T

    def bias(self, contrasts: FloatArray) -> FloatArray:
        """What each variance averages over what it should; NaN where the residuals tell nothing."""
        expected = quadratic_form(contrasts, self.expected)
        actual = (self._times_actual(contrasts) * contrasts).sum(axis=1)
        ratio = np.divide(expected, actual, out=np.ones(len(contrasts)), where=actual > 0)
        return np.where(ratio > NO_INFORMATION, ratio, np.nan)

    def variance(self, contrasts: FloatArray) -> FloatArray:
        return quadratic_form(contrasts, self.meat) / self.bias(contrasts)

    def df(self, contrasts: FloatArray) -> FloatArray:
        lengths = np.linalg.norm(contrasts, axis=1, keepdims=True)
        units = contrasts / np.where(lengths > 0, lengths, 1.0)
        means, squares = quadratic_form(units, self.expected), self._variability.squares(units)
        df = np.divide(np.square(means), squares, out=np.ones(len(units)), where=squares > 0)
        df = np.clip(df, 1.0, self.most_df)
        return np.maximum(df / (1 + df * self._lost(units)), 1.0)

    def _lost(self, units: FloatArray) -> FloatArray:
        return np.zeros(len(units)) if self.kurtosis is None else self.kurtosis.squares(units)

    def _standardized(self, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Combinations of `basis` that are independent under the reference, and the bias of each."""
        from scipy.linalg import eigh

        biases, combinations = eigh(basis @ self.expected @ basis.T, self.under_reference(basis))
        return combinations.T, np.where(biases > NO_INFORMATION, biases, np.inf)

    def covariance(self, basis: FloatArray) -> FloatArray:
        """The corrected covariance of several contrasts; zero where the residuals tell nothing."""
        combinations, biases = self._standardized(basis)
        correction = np.linalg.solve(combinations, combinations / np.sqrt(biases)[:, None]) @ basis
        return correction @ self.meat @ correction.T

    def joint_df(self, basis: FloatArray) -> float:
        """Those of the Wishart matrix that varies as much (Pustejovsky and Tipton, 2018)."""
        combinations, biases = self._standardized(basis)
        is_known = np.isfinite(biases)
        if not (count := int(is_known.sum())):
            return self.most_df
        contrasts = combinations[is_known] @ basis / np.sqrt(biases[is_known])[:, None]
        df = count * (count + 1) / max(self._variability.joint(contrasts), 1e-300)
        lost = self._lost(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True))
        df = min(df, self.most_df)
        return max(df / (1 + df * float(lost.mean())), 1.0)

    def validate(self, rank: int) -> None:
        matrices = (self.meat, self.expected, self.actual, self.directions)
        require_shapes(*((matrix, (rank, rank)) for matrix in matrices if matrix is not None))
        if self.summary is None:
            raise ValueError("its degrees of freedom are missing")
        for landmarks in filter(None, (self.summary, self.kurtosis)):
            landmarks.validate(rank)
