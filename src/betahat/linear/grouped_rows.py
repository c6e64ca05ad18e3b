"""Rows under the fits of their own groups, in the order of their table."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError, name_rows
from betahat.core.ranks import padded_groups
from betahat.core.rows import RowsWithin, naming_rows
from betahat.core.threads import spans
from betahat.core.warning import collected_warnings, warn
from betahat.data.calendar.finding import time_column
from betahat.data.column import Column
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.design import Design
from betahat.design.encoding import Encoded, block_rows
from betahat.design.roles import RoleNames
from betahat.formula.evaluate import Evaluator, TableOfInputs
from betahat.formula.syntax import Node, reads_time
from betahat.formula.terms import check_columns
from betahat.formula.time_functions import LazyTimeline, has_lags, inputs_of
from betahat.model.new_rows import NewRows


def group_table(table: Table, columns: dict[str, Column], rows: IntArray) -> Table:
    """Some rows of `columns`, which belong to `table`."""
    part = TableOfInputs.of_columns(
        {name: own.take(rows) for name, own in columns.items()}, rows.size
    )
    part.mixed_case, part.row_names = "keep", RowsWithin(table.row_names, rows)
    return part


def members_of(codes: IntArray, is_wanted: BoolArray) -> Iterator[IntArray]:
    """The rows of each wanted group."""
    rows = np.flatnonzero(is_wanted[codes])
    for positions in padded_groups(codes[rows]) if rows.size else ():
        yield from (rows[members[members >= 0]] for members in positions)


def evaluator_of_all(
    table: Table,
    nodes: Sequence[Node],
    time: Column | None,
    unit: Column,
    learned: dict[str, FloatArray] | None = None,
) -> Evaluator:
    """For the calls that take in the rows of every group. `learned` is for new rows."""
    names = dict.fromkeys(name for node in nodes for name in node.measured_names() if name in table)
    timeline = None if time is None else LazyTimeline(table, list(names), time, unit)
    if learned is None:
        return Evaluator(table, {}, slice(None), timeline)
    return Evaluator(table, learned, None, timeline)


def shared_inputs(
    evaluator: Evaluator, nodes: Sequence[Node], is_by_time: bool
) -> dict[str, Column]:
    """By their text, the values of calls that need other groups' rows.

    Those are cross-sections, as in rank(x, by = date); and lags, if each group has only one time.
    """
    found = {}
    for name, call in (pair for node in nodes for pair in inputs_of(node).items()):
        if evaluator.is_cross_section(call) or (
            is_by_time and (has_lags(call) or reads_time(call))
        ):
            found[name] = column = evaluator.column(call)
            with naming_rows(evaluator.table.row_names):
                evaluator.require_defined(call, column)
        else:
            found |= shared_inputs(evaluator, call.children, is_by_time)
    return found


def _products(
    encoded: Encoded, rows: IntArray, estimates: FloatArray, codes: IntArray
) -> FloatArray:
    """Each of `rows` times its group's row of `estimates`, plus any offset."""
    width, products = encoded.blueprint.width, np.empty(rows.size)
    for span in spans(rows.size, block_rows(width)):
        block = np.empty((width, span.stop - span.start))
        encoded.fill(rows[span], block, np.zeros(width))
        products[span] = np.vecdot(block.T, estimates[codes[rows[span]]])
    return products if encoded.offset is None else products + encoded.offset[rows]


class Together(NamedTuple):
    """The groups that were solved on one design; the others' rows of `estimates` are NaN."""

    design: Design
    estimates: FloatArray


