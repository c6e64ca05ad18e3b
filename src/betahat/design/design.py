"""A formula and a table, settled once, handing out blocks of rows."""

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.rows import RowNames
from betahat.core.threads import jobs_for, map_ordered, spans
from betahat.data.calendar.finding import time_of
from betahat.data.column import Column
from betahat.data.frames import FrameKind
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint
from betahat.design.encoding import Encoded, block_rows, offset_of
from betahat.design.horizon import Timing, timing_of
from betahat.design.learning import learn_encoding, timeline_of
from betahat.design.magnitudes import stored_precision
from betahat.design.roles import Groups, RoleNames, Roles, Vector, read_roles, refilled
from betahat.design.selection import SampleSummary, Selection, select
from betahat.design.transforms import Block, Columns, ShiftedMoments, Transform
from betahat.design.verifying import require_same_columns
from betahat.formula.evaluate import Evaluator
from betahat.formula.terms import Terms

T = TypeVar("T")
Part = slice | IntArray
"""Some of a design's rows, by position in fitting order."""
Grouping = Callable[["Design"], Groups]
"""The group of each row of a part, numbered among those of all the parts."""


class Place(NamedTuple):
    """Where one part of larger data lies: its number, and the rows and used rows before it."""

    index: int = 0  # type: ignore[assignment]
    first_row: int = 0
    first_used: int = 0


