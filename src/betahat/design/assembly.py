"""From a formula and a table in memory to a design."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.core.rows import naming_rows
from betahat.core.threads import thread_count
from betahat.core.warning import warn
from betahat.data.calendar.predictors import doubt_about_periods
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.absorbed import terms_absorbing
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.encoding import Encoded, as_variable, offset_of
from betahat.design.learning import learn_encoding, timeline_of
from betahat.design.response import (
    NUMERIC,
    Accepted,
    kind_of,
    learn_outcome,
    require_accepted,
    response_of,
    wants_labels,
)
from betahat.design.roles import Roles, Vector, read_roles
from betahat.design.screening import screen
from betahat.design.selection import select
from betahat.formula.catalog import traits_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.rewriting import unsmoothed
from betahat.formula.syntax import Name, quote
from betahat.formula.terms import Terms


def build_design(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    frequency_weights: Vector = None,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    n_jobs: int | None = None,
    keep_missing: bool = False,
    absorb: Sequence[str] = (),
    outcomes: Accepted = NUMERIC,
    smooths: bool = False,
) -> Design:
    """`keep_missing` keeps rows that lack a predictor, for models that can route them.

    `outcomes` are the kinds of left side that the model can take, and `smooths` whether it can
    take s(x). One that cannot gets x instead, if it is a rival on another model's design.
    """
    if not isinstance(formula, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not a {type(formula).__name__}. "
            "It comes first, and the data second."
        )
    if n_jobs is not None:
        thread_count(n_jobs)
    if isinstance(data, Design):
        require_no_roles(weights, frequency_weights, cluster, time, unit, horizon)
        outcome = data.blueprint.outcome
        require_accepted(data.terms.response, outcome.kind, outcome.classes, outcomes, data.table)
        formula = unsmoothed(formula) if data.terms.smooths and not smooths else formula
        return _on_same_rows(formula, data, keep_missing, absorb, smooths)
    table = as_table(data)
    roles = read_roles(table, weights, cluster, time, unit, horizon, formula, frequency_weights)
    terms = terms_absorbing(formula, table, roles.names.columns, absorb)
    if not smooths:
        refuse_smooths(terms)
    return assemble(terms, table, roles, n_jobs, keep_missing, outcomes)


def require_no_roles(*vectors: Vector) -> None:
    """For a model whose data is a design, which has its roles already."""
    if any(vector is not None for vector in vectors):
        raise OptionError(
            "Give weights, time, unit and group to the validation itself, not to a model in it."
        )


def require_same_outcome(formula: str, terms: Terms, design: Design) -> None:
    if (terms.response, terms.offsets) != (design.terms.response, design.terms.offsets):
        raise FormulaError(
            f"{formula} must have the outcome and offsets of {design.blueprint.formula}. Change it."
        )


def refuse_smooths(terms: Terms) -> None:
    for node in terms.smooths:
        raise FormulaError(
            f"{node.text} is a smooth, which this model cannot fit. Use gam; or, for a curve of fixed"
            f" flexibility, write ns({node.children[0].text}, df = 4)."
        )


def _on_same_rows(
    formula: str, design: Design, keep_missing: bool, absorb: Sequence[str], smooths: bool
) -> Design:
    """Validation passes a design as a model's data, so that every model gets the same rows."""
    has_gaps = any(variable.allows_missing for variable in design.blueprint.variables)
    has_effects = not absorb or tuple(absorb) == design.blueprint.absorbed_names
    if formula == design.blueprint.formula and has_effects and (keep_missing or not has_gaps):
        return design
    terms = terms_absorbing(formula, design.table, design.roles.names.columns, absorb)
    if not smooths:
        refuse_smooths(terms)
    require_same_outcome(formula, terms, design)
    outcome = design.blueprint.outcome
    whole = assemble(terms, design.table, design.roles, design.n_jobs, keep_missing, [outcome.kind])
    places = np.full(design.table.n_rows, -1)
    places[whole.selection.positions] = np.arange(whole.n_rows)
    if (chosen := places[design.selection.positions]).min() < 0:
        raise DataError(
            f"{formula} lacks values in {np.sum(chosen < 0):,} of the rows in use. Drop those rows"
            " first."
        )
    sample = replace(design.sample, checksums=whole.sample.checksums | design.sample.checksums)
    encoded = replace(whole.encoded, blueprint=replace(whole.blueprint, outcome=outcome))
    part = replace(whole, encoded=encoded, response=design.response, sample=sample)
    return (
        part
        if chosen.size == whole.n_rows
        else replace(part.restricted(chosen), is_training_fold=design.is_training_fold)
    )