@dataclass(frozen=True, eq=False)
class GroupRows:
    """`codes` give each training row's group; those without one come after all of `keys`."""

    table: Table
    predictors: tuple[Node, ...]
    roles: RoleNames
    keys: dict[str, Column]
    codes: IntArray
    together: Together | None
    models: dict[int, Any]  # those fitted alone, by group
    learned: dict[str, FloatArray]  # for the shared inputs

    @property
    def count(self) -> int:
        return len(next(iter(self.keys.values())).values)

    def _alone(self, codes: IntArray) -> Iterator[tuple[Any, IntArray]]:
        has_model = np.isin(np.arange(self.count + 1), list(self.models))
        return ((self.models[codes[rows[0]]], rows) for rows in members_of(codes, has_model))

    def training(self, wants_residuals: bool) -> FloatArray:
        """The fitted values or the residuals; NaN in the rows that no fit used."""
        self.table.warn_if_unordered()
        values = np.full(self.codes.size, np.nan)
        if self.together is not None:
            design, estimates = self.together
            design.require_unchanged(design.sample)
            rows = design.selection.positions
            fitted = _products(design.encoded, rows, estimates, self.codes)
            values[rows] = design.response[rows] - fitted if wants_residuals else fitted
        for model, rows in self._alone(self.codes):
            values[rows[model.rows]] = model.residuals if wants_residuals else model.fitted
        return values

    def _codes_in(self, table: Table) -> IntArray:
        """Matched by their labels, so that 4 finds 4.0."""
        known, given = np.zeros(self.count, np.int64), np.zeros(table.n_rows, np.int64)
        is_lacking, is_new = np.zeros((2, table.n_rows), bool)
        for name, key in self.keys.items():
            if name not in table:
                raise DataError(f"The fits are by {name!r}, which the new data lacks. Add it.")
            labels, column = key.categorical(), table.settled(name).categorical()
            places = column.recoded(labels.levels)
            is_lacking |= column.missing()
            distinct, known = np.unique(
                known * len(labels.levels) + labels.values, return_inverse=True
            )
            joint = given * len(labels.levels) + places
            given = np.searchsorted(distinct, joint).clip(max=distinct.size - 1)
            is_new |= (places < 0) | (distinct[given] != joint)
        if (unseen := np.flatnonzero(is_new & ~is_lacking)).size:
            raise DataError(
                f"No fit was made for the {' and '.join(self.keys)} of"
                f" {name_rows(unseen, table.row_names)}. Remove those rows, or refit on data that"
                " includes their groups."
            )
        return np.where(is_lacking, self.count, np.argsort(known)[given])

    def _inputs_in(self, table: Table, codes: IntArray) -> dict[str, Column]:
        sources = {name: node for one in self.predictors for name, node in inputs_of(one).items()}
        for name, node in sources.items():
            if name not in table:
                check_columns(node, table.names)
        names = [name for node in self.predictors for name in node.column_names()]
        roles = self.roles
        columns = {
            name: table.settled(name)
            for name in (*names, *sources, roles.time, roles.unit)
            if name and name in table
        }
        time = time_column(table, roles.time) if roles.time in columns else None
        unit = columns.get(roles.unit) or Column(codes)
        evaluator = evaluator_of_all(table, self.predictors, time, unit, dict(self.learned))
        return columns | shared_inputs(evaluator, self.predictors, roles.time in self.keys)

    def predict(self, data: Data) -> FloatArray:
        table = as_table(data)
        table.warn_if_unordered()
        codes = self._codes_in(table)
        part_of = functools.partial(group_table, table, self._inputs_in(table, codes))
        predictions, has_fit = np.full(table.n_rows, np.nan), np.zeros(table.n_rows, bool)
        with collected_warnings() as messages:
            if self.together is not None:
                design, estimates = self.together
                has_fit = ~np.isnan(estimates.sum(axis=1))[codes]
                if (rows := np.flatnonzero(has_fit)).size:
                    new = NewRows.of(design.blueprint, part_of(rows))
                    with naming_rows(new.table.row_names):
                        new.warn_of_gaps()
                    usable = np.arange(rows.size)[new.rows]
                    predictions[rows[usable]] = _products(
                        new.encoded, usable, estimates, codes[rows]
                    )
            for model, rows in self._alone(codes):
                predictions[rows], has_fit[rows] = model.predict(part_of(rows)), True
        for message in messages[:1]:  # the other groups' are mostly like it
            warn(message)
        if not has_fit.all():
            where = name_rows(np.flatnonzero(~has_fit), table.row_names)
            warn(f"The prediction is NaN in {where}, whose group is missing or has no fit.")
        return predictions
