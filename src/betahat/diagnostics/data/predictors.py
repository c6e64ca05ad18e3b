"""Predictors that do not belong: an id taken as an amount, and the outcome in disguise."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.caller import option
from betahat.data.column import rank_values
from betahat.data.names import is_unnamed
from betahat.design.blueprint import Term
from betahat.design.design import Design
from betahat.diagnostics.base import Check, Examined, examined
from betahat.diagnostics.columns import is_named_as_id, used_column, words_in
from betahat.diagnostics.findings import EVIDENCE, Finding, Stage, sentence
from betahat.diagnostics.refits import (
    ModelRefit,
    refit_of,
)
from betahat.diagnostics.trials import Variant
from betahat.formula.outcomes import sides_of
from betahat.formula.syntax import Name
from betahat.formula.time_functions import is_over_time

_ROW_WORDS = {"rownames", "row", "rows", "index", "idx", "obs", "observation", "case", "record"}
_ROW_WORDS |= {"no", "nr", "num", "number", "key", "serial"}
_FEWEST_IDS = 10
_FEWEST_ROWS = 30  # fewer can line up by design, as in a calibration
_NEAR_COPY, _COPY = 0.99, 0.999  # squared correlations
_MOST_LEVELS = 12
_MOST_SEARCHED = 20_000  # rows


def _terms_using(design: Design, name: str) -> list[Term]:
    plan = design.blueprint
    return [
        term
        for term in plan.terms
        if any(name in plan.variable_nodes[index].column_names() for index in term.variables)
    ]


def _left_out(fit: Examined, name: str) -> tuple[tuple[ModelRefit, ...], tuple[int, ...]]:
    """The fit without the data's column `name`, and the design columns that it fills."""
    terms = _terms_using(fit.design, name)
    formula = " - ".join([fit.model.formula, *(term.name for term in terms)])
    refits = refit_of(
        f"without {name}",
        fit.whole,
        lambda base: base.vary(Variant("", formula)),
        formula=formula,
        spares_untestable=True,
    )
    return refits, tuple(column for term in terms for column in term.columns)


def is_id(name: str, values: FloatArray, is_chosen: bool) -> bool:
    """`is_chosen` says that the formula names the column, and did not get it from a dot."""
    words = words_in(name)
    could_count_rows = is_unnamed(name) or name == "X" or (bool(words) and words[-1] in _ROW_WORDS)
    ends_in_id = name.lower().endswith("id")
    if not (is_named_as_id(name) or could_count_rows or ends_in_id) or (values % 1).any():
        return False
    count = np.unique(values).size
    if is_named_as_id(name):
        return count >= _FEWEST_IDS
    if count < max(values.size, _FEWEST_IDS) or (name == "X" and is_chosen):
        return False
    return bool(np.ptp(values) < 1.2 * count or (not is_chosen and (np.diff(values) > 0).all()))


class IdAsPredictor(Check[str]):
    name = "id as a predictor"
    is_for_any_family = True
    stage = Stage.DATA

    def measure(self, fit: Examined) -> str:
        design, plan = fit.sample, fit.model._blueprint
        written = sides_of(plan.formula)[1].column_names()
        for variable, node in zip(plan.variables, plan.variable_nodes, strict=True):
            if (
                variable.kind == "number"
                and isinstance(node, Name)
                and node.name != design.roles.names.time
            ):
                values = used_column(design, node.name).numbers()
                if is_id(node.name, values, node.name in written):
                    return node.name
        return ""

    def grade(self, fit: Examined, measured: str) -> Finding | None:
        if not measured:
            return None
        refits, columns = _left_out(fit, measured)
        p_values = fit.model._coefficient_columns()["p_value"][list(columns)]
        is_harmless = not (p_values < 1 - fit.model.level).any() and not any(
            change.is_revealed for refit in refits for change in refit.changes()
        )
        advice = f"leave {measured} out of the formula"
        values = used_column(fit.sample, measured).values
        if np.unique(values).size <= values.size // 2 and not fit.design.selection.is_dependent:
            advice += f", and name it with {option('cluster', measured)}"
        return Finding(
            self,
            "serious",
            f"{measured} looks like an id or a row number, but is fitted as an amount.",
            "Its slope only tells how the rows were numbered, and it can take over the effect of"
            " whatever they were sorted by.",
            sentence(advice),
            measured,
            fault=f"{measured} is an id or a row number, not a measurement",
            advice=advice,
            is_harmless=is_harmless,
            refits=refits,
            voided=columns,
        )


@dataclass(frozen=True)
class Leak:
    column: str
    how: str  # a clause, whose subject is the column
    is_certain: bool = True


