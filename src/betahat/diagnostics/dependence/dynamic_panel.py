"""Nickell's bias: the outcome's own past as a predictor, beside an effect for each unit.

The cure is the half-panel jackknife (Dhaene and Jochmans, 2015). The bias is about proportional to
one over the periods, so each half of the panel has twice as much, and the difference removes it.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.refits import (
    EstimatorRefit,
    Refit,
    figure,
    slopes_of,
)
from betahat.diagnostics.trials import Trial
from betahat.formula.time_functions import reach_of
from betahat.inference.scores import map_orthonormal

_FEWEST_PERIODS = 4  # for each half to have two


@dataclass(frozen=True, eq=False)
class OwnPast:
    variable: str
    periods: float  # that a typical unit has
    refits: tuple[Refit, ...]


def _has_unit_effects(design: Design, units: Groups) -> bool:
    for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
        if variable.kind == "factor" and len(variable.levels) == units.count:
            changes = np.diff(design.selection.take(values)) != 0
            if np.array_equal(changes, np.diff(units.codes) != 0):
                return True
    return False


def _lagged_outcome(design: Design, units: Groups) -> str:
    """The variable that holds it, whether the formula made it or the table came with it."""
    response, follows = design.terms.response, np.diff(units.codes) == 0
    outcome = design.selection.take(design.response)
    for variable, node, stored in zip(
        design.blueprint.variables,
        design.blueprint.variable_nodes,
        design.encoded.values,
        strict=True,
    ):
        if variable.kind != "number":
            continue
        is_own = set(node.measured_names()) & set(response.measured_names())
        matches = np.isclose(design.selection.take(stored)[1:], outcome[:-1])[follows]
        if (is_own and reach_of(node) < reach_of(response)) or (
            matches.size and matches.mean() > 0.95
        ):
            return variable.name
    return ""


def _pulls(trial: Trial, owners: IntArray, count: int) -> tuple[FloatArray, FloatArray]:
    """The coefficients, and each unit's pull on them; NaN for those that are not estimable."""
    solution = trial.model._solution
    blocks = map_orthonormal(
        trial.model._estimating_design(trial.design),
        solution,
        lambda q, residuals, _: solution.unshifted_r_inverse @ q * residuals,
    )
    pulls = np.zeros((len(trial.model.terms), count))
    pulls[solution.kept] = [
        np.bincount(owners, row_pulls, count) for row_pulls in np.hstack(list(blocks))
    ]
    return solution.per_column(solution.estimate.copy()), pulls


def _half_panel_jackknife(base: Trial, units: Groups) -> tuple[Refit, ...]:
    sizes, codes = units.sizes, units.codes
    places = np.arange(codes.size) - (np.cumsum(sizes) - sizes)[codes]
    is_later = places >= sizes[codes] // 2
    coefficients, pulls = (2 * part for part in _pulls(base, codes, units.count))
    for is_kept in (is_later, ~is_later):
        try:
            half = base.without(~is_kept)
        except DataError:
            return ()
        half_coefficients, half_pulls = _pulls(half, codes[is_kept], units.count)
        coefficients -= is_kept.mean() * half_coefficients
        pulls -= is_kept.mean() * half_pulls
    plan = base.design.blueprint
    for term in plan.terms:  # a half may measure a factor's levels from another reference
        if all(plan.variables[index].kind == "factor" for index in term.variables):
            coefficients[term.columns] = np.nan
    df = units.count - 1
    covariance = pulls @ pulls.T * units.count / df
    condition = "by the half-panel jackknife"
    return (
        EstimatorRefit(condition, base.model, coefficients, covariance, df, spares_untestable=True),
    )


class DynamicPanel(Check[OwnPast | None]):
    name = "Nickell's bias"
    stage = Stage.DEPENDENCE

    def applies(self, fit: Examined) -> bool:
        units = fit.design.selection.units
        return fit.whole is not None and units is not None and units.count > 2

    def measure(self, fit: Examined) -> OwnPast | None:
        design, units = fit.design, fit.design.selection.units
        assert units is not None
        assert fit.whole is not None
        if not _has_unit_effects(design, units) or not (variable := _lagged_outcome(design, units)):
            return None
        periods = float(np.median(units.sizes))
        refits = _half_panel_jackknife(fit.whole, units) if periods >= _FEWEST_PERIODS else ()
        return OwnPast(variable, periods, refits)

    def grade(self, fit: Examined, measured: OwnPast | None) -> Finding | None:
        if measured is None:
            return None
        if (variable := measured.variable) not in slopes_of(fit.model):
            return None
        consequence = (
            "Each unit's mean ties its past to its errors, and biases the slope down. The"
            " half-panel jackknife corrects that."
        )
        advice = (
            "use more periods, or an estimator for short dynamic panels such as Arellano and Bond's"
        )
        is_serious, example = True, ""
        for refit in measured.refits:
            change = refit.change_in(variable)
            before, after = change.before, change.after
            example = f"Fitted {refit.condition}, {change.described()}."
            advice = f"report the half-panel jackknife's estimate of {variable}, {figure(after.estimate)}"
            # The bias is about (1 + slope) / periods, however noisy its estimate is.
            bias = (1 + max(after.estimate, 0.0)) / measured.periods
            is_serious = bias > max(0.05, (before.ci_high - before.ci_low) / 4)
        fault = (
            f"with an effect for each unit and {measured.periods:g} periods, the slope of"
            f" {variable} has Nickell's bias"
        )
        return Finding(
            self,
            "serious" if is_serious else "minor",
            sentence(fault),
            consequence,
            sentence(advice),
            variable,
            fault=fault,
            advice=advice,
            example=example,
            refits=measured.refits,
            voided=(fit.model.terms.index(variable),) if is_serious else (),
        )
