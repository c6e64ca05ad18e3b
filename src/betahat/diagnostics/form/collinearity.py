"""Variance inflation and the condition number, from the fit's triangular factor alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import counted
from betahat.design.blueprint import Term
from betahat.diagnostics import candidates
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.findings import Finding, Stage, in_series, sentence
from betahat.diagnostics.trials import FixPlan, Gauge, Trial
from betahat.linear.checkable import CheckableModel
from betahat.linear.ols_model import OLSModel
from betahat.lstsq.moments import inverse_of, upper_factor
from betahat.smooths.smooth import smooths_of


@dataclass(frozen=True)
class Inflation:
    """Fox and Monette's generalised VIF, which for one column is the usual VIF."""

    term: str
    df: int
    gvif: float

    @property
    def gvif_adj(self) -> float:
        """The factor by which the term's standard errors grow."""
        return float(self.gvif ** (0.5 / self.df))


@dataclass(frozen=True)
class Collinearity:
    terms: tuple[Inflation, ...]
    # Among the data's own columns, leaving out the overlap that powers and interactions build in.
    predictors: tuple[Inflation, ...]
    condition_number: float

    def _columns(self) -> dict[str, list[Any]]:
        keys = ("term", "gvif", "df", "gvif_adj")
        return {key: [getattr(term, key) for term in self.terms] for key in keys}


def _log_volume(vectors: FloatArray) -> float:
    if 1 in vectors.shape:
        return math.log(np.vdot(vectors, vectors))
    return float(2 * np.log(np.linalg.svd(vectors, compute_uv=False)).sum())


def _inflations(columns: FloatArray, groups: dict[str, IntArray]) -> tuple[Inflation, ...]:
    groups = {name: members for name, members in groups.items() if members.size}
    if not groups:
        return ()
    order = np.concatenate(list(groups.values()))
    factor = upper_factor(columns[:, order])
    inverse, start, inflations = inverse_of(factor), 0, []
    for name, members in groups.items():
        span = slice(start, start := start + members.size)
        with np.errstate(over="ignore"):
            gvif = np.exp(_log_volume(factor[:, span]) + _log_volume(inverse[span]))
        inflations.append(Inflation(name, members.size, max(float(gvif), 1.0)))
    return tuple(inflations)


def source_of(model: CheckableModel, term: Term) -> str:
    """The data's columns behind a main effect; "" for an interaction."""
    names = model._blueprint.variable_nodes[term.variables[0]].measured_names()
    return ", ".join(names) if len(term.variables) == 1 else ""


def _with_curves_as_columns(
    model: CheckableModel, columns: FloatArray, kept: IntArray
) -> tuple[FloatArray, IntArray]:
    """A smooth counts as its fitted curve, since its many idle columns would hide any overlap."""
    estimates = model._solution.per_column(model._solution.estimate)
    for smooth in smooths_of(model._blueprint):
        if (places := np.flatnonzero(np.isin(kept, smooth.columns))).size:
            curve = columns[:, places] @ estimates[kept[places]]
            columns, kept = np.delete(columns, places[1:], axis=1), np.delete(kept, places[1:])
            if curve.any():
                columns[:, places[0]] = curve
    return columns, kept


