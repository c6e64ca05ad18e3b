"""Whether counts vary as their family says: in their spread, and in their share of zeros."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.results import HypothesisTest
from betahat.diagnostics.base import Examined, with_robust_errors
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.generalized.observations import GLMCheck, Observations, glm_of
from betahat.families.negative_binomial import NegativeBinomial

_MINOR_DISPERSION, _SERIOUS_DISPERSION = 1.2, 1.5
_MINOR_ZEROS, _SERIOUS_ZEROS = 0.02, 0.1  # the gap, as a share of the rows
_MOST_COUNT_SHOWN = 15
_LOG_THETA_RANGE = (-5, 10)


def _counts(fit: Examined) -> Observations | None:
    """None unless the outcome is a count, or the successes in several trials."""
    if (model := glm_of(fit))._family.has_dispersion:
        return None
    seen = Observations.of(model, fit.sample)
    is_one_trial = model._family.outcome_kind == "binary" and (seen.sizes == 1).all()
    return seen if seen.has_distribution and not is_one_trial else None


@dataclass(frozen=True, eq=False)
class Dispersion:
    ratio: float  # Pearson's chi-squared over its degrees of freedom
    test: HypothesisTest
    seen: Observations


def _dispersion_test(seen: Observations, leverage: FloatArray) -> HypothesisTest:
    """Farrington's (1996) form of Pearson's statistic, which holds for small counts too.

    Rows that expect hardly any count are weighted down, as in Dean and Lawless's (1989) test.
    """
    variance, means = seen.family.variance, seen.means
    # Every variance function of counts is a quadratic, so these differences are exact.
    slope = (variance(means + 1) - variance(means - 1)) / 2
    curvature = variance(np.array(1.0)) + variance(np.array(-1.0))
    residuals, variances = seen.pearson_residuals, np.maximum(variance(means), 1e-300)
    excess = np.square(residuals) - slope / variances * (seen.outcomes - means) - (1 - leverage)
    noise = 2 + curvature / seen.sizes
    weights = np.where(noise > 0, 1 - 1 / (1 + seen.sizes * variances), 0.0)
    spread = math.sqrt(np.square(weights) @ (noise * (1 - leverage)))
    if not spread > 0:
        return HypothesisTest("Overdispersion", math.nan, math.nan, note="no residual is free")
    # The sum is skewed, as a chi-squared with its mean and variance is.
    z, df = float(weights @ excess / spread), 2 * float(weights @ (1 - leverage) / spread) ** 2
    p_value = float(special.chdtrc(df, max(df + z * math.sqrt(2 * df), 0.0)))
    return HypothesisTest("Overdispersion", z, p_value, note="one-sided")


class Overdispersion(GLMCheck[Dispersion]):
    name = "overdispersion"
    stage = Stage.SPREAD

    def applies(self, fit: Examined) -> bool:
        return _counts(fit) is not None

    def measure(self, fit: Examined) -> Dispersion:
        seen = Observations.of(model := glm_of(fit), fit.sample)
        test = _dispersion_test(seen, fit.sample_influence.leverage)
        return Dispersion(seen.dispersion(model), test, seen)

    def tests(self, measured: Dispersion) -> dict[str, HypothesisTest]:
        return {"overdispersion": measured.test}

    def grade(self, fit: Examined, measured: Dispersion) -> Finding:
        model, ratio = glm_of(fit), measured.ratio
        size = f"The counts have {ratio:,.2f} times the variance that the family implies"
        if math.isnan(measured.test.p_value):
            return Finding(
                self, "untested", "The model leaves no residuals to judge the spread by."
            )
        if not (measured.test.p_value < EVIDENCE and ratio >= _MINOR_DISPERSION):
            return Finding(self, "ok", f"{size}, which is no clear excess.")
        cure = "look for an omitted predictor, or a grouping of the rows"
        if model.family == "poisson":
            cure = f"for a likelihood that fits, use {option('family', 'negative_binomial')}"
        if model.errors != "classical":
            consequence = (
                f"The {model.errors} errors allow for that. AIC and likelihood-ratio tests do not."
            )
            fault = "the counts vary more than the family implies"
            return Finding(
                self, "minor", f"{size}.", consequence, sentence(cure), fault=fault, advice=cure
            )
        cure = "use the default errors, which are robust"
        return Finding(
            self,
            "serious" if ratio >= _SERIOUS_DISPERSION else "minor",
            f"{size}.",
            f"The true standard errors are about {math.sqrt(ratio):,.1f} times the classical ones,"
            " so the p-values are too small.",
            sentence(cure),
            better_errors="HC3",
            fault="the counts vary more than the errors assume",
            advice=cure,
            refits=with_robust_errors(fit),
        )


@dataclass(frozen=True, eq=False)
class Zeros:
    """The shares of the rows with each of the smallest counts, from 0 up."""

    observed: FloatArray
    expected: FloatArray
    test: HypothesisTest
    is_from_spread: bool  # whether a negative binomial would expect as many


def _zeros_statistic(seen: Observations, chances: FloatArray) -> float:
    """Van den Broek's (1995) correction: the fit's own mean takes up some of the zeros' noise."""
    counts, variances = seen.means * seen.sizes, seen.family.variance(seen.means) * seen.sizes
    shared = float(chances @ (np.square(counts) / variances)) ** 2 / (counts**2 / variances).sum()
    # A continuity correction, and a floor for a model that expects hardly any zeros.
    variance = max(float(chances @ (1 - chances)) - shared, 0.25)
    gap = np.count_nonzero(seen.outcomes == 0) - chances.sum()
    return math.copysign(max(abs(gap) - 0.5, 0.0), gap) / math.sqrt(variance)


