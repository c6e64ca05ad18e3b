"""Conformal intervals for counts and other outcomes that cannot be negative.

A working distribution gives the interval its shape: skewed, wider for a larger mean, and whole for
counts. Held-out rows then say how far into its tails the interval has to reach, as in distributional
conformal prediction (Chernozhukov, Wüthrich and Zhu, 2021).
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, sample_of
from betahat.core.tags import tagged

Support = Literal["whole", "positive", "nonnegative"]
_USUAL_POWER, _MOST_POWER = 2.0, 3.0
_MOST_ROWS = 5_000
_MOST_SCORE = 8.0  # a normal tail beyond it rounds to nothing
_LEAST_MEAN = 1e-12  # in units of the typical one


@tagged("Scatter")
@dataclass(frozen=True)
class Scatter:
    """Outcomes vary by `dispersion` * mean ** `power`, in units of `scale`.

    Counts are negative binomial, and add Poisson's variance to that. Amounts are gamma. If any
    was 0, the log odds of one that is not are a straight line in the log of the mean.
    """

    support: Support
    scale: float
    dispersion: float
    power: float
    odds_intercept: float = 0.0
    odds_slope: float = 0.0

    @classmethod
    def fitted_to(cls, outcomes: FloatArray, means: FloatArray, are_counts: bool) -> "Scatter":
        """By maximum likelihood, with a weak pull toward the usual power."""
        from scipy.optimize import minimize

        support: Support = "positive" if outcomes.min() > 0 else "nonnegative"
        if are_counts and (outcomes == np.rint(outcomes)).all():
            support = "whole"
        scale, rows = float(means.mean()), sample_of(means.size, _MOST_ROWS)

        def at(point: FloatArray) -> Scatter:
            return cls(support, scale, float(np.exp(point[0])), *point[1:].tolist())

        def misfit(point: FloatArray) -> float:
            likelihood = at(point)._log_densities(outcomes[rows], means[rows]).sum()
            return float(2 * (point[1] - _USUAL_POWER) ** 2 - likelihood) / rows.size

        start, bounds = [0.0, _USUAL_POWER], [(-15.0, 15.0), (0.0, _MOST_POWER)]
        if support == "nonnegative":
            start, bounds = [*start, 0.0, 0.5], [*bounds, (-15.0, 15.0), (0.0, 5.0)]
        return at(minimize(misfit, start, bounds=bounds).x)

    def _parts(self, means: FloatArray) -> tuple[FloatArray, Any]:
        """The chance of being left to the distribution, rather than zero, and that distribution."""
        from scipy import stats

        relative = np.maximum(means / self.scale, _LEAST_MEAN)
        means, shape = relative * self.scale, relative ** (2 - self.power) / self.dispersion
        share = np.ones_like(means)
        if self.support == "whole":
            return share, stats.nbinom(shape, np.minimum(shape / (shape + means), 1 - 1e-15))
        if self.support == "nonnegative":
            share = special.expit(self.odds_intercept + self.odds_slope * np.log(relative))
        return share, stats.gamma(shape, scale=means / share / shape)

    def _log_densities(self, outcomes: FloatArray, means: FloatArray) -> FloatArray:
        share, distribution = self._parts(means)
        if self.support == "whole":
            return np.asarray(distribution.logpmf(outcomes))
        of_amounts = np.log(share) + distribution.logpdf(np.where(outcomes > 0, outcomes, 1.0))
        return np.where(outcomes > 0, of_amounts, np.log(np.maximum(1 - share, 1e-300)))

    def scores(self, outcomes: FloatArray, means: FloatArray) -> FloatArray:
        """Randomised quantile residuals, which are standard normal if the distribution is right."""
        share, distribution = self._parts(means)
        up_to = 1 - share * distribution.sf(outcomes)
        below = (
            distribution.cdf(outcomes - 1) if self.support == "whole" else up_to * (outcomes > 0)
        )
        shares = below + np.random.default_rng(0).random(means.size) * (up_to - below)
        return np.clip(special.ndtri(np.clip(shares, 0, 1)), -_MOST_SCORE, _MOST_SCORE)

    def outcomes_at(self, score: float, means: FloatArray) -> FloatArray:
        share, distribution = self._parts(means)
        above = special.ndtr(-np.clip(score, -_MOST_SCORE, _MOST_SCORE))
        return np.maximum(distribution.isf(np.minimum(above / share, 1.0)), 0.0)
