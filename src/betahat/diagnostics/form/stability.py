"""Whether the coefficients break at some moment."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import HypothesisTest
from betahat.data.calendar.timeline import time_text
from betahat.design.blueprint import INTERCEPT
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.dependence.unit_roots import READ_IN_PARTS, is_one_series
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.influence import residual_sd
from betahat.diagnostics.refits import Refit, refit_of
from betahat.inference.scores import map_orthonormal
from betahat.linear.checkable import CheckableModel
from betahat.series.stationarity.changes import mean_shift


@dataclass(frozen=True)
class Break:
    test: HypothesisTest  # with its p-value multiplied by the number of coefficients
    term: str
    after: int  # the first row of the later span
    gap: float  # between the two spans' estimates, in residual SDs for one SD of the term


def coefficient_scores(model: CheckableModel, design: Design) -> FloatArray:
    """For each estimate, every row's pull on it."""
    solution = model._solution
    return np.hstack(
        list(map_orthonormal(design, solution, lambda q, e, _: solution.directions @ q * e))
    )


def _in_each_span(fit: Examined, found: Break, moment: str) -> tuple[Refit, ...]:
    is_later = np.arange(fit.design.n_rows) >= found.after
    if found.term == INTERCEPT:
        shift = is_later[None].astype(np.float64)
        condition = f"with a shift at {moment}"
        return refit_of(
            condition, fit.whole, lambda base: base.widened(shift), spares_untestable=True
        )
    return (
        *refit_of(
            f"before {moment}",
            fit.whole,
            lambda base: base.without(is_later),
            spares_untestable=True,
        ),
        *refit_of(
            f"from {moment} on",
            fit.whole,
            lambda base: base.without(~is_later),
            spares_untestable=True,
        ),
    )


class Stability(Check[Break | None]):
    name = "stability"
    stage = Stage.FORM

    def applies(self, fit: Examined) -> bool:
        return is_one_series(fit.design)

    def measure(self, fit: Examined) -> Break | None:
        model, n_rows = fit.model, fit.design.n_rows
        if fit.design.source_rows is not None:
            return None
        scores = coefficient_scores(model, fit.design)
        tests = [mean_shift("Break in the coefficients", score) for score in scores]
        worst = int(np.argmax(np.nan_to_num([test.statistic for test, _ in tests])))
        test, after = tests[worst]
        p_value, before = min(test.p_value * len(tests), 1.0), max(after, 1) / n_rows
        scale = before * (1 - before) * n_rows**0.5 * residual_sd(model)
        return Break(
            HypothesisTest(test.name, test.statistic, p_value, note=test.note),
            model.terms[model._solution.kept[worst]],
            after,
            abs(scores[worst, :after].sum()) / scale,
        )

    def tests(self, measured: Break | None) -> dict[str, HypothesisTest]:
        return {"break": measured.test} if measured else {}

    def grade(self, fit: Examined, measured: Break | None) -> Finding:
        if measured is None:
            return Finding(self, "untested", READ_IN_PARTS)
        if np.isnan(measured.test.p_value):
            return Finding(self, "untested", "The test of a break is undefined.")
        if not (measured.test.p_value < EVIDENCE and measured.gap >= 0.1):
            if any(finding.is_spurious for finding in fit.earlier):
                return Finding(
                    self, "untested", "A break cannot be told from residuals that wander."
                )
            return Finding(self, "ok", "The test finds no break in the coefficients that matters.")
        design = fit.design
        assert design.roles.time is not None
        moment = time_text(design.roles.time, design.selection.positions[measured.after])
        advice = "fit the two spans apart, or follow the coefficients with rolling()"
        return Finding(
            self,
            "serious",
            f"The coefficient of {measured.term} changes, most likely around {moment}.",
            "The estimate averages two regimes, and may describe neither, nor the future.",
            sentence(advice),
            measured.term,
            fault="the relation changes over time",
            advice=advice,
            refits=_in_each_span(fit, measured, moment),
        )
