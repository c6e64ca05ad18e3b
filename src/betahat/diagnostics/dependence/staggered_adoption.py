"""A treatment that starts at different times, beside an effect for each unit and period.

Least squares then uses units that are already treated as controls for later ones, and any change
in their effect counts against the treatment (Goodman-Bacon, 2021).
"""

import math
from dataclasses import dataclass

import numpy as np

from betahat.core.caller import is_command
from betahat.core.errors import DataError
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.refits import EstimatorRefit, Refit, slopes_of
from betahat.linear.events.adoption import Adoption, event_terms, staggered_adoption
from betahat.linear.events.imputation import USUAL_LAST_PERIOD, Imputation, Panel
from betahat.linear.ols_model import OLSModel


@dataclass(frozen=True, eq=False)
class Staggering:
    adoption: Adoption
    refits: tuple[Refit, ...]


def _by_imputation(fit: Examined, adoption: Adoption) -> tuple[Refit, ...]:
    """None unless the treatment is one column of least squares, and the rest are plain controls."""
    design, model, term = fit.design, fit.model, adoption.term
    plan, effects = design.blueprint, {adoption.unit, adoption.time}
    skipped = [other for other in plan.terms if other.variables in [(index,) for index in effects]]
    is_plain = set(plan.absorbed) <= effects and term not in event_terms(plan)
    is_interacted = any(set(term.variables) < set(other.variables) for other in plan.terms)
    if not (isinstance(model, OLSModel) and fit.whole and is_plain) or is_interacted:
        return ()
    try:
        panel = Panel.of(design, adoption.unit, adoption.time, adoption.since, [term, *skipped])
        effect = Imputation(panel, USUAL_LAST_PERIOD).overall()
    except DataError:
        return ()
    if math.isnan(effect.std_error):
        return ()
    is_own = np.arange(plan.width) == term.columns.start
    coefficients = np.where(is_own, effect.estimate, np.nan)
    covariance = np.diag(is_own * effect.std_error**2)
    return (
        EstimatorRefit(
            "by imputation", model, coefficients, covariance, effect.df, spares_untestable=True
        ),
    )


class StaggeredAdoption(Check[Staggering | None]):
    name = "staggered adoption"
    stage = Stage.DEPENDENCE
    is_for_any_family = True

    def measure(self, fit: Examined) -> Staggering | None:
        adoption = staggered_adoption(fit.design)
        return None if adoption is None else Staggering(adoption, _by_imputation(fit, adoption))

    def grade(self, fit: Examined, measured: Staggering | None) -> Finding | None:
        if measured is None:
            return None
        adoption, model, plan = measured.adoption, fit.model, fit.design.blueprint
        column = adoption.term.columns.start
        if (term := model.terms[column]) not in slopes_of(model):
            return None
        unit, time = plan.effect_name(adoption.unit), plan.effect_name(adoption.time)
        call = f"betahat.event_study with unit={unit!r} and time={time!r}"
        if is_command():
            call = f"betahat event-study with --unit {unit} and --time {time}"
        advice = f"report the imputation estimator, from {call}"
        if not isinstance(model, OLSModel):
            advice = "give each group of adopters an effect of its own in each treated period"
        is_serious, example = False, ""
        for refit in measured.refits:
            change = refit.change_in(term)
            example = f"Fitted {refit.condition}, {change.described()}."
            is_serious = change.size > 1
        fault = (
            f"the treatment {adoption.term.name} starts at {adoption.n_starts} different times, so"
            f" two-way effects of {unit} and {time} may mislead"
        )
        consequence = (
            "Units that are already treated then serve as controls. If the effect changes over time"
            " or differs among units, the estimate is biased, and can have the wrong sign."
        )
        return Finding(
            self,
            "serious" if is_serious else "minor",
            sentence(fault),
            consequence,
            sentence(advice),
            adoption.term.name,
            fault=fault,
            advice=advice,
            example=example,
            refits=measured.refits,
            voided=(column,) if is_serious else (),
        )
