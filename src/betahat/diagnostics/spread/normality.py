"""Whether the residuals are far enough from normal to matter."""

import functools

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest
from betahat.design.design import Design
from betahat.diagnostics import candidates, resistant
from betahat.diagnostics.base import Check, Examined, tests_among
from betahat.diagnostics.data.outliers import without_rows
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage
from betahat.diagnostics.refits import Refit
from betahat.diagnostics.trials import FixPlan, Gauge, Trial
from betahat.inference.normality import Shape, check_shape, jarque_bera, power_sums
from betahat.inference.scores import residuals_of
from betahat.lstsq.solve import Solution

_SKEWED, _HEAVY_TAILED = 0.75, 1.5


def _moment(name: str, place: int) -> Gauge:
    def read(trial: Trial) -> float:
        return float(jarque_bera(trial.influence.weighted_residuals)[1:][place])

    return Gauge(name, resistant.as_weighted(read))


_SKEWNESS, _KURTOSIS = _moment("skewness", 0), _moment("excess kurtosis", 1)


def _power_sums(solution: Solution, sigma: float, part: Design) -> FloatArray:
    return power_sums(part.weigh(residuals_of(part, solution), slice(None)) / sigma)


class NormalErrors(Check[Shape]):
    name = "normal errors"
    stage = Stage.SPREAD

    def measure(self, fit: Examined) -> Shape:
        sums = None
        if fit.whole is None:
            solution, sigma = fit.model._solution, fit.least_squares.stats.sigma
            sums = fit.rows.summed(functools.partial(_power_sums, solution, sigma))
        return check_shape(fit.sample_influence.weighted_residuals, sums)

    def tests(self, measured: Shape) -> dict[str, HypothesisTest]:
        return tests_among(measured)

    def grade(self, fit: Examined, measured: Shape) -> Finding:
        size = (
            f"The residuals have skewness {measured.skewness:.2f} and excess kurtosis"
            f" {measured.excess_kurtosis:.2f}"
        )
        is_far = abs(measured.skewness) >= _SKEWED or abs(measured.excess_kurtosis) >= _HEAVY_TAILED
        if not (measured.shapiro_wilk.p_value < EVIDENCE and is_far):
            return Finding(self, "ok", f"{size}; a normal distribution has 0 and 0.")
        cure, refits = "Look at the largest residuals.", tuple[Refit, ...]()
        if measured.skewness > 0 and candidates.can_take_log(fit.sample):
            cure += " For a long right tail, try the log of the outcome."
        if is_small := fit.model.stats.df_resid < 30:
            largest = np.array([np.abs(fit.influence.weighted_residuals).argmax()])
            refits = without_rows(fit, largest)
            consequence = (
                "With so few rows, p-values and intervals lean on normality and may be off."
            )
        else:
            consequence = (
                "With this many rows the coefficients' intervals barely depend on normality;"
                " prediction intervals do."
            )
        return Finding(
            self,
            "serious" if is_small else "minor",
            f"{size}, where a normal distribution has 0 and 0.",
            consequence,
            cure,
            fault="the errors are far from normal, in few rows",
            advice="look at the largest residuals",
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        variants = [*candidates.responses(base), *candidates.log_links(base)]
        if abs(_SKEWNESS.read(base)) >= _SKEWED:
            # A robust fit would cut off the long tail, and so estimate neither mean nor median.
            return FixPlan(_SKEWNESS, [*variants, *resistant.median_fit(base)])
        resisting = [*resistant.robust_fit(base), *resistant.median_fit(base)]
        return FixPlan(_KURTOSIS, [*variants, *resisting])
