"""The rows that a model was fitted on: reaching them, and attaching them again after `load`."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from betahat.core.arrays import IntArray
from betahat.core.errors import DataError
from betahat.core.options import strict_options
from betahat.data.inputs import as_table
from betahat.data.sources.opening import source_of
from betahat.data.table import Data, Table
from betahat.design.assembly import assemble
from betahat.design.design import Design
from betahat.design.roles import GIVEN, Roles, Vector, read_roles
from betahat.design.rows import Rows
from betahat.design.streaming.stream import Stream
from betahat.design.verifying import require_same_weights
from betahat.formula.grammar import parse
from betahat.formula.terms import Terms
from betahat.model.fit import Fit


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowFit(Fit):
    """A fit whose methods may go back to its rows, and so can be given them again."""

    _keeps_missing: ClassVar[bool] = False

    @property
    def n_jobs(self) -> int | None:
        """The `n_jobs` of the fit; None stands for all cores."""
        return None if self._rows is None else self._rows.n_jobs

    @property
    def rows(self) -> IntArray:
        """The positions in the data of the rows used; `fitted` and `residuals` follow them."""
        return np.sort(self._given_design().selection.positions)

    def _with_rows(self, rows: Rows) -> Self:
        """The same fit, referring to these rows."""
        return replace(self, _rows=rows)

    def _detached(self) -> Self:
        """Without its rows, to be sent to other processes."""
        return replace(self, _rows=None)

    def _training_design(self, data: Data = None) -> Design:
        """The training rows, all in memory."""
        return self._training_rows(data).collected("This needs a value for every row")

    def _training_rows(self, data: Data = None) -> Rows:
        """The training rows, each as often as any frequency weights say."""
        return self._given_rows(data).repeated()

    def _given_design(self) -> Design:
        return self._given_rows().collected("This needs a value for every row")

    def _given_rows(self, data: Data = None) -> Rows:
        """The rows that the fit was given, once it is certain that they are still the same."""
        rows = self._rows if data is None else self.with_data(data)._rows
        if rows is None:
            raise DataError(
                "This needs the rows that the model was fitted on, and a saved model holds none. "
                "Pass them as data=, or call model.with_data(data) first."
            )
        if data is None:
            rows.require_unchanged(self._sample)
        return rows

    @strict_options
    def with_data(
        self,
        data: Data,
        *,
        weights: Vector = None,
        frequency_weights: Vector = None,
        cluster: Vector = None,
        time: Vector = None,
        unit: Vector = None,
    ) -> Self:
        """The model with its training rows attached again, as after `load`.

        The options are needed only where the fit was given arrays instead of column names.
        """
        if not self._sample.checksums:  # it was fitted in parts
            return self._with_stream(data)
        table = as_table(data, [*self._sample.checksums, *filter(None, self._sample.roles.columns)])
        if table.n_rows != self._sample.n_input:
            raise DataError(
                f"The model was fitted on a table of {self._sample.n_input:,} rows, and this one "
                f"has {table.n_rows:,}. Pass the original table; for new rows, use predict()."
            )
        vectors = {
            "weights": weights,
            "frequency_weights": frequency_weights,
            "cluster": cluster,
            "time": time,
            "unit": unit,
        }
        for role, vector in vectors.items():
            saved = getattr(self._sample.roles, role)
            if vector is None and GIVEN in (saved if role == "cluster" else [saved]):
                raise DataError(
                    f"The fit was given {role} as an array. Call with_data(data, {role}=...)."
                )
            vectors[role] = (saved or None) if vector is None else vector
        roles = read_roles(table, **vectors, horizon=self._sample.roles.horizon or None)
        design = self._assemble_again(table, roles)
        design.require_unchanged(self._sample)
        require_same_weights(design.roles, design.sample, self._sample)
        return self._with_rows(design)

    def _with_stream(self, data: Data) -> Self:
        roles, source, stream = self._sample.roles, source_of(data), None
        if source is not None:
            stream = Stream(
                source,
                self._blueprint,
                self._formula_terms(),
                roles,
                self._sample.notes,
                self.n_jobs,
                self._keeps_missing,
            )
        if stream is None or not stream.has_rows_of(self._sample):
            raise DataError(
                "The model was fitted in parts, on other rows than these. Pass the same files or"
                " frame, divided in the same way, or fit the model again."
            )
        return self._with_rows(stream)

    def _formula_terms(self) -> Terms:
        """Its terms as they were when it was fitted, with any absorbed effects."""
        plan, offsets = self._blueprint, tuple(map(parse, self._blueprint.offsets))
        return Terms(
            plan.formula,
            parse(plan.response),
            offsets,
            plan.intercept,
            plan.variable_nodes,
            plan.products,
        )

    def _assemble_again(self, table: Table, roles: Roles) -> Design:
        """The design of this model's terms on a table."""
        outcome = self._blueprint.outcome
        design = assemble(
            self._formula_terms(), table, roles, self.n_jobs, self._keeps_missing, [outcome.kind]
        )
        return design.with_classes(outcome.classes) if outcome.kind == "number" else design
