"""Two faults of regressions over time: unit roots that only seem related, and a break in the coefficients."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest
from betahat.data.calendar.timeline import time_text
from betahat.design.design import Design
from betahat.diagnostics.findings import EVIDENCE, Finding
from betahat.formula.time_functions import reach_of
from betahat.inference.scores import map_orthonormal
from betahat.linear.ols_model import OLSModel
from betahat.series.stationarity.changes import mean_shift
from betahat.series.stationarity.cointegration import engle_granger, regressors_of
from betahat.series.stationarity.unit_root import dickey_fuller
from betahat.series.stationarity.verdict import FEWEST, SeriesVerdict, judge_series

_MOST_SERIES = 12


@dataclass(eq=False)
class OverTime:
    findings: list[Finding] = field(default_factory=list)
    tests: dict[str, HypothesisTest] = field(default_factory=dict)
    series: list[SeriesVerdict] = field(default_factory=list)


def check_over_time(model: OLSModel, design: Design, residuals: FloatArray) -> OverTime:
    """For one series; a panel is not checked."""
    result = OverTime()
    if design.roles.time is None or design.roles.unit is not None or design.n_rows < FEWEST:
        return result
    if design.source_rows is not None:
        advice = (
            "The series is read in parts, and these tests need all of it at once. Test a shorter"
            " stretch."
        )
        return OverTime(
            [Finding(check, "untested", advice) for check in ("stationarity", "stability")]
        )
    named = {design.blueprint.response: design.outcome_less_offset()} | {
        variable.name: design.selection.take(values).astype(np.float64)
        for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True)
        if variable.kind == "number"
    }
    for name, values in list(named.items())[:_MOST_SERIES]:
        with contextlib.suppress(DataError):  # a trend or a dummy has no noise to test
            result.series.append(judge_series(name, values))
    result.findings.append(_judge_unit_roots(design, residuals, result))
    _check_break(model, design, result)
    return result


def _untested(reason: str) -> Finding:
    return Finding("stationarity", "untested", reason)


def _judge_unit_roots(design: Design, residuals: FloatArray, result: OverTime) -> Finding:
    response = design.terms.response
    if design.blueprint.response not in (own.series for own in result.series):
        return _untested(
            "The outcome follows a line or its own lags exactly, so has no noise to test."
        )
    wandering = [
        own.series
        for own in result.series
        if own.mean in ("unit root", "tests disagree") and own.tests["adf"].p_value >= EVIDENCE
    ]
    if design.blueprint.response not in wandering:
        return Finding(
            "stationarity",
            "ok",
            "The outcome shows no unit root, so the fit is not a spurious one among wandering"
            " series.",
        )
    regressors, names = regressors_of(design), ", ".join(wandering[:5])
    try:
        test = engle_granger(residuals, regressors)
        with_few_lags = dickey_fuller(residuals, "n", max_lags=1)
    except DataError:
        return _untested(f"{names} may have unit roots, and the residuals have no noise to test.")
    # The critical value allows for the number of rows, which the p-value does not. A search over
    # many lags finds too much among many series, so the result must not depend on it.
    if test.critical_values:
        statistic, critical = max(test.statistic, with_few_lags.statistic), test.critical_values[1]
        rejects = statistic < critical
        evidence = f"Engle-Granger {statistic:.2f}, against {critical:.2f} at 5%"
    else:
        rejects, evidence = test.p_value < 0.05, f"Engle-Granger p = {test.p_value:.2g}"
    if rejects and any(
        set(node.column_names()) & set(response.column_names())
        and reach_of(node) < reach_of(response)
        for node in design.terms.variables
    ):
        return _untested(
            f"{names} may have unit roots. With the outcome's own past among the predictors, the"
            " residuals cannot show whether a long-run relation is real."
        )
    if rejects and not regressors.has_table:
        beyond = (
            "this curve in time" if regressors.has_other_curve else f"{regressors.n_series} series"
        )
        return _untested(
            f"{names} may have unit roots. No table of the Engle-Granger test covers {beyond}, so"
            " a real long-run relation cannot be told from a chance one."
        )
    result.tests["engle_granger"] = test
    if rejects:
        return Finding(
            "stationarity",
            "minor",
            f"{names} may have unit roots, but the residuals do not ({evidence}).",
            "The long-run relation is real, but the usual standard errors do not quite apply to it.",
            "For the short run, fit the changes too.",
        )
    return Finding(
        "stationarity",
        "serious",
        f"{names} and the residuals all seem to wander, with no sign of cointegration ({evidence}).",
        "The regression may be spurious: unrelated wandering series often give a high R-squared"
        " and tiny p-values.",
        "Fit the changes, with diff().",
    )


def coefficient_scores(model: OLSModel, design: Design) -> FloatArray:
    """For each estimate, every row's pull on it."""
    solution = model._solution
    return np.hstack(
        list(map_orthonormal(design, solution, lambda q, e, _: solution.directions @ q * e))
    )


def _check_break(model: OLSModel, design: Design, result: OverTime) -> None:
    solution, scores = model._solution, coefficient_scores(model, design)
    tests = [mean_shift("Break in the coefficients", own) for own in scores]
    worst = int(np.argmax(np.nan_to_num([test.statistic for test, _ in tests])))
    (test, after), term = tests[worst], model.terms[solution.kept[worst]]
    result.tests["break"] = test = HypothesisTest(
        test.name, test.statistic, min(test.p_value * len(tests), 1.0), note=test.note
    )
    if np.isnan(test.p_value):
        result.findings.append(
            Finding("stability", "untested", "The test of a break is undefined.")
        )
        return
    # The gap between the two spans' estimates, in residual SDs for one SD of the term.
    before = max(after, 1) / design.n_rows
    gap = abs(scores[worst, :after].sum()) / (
        before * (1 - before) * design.n_rows**0.5 * model.stats.sigma
    )
    if not (test.p_value < EVIDENCE and gap >= 0.1):
        result.findings.append(
            Finding("stability", "ok", "The test finds no break in the coefficients that matters.")
        )
        return
    assert design.roles.time is not None
    moment = time_text(design.roles.time, design.selection.positions[after])
    result.findings.append(
        Finding(
            "stability",
            "serious",
            f"The coefficient of {term} changes, most likely around {moment}.",
            "The estimate averages two regimes, and may describe neither, nor the future.",
            "Fit the two spans apart, or follow the coefficients with rolling().",
            term,
        )
    )
