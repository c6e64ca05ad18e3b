"""The uncertainty of the estimates, in one form whatever the type of errors."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import HypothesisTest, f_test, no_test


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the effects Q'y. The sandwich's bread is in the solution's loadings.

    A direction in `blind` rests on a single row or cluster, so that the residuals say nothing
    of its variance; `meat` holds the classical variance there, which prediction intervals use.
    """

    kind: str
    label: str
    meat: FloatArray
    df: FloatArray  # for each estimate
    scale: FloatArray  # Hansen's, by which each t is multiplied before it is looked up
    blind: FloatArray
    n_clusters: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()

    def variance(self, contrasts: FloatArray) -> FloatArray:
        """The variance of each row of `contrasts`, which are in the coordinates of Q."""
        return np.maximum(((contrasts @ self.meat) * contrasts).sum(axis=1), 0.0)

    def is_blind(self, contrasts: FloatArray) -> BoolArray:
        overlap = np.square(contrasts @ self.blind.T).sum(axis=1)
        return np.asarray(overlap > 1e-14 * np.square(contrasts).sum(axis=1))

    def std_error(self, contrasts: FloatArray) -> FloatArray:
        std_error = np.sqrt(self.variance(contrasts))
        if self.blind.size:
            std_error[self.is_blind(contrasts)] = np.nan
        return std_error

    def reference(self, involved: BoolArray) -> tuple[FloatArray, FloatArray]:
        """For each combination of estimates, the most cautious df and scale among them."""
        if self.df.min() == self.df.max() and self.scale.min() == self.scale.max():
            return np.full(involved.shape[:-1], self.df[0]), np.full(
                involved.shape[:-1], self.scale[0]
            )
        return (
            np.where(involved, self.df, self.df.max()).min(axis=-1),
            np.where(involved, self.scale, self.scale.max()).min(axis=-1),
        )

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        """Test that the effects along the orthonormal rows of `basis` are `gap` off by chance."""
        count = gap.size
        if self.blind.size and self.is_blind(basis).any():
            return no_test(name, "it involves an estimate that has no standard error")
        variances, axes = np.linalg.eigh(basis @ self.meat @ basis.T)
        df, scale = map(float, self.reference(involved))
        if variances[-1] <= 0:
            return no_test(name, "the fit is exact")
        if variances[0] <= 1e-13 * variances[-1] or (self.kind == "cosine" and count > df):
            return no_test(
                name, f"these errors hold too little information to test {count} terms at once"
            )
        statistic = float((np.square(gap @ axes) / variances).sum()) * scale**2 / count
        if self.kind == "cosine":  # Hotelling's T-squared
            statistic, df = statistic * (df - count + 1) / df, df - count + 1
        return f_test(name, statistic, (count, df), f"{self.label} errors")