def _zeros_given_totals(seen: Observations, leverage: FloatArray) -> FloatArray:
    """An effect fixes its group's total, of which a row gets a binomial share: its leverage."""
    share = np.clip(leverage, 1e-12, 1 - 1e-12)
    return np.exp(seen.means * seen.sizes / share * np.log1p(-share))


def _spread_explains(seen: Observations) -> bool:
    """Whether the likeliest negative binomial with these means expects about as many zeros."""
    if seen.family.parameter is not None:
        return False
    counts, means = np.rint(seen.outcomes * seen.sizes), seen.means * seen.sizes

    def widened(log_theta: float) -> NegativeBinomial:
        return NegativeBinomial(seen.family.link, math.exp(log_theta))

    best = optimize.minimize_scalar(
        lambda log_theta: -widened(log_theta).log_likelihood(counts, np.log(means)).sum(),
        bounds=_LOG_THETA_RANGE,
        options={"xatol": 0.01},
    )
    chances = widened(best.x).probabilities(np.zeros_like(means), means, 1.0, np.ones_like(means))[
        1
    ]
    gap = np.count_nonzero(counts == 0) - chances.sum()
    return bool(gap < max(_MINOR_ZEROS * counts.size, 2 * math.sqrt(chances @ (1 - chances))))


class ExcessZeros(GLMCheck[Zeros]):
    name = "excess zeros"
    stage = Stage.SPREAD

    def applies(self, fit: Examined) -> bool:
        return _counts(fit) is not None and glm_of(fit)._family.outcome_kind == "count"

    def measure(self, fit: Examined) -> Zeros:
        seen = Observations.of(glm_of(fit), fit.sample)
        counts = np.rint(seen.outcomes * seen.sizes)
        shown = np.arange(min(counts.max(), _MOST_COUNT_SHOWN) + 1)

        def chances(count: float) -> FloatArray:
            below, up_to = seen.family.probabilities(
                count / seen.sizes, seen.means, 1.0, seen.sizes
            )
            return up_to - below

        expected = [chances(count).mean() for count in shown]
        of_zero = chances(0)
        if fit.model.absorbed and seen.family.parameter is None:
            of_zero = _zeros_given_totals(seen, fit.sample_influence.leverage)
            expected[0] = of_zero.mean()
        z = _zeros_statistic(seen, of_zero)
        return Zeros(
            np.array([np.mean(counts == count) for count in shown]),
            np.array(expected),
            HypothesisTest("Excess zeros", z, float(2 * special.ndtr(-abs(z)))),
            # Absorbed effects take up so much of the spread that it cannot be ruled out.
            z > 0 and (bool(fit.model.absorbed) or _spread_explains(seen)),
        )

    def tests(self, measured: Zeros) -> dict[str, HypothesisTest]:
        return {"zeros": measured.test}

    def grade(self, fit: Examined, measured: Zeros) -> Finding:
        observed, expected = measured.observed[0], measured.expected[0]
        size = f"{observed:.1%} of the counts are zero, where the model expects {expected:.1%}."
        if not (measured.test.p_value < EVIDENCE and abs(observed - expected) >= _MINOR_ZEROS):
            return Finding(self, "ok", size)
        if observed < expected:
            cure = "if a zero could not be recorded, model the count less one"
            consequence = "Predicted chances of small counts are off."
            fault = "there are fewer zeros than the family expects"
            return Finding(
                self, "minor", size, consequence, sentence(cure), fault=fault, advice=cure
            )
        if measured.is_from_spread:
            cure = f"try {option('family', 'negative_binomial')}"
            consequence = "Overdispersion alone could give that many. The means may still be right."
        else:
            response = fit.model._blueprint.response
            cure = f"model {response} > 0 by itself, and then the counts above zero"
            consequence = (
                "Some rows may have no chance of a count at all, and each ratio then mixes whether"
                " with how many."
            )
        is_serious = observed - expected >= _SERIOUS_ZEROS and not measured.is_from_spread
        return Finding(
            self,
            "serious" if is_serious else "minor",
            size,
            consequence,
            sentence(cure),
            fault="there are more zeros than the family expects",
            advice=cure,
        )
