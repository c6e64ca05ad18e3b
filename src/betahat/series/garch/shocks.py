"""The distribution of the standardised errors to come, from which intervals and risks follow."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.series.garch.estimates import Estimated, GarchSettings

N_PATHS = 20_000
_MOST_KNOTS = 200
_OVERFIT = 2.0  # new errors exceed the residuals by this share, times parameters over periods


def _model_quantiles(nu: float, shares: FloatArray) -> FloatArray:
    if math.isinf(nu):
        return np.asarray(special.ndtri(shares))
    return np.asarray(special.stdtrit(nu, shares) * math.sqrt(1 - 2 / nu))


@tagged("GarchShocks")
@dataclass(frozen=True, eq=False)
class Shocks:
    """The model's distribution, with its quantiles at `knots` moved by `shifts`.

    Through those it follows the residuals, and beyond the last it has the model's tail.
    """

    nu: float  # infinite for normal errors
    knots: FloatArray
    shifts: FloatArray

    @classmethod
    def of(cls, fit: Estimated, settings: GarchSettings) -> "Shocks":
        if settings.tails == "parametric":
            return cls(fit.nu, np.zeros(1), np.zeros(1))
        ordered = np.sort(fit.standardized)
        count = ordered.size
        logits = np.linspace(-1, 1, _MOST_KNOTS) * math.log(count)
        ranks = np.unique(np.rint(special.expit(logits) * (count + 1)).astype(int))
        # A new error falls below the k-th of n with probability k / (n + 1).
        knots = _model_quantiles(fit.nu, ranks / (count + 1))
        widening = 1 + _OVERFIT * fit.point.parameters.size / count
        return cls(fit.nu, knots, ordered[ranks - 1] * widening - knots)

    def quantiles(self, shares: FloatArray) -> FloatArray:
        plain = _model_quantiles(self.nu, shares)
        return np.asarray(plain + np.interp(plain, self.knots, self.shifts))

    def lower_tail(self, share: float) -> tuple[float, float]:
        """The quantile at `share`, and the mean below it."""
        # The midpoint rule in the fourth root of the share, in which a t's tail is bounded.
        roots = (np.arange(400) + 0.5) / 400
        values = self.quantiles(share * np.append(roots**4, 1.0))
        return float(values[-1]), float(np.average(values[:-1], weights=roots**3))

    @functools.cached_property
    def sample(self) -> FloatArray:
        """Evenly spaced quantiles, which a simulation shuffles."""
        logits = special.logit((np.arange(N_PATHS) + 0.5) / N_PATHS)
        coarse = np.linspace(logits[0], logits[-1], 1_000)  # a t's quantiles are slow
        return np.interp(logits, coarse, self.quantiles(special.expit(coarse)))
