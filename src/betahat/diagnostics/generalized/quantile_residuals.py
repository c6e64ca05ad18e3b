"""Dunn and Smyth's (1996) randomised quantile residuals, which are normal if the family is right."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest
from betahat.diagnostics.base import Examined, with_robust_errors
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.generalized.observations import GLMCheck, Observations, glm_of
from betahat.inference.normality import Shape, check_shape

_SKEWED, _HEAVY_TAILED, _WIDER = 0.4, 1.0, 1.2
_UNEVEN = 1.5  # the ratio of the SDs in the highest and the lowest third of the predictions
_LEAST_CHANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Residuals:
    values: FloatArray
    shape: Shape
    spread_test: HypothesisTest
    spread_ratio: float


def quantile_residuals(seen: Observations, dispersion: float) -> FloatArray:
    """An outcome that has a chance of its own gets a seeded random place within it."""
    below, up_to = seen.family.probabilities(seen.outcomes, seen.means, dispersion, seen.sizes)
    places = below + np.random.default_rng(0).random(below.size) * (up_to - below)
    return special.ndtri(np.clip(places, _LEAST_CHANCE, 1 - _LEAST_CHANCE))


def _spread_by_mean(residuals: FloatArray, means: FloatArray) -> tuple[HypothesisTest, float]:
    """Levene's test between the lowest and the highest third of the predictions."""
    name, (first, last) = "Spread of quantile residuals", np.quantile(means, [1 / 3, 2 / 3])
    low, high = residuals[means <= first], residuals[means >= last]
    if first == last or min(low.size, high.size) < 5:
        return HypothesisTest(name, math.nan, math.nan, note="too few predictions differ"), 1.0
    below, above = np.abs(low - np.median(low)), np.abs(high - np.median(high))
    error = math.sqrt(below.var(ddof=1) / low.size + above.var(ddof=1) / high.size)
    t, df = (above.mean() - below.mean()) / max(error, 1e-12), min(low.size, high.size) - 1
    test = HypothesisTest(name, float(t), float(2 * special.stdtr(df, -abs(t))), (df,))
    return test, float(high.std() / max(low.std(), 1e-12))


class QuantileResiduals(GLMCheck[Residuals]):
    name = "distribution"
    stage = Stage.SPREAD

    def applies(self, fit: Examined) -> bool:
        """Two classes can have no other distribution than the one that their chance gives."""
        if (model := glm_of(fit))._is_binary:
            return False
        return Observations.of(model, fit.sample).has_distribution

    def measure(self, fit: Examined) -> Residuals:
        seen = Observations.of(model := glm_of(fit), fit.sample)
        dispersion = seen.dispersion(model) if model._family.has_dispersion else 1.0
        values = quantile_residuals(seen, dispersion)
        return Residuals(values, check_shape(values), *_spread_by_mean(values, seen.means))

    def tests(self, measured: Residuals) -> dict[str, HypothesisTest]:
        return {"shapiro_wilk": measured.shape.shapiro_wilk, "spread": measured.spread_test}

    def grade(self, fit: Examined, measured: Residuals) -> Finding:
        model, shape, ratio = glm_of(fit), measured.shape, measured.spread_ratio
        spread, count = float(measured.values.std()), measured.values.size
        size = (
            f"The quantile residuals have SD {spread:.2f}, skewness {shape.skewness:.2f} and excess"
            f" kurtosis {shape.excess_kurtosis:.2f}; the right family gives 1, 0 and 0."
        )
        is_uneven = measured.spread_test.p_value < EVIDENCE and max(ratio, 1 / ratio) >= _UNEVEN
        is_misshapen = shape.shapiro_wilk.p_value < EVIDENCE and (
            abs(shape.skewness) >= _SKEWED or abs(shape.excess_kurtosis) >= _HEAVY_TAILED
        )
        is_wide = spread >= _WIDER and special.chdtrc(count, count * spread**2) < EVIDENCE
        if not (is_uneven or is_misshapen or is_wide):
            return Finding(self, "ok", size)
        if is_uneven:
            size += f" Their SD at high predictions is {ratio:,.2f} times that at low ones."
        is_robust = model.errors != "classical"
        consequence = "Prediction intervals and AIC lean on the family, and may be off."
        if is_robust:
            consequence += f" The estimates and their {model.errors} errors do not."
        else:
            consequence += " So do the classical errors."
        advice = "try another family, or look for an omitted predictor"
        is_serious = is_uneven and not is_robust
        return Finding(
            self,
            "serious" if is_serious else "minor",
            size,
            consequence,
            sentence(advice),
            better_errors="HC3" if is_serious else "",
            fault="the outcome is not distributed as its family says",
            advice=advice,
            refits=with_robust_errors(fit) if is_serious else (),
        )