def _squared_correlation(one: Array, other: Array) -> float:
    one, other = one - one.mean(), other - other.mean()
    one, other = one / (np.abs(one).max() or 1.0), other / (np.abs(other).max() or 1.0)
    return float((one @ other) ** 2 / ((one @ one) * (other @ other) or 1.0))


def _is_cut_from(outcome: FloatArray, codes: IntArray) -> bool:
    """Whether the levels are ranges of the outcome that touch. Separate groups leave a gap."""
    sizes = np.bincount(codes)
    if not 2 <= sizes.size <= _MOST_LEVELS or np.sort(sizes)[-2] < 10:
        return False
    order = np.argsort(outcome, kind="stable")
    edges = np.flatnonzero(np.diff(codes[order]))
    if edges.size != sizes.size - 1:
        return False
    gaps = outcome[order[edges + 1]] - outcome[order[edges]]
    within = (outcome - (np.bincount(codes, outcome) / sizes)[codes]).std()
    return bool(gaps.min() > 0 and gaps.max() <= 0.15 * within)


def _others_lose_their_part(fit: Examined, name: str, share: float) -> bool:
    """A true cause leaves the others their effects; a copy of the outcome takes them all."""
    refits, _ = _left_out(fit, name)
    if not refits or not examined(refits[0].trial).least_squares.overall_test.p_value < EVIDENCE:
        return False
    added = 1 - (1 - fit.model.stats.r2) / (1 - share)
    by_chance = 3 * fit.model._solution.rank / fit.rows.n_rows
    return added < 0.03 + by_chance


def _leak_through(fit: Examined, name: str, x: FloatArray, y: FloatArray) -> Leak | None:
    distinct, ranks = rank_values(x)
    if distinct.size <= _MOST_LEVELS:
        return (
            Leak(name, "only says in which range the outcome lies")
            if _is_cut_from(y, ranks)
            else None
        )
    outcome_ranks = rank_values(y)[1]
    share, in_ranks = _squared_correlation(x, y), _squared_correlation(ranks, outcome_ranks)
    if max(share, in_ranks) < _NEAR_COPY:
        return None
    # Series that trend agree in their levels whatever they are, so their changes must agree too.
    is_trending = _squared_correlation(y[1:], y[:-1]) > 0.5
    if is_trending and _squared_correlation(np.diff(x), np.diff(y)) < _NEAR_COPY:
        return None
    if in_ranks > 1 - 1e-12 and not is_trending:
        return Leak(name, "puts the rows in exactly the outcome's order")
    how = f"accounts for {min(max(share, in_ranks), 0.9999):.2%} of the outcome on its own"
    if _others_lose_their_part(fit, name, min(share, 1 - 1e-15)):
        return Leak(name, f"{how}, and leaves nothing to the other predictors")
    return Leak(name, how, is_certain=False) if max(share, in_ranks) >= _COPY else None


class OutcomeLeak(Check[Leak | None]):
    name = "leaked outcome"
    stage = Stage.DATA
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        return fit.rows.n_rows >= _FEWEST_ROWS

    def measure(self, fit: Examined) -> Leak | None:
        design, plan = fit.sample, fit.model._blueprint
        rows = design.selection.positions[:_MOST_SEARCHED]
        outcome, leaks = design.response[rows], []
        for variable, node, values in zip(
            plan.variables, plan.variable_nodes, design.encoded.values, strict=True
        ):
            sources = node.column_names()
            if (
                variable.kind in ("number", "factor")
                and len(sources) == 1
                and not is_over_time(node)
            ):
                if variable.kind == "factor" and len(variable.levels) > _MOST_LEVELS:
                    continue
                leaks.append(_leak_through(fit, sources[0], values[rows].astype(float), outcome))
        return max(filter(None, leaks), key=lambda leak: leak.is_certain, default=None)

    def grade(self, fit: Examined, measured: Leak | None) -> Finding | None:
        if measured is None:
            return None
        name = measured.column
        size = f"{name} {measured.how}."
        advice = f"leave {name} out, unless it is known before the outcome and apart from it"
        consequence = (
            "If it is the outcome in another form, the fit is circular: it explains nothing, and"
            " hides the other predictors' effects."
        )
        if not measured.is_certain:
            return Finding(self, "minor", size, consequence, sentence(advice), name)
        refits, columns = _left_out(fit, name)
        return Finding(
            self,
            "serious",
            size,
            consequence,
            sentence(advice),
            name,
            fault=f"{name} gives the outcome away: it {measured.how}",
            advice=advice,
            refits=refits,
            voided=columns,
        )
