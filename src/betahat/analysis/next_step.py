"""What a verdict says to do next. It has no words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from betahat.analysis.claims import Claim
from betahat.analysis.fixes import Fix
from betahat.diagnostics.findings import Finding

if TYPE_CHECKING:
    from betahat.analysis.analyze import Analysis
    from betahat.analysis.classes import ClassAnalysis

_WORTHWHILE_GAIN = 0.02  # in the error out of sample


@dataclass(frozen=True)
class Mend:
    """`fix` is the best that was tried, if any worked."""

    finding: Finding
    fix: Fix | None = None
    has_resisted_curves: bool = False
    call: str = ""  # that applies the cure, if one call can
    otherwise: Fix | None = None  # for rows that cannot be corrected


@dataclass(frozen=True)
class InspectRows:
    claim: Claim


@dataclass(frozen=True)
class DoNotPredict:
    baseline: str


@dataclass(frozen=True)
class PredictWith:
    model: str
    gain: float
    loss: str


@dataclass(frozen=True)
class DeclareExperiment:
    """The predictors are balanced factors, as in an experiment, and none was said to be randomized."""


NextStep = Mend | InspectRows | DeclareExperiment | DoNotPredict | PredictWith | None


def _mend(analysis: "Analysis") -> Mend:
    urgent = analysis.checks.urgent
    for finding in urgent:
        remedy = analysis.fixes.get(finding.check)
        best = remedy and remedy.best
        # A cure that keeps the question comes before a fix that changes it, if there is such a cure.
        has_own_cure = bool(finding.refits) and not finding.is_spurious
        is_usable = best and best.has_p_values and not (best.new_question and has_own_cure)
        if best and is_usable and not finding.is_about_the_data:
            return Mend(finding, best, call=best.call)
        if finding.is_spurious or finding.refits:  # its own cure comes before another's fix
            break
    remedy = analysis.fixes.get(urgent[0].check)
    if remedy and remedy.best and remedy.best.is_last_resort and urgent[0].is_about_the_data:
        return Mend(urgent[0], call=remedy.best.call, otherwise=remedy.best)
    retests = (retest for term in analysis.conclusions.terms for retest in term.retests)
    call = next(
        (retest.call for retest in retests if retest.finding is urgent[0] and retest.call), ""
    )
    is_curve = remedy is not None and remedy.is_share and not urgent[0].is_about_the_data
    return Mend(urgent[0], has_resisted_curves=is_curve, call=call)


def _looks_designed(analysis: "Analysis") -> bool:
    design, claims = analysis.checks._design, analysis._claims
    if not claims or not all(claim.effect.is_between_levels for claim in claims):
        return False
    columns = (design.input(name) for name in {claim.effect.column for claim in claims})
    used = (column.values[design.selection.positions] for column in columns)
    return all(np.ptp(np.unique(values, return_counts=True)[1]) == 0 for values in used)


def next_step(analysis: "Analysis", fragile: list[Claim]) -> NextStep:
    if analysis.checks.urgent:
        return _mend(analysis)
    for claim in fragile:
        if analysis.conclusions[claim.name].rests_on_few:
            return InspectRows(claim)
    if not analysis._question.randomized and _looks_designed(analysis):
        return DeclareExperiment()
    return prediction_advice(analysis)


def prediction_advice(analysis: "Analysis | ClassAnalysis") -> DoNotPredict | PredictWith | None:
    comparison, fitted_kind = analysis.comparison, analysis.model.kind
    if comparison is None or analysis._question.focus:  # then prediction is not the question
        return None
    if comparison[comparison.leader]._may_hold_out_cells:
        return None
    if comparison.recommends_baseline:
        return DoNotPredict(comparison.recommended)
    if fitted_kind not in comparison.tied and fitted_kind not in comparison.failures:
        gain = 1 - comparison[comparison.recommended].score / comparison[fitted_kind].score
        if gain >= _WORTHWHILE_GAIN:
            loss = "error" if comparison.metric == "rmse" else comparison._metric.loss_name
            return PredictWith(comparison.recommended, gain, loss)
    return None
