"""A blueprint for data that comes in parts: levels and constants are learned from all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.errors import TooFewRowsError
from betahat.core.warning import warn
from betahat.data.calendar.predictors import doubt_about_periods
from betahat.data.column import Column, concatenated
from betahat.data.sources.base import Source
from betahat.data.sources.periods import distinct_periods, likely_periods
from betahat.data.table import Table
from betahat.design.assembly import trend_names
from betahat.design.blueprint import Blueprint, Variable
from betahat.design.learning import blueprint_of, learn_variable
from betahat.design.response import (
    NUMERIC,
    Accepted,
    kind_of,
    labelled_outcome,
    learn_outcome,
    require_accepted,
    response_column,
    wants_labels,
)
from betahat.design.roles import RoleNames, roles_named
from betahat.design.screening import screen
from betahat.formula.basis_functions import MAX_BASIS
from betahat.formula.catalog import may_give_labels, traits_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.summaries import SAMPLE_SIZE, Moments, Order, TransformState, Values
from betahat.formula.syntax import Call, Name, Node, name_node, quote
from betahat.formula.terms import Terms

Columns = dict[str, Column]


def learners_in(nodes: Sequence[Node]) -> list[Call]:
    """The calls that learn constants from the data."""
    found = (part for node in nodes for part in node.walk())
    return list(
        dict.fromkeys(part for part in found if isinstance(part, Call) and traits_of(part).learns)
    )


def _is_ready(nodes: Sequence[Node], state: TransformState) -> bool:
    return all(call.text in state.summaries for call in learners_in(nodes))


def _summarise(call: Call, evaluator: Evaluator, part: int) -> Moments | Order | None:
    columns = [child for child in call.children if child.column_names()]
    values = evaluator.numbers(columns[0]) if columns else np.empty(0)
    if not (values := values[np.isfinite(values)]).size:
        return None
    if (learns := traits_of(call).learns) != "moments":
        return Order.of(values, part, SAMPLE_SIZE if learns == "order" else 0)
    given = (
        evaluator.value(child)
        for child in call.children
        if traits_of(call).is_polynomial and not child.column_names()
    )
    degree = max((size for size in given if isinstance(size, float)), default=1)
    return Moments.of(Values(values), int(np.clip(degree, 1, MAX_BASIS)))


@dataclass(frozen=True, eq=False)
class _Witnesses:
    """A factor's labels, each with inputs that give it, from which the levels get their usual order."""

    labels: Any
    inputs: Columns

    def __add__(self, other: "_Witnesses") -> "_Witnesses":
        is_new = ~np.isin(other.labels, self.labels)
        inputs = {
            name: concatenated([column, other.inputs[name].take(np.flatnonzero(is_new))])
            for name, column in self.inputs.items()
        }
        return _Witnesses(np.append(self.labels, other.labels[is_new]), inputs)


def _merged(earlier: dict[Any, Any], later: dict[Any, Any]) -> dict[Any, Any]:
    return earlier | {
        key: earlier[key] + statistic if key in earlier else statistic
        for key, statistic in later.items()
    }


@dataclass(frozen=True, eq=False)
class _FittingPass:
    terms: Terms
    roles: RoleNames
    keep_missing: bool
    state: TransformState
    outcomes: Accepted = NUMERIC
    label_names: frozenset[str] = frozenset()

    def _screened(self, table: Table, evaluator: Evaluator) -> tuple[dict[Node, Column], Any]:
        """What cannot be worked out yet is missing wherever its columns are."""

        def ready(nodes: Sequence[Node]) -> tuple[Node, ...]:
            known = (
                [node] if _is_ready([node], self.state) else map(name_node, node.column_names())
                for node in nodes
            )
            return tuple(part for parts in known for part in parts)

        first, *others = ready([self.terms.response, *self.terms.offsets])
        terms = replace(
            self.terms, response=first, offsets=tuple(others), variables=ready(self.terms.variables)
        )
        columns, keep, _ = screen(
            terms, roles_named(table, self.roles), evaluator, 1, self.keep_missing, self.label_names
        )
        return dict(zip(terms.nodes, columns, strict=True)), (
            np.ones(table.n_rows, bool) if keep is None else keep
        )

    def _has_levels(self, node: Node, column: Column) -> bool:
        return column.kind == "category" if node is self.terms.response else column.is_labelled

    def peek(
        self, table: Table, _: int
    ) -> tuple[Columns, set[Node], dict[str, str], list[str]] | None:
        """From the first part with a usable row: its columns, its factors, notes and likely periods."""
        columns, keep = self._screened(table, Evaluator(table, self.state, None))
        if not keep.any():
            return None
        if (response := columns.get(node := self.terms.response)) is not None:
            require_accepted(node, kind_of(node, response), response.levels, self.outcomes, table)
        empty = {
            name: table.in_use(name).take(np.empty(0, np.int64)) for name in self.terms.column_names
        }
        return (
            empty,
            {node for node, column in columns.items() if self._has_levels(node, column)},
            table.notes,
            likely_periods(table, trend_names(self.terms)),
        )

    def summarise(self, table: Table, part: int) -> dict[Any, Any]:
        evaluator, found = Evaluator(table, self.state, None), dict[Any, Any]()
        for call in learners_in(self.terms.nodes):
            if call.text not in self.state.summaries and _is_ready(call.children, self.state):
                found["summary", call.text] = _summarise(call, evaluator, part)
        columns, keep = self._screened(table, evaluator)
        for node in (self.terms.response, *self.terms.variables):
            if (column := columns.get(node)) is not None and self._has_levels(node, column):
                rows = np.full(len(column.levels) + 1, -1)  # the last takes the missing code
                rows[column.values[keep]] = np.flatnonzero(keep)
                labels = np.array(column.levels, str)[rows[:-1] >= 0]
                rows = rows[:-1][rows[:-1] >= 0]
                found["levels", node.text] = _Witnesses(
                    labels, {name: table.in_use(name).take(rows) for name in node.column_names()}
                )
            if self.keep_missing:
                sources = [column] if column is not None else map(table.raw, node.column_names())
                found["gaps", node.text] = sum(
                    int((source.missing() & keep).any()) for source in sources
                )
        return {key: value for key, value in found.items() if value is not None}


