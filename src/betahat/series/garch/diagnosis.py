"""What the residuals of a GARCH fit show."""

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.results import HypothesisTest
from betahat.core.tags import tagged
from betahat.inference.normality import jarque_bera
from betahat.series.autocorrelation import autocorrelations, ljung_box
from betahat.series.garch.clustering import clustering, sign_bias
from betahat.series.garch.estimates import Estimated, GarchSettings
from betahat.series.garch.shocks import Shocks
from betahat.series.stationarity.changes import arch_lm

_LAGS = 10


@tagged("GarchDiagnosis")
@dataclass(frozen=True, eq=False)
class Diagnosis:
    """A plain fit needs none of this, so it is worked out when first asked for."""

    tests: dict[str, HypothesisTest]
    shocks: Shocks
    largest: float  # the size of the largest standardised residual
    largest_at: str
    mean_z: float  # their mean over its standard error, which skewness moves under t errors

    @classmethod
    def of(
        cls, fit: Estimated, settings: GarchSettings, n_own_lags: int, largest_at: str
    ) -> "Diagnosis":
        z = fit.standardized
        lags = max(_LAGS, min(n_own_lags + 3, z.size - 1))
        tests = {
            "clustering": clustering(fit.point.errors, "Clustering, before the fit"),
            "arch_lm": arch_lm(z),
            "ljung_box": ljung_box(*autocorrelations(z, lags), z.size, n_own_lags),
            "sign_bias": sign_bias(z),
        }
        if not settings.has_t_errors:
            tests["jarque_bera"] = jarque_bera(z)[0]
        mean_z = float(z.mean() / z.std()) * math.sqrt(z.size)
        return cls(tests, Shocks.of(fit, settings), float(np.abs(z).max()), largest_at, mean_z)
