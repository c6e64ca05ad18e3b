"""Two faults of regressions over time: unit roots that only seem related, and a break in the coefficients."""

import contextlib
from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.core.results import HypothesisTest
from betahat.data.column import show_time
from betahat.diagnostics.findings import EVIDENCE, Finding
from betahat.formula.design import Design
from betahat.linear.ols_model import OLSModel
from betahat.linear.scores import map_orthonormal
from betahat.series.changes import mean_shift
from betahat.series.stationarity import FEWEST, SeriesVerdict, judge_series
from betahat.series.unit_root import engle_granger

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
    named = {design.blueprint.response: design.outcome()} | {
        variable.name: design.selection.take(values).astype(np.float64)
        for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True)
        if variable.kind == "number"
    }
    for name, values in list(named.items())[:_MOST_SERIES]:
        with contextlib.suppress(DataError):  # a trend or a dummy has no noise to test
            result.series.append(judge_series(name, values))
    _check_unit_roots(model, residuals, result)
    _check_break(model, design, result)
    return result


def _check_unit_roots(model: OLSModel, residuals: FloatArray, result: OverTime) -> None:
    wandering = [
        own.series
        for own in result.series
        if own.mean in ("unit root", "tests disagree") and own.tests["adf"].p_value >= EVIDENCE
    ]
    if model.blueprint.response not in wandering:
        result.findings.append(
            Finding(
                "stationarity",
                "ok",
                "The outcome shows no unit root, so the fit is not a spurious one among wandering"
                " series.",
            )
        )
        return
    try:
        test = result.tests["engle_granger"] = engle_granger(residuals, len(wandering))
    except DataError:
        return
    names = ", ".join(wandering[:5])
    if test.p_value < 0.05:
        consequence = (
            "The long-run relation is real, but the usual standard errors do not quite apply to it."
        )
        result.findings.append(
            Finding(
                "stationarity",
                "minor",
                f"{names} may have unit roots, but the residuals do not (Engle-Granger p ="
                f" {test.p_value:.2g}).",
                consequence,
                "For the short run, fit the changes too.",
            )
        )
        return
    result.findings.append(
        Finding(
            "stationarity",
            "serious",
            f"{names} and the residuals all seem to wander, with no sign of cointegration"
            f" (Engle-Granger p = {test.p_value:.2g}).",
            "The regression may be spurious: unrelated wandering series often give a high R-squared"
            " and tiny p-values.",
            "Fit the changes, with diff().",
        )
    )


def coefficient_scores(model: OLSModel, design: Design) -> FloatArray:
    """For each estimate, every row's pull on it."""
    solution = model.solution
    return np.hstack(
        list(map_orthonormal(design, solution, lambda q, e, _: solution.directions @ q * e))
    )


def _check_break(model: OLSModel, design: Design, result: OverTime) -> None:
    solution, scores = model.solution, coefficient_scores(model, design)
    tests = [mean_shift("Break in the coefficients", own) for own in scores]
    worst = int(np.argmax(np.nan_to_num([test.statistic for test, _ in tests])))
    (test, after), term = tests[worst], model.terms[solution.kept[worst]]
    result.tests["break"] = test = HypothesisTest(
        test.name, test.statistic, min(test.p_value * len(tests), 1.0), note=test.note
    )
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
    moment = show_time(design.roles.time.values[design.selection.positions[after]])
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
