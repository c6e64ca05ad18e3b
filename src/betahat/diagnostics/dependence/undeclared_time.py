"""A table that is a time series, fitted as if its rows had no order."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import BetahatError, DataError
from betahat.core.results import two_sided_p
from betahat.data.calendar.finding import time_of
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined, examined
from betahat.diagnostics.columns import other_columns
from betahat.diagnostics.dependence.persistent_predictors import PersistentPredictors
from betahat.diagnostics.dependence.shared_patterns import SharedSeason, SharedShift, SharedTrend
from betahat.diagnostics.dependence.unit_roots import Stationarity
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence, worst_first
from betahat.diagnostics.refits import ModelRefit, gravest_change, refit_of
from betahat.series.autocorrelation import autocorrelations

_NOTABLE = 0.2  # a first autocorrelation
_LONG = 20_000  # rows
_OVER_TIME: tuple[Check[Any], ...] = (
    Stationarity(),
    SharedTrend(),
    SharedSeason(),
    SharedShift(),
    PersistentPredictors(),
)


@dataclass(frozen=True, eq=False)
class TimeOrder:
    column: str
    refit: ModelRefit
    correlation: float
    is_autocorrelated: bool
    findings: tuple[Finding, ...]  # those that naming the time would bring, worst first


def _time_columns(design: Design) -> Iterator[str]:
    """The table's own time; or if that is in doubt, each of its dates."""
    try:
        if (name := time_of(design.table, None)) is not None:
            yield name
    except BetahatError:
        columns = other_columns(design)
        yield from (name for name, column in columns.items() if column.kind == "date")


def _in_order_of(fit: Examined, name: str) -> TimeOrder | None:
    # Times that repeat make no series, and the refit fails. They are tried as clusters.
    refits = refit_of(
        f"with errors that follow {name}",
        fit.whole,
        lambda base: base.regrouped(time=name),
        formula=fit.model.formula,
        options={"time": name},
    )
    if not refits:
        return None
    ordered = examined(refits[0].trial)
    residuals = ordered.influence.weighted_residuals
    correlation = float(autocorrelations(residuals, 1)[0][0])
    is_clear = two_sided_p(correlation * math.sqrt(residuals.size), residuals.size) < EVIDENCE
    # In a long series, any pattern that matters would show in that correlation.
    for check in _OVER_TIME if is_clear or residuals.size < _LONG else ():
        with contextlib.suppress(DataError):  # dates need not be evenly spaced
            if (finding := check.finding_on(ordered)) and finding.is_failed and finding.refits:
                ordered.earlier.append(finding)
    return TimeOrder(name, refits[0], correlation, bool(is_clear), worst_first(ordered.earlier))


class UndeclaredTime(Check[TimeOrder | None]):
    name = "undeclared time order"
    is_for_any_family = True
    stage = Stage.DEPENDENCE
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        return fit.whole is not None and not fit.design.selection.is_dependent

    def measure(self, fit: Examined) -> TimeOrder | None:
        responses = fit.design.terms.response.column_names()
        names = (name for name in _time_columns(fit.design) if name not in responses)
        found = filter(None, (_in_order_of(fit, name) for name in names))
        return max(found, key=lambda order: abs(order.correlation), default=None)

    def grade(self, fit: Examined, measured: TimeOrder | None) -> Finding | None:
        if measured is None:
            return None
        name, correlation = measured.column, measured.correlation
        # Each further refit has the time too, so its call must name it.
        refits_of = {
            finding: [
                replace(refit, base=fit.model, options={"time": name, **refit.options})
                for refit in finding.refits
            ]
            for finding in measured.findings
        }
        further = [
            finding
            for finding, refits in refits_of.items()
            if finding.status == "serious" or any(refit.changes()[0].is_undone for refit in refits)
        ]
        if not (further or (measured.is_autocorrelated and abs(correlation) >= _NOTABLE / 2)):
            return Finding(self, "ok", f"In the order of {name}, the residuals show no dependence.")
        fault = f"the rows follow {name} in time, but were taken as independent"
        size, advice = (
            [f"The rows are a series in {name}."],
            f"fit again with {option('time', name)}",
        )
        if measured.is_autocorrelated:
            size.append(f"Neighbouring residuals have a correlation of {correlation:.2f}.")
        if further:
            fault, advice = f"{fault}, and {further[0].fault}", f"{advice}, and {further[0].advice}"
            size.append(further[0].size)
        refits = (*(refit for finding in further for refit in refits_of[finding]), measured.refit)
        return Finding(
            self,
            "serious" if further or abs(correlation) >= _NOTABLE else "minor",
            " ".join(size),
            "The standard errors take the rows as independent, so they are wrong.",
            sentence(advice),
            name,
            fault=fault,
            advice=advice,
            example=gravest_change(refits)[1],
            is_spurious=any(finding.is_spurious for finding in further),
            refits=refits,
        )
