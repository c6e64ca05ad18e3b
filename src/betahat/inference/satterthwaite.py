"""A covariance that rests on estimated variances, with Satterthwaite's df for any contrast."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, require_shapes
from betahat.core.results import HypothesisTest, critical_t, no_test
from betahat.core.tags import tagged
from betahat.inference.covariance import Reference, TextbookCovariance
from betahat.inference.variability import quadratic_form
from betahat.lstsq.solve import Solution

_LEAST_MARGIN = 1.8  # of a 95% interval, in cautious standard errors


def satterthwaite_df(variances: FloatArray, changes: FloatArray, residual_df: float) -> FloatArray:
    """`changes` has a line for each independent error in the ratios of the variance components.

    Each says how far that moves `variances`. All of them also move with the residual variance.
    """
    shares = np.divide(changes, variances, out=np.zeros(changes.shape), where=variances > 0)
    return np.maximum(1 / (1 / residual_df + np.square(shares).sum(axis=0) / 2), 1.0)


def guarded_errors(
    variances: FloatArray, cautious: FloatArray, df: FloatArray | float
) -> FloatArray:
    """The standard errors that intervals rest on. `cautious` are the variances off the boundary.

    A variance that is estimated near zero seems certain to Satterthwaite's rule, however few the
    groups. Away from zero the t quantile already allows for more, and this changes nothing.
    """
    least = _LEAST_MARGIN * np.sqrt(cautious) / critical_t(0.95, df)
    return np.asarray(np.maximum(np.sqrt(variances), least))


@tagged("SatterthwaiteCovariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class SatterthwaiteCovariance(TextbookCovariance):
    """`changes` are those of the meat, as `satterthwaite_df` takes them."""

    changes: FloatArray
    residual_df: float
    cautious_meat: FloatArray

    @classmethod
    def of(
        cls, solution: Solution, residual_df: float, changes: FloatArray, cautious_meat: FloatArray
    ) -> "SatterthwaiteCovariance":
        rank = solution.rank
        covariance = cls(
            kind="classical",
            label="model-based (Satterthwaite)",
            meat=np.eye(rank) * solution.rss / residual_df,
            df=np.ones(rank),
            scale=np.ones(rank),
            without_variance=np.empty((0, rank)),
            changes=changes,
            residual_df=float(residual_df),
            cautious_meat=cautious_meat,
        )
        df, scale = covariance.reference(solution.directions)
        return replace(covariance, df=df, scale=scale)

    def variance_changes(self, contrasts: FloatArray) -> FloatArray:
        lines = [np.vecdot(contrasts @ change, contrasts) for change in self.changes]
        return np.reshape(lines, (len(lines), len(contrasts)))

    def reference(self, contrasts: FloatArray, involved: BoolArray | None = None) -> Reference:
        variances = self.variance(contrasts)
        df = satterthwaite_df(variances, self.variance_changes(contrasts), self.residual_df)
        errors = guarded_errors(variances, quadratic_form(contrasts, self.cautious_meat), df)
        scale = np.divide(np.sqrt(variances), errors, out=np.ones(df.size), where=errors > 0)
        return Reference(df, scale)

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        """Fai and Cornelius's (1996): F gets the mean of its independent t's squares.

        Those are taken along the axes of the variances' uncertainty, which no coding changes.
        """
        if self.lacks_variance(basis).any():
            return no_test(name, "it involves an estimate that has no standard error")
        changes = basis @ np.array([*self.changes, self.cautious_meat - self.meat]) @ basis.T
        _, axes = np.linalg.eigh((changes @ changes).sum(axis=0))
        basis, gap = axes.T @ basis, axes.T @ gap
        each, scales = self.reference(basis)
        df = float(each.min() if each.min() <= 2 else 2 + 1 / np.mean(1 / (each - 2)))
        matrix = basis @ self.meat @ basis.T
        return self._f_test(name, matrix, gap * scales, df, is_wishart=self.kind == "jackknife")

    def validate(self, rank: int) -> None:
        super().validate(rank)
        require_shapes(
            (self.changes, (len(self.changes), rank, rank)), (self.cautious_meat, (rank, rank))
        )