def check_collinearity(model: CheckableModel) -> Collinearity:
    """Columns are centred if the model has a constant, and scaled to unit length."""
    blueprint, solution = model._blueprint, model._solution
    first = int(blueprint.intercept)
    columns, kept = solution.r[first:, first:], solution.kept[first:]
    for term in () if blueprint.has_constant else blueprint.terms:
        if term.first_levels == (0,) and blueprint.variables[term.variables[0]].kind == "factor":
            # The factor's dummies sum to a constant, which stands in for the intercept.
            term_columns = np.flatnonzero(np.isin(kept, term.columns))
            constant = columns[:, term_columns].sum(axis=1)
            columns = columns - np.outer(constant, constant @ columns) / (constant @ constant)
            columns, kept = (
                np.delete(columns, term_columns[:1], axis=1),
                np.delete(kept, term_columns[:1]),
            )
            break
    columns, kept = _with_curves_as_columns(model, columns, kept)
    columns = columns / np.linalg.norm(columns, axis=0)
    by_term = {term.name: np.flatnonzero(np.isin(kept, term.columns)) for term in blueprint.terms}
    by_source: dict[str, list[IntArray]] = {}
    for term in blueprint.terms:
        if source := source_of(model, term):
            by_source.setdefault(source, []).append(by_term[term.name])
    return Collinearity(
        _inflations(columns, by_term),
        _inflations(
            columns, {source: np.concatenate(parts) for source, parts in by_source.items()}
        ),
        float(np.linalg.cond(columns)) if columns.size else 1.0,
    )


def _has_unclear_term(model: CheckableModel, predictors: list[Inflation]) -> bool:
    """Whether any of these predictors has no significant coefficient of its own."""
    p_values = model._coefficient_columns()["p_value"]
    is_clear = {predictor.term: False for predictor in predictors}
    for term in model._blueprint.terms:
        if (source := source_of(model, term)) in is_clear:
            is_clear[source] |= bool((p_values[term.columns] < 1 - model.level).any())
    return not all(is_clear.values())


def _largest_inflation(trial: Trial) -> float:
    return max((term.gvif_adj**2 for term in check_collinearity(trial.model).terms), default=1.0)


class Multicollinearity(Check[Collinearity]):
    name = "multicollinearity"
    is_for_any_family = True
    stage = Stage.FORM

    def measure(self, fit: Examined) -> Collinearity:
        return check_collinearity(fit.model)

    def grade(self, fit: Examined, measured: Collinearity) -> Finding:
        if inflated := [
            predictor for predictor in measured.predictors if predictor.gvif_adj**2 >= 10
        ]:
            return self._overlap(
                fit.model, sorted(inflated, key=lambda predictor: -predictor.gvif_adj)
            )
        if aliased := fit.model.aliased:
            return Finding(
                self,
                "minor",
                f"{counted(len(aliased), 'column')} of the design cannot be told from the others.",
                "Their coefficients are not estimable, and the columns that they repeat absorb"
                " their effect.",
                "Remove the repeating terms.",
            )
        largest = max((predictor.gvif_adj**2 for predictor in measured.predictors), default=1.0)
        size = f"The largest VIF among the predictors is {largest:.1f}."
        if any(term.gvif_adj**2 >= 10 for term in measured.terms):
            size += " Powers and interactions overlap with their own parts, which does no harm."
        return Finding(self, "ok", size)

    def _overlap(self, model: CheckableModel, inflated: list[Inflation]) -> Finding:
        names, worst = in_series([predictor.term for predictor in inflated[:4]]), inflated[0]
        is_blurred = _has_unclear_term(
            model, [predictor for predictor in inflated if predictor.gvif_adj >= 5]
        )
        if _has_unclear_term(model, inflated):
            outcome = "so the separate effects are hard to tell apart"
        else:
            outcome = "yet each of these effects is clear"
        advice = "drop or combine the overlapping predictors, or test them jointly"
        return Finding(
            self,
            "serious" if is_blurred else "minor",
            f"The other predictors nearly determine {names} (VIF up to {worst.gvif_adj**2:,.0f}).",
            f"Standard errors are up to {worst.gvif_adj:,.1f} times what unrelated predictors would"
            f" give, {outcome}. Predictions do not suffer.",
            sentence(advice),
            worst.term,
            fault="some predictors overlap too much to tell apart",
            advice=advice,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan | None:
        if not finding.subject:
            return None
        gauge = Gauge("largest VIF", _largest_inflation, is_ratio=True)
        return FixPlan(
            gauge, candidates.centrings(base), tries_ridge=isinstance(base.model, OLSModel)
        )
