"""What a formula learns from the rows in use: levels, the clock, and so its blueprint."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray
from betahat.core.threads import spans
from betahat.data.calendar.dates import is_daily, local_day_counts
from betahat.data.column import Column
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint, Outcome, Variable
from betahat.design.encoding import UNSEEN_CODE, Encoded
from betahat.design.roles import Roles
from betahat.formula.catalog import traits_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.syntax import Node
from betahat.formula.terms import Terms
from betahat.formula.time_functions import Clock, LazyTimeline


def timeline_of(terms: Terms, table: Table, roles: Roles) -> LazyTimeline | None:
    if roles.time is None:
        return None
    names = dict.fromkeys(name for node in terms.nodes for name in node.measured_names())
    measured = [name for name in names if name not in roles.names.columns]
    return LazyTimeline(table, measured, roles.time, roles.unit)


def blueprint_of(
    terms: Terms,
    outcome: Outcome,
    variables: tuple[Variable, ...],
    evaluator: Evaluator,
    clock: Clock | None,
) -> Blueprint:
    dates = tuple(
        name for name in terms.column_names if evaluator.table.in_use(name).kind == "date"
    )
    offsets = tuple(node.text for node in terms.offsets)
    return Blueprint(
        terms.text,
        terms.response.text,
        offsets,
        terms.intercept,
        variables,
        terms.terms,
        evaluator.learned,
        dates,
        clock,
        outcome,
    )


def learn_encoding(
    terms: Terms,
    outcome: Outcome,
    evaluator: Evaluator,
    roles: Roles,
    columns: list[Column],
    offset: FloatArray | None,
    keep: BoolArray | None,
    keep_missing: bool,
) -> Encoded:
    learned = [
        learn_variable(node, column, keep, keep_missing)
        for node, column in zip(terms.variables, columns, strict=True)
    ]
    clock = (
        Clock(roles.names.time, roles.names.unit, evaluator.timeline().frequency)
        if terms.needs_time and evaluator.has_read_time
        else None
    )
    variables = tuple(
        _as_smooth(variable, evaluator) if traits_of(node).is_smooth else variable
        for node, (variable, _) in zip(terms.variables, learned, strict=True)
    )
    blueprint = blueprint_of(terms, outcome, variables, evaluator, clock)
    return Encoded(blueprint, tuple(values for _, values in learned), offset)


def _as_smooth(variable: Variable, evaluator: Evaluator) -> Variable:
    n_knots = evaluator.learned[variable.name].shape[1]
    return replace(variable, levels=tuple(map(str, range(1, n_knots))))


def learn_variable(
    node: Node, column: Column, keep: BoolArray | None, keep_missing: bool
) -> tuple[Variable, Array]:
    """A variable and its values. As in R, a factor has only the levels that the kept rows have."""
    rows = slice(None) if keep is None else keep
    has_gaps = keep_missing and bool(column.missing()[..., rows].any())
    if column.kind == "basis":
        return Variable(node.text, "basis", column.levels, has_gaps), column.values
    if column.zone and is_daily(column):
        return Variable(node.text, "date", (), has_gaps, True), local_day_counts(column)
    if column.kind == "date":
        return Variable(node.text, "date", (), has_gaps), column.numbers()
    if not column.is_labelled:
        return Variable(node.text, "number", (), has_gaps), column.values
    seen = np.zeros(len(column.levels) + 1, bool)  # the last entry takes the missing code
    codes = column.values[rows]
    for span in spans(codes.size, max(65_536, 4 * seen.size)):
        seen[codes[span]] = True
        if seen[:-1].all():
            break
    levels = column.levels
    if not seen[:-1].all():
        levels = tuple(level for level, is_seen in zip(levels, seen, strict=False) if is_seen)
    codes = column.recoded(levels, UNSEEN_CODE).astype(np.int32, copy=False)
    return Variable(node.text, "factor", levels, has_gaps), codes
