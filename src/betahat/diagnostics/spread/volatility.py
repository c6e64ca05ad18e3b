"""Whether a time series' errors come in calm and stormy spells, which GARCH can forecast."""

from betahat.core.errors import BetahatError
from betahat.core.results import HypothesisTest
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import Finding, Stage
from betahat.series.garch.clustering import clustering
from betahat.series.garch.returns import Returns
from betahat.series.stationarity.changes import innovations, sd_ratio_at_change

_FEWEST_PERIODS, _CLEAR = 200, 0.001


class VolatilityClustering(Check[HypothesisTest | None]):
    name = "volatility clustering"
    stage = Stage.SPREAD

    def applies(self, fit: Examined) -> bool:
        """Only where `garch` can fit the same model."""
        model, roles = fit.model, fit.model._sample.roles
        has_other_roles = roles.unit or roles.weights or roles.frequency_weights
        is_plain = model.kind == "ols" and not (has_other_roles or model._blueprint.absorbed_names)
        return is_plain and fit.whole is not None and fit.rows.n_rows >= _FEWEST_PERIODS

    def measure(self, fit: Examined) -> HypothesisTest | None:
        try:
            design = fit.design.in_own_time_order()
            if design.roles.time is None:
                return None
            design.periods()  # times that repeat are no series
            residuals = Returns.of(design).first.residuals
        except BetahatError:
            return None
        # Autocorrelation, or one lasting change in the spread, would pass for spells.
        return clustering(sd_ratio_at_change(innovations(residuals))[1])

    def tests(self, measured: HypothesisTest | None) -> dict[str, HypothesisTest]:
        return {} if measured is None else {"volatility_clustering": measured}

    def grade(self, fit: Examined, measured: HypothesisTest | None) -> Finding | None:
        if measured is None or not measured.p_value < _CLEAR:
            return None
        return Finding(
            self,
            "minor",
            "Large residuals follow large ones, so the series has calm and stormy spells.",
            "Prediction intervals are too narrow in the stormy spells, and too wide in the calm.",
            "A GARCH model forecasts the volatility, and gives intervals that follow it.",
            fault="the errors come in calm and stormy spells",
            advice="model the volatility with garch",
            offered_model="garch",
        )
