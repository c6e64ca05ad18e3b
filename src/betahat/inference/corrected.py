"""The default robust covariances, which correct each contrast's variance and give it its own df."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, require_shapes
from betahat.core.results import HypothesisTest, f_test, no_test
from betahat.core.tags import tagged
from betahat.inference.covariance import Covariance, Reference, TextbookCovariance
from betahat.inference.over_time.persistence import CommonShocks
from betahat.inference.variability import quadratic_form
from betahat.inference.variance_estimator import VarianceEstimator


@tagged("SecondWay")
@dataclass(frozen=True, eq=False)
class SecondWay:
    """What a second grouping adds: its variance beyond that of the cells that both groupings share."""

    groups: VarianceEstimator
    cells: VarianceEstimator
    shocks: CommonShocks | None = None  # where the groups are periods

    def inflation(self, contrasts: FloatArray) -> FloatArray:
        return np.ones(len(contrasts)) if self.shocks is None else self.shocks.inflation(contrasts)

    def excess(self, contrasts: FloatArray) -> FloatArray:
        excess = np.nan_to_num(self.groups.variance(contrasts) - self.cells.variance(contrasts))
        return np.maximum(excess, 0.0) * self.inflation(contrasts)

    def df(self, contrasts: FloatArray) -> FloatArray:
        return np.maximum(self.groups.df(contrasts) / np.sqrt(self.inflation(contrasts)), 1.0)

    @property
    def summarised(self) -> "SecondWay":
        return replace(self, groups=self.groups.summarised, cells=self.cells.summarised)


@tagged("CorrectedCovariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class CorrectedCovariance(Covariance):
    """With `shows_correction`, standard errors include it; otherwise only p-values and intervals do."""

    first: VarianceEstimator
    second: SecondWay | None = None
    mse: float
    shows_correction: bool = True
    coefficient_df: FloatArray | None = None  # once summarised, so that no digit of a table changes

    @functools.cached_property
    def summarised(self) -> Self:
        second = self.second and self.second.summarised
        df = self.of_coefficients.df
        return replace(self, first=self.first.summarised, second=second, coefficient_df=df)

    def variance(self, contrasts: FloatArray) -> FloatArray:
        if self.shows_correction:
            variance = self.first.variance(contrasts)
        else:
            variance = quadratic_form(contrasts, self.first.meat)
        if self.second is not None:
            variance += self.second.excess(contrasts)
        if self.without_variance.size:
            classical = self.mse * np.square(contrasts).sum(axis=1)
            variance = np.where(self.lacks_variance(contrasts), classical, variance)
        return variance

    def reference(self, contrasts: FloatArray, involved: BoolArray | None = None) -> Reference:
        df, scale = self.first.df(contrasts), np.ones(len(contrasts))
        if not self.shows_correction:
            scale = np.sqrt(np.fmax(self.first.bias(contrasts), 1.0))
        if self.second is not None:
            first_variance, added = self.first.variance(contrasts), self.second.excess(contrasts)
            df = _satterthwaite(first_variance, df, added, self.second.df(contrasts))
        return Reference(df, scale)

    @functools.cached_property
    def of_coefficients(self) -> Reference:
        df, scale = self.reference(self.first.directions)
        return Reference(df if self.coefficient_df is None else self.coefficient_df, scale)

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray | None = None
    ) -> HypothesisTest:
        asked = gap.size
        if self.without_variance.size:
            _, overlaps, combinations = np.linalg.svd(self.without_variance @ basis.T)
            combinations = combinations[np.count_nonzero(overlaps > 1e-7) :]
            basis, gap = combinations @ basis, combinations @ gap
        if not gap.size:
            return no_test(name, "it involves an estimate that has no standard error")
        matrix, df = self.first.covariance(basis), self.first.joint_df(basis)
        if self.second is not None and np.linalg.eigvalsh(matrix)[0] > 1e-13 * matrix.trace():
            matrix, df = _with_excess(self.second, basis, matrix, df)
        if gap.size > 1 and df + 1 < gap.size + max(gap.size, 3):
            test = self._trace_test(name, basis, matrix, gap, df)
        else:
            test = self._f_test(name, matrix, gap, df, is_wishart=True)
        if gap.size == asked or not test.df:
            return test
        omitted = f"{asked - gap.size} of its {asked} restrictions have no standard error"
        return replace(test, note=f"{test.note}; {omitted} and are left out")

    def _trace_test(
        self, name: str, basis: FloatArray, matrix: FloatArray, gap: FloatArray, df: float
    ) -> HypothesisTest:
        """For a covariance too noisy to invert: Box's F, as Brunner, Dette and Munk (1997) use it."""
        from scipy.linalg import eigh

        variances, combinations = eigh(matrix, self.first.under_reference(basis))
        if not (total := float(variances.sum())) > 0:
            return no_test(name, "the fit is exact")
        shares = np.square(variances / total)
        # The sum of the variances is no better known than those that make up most of it.
        by_axis = 1 / float(shares @ (1 / self.reference(combinations.T @ basis).df))
        both_df = 1 / float(shares.sum()), min(by_axis, 2 * df * gap.size / (gap.size + 1))
        statistic = float(np.square(gap @ combinations).sum()) / total
        return f_test(name, statistic, both_df, f"{self.label} errors")

    def validate(self, rank: int) -> None:
        super().validate(rank)
        self.first.validate(rank)
        require_shapes((np.asarray(self.coefficient_df), (rank,)))
        if self.second is not None:
            self.second.groups.validate(rank)
            self.second.cells.validate(rank)
            if shocks := self.second.shocks:
                matrices = (*vars(shocks.scores).values(), *vars(shocks.regressors).values())
                require_shapes(*((matrix, (rank, rank)) for matrix in matrices))


AnyCovariance = TextbookCovariance | CorrectedCovariance


def _satterthwaite(
    one: FloatArray, one_df: FloatArray | float, other: FloatArray, other_df: FloatArray
) -> FloatArray:
    """The degrees of freedom of a sum of two variance estimates."""
    share = np.divide(other, one + other, out=np.zeros(one.size), where=other > 0)
    return 1 / (np.square(1 - share) / one_df + np.square(share) / other_df)


def _with_excess(
    second: SecondWay, basis: FloatArray, matrix: FloatArray, df: float
) -> tuple[FloatArray, float]:
    """The rule for one contrast, on each axis along which both covariances are diagonal."""
    from scipy.linalg import eigh

    difference = second.groups.covariance(basis) - second.cells.covariance(basis)
    excess, combinations = eigh(difference, matrix)
    contrasts = combinations.T @ basis
    excess = np.maximum(excess, 0.0) * second.inflation(contrasts)
    axis_df = _satterthwaite(np.ones(excess.size), df, excess, second.df(contrasts))
    back = np.linalg.inv(combinations)
    return (back.T * (1 + excess)) @ back, float(1 / np.mean(1 / axis_df))
