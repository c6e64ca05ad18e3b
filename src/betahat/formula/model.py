"""What every fitted regression model shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from betahat.core import upward
from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.files import FilePath
from betahat.core.options import strict_options
from betahat.core.results import NOT_SAVED, Plottable
from betahat.data.frames import FrameKind
from betahat.data.table import Data, Table, as_table
from betahat.formula.blueprint import Blueprint
from betahat.formula.design import Design, assemble
from betahat.formula.encoding import Encoded, Rows, encode_new
from betahat.formula.grammar import parse
from betahat.formula.roles import GIVEN, Vector, read_roles
from betahat.formula.selection import Sample
from betahat.formula.terms import Terms


@dataclass(frozen=True)
class FitStats:
    """In-sample fit. With weights, sums of squares are weighted."""

    nobs: int
    rmse: float
    r2: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Plottable, ABC):
    """A frozen value. Beside it, `design` refers to the training rows, until the model is saved."""

    blueprint: Blueprint
    sample: Sample
    design: Design | None = field(default=None, metadata=NOT_SAVED)

    keeps_missing = False

    @abstractmethod
    def predict_encoded(self, encoded: Encoded, rows: Rows, count: int) -> FloatArray:
        """Predictions, without any offset, for `count` rows that have every needed value."""

    @abstractmethod
    def validate(self) -> None:
        """Raise ValueError if the parts do not fit together, as they might not after loading."""

    @property
    def formula(self) -> str:
        return self.blueprint.formula

    @property
    def frames(self) -> FrameKind:
        return "polars" if self.design is None else self.design.table.frames

    @property
    def n_jobs(self) -> int | None:
        return None if self.design is None else self.design.n_jobs

    @strict_options
    def predict(self, data: Data) -> FloatArray:
        """One prediction for each row, on the scale of the formula's left side.

        Columns are matched by name. A row that lacks a needed value gives NaN.
        """
        new = NewRows.of(self.blueprint, data)
        return new.spread(self.predict_encoded(new.encoded, new.rows, new.count), with_offset=True)

    @property
    def rows(self) -> IntArray:
        """The positions in the data of the rows used; `fitted` and `residuals` follow them."""
        return np.sort(self.training_design().selection.positions)

    @property
    def fitted(self) -> FloatArray:
        design = self.training_design()
        fitted = design.selection.take(design.response) - self.residuals_of(design)
        return design.selection.in_input_order(fitted)

    @property
    def residuals(self) -> FloatArray:
        """Outcome less fitted value, not weighted."""
        design = self.training_design()
        return design.selection.in_input_order(self.residuals_of(design))

    def residuals_of(self, design: Design) -> FloatArray:
        """Residuals in fitting order."""
        rows = design.selection.rows(slice(0, design.n_rows))
        return design.outcome() - self.predict_encoded(design.encoded, rows, design.n_rows)

    def training_design(self, data: Data = None) -> Design:
        """The training rows, once it is certain that they are still the same."""
        design = self.design if data is None else self.with_data(data).design
        if design is None:
            raise DataError(
                "This needs the rows that the model was fitted on, and a saved model holds none. "
                "Pass them as data=, or call model.with_data(data) first."
            )
        if data is None:
            design.require_unchanged(self.sample)
        return design

    @strict_options
    def with_data(
        self,
        data: Data,
        *,
        weights: Vector = None,
        cluster: Vector = None,
        time: Vector = None,
        unit: Vector = None,
    ) -> Self:
        """The model with its training rows attached again, as after `load`.

        The options are needed only where the fit was given arrays instead of column names.
        """
        table = as_table(data)
        if table.n_rows != self.sample.n_input:
            raise DataError(
                f"The model was fitted on a table of {self.sample.n_input:,} rows, and this one "
                f"has {table.n_rows:,}. Pass the original table; for new rows, use predict()."
            )
        vectors = {"weights": weights, "cluster": cluster, "time": time, "unit": unit}
        for role, vector in vectors.items():
            saved = getattr(self.sample.roles, role)
            if vector is None and GIVEN in (saved if role == "cluster" else [saved]):
                raise DataError(
                    f"The fit was given {role} as an array. Call with_data(data, {role}=...)."
                )
            vectors[role] = (saved or None) if vector is None else vector
        roles = read_roles(table, **vectors)
        design = assemble(self._terms(), table, roles, self.n_jobs, self.keeps_missing)
        design.require_unchanged(self.sample)
        design.require_same_weights(self.sample)
        return replace(self, design=design)

    def _terms(self) -> Terms:
        plan = self.blueprint
        offsets = tuple(map(parse, plan.offsets))
        return Terms(
            plan.formula,
            parse(plan.response),
            offsets,
            plan.intercept,
            plan.variable_nodes,
            plan.products,
        )

    @strict_options
    def save(self, path: FilePath) -> None:
        """Write the model, without its training rows, to a file that `betahat.load` opens."""
        upward.save(self, path)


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
