"""Whether the residuals are far enough from normal to matter."""

from betahat.core.results import HypothesisTest
from betahat.diagnostics import candidates
from betahat.diagnostics.base import Check, Examined, tests_among
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage
from betahat.diagnostics.trials import FixPlan, Gauge, Trial
from betahat.inference.normality import Shape, check_shape, jarque_bera

_SKEWED, _HEAVY_TAILED = 0.75, 1.5
_SKEWNESS = Gauge("skewness", lambda trial: jarque_bera(trial.influence.weighted_residuals)[1])
_KURTOSIS = Gauge(
    "excess kurtosis", lambda trial: jarque_bera(trial.influence.weighted_residuals)[2]
)


class NormalErrors(Check[Shape]):
    name = "normal errors"
    stage = Stage.SPREAD

    def measure(self, fit: Examined) -> Shape:
        return check_shape(fit.sample_influence.weighted_residuals, fit.power_sums)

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
        if is_small := fit.model.stats.df_resid < 30:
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
            "Look at the largest residuals. For a long right tail, try the log of the outcome.",
            fault="the errors are far from normal, in few rows",
            advice="look at the largest residuals",
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        gauge = _SKEWNESS if abs(_SKEWNESS.read(base)) >= _SKEWED else _KURTOSIS
        return FixPlan(gauge, candidates.responses(base))
