"""Whether an estimate leans on one row."""

import itertools

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import counted, name_rows
from betahat.diagnostics import candidates, resistant
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.data.outliers import values_in, without_rows
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.influence import Influence
from betahat.diagnostics.refits import gravest_change
from betahat.diagnostics.trials import FixPlan, Gauge, Trial
from betahat.linear.generalized.model import GLMModel

_FAULT = "one row moves an estimate a lot"
# In standard errors. Classes, counts and amounts have long tails when the model is right.
_SERIOUS_MOVE, _SERIOUS_MOVE_IF_SKEWED = 1.5, 2.0
_PULL = Gauge(
    "largest dfbetas",
    resistant.as_weighted(
        lambda trial: float(np.nan_to_num(np.abs(trial.influence.largest_dfbetas)).max())
    ),
)


def _slopes_without_variance(fit: Examined) -> list[int]:
    """The columns, other than a factor's, whose estimates rest on rows of leverage one."""
    plan, solution = fit.model._blueprint, fit.model._solution
    slopes = {
        column
        for term in plan.terms
        if all(plan.variables[index].kind != "factor" for index in term.variables)
        for column in term.columns
    }
    return sorted(
        set(solution.kept[fit.robust_covariance.lacks_variance(solution.directions)]) & slopes
    )


def _widening(fit: Examined) -> FloatArray | float:
    """For counts that vary more than their family says, by how much the other rows do, in SDs."""
    model = fit.model
    if not isinstance(model, GLMModel) or not model._can_be_overdispersed:
        return 1.0
    others = model._solution.rss - np.nan_to_num(np.square(fit.influence.standardized))
    return np.sqrt(np.maximum(others / max(model.stats.df_resid - 1, 1), 1.0))


def _is_in_spline(fit: Examined, name: str) -> bool:
    """One coefficient of a spline means nothing alone, and those at its ends rest on few rows."""
    plan, column = fit.model._blueprint, fit.model.terms.index(name)
    term = next((term for term in plan.terms if column in term.columns), None)
    return (
        term is not None
        and len(term.columns) > 2
        and any(plan.variables[i].kind == "basis" or i in plan.splines for i in term.variables)
    )


class InfluentialRows(Check[Influence]):
    name = "influence"
    is_for_any_family = True
    stage = Stage.FORM
    mimics_others = True

    def measure(self, fit: Examined) -> Influence:
        return fit.influence

    def grade(self, fit: Examined, measured: Influence) -> Finding:
        terms, exact_rows = fit.model.terms, measured.rows[measured.leverage == 1]
        if unchecked := _slopes_without_variance(fit):
            advice = "check the row for a mistake, or collect more like it"
            return Finding(
                self,
                "serious",
                f"The estimate of {terms[unchecked[0]]} rests on"
                f" {name_rows(exact_rows, measured.row_names)}, with leverage 1.",
                "The fit passes through any such row, right or wrong, and nothing in the data can"
                " check it.",
                sentence(advice),
                terms[unchecked[0]],
                fault=_FAULT,
                advice=advice,
            )
        moves = np.nan_to_num(np.abs(measured.largest_dfbetas) / _widening(fit), posinf=1e6)
        worst, remark = int(moves.argmax()), ""
        if exact_rows.size:
            remark = (
                f" {counted(exact_rows.size, 'row')} with leverage 1 cannot be judged: the fit"
                " passes through any such row."
            )
        if moves[worst] < 1:
            size = f"No row moves a coefficient by more than {moves[worst]:.2f} standard errors."
            return Finding(self, "ok", size + remark)
        serious = _SERIOUS_MOVE if fit.model.family == "gaussian" else _SERIOUS_MOVE_IF_SKEWED
        row = name_rows(measured.rows[[worst]], measured.row_names)
        term = terms[measured.most_moved[worst]]
        advice = f"check {row} for a mistake, and report the fit with and without it"
        refits = without_rows(fit, np.array([worst]))
        return Finding(
            self,
            "serious" if moves[worst] >= serious and not _is_in_spline(fit, term) else "minor",
            f"On its own, {row} moves {term} by {moves[worst]:,.1f} classical standard"
            f" errors. It has {values_in(fit.design, worst)}.{remark}",
            "That estimate depends on one row being right and belonging with the others.",
            sentence(advice),
            term,
            fault=f"{row} moves {term} a lot",
            advice=advice,
            example=gravest_change(refits, "without it")[1],
            is_about_one_row=True,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan:
        logs = candidates.curves(base, finding.subject, only_log=True)
        return FixPlan(
            _PULL, itertools.chain(logs, candidates.responses(base), resistant.robust_fit(base))
        )
