"""What every fitted regression model shares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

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
from betahat.formula.encoding import Encoded, Rows, encode_new, evaluator_for
from betahat.formula.grammar import parse
from betahat.formula.roles import GIVEN, Vector, read_roles
from betahat.formula.selection import Sample
from betahat.formula.terms import Terms

if TYPE_CHECKING:
    from betahat.explain.dependence import PartialDependence
    from betahat.explain.importance import Importance


@dataclass(frozen=True)
class FitStats:
    """In-sample fit. With weights, sums of squares are weighted."""

    nobs: int
    rmse: float
    r2: float


def fit_stats(design: Design, errors: FloatArray) -> FitStats:
    """Over the rows whose error is not NaN."""
    scored = ~np.isnan(errors)
    if not scored.any():
        return FitStats(0, np.nan, np.nan)
    weights, outcome = design.relative_weights()[scored], design.outcome()[scored]
    mse = float(np.average(np.square(errors[scored]), weights=weights))
    variance = float(
        np.average(np.square(outcome - np.average(outcome, weights=weights)), weights=weights)
    )
    return FitStats(int(scored.sum()), mse**0.5, 1 - mse / variance if variance else np.nan)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Plottable, ABC):
    """A frozen value. Beside it, `design` refers to the training rows, until the model is saved."""

    blueprint: Blueprint
    sample: Sample
    design: Design | None = field(default=None, metadata=NOT_SAVED)

    kind: ClassVar[str]
    keeps_missing: ClassVar[bool] = False

    @abstractmethod
    def predict_encoded(self, encoded: Encoded, rows: Rows, count: int) -> FloatArray:
        """Predictions, without any offset, for `count` rows that have every needed value."""

    @abstractmethod
    def refit(self, design: Design) -> "Model":
        """A model of other rows, with the caller's options and all else chosen afresh."""

    def predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        """Predictions for validation, which needs a number for every row."""
        return self.predict_encoded(encoded, rows, rows.size)

    def out_of_bag_errors(self, design: Design) -> FloatArray | None:
        """Prediction less outcome for each training row, if the fit got them for free."""
        return None

    def out_of_bag_losses(self, design: Design, groups: list[list[int]]) -> FloatArray | None:
        """Rises in error from shuffling each group of variables, if no refit is needed for them."""
        return None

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

    @strict_options
    def importance(
        self, data: Data = None, *, method: str = "permutation", random_state: int = 0
    ) -> "Importance":
        """How much the mean squared error rises, out of sample, when each predictor is shuffled.

        `data` is a test set; without one, the rows are those left out of bag or of a refit.
        For trees, method="error_reduction" gives each predictor's share of the training gain.
        """
        return upward.importance(self, data, method, random_state)

    @strict_options
    def partial_dependence(
        self, column: str, data: Data = None, *, values: Any = None
    ) -> "PartialDependence":
        """The mean prediction as `column` is set to each of `values`, over the training rows or `data`."""
        return upward.partial_dependence(self, column, data, values)

    @property
    def rows(self) -> IntArray:
        """The positions in the data of the rows used; `fitted` and `residuals` follow them."""
        return np.sort(self.training_design().selection.positions)

    @property
    def fitted(self) -> FloatArray:
        design = self.training_design()
        fitted = self.predict_held_out(design.encoded, design.selection.positions)
        if design.encoded.offset is not None:
            fitted += design.selection.take(design.encoded.offset)
        return design.selection.in_input_order(fitted)

    @property
    def residuals(self) -> FloatArray:
        """Outcome less fitted value, not weighted."""
        design = self.training_design()
        return design.selection.in_input_order(self.residuals_of(design))

    def labelled_rows(self, data: Data) -> tuple[Encoded, IntArray, FloatArray]:
        """Of a test set, the rows that can be predicted and have an outcome, and that outcome."""
        new, node = NewRows.of(self.blueprint, data), parse(self.blueprint.response)
        evaluator, usable = (
            evaluator_for(self.blueprint, new.table),
            np.zeros(new.table.n_rows, bool),
        )
        usable[new.rows] = True
        usable &= ~evaluator.checked(node, evaluator.column(node))
        if not usable.any():
            raise DataError(
                "No row of the data has both an outcome and the predictors. Pass rows that do."
            )
        outcome = evaluator.numbers(node) - (
            0 if new.encoded.offset is None else new.encoded.offset
        )
        return new.encoded, np.flatnonzero(usable), outcome[usable]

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


@dataclass(eq=False)
class Deferred:
    """Work that a plain fit does not need. It is done when first asked for, and saved."""

    stats: FitStats | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlexibleModel(Model):
    """A model that is judged by its predictions, having no sampling theory of its own."""

    deferred: Deferred = field(default_factory=Deferred)

    @property
    def stats(self) -> FitStats:
        """nobs, rmse and r2 on the training rows, which flatter a flexible model."""
        if self.deferred.stats is None:
            design = self.training_design()
            self.deferred.stats = fit_stats(design, self.residuals_of(design))
        return self.deferred.stats

    def complete(self) -> None:
        """Do the deferred work, while the rows are still at hand."""
        self.deferred.stats = self.stats

    @strict_options
    def save(self, path: FilePath) -> None:
        self.complete()
        super().save(path)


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
