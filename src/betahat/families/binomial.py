"""Outcomes that are one of two classes, or a share of trials."""

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.families.family import Family
from betahat.families.links import Logit, ProbabilityLink


class Binomial(Family):
    """`y` is 0, 1 or the share of successes; the number of trials is a weight."""

    link: ProbabilityLink

    name = "binomial"
    outcome_kind = "binary"
    links = ("logit", "probit", "cloglog")
    mean_range = (0.0, 1.0)
    support = "two labels, true or false, a share from 0 to 1, or cbind(successes, failures)"

    def variance(self, mean: FloatArray) -> FloatArray:
        return mean * (1 - mean)

    def deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        success, failure = self.link.log_probabilities(eta)
        rest = 1 - y
        lacking = -y * success - rest * failure
        if (y * rest).any():  # only a share leaves a perfect fit any doubt
            lacking -= special.entr(y) + special.entr(rest)
        return 2 * lacking

    def log_likelihood(self, y: FloatArray, eta: FloatArray, dispersion: float = 1.0) -> FloatArray:
        return np.where((y == 0) | (y == 1), -self.deviance(y, eta) / 2, np.nan)

    def gradient_hessian(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        on_success, on_failure = self.link.hazards(eta)
        return (1 - y) * on_failure - y * on_success, on_success * on_failure

    def weighted_log_likelihood(
        self,
        y: FloatArray,
        eta: FloatArray,
        dispersion: float,
        weights: FloatArray | None,
        trials: FloatArray | None,
    ) -> FloatArray:
        if trials is None:
            return super().weighted_log_likelihood(y, eta, dispersion, weights, trials)
        successes, (success, failure) = y * trials, self.link.log_probabilities(eta)
        failures = trials - successes
        ways = -np.log1p(trials) - special.betaln(successes + 1, failures + 1)
        by_row = ways + successes * success + failures * failure
        return by_row if weights is None else weights * by_row

    def quantile(self, share: float, mean: FloatArray, variance: FloatArray) -> FloatArray:
        """That of a beta distribution, which ends as the two classes at the greatest variance."""
        size = np.maximum(self.variance(mean) / variance - 1, 1e-9)
        return special.betaincinv(mean * size, (1 - mean) * size, share)

    def probabilities(
        self, y: FloatArray, mean: FloatArray, dispersion: float, size: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        def up_to(count: FloatArray) -> FloatArray:
            inside = special.betainc(
                np.maximum(size - count, 1), np.maximum(count + 1, 1), 1 - mean
            )
            return np.select([count < 0, count >= size], [0.0, 1.0], inside)

        successes = np.rint(y * size)
        return up_to(successes - 1), up_to(successes)


LOGISTIC = Binomial(Logit())