def assemble(
    terms: Terms,
    table: Table,
    roles: Roles,
    n_jobs: int | None,
    keep_missing: bool,
    outcomes: Accepted = NUMERIC,
) -> Design:
    if not table.n_rows:
        raise DataError("The data has no rows. Check the file, or the filter that made it.")
    timeline = timeline_of(terms, table, roles)
    evaluator = Evaluator(table, {}, slice(None), timeline)
    node = terms.response
    labelled = {node.text} if wants_labels(node, outcomes) else set()
    columns, keep, sample = screen(terms, roles, evaluator, n_jobs, keep_missing, labelled)
    sample.require_rows()
    require_accepted(node, kind_of(node, columns[0]), columns[0].levels, outcomes, table)
    outcome = learn_outcome(evaluator, node, columns[0], keep)
    if doubts := _doubts_about_periods(terms, table):
        sample = replace(sample, notes=(*sample.notes, *doubts))
    with naming_rows(table.row_names):
        selection = select(table.n_rows, keep, roles)
        response = response_of(outcome, node, columns[0], keep)
    n_needed = 1 + len(terms.offsets)
    offset = offset_of(terms.offsets, columns[1:n_needed])
    encoded = learn_encoding(
        terms, outcome, evaluator, roles, columns[n_needed:], offset, keep, keep_missing
    )
    return Design(
        table,
        terms,
        roles,
        sample,
        selection,
        encoded,
        response.values,
        response.trials,
        evaluator,
        n_jobs,
        keep_missing,
    )


def trend_names(terms: Terms) -> list[str]:
    """The columns that are predictors as they stand, or inside a curve such as poly()."""
    trends = (node.children[0] if traits_of(node).is_trend else node for node in terms.variables)
    return list(dict.fromkeys(trend.name for trend in trends if isinstance(trend, Name)))


def _doubts_about_periods(terms: Terms, table: Table) -> list[str]:
    """Each is also a warning, the first time that a fit on this table meets it."""
    doubts = []
    for name in trend_names(terms):
        if doubt := doubt_about_periods(table.raw(name), quote(name)):
            if (key := f"periods in {name}") not in table.notes:
                table.notes[key] = doubt
                warn(doubt)
            doubts.append(doubt)
    return doubts


def assemble_like(
    blueprint: Blueprint,
    terms: Terms,
    table: Table,
    roles: Roles,
    n_jobs: int | None,
    keep_missing: bool,
) -> Design:
    """Some of the rows that `blueprint` was learned from. It may have none that can be used."""
    evaluator, n_needed = Evaluator(table, blueprint.learned, None), 1 + len(terms.offsets)
    factors = {variable.name for variable in blueprint.variables if variable.kind == "factor"}
    if blueprint.outcome.kind == "labels":
        factors.add(terms.response.text)
    columns, keep, sample = screen(terms, roles, evaluator, n_jobs, keep_missing, factors)
    values = tuple(
        map(
            as_variable,
            blueprint.variables,
            terms.variables,
            columns[n_needed:],
            [keep] * len(terms.variables),
        )
    )
    encoded = Encoded(blueprint, values, offset_of(terms.offsets, columns[1:n_needed]))
    selection = select(table.n_rows, keep, roles)
    node, outcome = terms.response, blueprint.outcome
    if sample.n_used:
        require_accepted(node, kind_of(node, columns[0]), columns[0].levels, [outcome.kind], table)
    with naming_rows(table.row_names):
        response = response_of(outcome, node, columns[0], keep)
    return Design(
        table,
        terms,
        roles,
        sample,
        selection,
        encoded,
        response.values,
        response.trials,
        evaluator,
        n_jobs,
        keep_missing,
    )
