"""A blueprint's variables evaluated on a table, from which any rows can be turned into columns."""

import functools
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError, abbreviate, name_rows, nearest, suggest
from betahat.core.threads import jobs_for, map_ordered, spans
from betahat.data.calendar.dates import local_day_counts
from betahat.data.calendar.timeline import Timeline
from betahat.data.column import MISSING_CODE, Column
from betahat.data.read_advice import with_option
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint, Term, Variable
from betahat.formula.evaluate import Evaluator
from betahat.formula.functions import numeric
from betahat.formula.grammar import parse
from betahat.formula.syntax import Name, Node
from betahat.formula.time_functions import inputs_of, new_timeline

UNSEEN_CODE = -2
RowIndex = slice | IntArray


def block_rows(width: int) -> int:
    """Rows in a block of about 3 MB, which stays in cache. It must not depend on the threads."""
    return min(max(400_000 // (width + 1), 1024), 32768)


def part_of(rows: RowIndex, span: slice) -> RowIndex:
    """Some of `rows`; a slice of rows always starts at 0."""
    return span if isinstance(rows, slice) else rows[span]


@dataclass(frozen=True, eq=False)
class Encoded:
    """Values for every row of a table: numbers, a basis's rows, or positions among the levels.

    Those of s(x) are x.
    """

    blueprint: Blueprint
    values: tuple[Array, ...]
    offset: FloatArray | None

    def fill(self, rows: RowIndex, out: FloatArray, shift: FloatArray) -> None:
        """Write the design columns less `shift` into `out`, one column to each of its rows."""
        variables = self.blueprint.variables
        if self.blueprint.intercept:
            out[0] = 1.0
        for term in self.blueprint.terms:
            first = term.variables[0]
            start = term.columns.start
            stop = term.columns.stop
            if len(term.variables) == 1 and not variables[first].levels:
                np.subtract(self.values[first][rows], shift[start], out=out[start])
            else:
                np.subtract(self.product(term, rows), shift[start:stop, None], out=out[start:stop])

    def map_rows(
        self,
        work: Callable[[FloatArray], FloatArray],
        rows: RowIndex,
        count: int,
        shift: FloatArray,
        n_jobs: int | None,
    ) -> FloatArray:
        """`work` on blocks of shifted design columns; its results are joined on their last axis."""
        width = self.blueprint.width

        def on_span(span: slice) -> FloatArray:
            block = np.empty((width, span.stop - span.start))
            self.fill(part_of(rows, span), block, shift)
            return work(block)

        parts = spans(count, block_rows(width)) or [slice(0, 0)]
        return np.concatenate(
            list(map_ordered(on_span, parts, jobs_for(count * width, n_jobs))), axis=-1
        )

    def product(self, term: Term, rows: RowIndex) -> Array:
        """One term's columns."""
        parts = map(self._part, term.variables, term.first_levels, [rows] * len(term.variables))
        product = next(parts)
        for part in parts:
            part, product = (np.asarray(each, np.float64) for each in (part, product))
            product = (part[:, None] * product).reshape(len(part) * len(product), product.shape[1])
        return product

    def _part(self, index: int, first_level: int, rows: RowIndex) -> Array:
        variable, values = self.blueprint.variables[index], self.values[index][..., rows]
        if index in self.blueprint.splines:
            return self.blueprint.splines[index](values)
        if variable.kind != "factor":
            return np.atleast_2d(values).astype(np.float64, copy=False)
        dummies: Array = (
            values == np.arange(first_level, len(variable.levels), dtype=values.dtype)[:, None]
        )
        # Only held-out rows have unseen levels, and they get the average one.
        if (unseen := values == UNSEEN_CODE).any():
            return np.where(unseen, 1 / len(variable.levels), dummies)
        return dummies


def offset_of(nodes: Sequence[Node], columns: Sequence[Column]) -> FloatArray | None:
    parts = [numeric(column, node.text) for node, column in zip(nodes, columns, strict=True)]
    return np.array(parts).sum(axis=0) if parts else None


def evaluator_for(blueprint: Blueprint, table: Table) -> Evaluator:
    """For new rows, with all that the model learned."""

    @functools.cache
    def timeline() -> Timeline:
        nodes = (parse(blueprint.response), *blueprint.inputs.values())
        names = (name for node in nodes for name in node.measured_names())
        return new_timeline(blueprint.clock, table, names)

    return Evaluator(table, blueprint.learned, None, timeline, blueprint.clock)


def encode_new(
    blueprint: Blueprint,
    table: Table,
    earlier: Encoded | None = None,
    changed: Set[str] = frozenset(),
    keeps_missing: bool = False,
) -> tuple[Encoded, BoolArray]:
    """New rows as the model sees them, and which of them lack a value that it needs.

    `earlier` is the encoding of a table that differs only in the `changed` inputs.
    `keeps_missing` is for a model that can predict without any of its predictors.
    """
    if earlier is None:
        _require_columns(blueprint, table)
    evaluator, unusable = evaluator_for(blueprint, table), np.zeros(table.n_rows, bool)
    nodes = tuple(map(parse, blueprint.offsets))
    offsets = [evaluator.column(node) for node in nodes]
    for node, column in zip(nodes, offsets, strict=True):
        unusable |= evaluator.checked(node, column)
    values: list[Array] = []
    for variable, node in zip(blueprint.variables, blueprint.variable_nodes, strict=True):
        if earlier is not None and changed.isdisjoint(inputs_of(node)):
            values.append(earlier.values[len(values)])
            continue
        column = evaluator.labels(node) if variable.kind == "factor" else evaluator.column(node)
        _require_distinct_ids(variable, node, column, table)
        if not _is_complete(column):
            gaps = evaluator.checked(node, column)
            if not (keeps_missing or variable.allows_missing):
                unusable |= gaps
        values.append(as_variable(variable, node, column))
    return Encoded(blueprint, tuple(values), offset_of(nodes, offsets)), unusable


def _require_distinct_ids(variable: Variable, node: Node, column: Column, table: Table) -> None:
    """A file that has the id 1.10 but not 1.1 is read as numbers, which would match the wrong level."""
    sources = node.column_names() if variable.kind == "factor" else ()
    if len(sources) == 1 and sources[0] in table and table.raw(sources[0]).values.dtype.kind == "f":
        padded = {
            level.rstrip("0"): level
            for level in variable.levels
            if level.endswith("0") and "." in level
        }
        for label in padded.keys() & column.levels:
            raise DataError(
                f"Column {sources[0]!r} holds the number {label}, which may be the level {label!r}"
                f" or {padded[label]!r}. Keep it as text, with {with_option('text', sources[0])}."
            )


def _is_complete(column: Column) -> bool:
    if column.is_labelled:
        return bool(column.values.min(initial=0) >= 0)
    return bool(np.isfinite(column.values).all())


def _require_columns(blueprint: Blueprint, table: Table) -> None:
    unsupplied = (
        node
        for name, node in blueprint.inputs.items()
        if isinstance(node, Name) or name not in table
    )
    needed = dict.fromkeys(name for node in unsupplied for name in node.column_names())
    table.preload(list(needed))
    for name in needed:
        if name not in table:
            others = [other for other in table.names if other not in needed]
            hint = "Add it." if nearest(name, others) is None else suggest(name, others)
            raise DataError(
                f"The model needs the column {name!r}, which the new data lacks. {hint}"
            )
        was_date = name in blueprint.date_columns
        if was_date or table.raw(name).kind == "date":
            column = table.column(name)
            if (column.kind == "date") != was_date and not column.missing().all():
                raise DataError(
                    f"Column {name!r} must {'' if was_date else 'not '}hold dates, to match the "
                    "data that the model was fitted on. Convert it."
                )


def as_variable(
    variable: Variable, node: Node, column: Column, keep: BoolArray | None = None
) -> Array:
    """A column as the variable's values. Rows outside `keep` may have any level."""
    if variable.kind == "factor":
        codes = column.values
        if column.levels != variable.levels:
            lookup = [
                *(variable.codes.get(level, UNSEEN_CODE) for level in column.levels),
                MISSING_CODE,
            ]
            codes = np.array(lookup, np.int32)[codes]
        if (unseen := np.flatnonzero((codes == UNSEEN_CODE) & (keep is None or keep))).size:
            code = column.values[unseen[0]]
            raise DataError(
                f"{variable.name!r} is {column.levels[code]!r} in "
                f"{name_rows(np.flatnonzero(column.values == code))}, a level that the model was "
                f"not fitted on (it knows {abbreviate(variable.levels)}). Correct or remove "
                "those rows, or refit on data that includes the level."
            )
        return codes.astype(np.int32, copy=False)
    if column.kind == "category" and (column.values >= 0).any():
        name = node.name if isinstance(node, Name) else node.text
        raise DataError(
            f"Column {name!r} held numbers when the model was fitted, but now has labels such "
            f"as {column.levels[0]!r}. Convert it to numbers."
        )
    if variable.counts_local_days and column.zone:
        return local_day_counts(column)
    return column.values if column.kind in ("number", "basis") else column.numbers()
