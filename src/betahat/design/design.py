"""A formula and a table, settled once, handing out blocks of rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import EPSILON, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.rows import RowNames
from betahat.core.threads import jobs_for, map_ordered, spans
from betahat.data.checksums import same_checksum, scan
from betahat.data.column import Column
from betahat.data.frames import FrameKind
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint, Variable
from betahat.design.encoding import Encoded, block_rows, offset_of
from betahat.design.horizon import Timing, timing_of
from betahat.design.learning import learn_encoding
from betahat.design.roles import Groups, Roles
from betahat.design.selection import SampleSummary, Selection, select
from betahat.formula.evaluate import Evaluator
from betahat.formula.syntax import Node
from betahat.formula.terms import Terms

T = TypeVar("T")
Part = slice | IntArray
"""Some of a design's rows, by position in fitting order."""


class Place(NamedTuple):
    """Where one part of larger data lies: its number, and the rows and used rows before it."""

    index: int = 0  # type: ignore[assignment]
    first_row: int = 0
    first_used: int = 0


@dataclass(frozen=True, eq=False)
class Design:
    """It refers to the table's columns and copies none; only transformed values are its own."""

    table: Table
    terms: Terms
    roles: Roles
    sample: SampleSummary
    selection: Selection
    encoded: Encoded
    response: FloatArray  # for every row of the table
    evaluator: Evaluator
    n_jobs: int | None
    keeps_missing: bool
    is_training_fold: bool = False  # made by `restricted`
    place: Place = field(default_factory=Place)
    source_rows: IntArray | None = None  # for a sample of larger data, its rows' positions there

    @property
    def blueprint(self) -> Blueprint:
        return self.encoded.blueprint

    @property
    def n_rows(self) -> int:
        return self.selection.count

    @property
    def timing(self) -> Timing:
        return timing_of(self.terms, self.sample.roles)

    def periods(self) -> IntArray:
        """Each row's period, from 0 at the first; without a time, its place in the table."""
        periods = self.selection.positions
        if self.roles.time is not None:
            timeline, by_row = self.evaluator.timeline(), np.empty(self.table.n_rows, np.int64)
            by_row[timeline.order] = timeline.keys
            periods = by_row[periods]
        return periods - periods[0]

    def outcome_less_offset(self, part: Part = slice(None)) -> FloatArray:
        """The left side less any offset: what the model has to explain."""
        rows = self.selection.rows(part)
        offset = self.encoded.offset
        return self.response[rows] if offset is None else self.response[rows] - offset[rows]

    def input(self, name: str) -> Column:
        """One of the blueprint's inputs, for every row of the table."""
        return self.evaluator.input(self.blueprint.inputs[name])

    def relative_weights(self) -> FloatArray:
        """The rows' weights, scaled to average 1."""
        weights = self.selection.weights
        return np.ones(self.n_rows) if weights is None else weights / weights.mean()

    def block(
        self, part: Part, shift: FloatArray, weighted: bool = True, out: FloatArray | None = None
    ) -> FloatArray:
        """The design columns and then the outcome, less `shift`, times the roots of the weights.

        Each column is a row of the result, so that it is contiguous.
        """
        outcome = self.outcome_less_offset(part)
        shape = (shift.size, outcome.size)
        block = np.empty(shape) if out is None else out[: shape[0] * shape[1]].reshape(shape)
        self.encoded.fill(self.selection.rows(part), block, shift)
        np.subtract(outcome, shift[-1], out=block[-1])
        return self.weigh(block, part) if weighted else block

    def weigh(self, block: FloatArray, part: Part) -> FloatArray:
        if self.selection.weights is not None:
            block *= np.sqrt(self.selection.weights[part])
        return block

    def map_blocks(
        self,
        work: Callable[[FloatArray, slice], T],
        shift: FloatArray,
        weighted: bool = True,
        width: int = 0,
    ) -> Iterator[T]:
        """`work(block, span)` over all rows, in threads, with the results in row order.

        The block's memory is reused, so `work` may overwrite it but must not return a view of it.
        `width` is the number of columns that `work` builds, if that is more than the design's.
        """
        size = block_rows(max(width, self.blueprint.width))
        if self.n_rows <= size:
            span = slice(0, self.n_rows)
            return iter([work(self.block(span, shift, weighted), span)])
        scratch = threading.local()

        def on_span(span: slice) -> T:
            if not hasattr(scratch, "buffer"):
                scratch.buffer = np.empty(shift.size * size)
            return work(self.block(span, shift, weighted, scratch.buffer), span)

        threads = jobs_for(self.n_rows * max(width, self.blueprint.width), self.n_jobs)
        return map_ordered(on_span, spans(self.n_rows, size), threads)

    def summed(self, work: Callable[["Design"], T], merge: object = None) -> T:
        """`work` on each part, merged. Rows in memory are one part; a `Stream` has many."""
        return work(self)

    first = summed

    @property
    def sampled(self) -> "Design":
        return self

    @property
    def frames(self) -> FrameKind:
        return self.table.frames

    @property
    def row_names(self) -> RowNames:
        return self.table.row_names.in_all_data

    def row_numbers(self, positions: IntArray) -> IntArray:
        """Positions in this table, as positions in the user's data."""
        return (
            positions + self.place.first_row
            if self.source_rows is None
            else self.source_rows[positions]
        )

    def log_weights(self) -> float:
        weights = self.selection.weights
        return 0.0 if weights is None else float(np.log(weights).sum())

    def total_weight(self) -> float:
        return (
            self.n_rows if self.selection.weights is None else float(self.selection.weights.sum())
        )

    def known_moments(self, shift: FloatArray) -> FloatArray | None:
        """The blocks' cross products, if making the design has already given them."""
        return None

    def absorbed_df(self, clusters: Sequence[Groups] = ()) -> int:
        """Parameters that have no column, leaving out those that lie within `clusters`."""
        return 0

    def absorbed_leverage(self, span: slice) -> FloatArray | float:
        """The part of each row's leverage that those parameters account for."""
        return 0.0

    def crossing_dummies(self, groups_of: Callable[["Design"], Groups] | None) -> FloatArray | None:
        """Orthonormal columns for those of them that cross the groups, if they are few enough."""
        return None

    def crossing_share(self, groups_of: Callable[["Design"], Groups] | None) -> float:
        """The share of the residual variance that they take."""
        return 0.0

    def moments_without(self, is_left_out: BoolArray) -> FloatArray:
        """The cross products of the other rows, with those parameters fitted again."""
        raise NotImplementedError

    def held_fixed(self, groups: Groups | None, by_jackknife: bool = False) -> str:
        """What the columns learned across `groups`, or across rows, which resampling cannot redo."""
        return ""

    def narrowed(self, part: IntArray) -> "Design":
        """Some of the rows, with the same columns."""
        selection = self.selection.subset(part)
        return replace(
            self,
            selection=selection,
            sample=replace(self.sample, n_used=selection.count),
            is_training_fold=True,
        )

    def column_precision(self) -> FloatArray:
        """The relative rounding error that each design column brings from the table."""
        precision = np.full(self.blueprint.width, EPSILON)
        for term in self.blueprint.terms[: len(self.terms.terms)]:
            names = (n for i in term.variables for n in self.terms.variables[i].column_names())
            if any(self.table.raw(name).values.dtype == np.float32 for name in names):
                precision[term.columns] = np.finfo(np.float32).eps / 16
        return precision

    def require_unchanged(self, sample: SampleSummary) -> None:
        """Raise unless the table still holds the values from which `sample` was recorded."""
        columns = [self.table.raw(name) for name in sample.checksums]
        now, _ = scan(columns, self.n_jobs)
        for (name, then), column, checksum in zip(
            sample.checksums.items(), columns, now, strict=True
        ):
            if not same_checksum(column, checksum, then):
                raise DataError(
                    f"Column {name!r} has changed since the model was fitted, so this result "
                    "would be wrong. Fit the model again, or pass the original table as data=."
                )

    def require_same_weights(self, sample: SampleSummary) -> None:
        weights = self.roles.weights or Column(np.zeros(0))
        is_same = same_checksum(weights, self.sample.weights_checksum, sample.weights_checksum)
        if not is_same or self.n_rows != sample.n_used:
            raise DataError(
                "The weights, or the rows that have a cluster and a time, are not those that "
                "the model was fitted with. Pass the original ones, or fit the model again."
            )

    def restricted(self, positions: IntArray) -> "Design":
        """Some of the rows, with levels and transforms learned from those alone.

        The other rows are still encoded, so that a model of these can be tested on them.
        """
        part, keep = self.narrowed(positions), np.zeros(self.table.n_rows, bool)
        keep[part.selection.positions] = True
        evaluator = Evaluator(self.table, {}, keep, self.evaluator.timeline)
        columns = [evaluator.column(node) for node in self.terms.variables]
        response, offset, offsets = self.response, self.encoded.offset, self.terms.offsets
        if any(map(self.learns, offsets)):
            offset = offset_of(offsets, [evaluator.column(node) for node in offsets])
        if self.selection.periods is not None and self.learns(self.terms.response):
            response = evaluator.numbers(self.terms.response)  # or it would know the future
        encoded = learn_encoding(
            self.terms, evaluator, self.roles, columns, offset, keep, self.keeps_missing
        )
        return replace(part, encoded=encoded, response=response)

    def learns(self, node: Node) -> bool:
        """Whether `node` takes constants from the data, as scale() does."""
        return any(part.text in self.blueprint.learned for part in node.walk())

    def _by_table_row(self, values: FloatArray) -> FloatArray:
        spread = np.full(self.table.n_rows, np.nan)
        spread[self.selection.rows(slice(None))] = values
        return spread

    def with_outcome(self, outcome: FloatArray) -> "Design":
        """For an auxiliary regression of `outcome`, which is in fitting order."""
        encoded = replace(self.encoded, offset=None)
        return replace(self, response=self._by_table_row(outcome), encoded=encoded)

    def with_columns(self, columns: dict[str, FloatArray]) -> "Design":
        """For an auxiliary regression with more columns at the end, which are in fitting order."""
        plan, values = self.blueprint, map(self._by_table_row, columns.values())
        blueprint = replace(
            plan,
            variables=(*plan.variables, *(Variable(name, "number") for name in columns)),
            products=(*plan.products, *((len(plan.variables) + i,) for i in range(len(columns)))),
        )
        encoded = Encoded(blueprint, (*self.encoded.values, *values), self.encoded.offset)
        return replace(self, encoded=encoded)

    def with_roles(self, roles: Roles) -> "Design":
        """The same rows, grouped or ordered in another way."""
        used = np.zeros(self.table.n_rows, bool)
        used[self.selection.positions] = True
        for name, column in roles.named_columns():
            if count := np.count_nonzero(column.missing() & used):
                raise DataError(
                    f"{name!r} is missing in {count:,} of the rows that the model used. "
                    "Fill it in, or pass it when fitting so that those rows are left out."
                )
        selection = select(used.size, None if used.all() else used, roles)
        sample = replace(self.sample, roles=roles.names)
        return replace(self, roles=roles, selection=selection, sample=sample)
