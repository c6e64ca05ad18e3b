"""From estimates and their covariance to every table and test of a parametric model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import HypothesisTest, critical_t, inference_columns, no_test
from betahat.inference.corrected import AnyCovariance
from betahat.inference.hypothesis import linear_hypothesis
from betahat.lstsq.solve import Solution


@dataclass(frozen=True, eq=False)
class Contrast:
    """A function of the coefficients: its estimate, and its gradient in them."""

    estimate: float
    gradient: FloatArray

    def refitted(self, old: "Inference", new: "Inference") -> "Contrast":
        """Its linear approximation, under another fit of the same columns."""
        change = new.estimate_of(self.gradient) - old.estimate_of(self.gradient)
        return Contrast(self.estimate + change, self.gradient)


class InvertedTest(Protocol):
    """A test that stays valid where t does not. An interval holds the values that it accepts."""

    def margins(self, covariance: AnyCovariance, contrasts: FloatArray, level: float) -> FloatArray:
        """The two ends of each interval, less the estimate."""

    def p_values(
        self, covariance: AnyCovariance, contrasts: FloatArray, estimates: FloatArray
    ) -> FloatArray: ...

    def test(
        self, name: str, covariance: AnyCovariance, basis: FloatArray, gap: FloatArray
    ) -> HypothesisTest: ...


@dataclass(frozen=True, eq=False)
class Inference:
    """`solution` holds the estimates and the root of the bread; `covariance` sums up the scores.

    A gradient has an entry for each of `terms`. Coordinates are those in which the bread is the
    identity, where nothing cancels however the terms are scaled.
    """

    terms: tuple[str, ...]
    solution: Solution
    covariance: AnyCovariance
    is_exact: bool = False  # the fit leaves no residuals, so it supports no test
    inverted_test: InvertedTest | None = None

    def estimate_of(self, gradient: FloatArray) -> float:
        """That of a linear combination of the coefficients."""
        return float(gradient[self.solution.kept] @ self.solution.estimate)

    def of_coefficients(self, level: float) -> dict[str, Any]:
        """The columns of a coefficient table; NaN for a term that is not estimable."""
        solution, coordinates = self.solution, self.solution.unshifted_r_inverse
        df, scale = self.covariance.of_coefficients
        columns = inference_columns(
            self.terms, solution.estimate.copy(), self._std_errors(coordinates), df, level, scale
        )
        columns = self._with_valid_intervals(columns, coordinates, level)
        return {
            key: values if key == "term" else solution.per_column(values)
            for key, values in columns.items()
        }

    def of_contrasts(self, contrasts: Sequence[Contrast], level: float) -> dict[str, Any]:
        """The numbers of a coefficient table, for contrasts; NaN where one is not estimable."""
        solution = self.solution
        gradients = np.array([one.gradient for one in contrasts]).reshape(-1, len(self.terms))
        known = np.where(solution.is_estimable(gradients), 1.0, np.nan)
        coordinates = solution.in_coordinates(gradients)
        df, scale = self.covariance.reference(coordinates, gradients[:, solution.kept] != 0)
        estimates = np.array([one.estimate for one in contrasts]) * known
        errors = self._std_errors(coordinates) * known
        columns = inference_columns(None, estimates, errors, df, level, scale)
        del columns["term"]
        return self._with_valid_intervals(columns, coordinates, level)

    def of_rows(self, block: FloatArray, level: float, for_new_outcome: bool = False) -> FloatArray:
        """For each shifted row's linear predictor: its error, and its interval's ends less itself.

        Where no robust error exists, the interval of a new outcome takes the classical one.
        """
        solution, covariance = self.solution, self.covariance.summarised
        kept = block[solution.kept].T
        coordinates = kept @ solution.r_inverse
        if for_new_outcome:
            std_error = np.sqrt(covariance.variance(coordinates))
        else:
            std_error = covariance.std_error(coordinates)
        df, scale = covariance.reference(coordinates, kept != -solution.shift[solution.kept])
        margin = critical_t(level, df) * std_error / scale
        ends = {"estimate": np.zeros(margin.size), "ci_low": -margin, "ci_high": margin}
        if not for_new_outcome:
            ends = self._with_valid_intervals(ends, coordinates, level)
        return np.array([std_error, ends["ci_low"], ends["ci_high"]])

    @property
    def degrees_of_freedom(self) -> FloatArray:
        return self.solution.per_column(self.covariance.of_coefficients.df.copy())

    @property
    def vcov(self) -> FloatArray:
        kept = self.solution.kept
        matrix = np.full((len(self.terms),) * 2, np.nan)
        matrix[np.ix_(kept, kept)] = self.covariance.matrix(self.solution.unshifted_r_inverse)
        return (matrix + matrix.T) / 2

    def wald(
        self, name: str, basis: FloatArray, gap: FloatArray, involved: BoolArray
    ) -> HypothesisTest:
        """The test that the coordinates along the orthonormal rows of `basis` are `gap` off by chance."""
        usual = self.covariance.wald(name, basis, gap, involved)
        if self.inverted_test is None:
            return usual
        if not usual.df or self.covariance.lacks_variance(basis).any():
            return no_test(name, usual.note)
        return self.inverted_test.test(name, self.covariance, basis, gap)

    @property
    def test_name(self) -> str:
        """Where the variance is taken as known, a joint test is chi-squared and not F."""
        return "Wald test" if self.covariance.is_known else "F test"

    def test(self, hypotheses: Sequence[str]) -> HypothesisTest:
        """Linear hypotheses written as text, jointly."""
        restriction = linear_hypothesis(hypotheses, self.terms, self.solution)
        return self.wald(f"{self.test_name} of {'; '.join(hypotheses)}", *restriction)

    def overall_test(self, n_intercepts: int) -> HypothesisTest:
        """The test that all the coefficients after the first few are zero."""
        solution = self.solution
        slopes = np.arange(solution.rank) >= n_intercepts
        if self.is_exact:
            return no_test(self.test_name, "the fit is exact")
        if not slopes.any():
            return no_test(self.test_name, "the model has no slopes")
        return self.wald(
            self.test_name, np.eye(solution.rank)[slopes], solution.effects[slopes], slopes
        )

    def _std_errors(self, coordinates: FloatArray) -> FloatArray:
        std_errors = self.covariance.std_error(coordinates)
        return 0.0 * std_errors if self.is_exact else std_errors

    def _with_valid_intervals(
        self, columns: dict[str, Any], coordinates: FloatArray, level: float
    ) -> dict[str, Any]:
        if (test := self.inverted_test) is None:
            return columns
        estimates, known = columns["estimate"], np.where(np.isnan(columns["ci_low"]), np.nan, 1.0)
        low, high = estimates + test.margins(self.covariance, coordinates, level) * known
        columns = columns | {"ci_low": low, "ci_high": high}
        if "p_value" in columns:
            p_values = test.p_values(self.covariance, coordinates, np.nan_to_num(estimates))
            columns["p_value"] = np.where(np.isnan(columns["p_value"]), np.nan, p_values)
        return columns
