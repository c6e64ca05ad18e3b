"""A formula's columns on one table, and the rows that have all that a fit needs."""

from collections.abc import Callable, Iterator, Sequence, Set
from typing import TypeVar

import numpy as np

from betahat.core.arrays import BoolArray
from betahat.core.rows import BY_POSITION, naming_rows
from betahat.core.threads import map_ordered
from betahat.data.checksums import scan
from betahat.data.column import Column
from betahat.data.ids import require_unrounded
from betahat.data.margins import check_margin
from betahat.data.table import Table
from betahat.design.response import counts_successes, response_column
from betahat.design.roles import Roles
from betahat.design.selection import SampleSummary, usable_rows
from betahat.formula.catalog import traits_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.syntax import Name, Node
from betahat.formula.terms import Terms

T = TypeVar("T")


def each_variable(
    work: Callable[[Node], T], nodes: Sequence[Node], table: Table, n_jobs: int | None
) -> list[T]:
    """In threads if the table is long, and several of the nodes are more than a column."""
    is_worth_it = table.n_rows >= 100_000 and sum(not isinstance(node, Name) for node in nodes) > 1
    return list(map_ordered(work, nodes, n_jobs) if is_worth_it else map(work, nodes))


def _is_whole_frame(table: Table) -> bool:
    """Not some of its rows, nor a file whose reader has looked for totals."""
    return table.index is not None if table.frames == "pandas" else table.row_names is BY_POSITION


def _ids(terms: Terms, roles: Roles, table: Table) -> Iterator[tuple[str, Column]]:
    """The columns whose values only tell rows apart."""
    yield from zip(roles.names.cluster, roles.cluster, strict=True)
    if roles.unit is not None:
        yield roles.names.unit, roles.unit
    for node in terms.variables:
        if traits_of(node).makes_factor:
            named = (child.name for child in node.children if isinstance(child, Name))
            yield from ((name, table.raw(name)) for name in named)


def screen(
    terms: Terms,
    roles: Roles,
    evaluator: Evaluator,
    n_jobs: int | None,
    keep_missing: bool,
    factors: Set[str] = frozenset(),
) -> tuple[list[Column], BoolArray | None, SampleSummary]:
    """A column for each node, the rows to keep (None for all), and their record.

    The nodes in `factors` are taken as labels, whatever their text looks like.
    """
    with naming_rows(evaluator.table.row_names):
        return _screen(terms, roles, evaluator, n_jobs, keep_missing, factors)


def _screen(
    terms: Terms,
    roles: Roles,
    evaluator: Evaluator,
    n_jobs: int | None,
    keep_missing: bool,
    factors: Set[str],
) -> tuple[list[Column], BoolArray | None, SampleSummary]:
    table, names = evaluator.table, terms.column_names
    table.preload(names)
    if evaluator.training is not None and _is_whole_frame(table):
        check_margin(table, names)
    for name, ids in _ids(terms, roles, table):
        require_unrounded(ids, name)
    checksums, complete = scan([table.raw(name) for name in names], n_jobs)
    sound = {name for name, is_complete in zip(names, complete, strict=True) if is_complete}

    def evaluate(node: Node) -> Column:
        if node is terms.response:
            return response_column(evaluator, node, node.text in factors)
        return evaluator.labels(node) if node.text in factors else evaluator.column(node)

    columns = each_variable(evaluate, terms.nodes, table, 1 if terms.is_over_time else n_jobs)
    suspects = [
        pair
        for pair in zip(terms.nodes, columns, strict=True)
        if getattr(pair[0], "name", None) not in sound
    ]

    needed, gaps = terms.nodes[: 1 + len(terms.offsets)], dict[str, BoolArray]()
    for node, column in suspects:
        if not keep_missing or node in needed:
            for name, gap in evaluator.gaps(node, column).items():
                gaps[name] = gap | gaps.get(name, False)
    gaps |= {name: column.missing() for name, column in roles.named_columns()}
    keep, missing, n_zero = usable_rows(table.n_rows, gaps, roles)
    for node, column in suspects:
        evaluator.require_defined(node, column, keep)
    if counts_successes(terms.response):  # a row without a trial has no weight
        considered = np.ones(table.n_rows, bool) if keep is None else keep
        is_untried = considered & ~columns[0].values.any(axis=0)
        keep, n_zero = considered & ~is_untried, n_zero + int(is_untried.sum())

    n_used = table.n_rows if keep is None else int(keep.sum())
    notes = tuple(note for name, note in table.notes.items() if name in names)
    weights_sum = 0.0 if roles.weights is None else scan([roles.weights], n_jobs)[0][0]
    total_frequency = 0
    if roles.frequency_weights is not None:
        weights_sum += scan([roles.frequency_weights], n_jobs)[0][0]
        total_frequency = int(
            roles.frequency_weights.values.sum(where=True if keep is None else keep)
        )
    checksum_of = dict(zip(names, checksums, strict=True))
    return (
        columns,
        keep,
        SampleSummary(
            table.n_rows,
            n_used,
            missing,
            n_zero,
            roles.names,
            checksum_of,
            weights_sum,
            notes,
            total_frequency=total_frequency,
        ),
    )
