"""Whether the series wander, and so only seem related."""

import contextlib
from dataclasses import dataclass

import numpy as np

from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.candidates import has_own_past, is_in_changes
from betahat.diagnostics.dependence.serial import dynamic_fixes, in_changes
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.trials import FixPlan, Trial
from betahat.series.stationarity.cointegration import engle_granger, regressors_of
from betahat.series.stationarity.unit_root import dickey_fuller
from betahat.series.stationarity.verdict import FEWEST, SeriesVerdict, judge_series

_MOST_SERIES = 12
READ_IN_PARTS = (
    "The series is read in parts, and these tests need all of it at once. Test a shorter stretch."
)


def is_one_series(design: Design) -> bool:
    """Whether the rows are a single time series, long enough to test."""
    return design.roles.time is not None and design.roles.unit is None and design.n_rows >= FEWEST


@dataclass(frozen=True, eq=False)
class UnitRoots:
    series: tuple[SeriesVerdict, ...] = ()
    why_untested: str = ""
    wandering: str = ""  # the series that may have unit roots, if the outcome is one
    engle_granger: HypothesisTest | None = None
    is_cointegrated: bool = False
    evidence: str = ""
    is_trend_alone: bool = False  # whether time is the only predictor that moves slowly


def _each_series(design: Design) -> tuple[SeriesVerdict, ...]:
    named = {design.blueprint.response: design.outcome_less_offset()} | {
        variable.name: design.selection.take(values).astype(np.float64)
        for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True)
        if variable.kind == "number"
    }
    verdicts = []
    for name, values in list(named.items())[:_MOST_SERIES]:
        with contextlib.suppress(DataError):  # a trend or a dummy has no noise to test
            verdicts.append(judge_series(name, values))
    return tuple(verdicts)


def _cointegration(fit: Examined, series: tuple[SeriesVerdict, ...], names: str) -> UnitRoots:
    regressors, residuals = regressors_of(fit.design), fit.influence.weighted_residuals
    try:
        test = engle_granger(residuals, regressors)
        with_few_lags = dickey_fuller(residuals, "n", max_lags=1)
    except DataError:
        return UnitRoots(
            series, f"{names} may have unit roots, and the residuals have no noise to test."
        )
    # The critical value allows for the number of rows, which the p-value does not. A search over
    # many lags finds too much among many series, so the result must not depend on it.
    if test.critical_values:
        statistic, critical = max(test.statistic, with_few_lags.statistic), test.critical_values[1]
        rejects = statistic < critical
        evidence = f"Engle-Granger {statistic:.2f}, against {critical:.2f} at 5%"
    else:
        rejects, evidence = test.p_value < 0.05, f"Engle-Granger p = {test.p_value:.2g}"
    if rejects and has_own_past(fit.design):
        return UnitRoots(
            series,
            f"{names} may have unit roots. With the outcome's own past among the predictors, the"
            " residuals cannot show whether a long-run relation is real.",
        )
    if rejects and not regressors.has_table:
        beyond = (
            "this curve in time" if regressors.has_other_curve else f"{regressors.n_series} series"
        )
        return UnitRoots(
            series,
            f"{names} may have unit roots. No table of the Engle-Granger test covers {beyond}, so"
            " a real long-run relation cannot be told from a chance one.",
        )
    is_trend_alone = regressors.n_series == 1 and regressors.trend in ("ct", "ctt")
    return UnitRoots(series, "", names, test, rejects, evidence, is_trend_alone)


class Stationarity(Check[UnitRoots]):
    name = "stationarity"
    is_for_smooths = True
    stage = Stage.DEPENDENCE

    def applies(self, fit: Examined) -> bool:
        return is_one_series(fit.design)

    def measure(self, fit: Examined) -> UnitRoots:
        if fit.design.source_rows is not None:
            return UnitRoots(why_untested=READ_IN_PARTS)
        series, response = _each_series(fit.design), fit.design.blueprint.response
        if response not in (verdict.series for verdict in series):
            return UnitRoots(
                series,
                "The outcome follows a line or its own lags exactly, so has no noise to test.",
            )
        wandering = [verdict.series for verdict in series if verdict.may_wander]
        if response not in wandering:
            return UnitRoots(series)
        return _cointegration(fit, series, ", ".join(wandering[:5]))

    def tests(self, measured: UnitRoots) -> dict[str, HypothesisTest]:
        return {"engle_granger": measured.engle_granger} if measured.engle_granger else {}

    def grade(self, fit: Examined, measured: UnitRoots) -> Finding:
        names, evidence = measured.wandering, measured.evidence
        if measured.why_untested:
            return Finding(self, "untested", measured.why_untested)
        if not names:
            return Finding(
                self,
                "ok",
                "The outcome shows no unit root, so the fit is not a spurious one among wandering"
                " series.",
            )
        if measured.is_trend_alone:
            if measured.is_cointegrated:
                return Finding(self, "ok", "The outcome keeps returning to its trend.")
            return Finding(
                self,
                "minor",
                f"{fit.design.blueprint.response} may wander about its trend ({evidence}).",
                "A line through a random walk looks far surer than it is. The mean change from"
                " period to period is the safer measure of the trend.",
                "Fit the changes, with diff().",
                fault="the outcome may wander about its trend",
                advice="fit the changes, with diff()",
                refits=in_changes(fit),
            )
        if measured.is_cointegrated:
            return Finding(
                self,
                "minor",
                f"{names} may have unit roots, but the residuals do not ({evidence}).",
                "The long-run relation is real, but the usual standard errors do not quite apply"
                " to it.",
                "For the short run, fit the changes too.",
            )
        advice = "fit the changes, with diff()"
        if is_in_changes(fit.design):
            advice = "take differences once more"
        return Finding(
            self,
            "serious",
            f"{names} and the residuals seem to wander, with no sign of cointegration"
            f" ({evidence}).",
            "The regression may be spurious: unrelated wandering series often give a high R-squared"
            " and tiny p-values.",
            sentence(advice),
            fault="the series wander, so the relation may be spurious",
            advice=advice,
            refits=in_changes(fit),
            is_spurious=True,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        return dynamic_fixes(finding, base)