def _variable(
    node: Node,
    found: dict[Any, Any],
    empty: Table,
    state: TransformState,
    notes: dict[str, str],
    mixed_case: Any,
) -> Variable:
    evaluator = Evaluator(empty, state, None)
    if (witnesses := found.get(("levels", node.text))) is not None:
        table = Table.of_columns(witnesses.inputs, witnesses.labels.size)
        table.mixed_case, table.notes = mixed_case, notes
        for name in witnesses.inputs:
            table.settled(name)
        evaluator = Evaluator(table, state, slice(None))
    column = (
        evaluator.labels(node)
        if witnesses is not None and isinstance(node, Name)
        else evaluator.column(node)
    )
    return replace(
        learn_variable(node, column if witnesses is None else column.categorical(), None, False)[0],
        allows_missing=bool(found.get(("gaps", node.text))),
    )


def _doubts_about_periods(source: Source, suspects: list[str]) -> list[str]:
    doubts = []
    for name, distinct in distinct_periods(source, suspects).items():
        if doubt := doubt_about_periods(distinct, quote(name)):
            warn(doubt)
            doubts.append(doubt)
    return doubts


def learn_blueprint(
    source: Source,
    columns: Sequence[str],
    terms: Terms,
    roles: RoleNames,
    keep_missing: bool,
    outcomes: Accepted,
) -> tuple[Blueprint, tuple[str, ...]]:
    """The blueprint, and notes on it. Plain numbers need no pass, and all else one for each nesting."""
    state = TransformState()
    labelled = {terms.response.text} if wants_labels(terms.response, outcomes) else set()
    fitting_pass = _FittingPass(terms, roles, keep_missing, state, outcomes, frozenset(labelled))
    if (peeked := source.first(columns, fitting_pass.peek)) is None:
        raise TooFewRowsError(
            "No row is left to fit: there are none, or each lacks a value. Leave out any column"
            " that is mostly missing."
        )
    no_rows, factors, notes, suspects = peeked
    labelled |= {node.text for node in factors if isinstance(node, Name)}
    fitting_pass = replace(fitting_pass, label_names=frozenset(labelled))
    may_be_factors = [node for node in terms.variables if any(map(may_give_labels, node.walk()))]
    found, needs_levels = dict[Any, Any](), bool(factors or may_be_factors or keep_missing)
    while needs_levels or not _is_ready(terms.nodes, state):
        due = [
            call
            for call in learners_in(terms.nodes)
            if call.text not in state.summaries and _is_ready(call.children, state)
        ]
        needs_levels = not _is_ready(may_be_factors, state)
        found = source.reduce(columns, fitting_pass.summarise, _merged) or {}
        state.summaries |= {call.text: found.get(("summary", call.text)) for call in due}
    empty = Table.of_columns(no_rows, 0)
    evaluator = Evaluator(empty, state, None)
    response = response_column(evaluator, terms.response)
    if terms.response in factors:
        classes = _variable(terms.response, found, empty, state, notes, source.mixed_case).levels
        outcome = labelled_outcome(evaluator, terms.response, classes)
    else:
        outcome = learn_outcome(evaluator, terms.response, response, None)
    for node in terms.offsets:
        evaluator.column(node)
    variables = tuple(
        _variable(node, found, empty, state, notes, source.mixed_case) for node in terms.variables
    )
    sampled = (
        f"{call} takes its quantiles from a seeded sample of {SAMPLE_SIZE:,} rows."
        for call, summary in state.summaries.items()
        if isinstance(summary, Order) and summary.is_sampled
    )
    return blueprint_of(terms, outcome, variables, Evaluator(empty, dict(state), None), None), (
        *notes.values(),
        *sampled,
        *_doubts_about_periods(source, suspects),
    )
