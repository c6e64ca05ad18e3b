"""The rows of a table that a model is asked to predict."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.data.table import Data, Table, as_table
from betahat.formula.blueprint import Blueprint
from betahat.formula.encoding import Encoded, Rows, encode_new


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows of a new table that can be predicted, and the way back to all of its rows."""

    table: Table
    encoded: Encoded
    rows: Rows
    count: int

    @classmethod
    def of(cls, blueprint: Blueprint, data: Data) -> "NewRows":
        table = as_table(data)
        encoded, unusable = encode_new(blueprint, table)
        if not unusable.any():
            return cls(table, encoded, slice(0, table.n_rows), table.n_rows)
        rows = np.flatnonzero(~unusable)
        return cls(table, encoded, rows, rows.size)

    def spread(self, values: FloatArray, with_offset: bool = False) -> FloatArray:
        if self.count < self.table.n_rows:
            present, values = values, np.full((*values.shape[:-1], self.table.n_rows), np.nan)
            values[..., self.rows] = present
        if with_offset and self.encoded.offset is not None:
            return values + self.encoded.offset
        return values
