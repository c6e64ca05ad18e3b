"""The rows of a table that a model is asked to predict."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError, abbreviate, name_rows
from betahat.core.rows import naming_rows
from betahat.core.warning import warn
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.design.blueprint import Blueprint
from betahat.design.encoding import Encoded, RowIndex, encode_new, evaluator_for
from betahat.design.response import Response, response_column, response_of
from betahat.formula.grammar import parse
from betahat.formula.time_functions import has_lags, reach_of


def columns_read(blueprint: Blueprint) -> list[str]:
    """Those that a prediction needs."""
    names = [name for node in blueprint.inputs.values() for name in node.column_names()]
    if blueprint.clock is not None:
        names += filter(None, (blueprint.clock.time, blueprint.clock.unit))
    return names


def _without_history(blueprint: Blueprint, table: Table) -> dict[str, BoolArray]:
    """By term such as lag(x), the rows for which the table lacks the other periods' rows."""
    evaluator = evaluator_for(blueprint, table)
    lacking = {
        name: evaluator.lacking(node, counts_cells=False)
        for name, node in blueprint.inputs.items()
        if has_lags(node)
    }
    return {name: rows for name, rows in lacking.items() if rows.any()}


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows of a new table that can be predicted, and the way back to all of its rows."""

    table: Table
    encoded: Encoded
    rows: RowIndex
    count: int
    without_history: dict[str, BoolArray]

    @classmethod
    def of(cls, blueprint: Blueprint, data: Data, keeps_missing: bool = False) -> "NewRows":
        """`keeps_missing` is for a model that can predict a row that lacks a predictor."""
        table = as_table(data, columns_read(blueprint))
        with naming_rows(table.row_names):
            encoded, unusable = encode_new(blueprint, table, keeps_missing=keeps_missing)
        without_history = _without_history(blueprint, table)
        for name, lacking in without_history.items():
            if lacking.all():
                side = "later" if reach_of(blueprint.inputs[name]) > 0 else "earlier"
                raise DataError(
                    f"The model has lags, so the new data needs the {side} rows, and {name} finds"
                    f" them for no row. Add them, or a column named {name!r}."
                )
        if not unusable.any():
            return cls(table, encoded, slice(0, table.n_rows), table.n_rows, without_history)
        rows = np.flatnonzero(~unusable)
        return cls(table, encoded, rows, rows.size, without_history)

    def warn_of_gaps(self) -> None:
        """Say which predictions are NaN, or rest on less than the caller may think."""
        is_predicted = np.zeros(self.table.n_rows, bool)
        is_predicted[self.rows] = True
        if not is_predicted.all():
            warn(
                f"The prediction lacks {self._missing_inputs(~is_predicted)}, and is NaN, in"
                f" {self._named(~is_predicted)}. Fill in the values"
                + (", or add the earlier rows." if self.without_history else ".")
            )
        is_blind = is_predicted & np.any(list(self.without_history.values()), axis=0)
        if is_blind.any():
            warn(
                f"The prediction lacks the earlier rows for {abbreviate(list(self.without_history))}"
                f" in {self._named(is_blind)}, and treats that as a gap. Add them."
            )
        elif self.count > 1 and self._has_no_predictor():
            warn("The prediction lacks every predictor, in every row. Check the new data.")

    def _named(self, rows: BoolArray) -> str:
        return name_rows(np.flatnonzero(rows), self.table.row_names)

    def _has_no_predictor(self) -> bool:
        variables = self.encoded.blueprint.variables
        for variable, values in zip(variables, self.encoded.values, strict=True):
            for some in (values[..., :1], values):  # the first row nearly always settles it
                if not (some < 0 if variable.kind == "factor" else np.isnan(some)).all():
                    return False
        return bool(variables)

    def _missing_inputs(self, rows: BoolArray) -> str:
        blueprint = self.encoded.blueprint
        evaluator = evaluator_for(blueprint, self.table)
        inputs = blueprint.inputs.items()
        return abbreviate([name for name, node in inputs if evaluator.lacking(node)[rows].any()])

    def spread(self, values: FloatArray, with_offset: bool = False) -> FloatArray:
        if self.count < self.table.n_rows:
            present, values = values, np.full((*values.shape[:-1], self.table.n_rows), np.nan)
            values[..., self.rows] = present
        if with_offset and self.encoded.offset is not None:
            return values + self.encoded.offset
        return values


def rows_with_outcomes(
    blueprint: Blueprint, data: Data, keeps_missing: bool
) -> tuple[Encoded, IntArray, Response]:
    """Of a test set, the rows that can be predicted and have an outcome, and every row's outcome."""
    node = parse(blueprint.response)
    table = as_table(data, [*node.column_names(), *columns_read(blueprint)])
    new = NewRows.of(blueprint, table, keeps_missing)
    evaluator = evaluator_for(blueprint, new.table)
    column = response_column(evaluator, node, as_labels=blueprint.outcome.kind == "labels")
    usable = np.zeros(new.table.n_rows, bool)
    usable[new.rows] = True
    usable &= ~evaluator.checked(node, column)
    response = response_of(blueprint.outcome, node, column, usable)
    usable &= ~np.isnan(response.values)  # as where there was no trial
    if not usable.any():
        raise DataError(
            "No row of the data has both an outcome and the predictors. Pass rows that do."
        )
    return new.encoded, np.flatnonzero(usable), response
