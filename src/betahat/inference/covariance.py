"""The uncertainty of the estimates, in one form whatever the type of errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, require_shapes
from betahat.core.results import HypothesisTest, chi2_test, f_test, no_test
from betahat.core.tags import saved_as, tagged
from betahat.inference.variability import quadratic_form


class Reference(NamedTuple):
    """The t distribution of each contrast. Its t is multiplied by `scale` before it is looked up."""

    df: FloatArray
    scale: FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class Covariance(ABC):
    """That of the effects Q'y. The sandwich's bread is in the solution's loadings.

    Contrasts are rows in the coordinates of Q; `involved` marks the coefficients in each.
    A direction in `without_variance` rests on a single row or cluster, so that the residuals
    say nothing of it; `variance` gives the classical one there, which prediction intervals use.
    """

    kind: str
    label: str
    without_variance: FloatArray = field(metadata=saved_as("blind"))
    n_clusters: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    meat: FloatArray = field(repr=False)  # before any correction

    @abstractmethod
    def variance(self, contrasts: FloatArray) -> FloatArray:
        """The variance of each contrast."""

    @abstractmethod
    def reference(self, contrasts: FloatArray, involved: BoolArray) -> Reference:
        """The distribution of each contrast's t."""

    @property
    @abstractmethod
    def of_coefficients(self) -> Reference:
        """The distribution of each coefficient's t."""

    @abstractmethod
    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        """Test that the effects along the orthonormal rows of `basis` are `gap` off by chance."""

    @property
    def is_known(self) -> bool:
        """Whether it is taken to have no error of its own, so that each t is normal."""
        return False

    @property
    def summarised(self) -> Self:
        """In a size that does not grow with the rows."""
        return self

    def matrix(self, contrasts: FloatArray) -> FloatArray:
        """The covariance of the contrasts: the meat's correlations, with each one's own variance."""
        plain = quadratic_form(contrasts, self.meat)
        ratio = np.divide(self.variance(contrasts), plain, out=np.ones(plain.size), where=plain > 0)
        scaled = (
            contrasts * np.where(self.lacks_variance(contrasts), np.nan, np.sqrt(ratio))[:, None]
        )
        return scaled @ self.meat @ scaled.T

    def lacks_variance(self, contrasts: FloatArray) -> BoolArray:
        overlap = np.square(contrasts @ self.without_variance.T).sum(axis=1)
        return np.asarray(overlap > 1e-14 * np.square(contrasts).sum(axis=1))

    def std_error(self, contrasts: FloatArray) -> FloatArray:
        std_error = np.sqrt(self.variance(contrasts))
        if self.without_variance.size:
            std_error[self.lacks_variance(contrasts)] = np.nan
        return std_error

    def validate(self, rank: int) -> None:
        require_shapes(
            (self.meat, (rank, rank)), (self.without_variance, (len(self.without_variance), rank))
        )

    def _f_test(
        self, name: str, matrix: FloatArray, gap: FloatArray, df: float, is_wishart: bool
    ) -> HypothesisTest:
        """`matrix` is the covariance of `gap`. If it is estimated in full, this is Hotelling's test."""
        count = gap.size
        variances, axes = np.linalg.eigh(matrix)
        if variances[-1] <= 0:
            return no_test(name, "the fit is exact")
        if variances[0] <= 1e-13 * variances[-1] or (is_wishart and df - count + 1 < 1 - 1e-9):
            return no_test(
                name, f"these errors hold too little information to test {count} terms at once"
            )
        statistic = float((np.square(gap @ axes) / variances).sum()) / count
        if df == np.inf:
            return chi2_test(name, statistic * count, count, f"{self.label} errors")
        if is_wishart:
            statistic, df = statistic * (df - count + 1) / df, df - count + 1
        return f_test(name, statistic, (count, df), f"{self.label} errors")


@tagged("TextbookCovariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class TextbookCovariance(Covariance):
    """A type as it is published. A combination of estimates takes their most cautious df and scale."""

    df: FloatArray  # for each estimate
    scale: FloatArray

    @classmethod
    def with_df(cls, kind: str, label: str, meat: FloatArray, df: float) -> "TextbookCovariance":
        rank = len(meat)
        return cls(
            kind=kind,
            label=label,
            meat=meat,
            df=np.full(rank, df, np.float64),
            scale=np.ones(rank),
            without_variance=np.empty((0, rank)),
        )

    def variance(self, contrasts: FloatArray) -> FloatArray:
        return quadratic_form(contrasts, self.meat)

    @property
    def is_known(self) -> bool:
        return bool(self.df.min() == np.inf)

    @property
    def of_coefficients(self) -> Reference:
        return Reference(self.df, self.scale)

    def reference(self, contrasts: FloatArray, involved: BoolArray) -> Reference:
        if self.df.min() == self.df.max() and self.scale.min() == self.scale.max():
            shape = involved.shape[:-1]
            return Reference(np.full(shape, self.df[0]), np.full(shape, self.scale[0]))
        return Reference(
            np.where(involved, self.df, self.df.max()).min(axis=-1),
            np.where(involved, self.scale, self.scale.max()).min(axis=-1),
        )

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        if self.without_variance.size and self.lacks_variance(basis).any():
            return no_test(name, "it involves an estimate that has no standard error")
        df, scale = map(float, self.reference(basis, involved))
        matrix = basis @ self.meat @ basis.T
        return self._f_test(name, matrix, gap * scale, df, is_wishart=self.kind == "cosine")

    def validate(self, rank: int) -> None:
        super().validate(rank)
        require_shapes((self.df, (rank,)), (self.scale, (rank,)))