@dataclass(frozen=True, eq=False)
class Design:
    """`Rows` in memory, and one part of any others. It refers to the table's columns, and copies none."""

    table: Table
    terms: Terms
    roles: Roles
    sample: SampleSummary
    selection: Selection
    encoded: Encoded
    response: FloatArray  # for every row of the table, as in `Response`
    response_trials: FloatArray | None
    evaluator: Evaluator
    n_jobs: int | None
    keeps_missing: bool
    is_training_fold: bool = False  # made by `restricted`
    place: Place = field(default_factory=Place)
    source_rows: IntArray | None = None  # for a sample of larger data, its rows' positions there
    transforms: tuple[Transform, ...] = ()

    is_distributed = False

    @property
    def blueprint(self) -> Blueprint:
        return self.encoded.blueprint

    @property
    def n_rows(self) -> int:
        return self.selection.count

    @property
    def n_obs(self) -> int:
        return self.n_rows if self.selection.frequencies is None else self.sample.total_frequency

    @property
    def role_names(self) -> RoleNames:
        return self.roles.names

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

    def observed(self, part: Part = slice(None)) -> FloatArray:
        """The left side: numbers, positions among the classes, or shares of successes."""
        return self.response[self.selection.rows(part)]

    def trials(self, part: Part = slice(None)) -> FloatArray | None:
        """For cbind(successes, failures), their sum."""
        trials = self.response_trials
        return None if trials is None else trials[self.selection.rows(part)]

    def offset(self, part: Part = slice(None)) -> FloatArray | float:
        offset = self.encoded.offset
        return 0.0 if offset is None else offset[self.selection.rows(part)]

    def outcome_less_offset(self, part: Part = slice(None)) -> FloatArray:
        """What a model has to explain, if its link is the identity."""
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
        """The design columns and what they explain, less `shift`, times the roots of the weights.

        Each column is a row of the result, so that it is contiguous. Unless a transform says
        otherwise, what they explain is the outcome less the offset, as in least squares.
        """
        values, weights = self.unweighted_block(part, shift, out)
        if weighted and weights is not None:
            values *= np.sqrt(weights)
        return values

    def unweighted_block(
        self, part: Part, shift: FloatArray, out: FloatArray | None = None
    ) -> Block:
        if self.transforms:
            return self.transforms[-1].block(self._inner, part, shift, out)
        outcome, weights = self.outcome_less_offset(part), self.selection.weights
        shape = (shift.size, outcome.size)
        values = np.empty(shape) if out is None else out[: shape[0] * shape[1]].reshape(shape)
        self.encoded.fill(self.selection.rows(part), values, shift)
        np.subtract(outcome, shift[-1], out=values[-1])
        return Block(values, None if weights is None else weights[part])

    def weights(self, part: Part = slice(None)) -> FloatArray | None:
        """Those that the blocks have: the caller's, unless a transform reweights the rows."""
        if self.transforms:
            return self.transforms[-1].weights(self._inner, part)
        return None if self.selection.weights is None else self.selection.weights[part]

    def weigh(self, values: FloatArray, part: Part) -> FloatArray:
        """Multiply by the roots of the weights, in place."""
        if (weights := self.weights(part)) is not None:
            values *= np.sqrt(weights)
        return values

    def transformed(self, transform: Transform) -> "Design":
        return replace(self, transforms=(*self.transforms, transform))

    @functools.cached_property
    def _inner(self) -> "Design":
        """As it was before its last transform."""
        return replace(self, transforms=self.transforms[:-1])

    @property
    def untransformed(self) -> "Design":
        return replace(self, transforms=()) if self.transforms else self

    def _changed(self, **changes: Any) -> "Design":
        """With other rows, columns or outcome, to which the transforms are carried over."""
        if not self.transforms:
            return replace(self, **changes)
        return self.transforms[-1].carried_to(self._inner, self._inner._changed(**changes))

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
        return work(self)

    def first(self, work: Callable[["Design"], T]) -> T:
        return work(self)

    def dask_tasks(self, work: object) -> list[tuple[Any, int]]:
        return []

    def count_with(self, moments: object) -> None:
        """The rows were counted as they were chosen."""

    def require_time_order(self) -> None:
        """The rows were put in order as they were chosen."""

    def grouped(self, key: Callable[["Design"], Column]) -> tuple[int, Grouping]:
        groups = Groups.of("", key(self).ids)
        return groups.count, lambda _: groups

    @property
    def only_part(self) -> "Design":
        return self

    @property
    def sampled(self) -> "Design":
        return self

    def pilot(self, count: int) -> "Design":
        return self

    def sampled_with(self, choose: object) -> "Design":
        return self

    def picked(self, choose: Callable[["Design"], IntArray]) -> "Design":
        return self.narrowed(choose(self))

    def collected(self, need: str) -> "Design":
        return self

    @property
    def frames(self) -> FrameKind:
        return self.table.frames

    @property
    def row_names(self) -> RowNames:
        return self.table.row_names.in_all_data

    def row_numbers(self, positions: IntArray) -> IntArray:
        """Positions in this table, as positions in the user's data."""
        if self.source_rows is None:
            return positions + self.place.first_row
        return self.source_rows[positions]

    def log_weights(self) -> float:
        return self.selection.log_weights()

    def total_weight(self) -> float:
        return self.selection.total_weight()

    @property
    def shifted_moments(self) -> ShiftedMoments | None:
        return self.transforms[-1].shifted_moments if self.transforms else None

    def absorbed_df(self, clusters: Sequence[Groups] = ()) -> int:
        return self.transforms[-1].absorbed_df(self._inner, clusters) if self.transforms else 0

    def absorbed_leverage(self, span: slice) -> FloatArray | float:
        return self.transforms[-1].absorbed_leverage(self._inner, span) if self.transforms else 0.0

    def net_of_absorbed(self, columns_of: Columns) -> Columns:
        if not self.transforms:
            return columns_of
        return self.transforms[-1].net_of_absorbed(self._inner, columns_of)

    @property
    def has_exact_leverage(self) -> bool:
        return not self.transforms or self.transforms[-1].has_exact_leverage(self._inner)

    def crossing_dummies(self, groups_of: Grouping | None) -> FloatArray | None:
        if not self.transforms:
            return None
        return self.transforms[-1].crossing_dummies(self._inner, groups_of)

    def crossing_share(self, groups_of: Grouping | None) -> float:
        if not self.transforms:
            return 0.0
        return self.transforms[-1].crossing_share(self._inner, groups_of)

    def held_fixed(self, groups: Groups | None, by_jackknife: bool = False) -> str:
        if not self.transforms:
            return ""
        return self.transforms[-1].held_fixed(self._inner, groups, by_jackknife)

    def narrowed(self, part: IntArray) -> "Design":
        """Some of the rows, with the same columns."""
        selection = self.selection.subset(part)
        total = 0 if selection.frequencies is None else int(selection.frequencies.sum())
        sample = replace(self.sample, n_used=selection.count, total_frequency=total)
        return self._changed(selection=selection, sample=sample, is_training_fold=True)

    def column_precision(self) -> FloatArray:
        """The relative rounding error that each design column brings from the table."""
        if self.transforms:
            return self.transforms[-1].column_precision(self._inner)
        return stored_precision(self.terms, self.blueprint, self.table)

    def require_unchanged(self, sample: SampleSummary) -> None:
        """Raise unless the table still holds the values from which `sample` was recorded."""
        require_same_columns(self.table, sample, self.n_jobs)

    def restricted(self, positions: IntArray) -> "Design":
        """Some of the rows, with levels and transforms learned from those alone.

        The other rows are still encoded, so that a model of these can be tested on them.
        The classes of the outcome stay those of all the rows, and no transform is kept.
        """
        part = self.untransformed.narrowed(positions)
        keep = part.selection.marks(self.table.n_rows)
        evaluator = Evaluator(self.table, {}, keep, self.evaluator.timeline)
        columns = [evaluator.column(node) for node in self.terms.variables]
        response, offset, offsets = self.response, self.encoded.offset, self.terms.offsets
        if any(map(self.blueprint.learns, offsets)):
            offset = offset_of(offsets, [evaluator.column(node) for node in offsets])
        is_number = self.blueprint.outcome.kind == "number"
        if (
            is_number
            and self.selection.periods is not None
            and self.blueprint.learns(self.terms.response)
        ):
            response = evaluator.numbers(self.terms.response)  # or it would know the future
        encoded = learn_encoding(
            self.terms,
            self.blueprint.outcome,
            evaluator,
            self.roles,
            columns,
            offset,
            keep,
            self.keeps_missing,
        )
        return replace(part, encoded=encoded, response=response)

    def with_outcome(self, outcome: FloatArray) -> "Design":
        """For an auxiliary regression of `outcome`, which is in fitting order."""
        encoded = replace(self.encoded, offset=None)
        response = self.selection.spread(outcome, self.table.n_rows)
        return self._changed(response=response, response_trials=None, encoded=encoded)

    def with_classes(self, classes: tuple[str, ...] = ("0", "1")) -> "Design":
        """With zeros and ones declared to be classes, as booleans are."""
        blueprint = replace(
            self.blueprint, outcome=replace(self.blueprint.outcome, classes=classes)
        )
        return self._changed(encoded=replace(self.encoded, blueprint=blueprint))

    def with_weights(self, weights: FloatArray | None) -> "Design":
        """With these, which are in fitting order, in place of the caller's."""
        return self._changed(selection=replace(self.selection, weights=weights))

    def with_columns(self, columns: dict[str, FloatArray]) -> "Design":
        """For an auxiliary regression with more columns at the end, which are in fitting order."""
        blueprint = self.blueprint.with_numbers(list(columns))
        values = (self.selection.spread(column, self.table.n_rows) for column in columns.values())
        encoded = Encoded(blueprint, (*self.encoded.values, *values), self.encoded.offset)
        return self._changed(encoded=encoded)

    def with_roles(self, roles: Roles) -> "Design":
        """The same rows, grouped or ordered in another way."""
        used = self.selection.marks(self.table.n_rows)
        roles.require_present(used)
        selection = select(used.size, None if used.all() else used, roles)
        sample = replace(self.sample, roles=roles.names)
        evaluator = self.evaluator
        if roles.time is not None and roles.time is not self.roles.time:
            timeline = timeline_of(self.terms, self.table, roles)
            evaluator = Evaluator(self.table, evaluator.learned, evaluator.training, timeline)
        return self._changed(roles=roles, selection=selection, sample=sample, evaluator=evaluator)

    def regrouped(
        self, changed: Sequence[str], cluster: Vector, time: Vector, unit: Vector
    ) -> "Design":
        old, new = self.roles, read_roles(self.table, None, cluster, time, unit)
        names = refilled(old.names, new.names, changed)
        return self.with_roles(replace(refilled(old, new, changed), names=names))

    def repeated(self) -> "Design":
        if self.selection.frequencies is None:
            return self
        return self.with_roles(replace(self.roles, repeats_rows=True))

    def in_own_time_order(self) -> "Design":
        keeps_order = self.roles.time is not None or self.roles.frequency_weights is not None
        if keeps_order or (time := time_of(self.table, None)) is None:
            return self
        return self.regrouped(["time"], None, time, None)
