"""A formula and a table, settled once, handing out blocks of rows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import EPSILON, Array, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.core.threads import map_ordered, spans, thread_count
from betahat.data.checksums import same_checksum, scan
from betahat.data.column import Column
from betahat.data.frames import FrameKind
from betahat.data.table import Data, Table, as_table
from betahat.formula.blueprint import Blueprint, Variable
from betahat.formula.encoding import UNSEEN_CODE, Encoded, as_variable, block_rows, offset_of
from betahat.formula.evaluate import Evaluator
from betahat.formula.roles import Groups, Roles, Vector, read_roles
from betahat.formula.screening import screen
from betahat.formula.selection import Sample, Selection, select
from betahat.formula.syntax import Node, call_node, name_node
from betahat.formula.terms import Terms, expand
from betahat.formula.timeline import Clock, LazyTimeline, reach_of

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
    sample: Sample
    selection: Selection
    encoded: Encoded
    response: FloatArray  # for every row of the table
    evaluator: Evaluator
    n_jobs: int | None
    keeps_missing: bool
    is_part: bool = False  # made by `restricted`
    place: Place = field(default_factory=Place)
    source_rows: IntArray | None = None  # for a sample of larger data, its rows' positions there

    @property
    def blueprint(self) -> Blueprint:
        return self.encoded.blueprint

    @property
    def n_rows(self) -> int:
        return self.selection.count

    @property
    def horizon(self) -> int:
        """How many periods ahead of its row the outcome lies."""
        return max(reach_of(self.terms.response), 0)

    def periods(self) -> IntArray:
        """Each row's period, from 0 at the first; without a time, its place in the table."""
        periods = self.selection.positions
        if self.roles.time is not None:
            timeline, by_row = self.evaluator.timeline(), np.empty(self.table.n_rows, np.int64)
            by_row[timeline.order] = timeline.keys
            periods = by_row[periods]
        return periods - periods[0]

    def outcome(self, part: Part = slice(None)) -> FloatArray:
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
        outcome = self.outcome(part)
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

        return map_ordered(on_span, spans(self.n_rows, size), self.n_jobs)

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

    def held_fixed(self, groups: Groups | None) -> str:
        """What the columns learned across `groups`, or across rows, which resampling cannot redo."""
        return ""

    def narrowed(self, part: IntArray) -> "Design":
        """Some of the rows, with the same columns."""
        selection = self.selection.subset(part)
        return replace(
            self,
            selection=selection,
            sample=replace(self.sample, n_used=selection.count),
            is_part=True,
        )

    def column_precision(self) -> FloatArray:
        """The relative rounding error that each design column brings from the table."""
        precision = np.full(self.blueprint.width, EPSILON)
        for term in self.blueprint.terms[: len(self.terms.terms)]:
            names = (n for i in term.variables for n in self.terms.variables[i].column_names())
            if any(self.table.raw(name).values.dtype == np.float32 for name in names):
                precision[term.columns] = np.finfo(np.float32).eps / 16
        return precision

    def require_unchanged(self, sample: Sample) -> None:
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

    def require_same_weights(self, sample: Sample) -> None:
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
        encoded = _encode(
            self.terms,
            evaluator,
            self.roles,
            columns,
            self.encoded.offset,
            keep,
            self.keeps_missing,
        )
        return replace(part, encoded=encoded)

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


def build_design(
    formula: str,
    data: Data,
    *,
    weights: Vector = None,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    n_jobs: int | None = None,
    keep_missing: bool = False,
    absorb: Sequence[str] = (),
) -> Design:
    """`keep_missing` keeps rows that lack a predictor, for models that can route them."""
    if not isinstance(formula, str):
        raise FormulaError(
            f"The formula must be text such as 'y ~ x', not a {type(formula).__name__}. "
            "It comes first, and the data second."
        )
    if n_jobs is not None:
        thread_count(n_jobs)
    if isinstance(data, Design):
        if any(vector is not None for vector in (weights, cluster, time, unit)):
            raise OptionError(
                "Give weights, time, unit and group to the validation itself, not to a model in it."
            )
        if absorb:
            raise OptionError(
                "Validation cannot absorb effects. Put them in the formula, with factor()."
            )
        return _on_same_rows(formula, data, keep_missing)
    table = as_table(data)
    roles = read_roles(table, weights, cluster, time, unit)
    terms = expand(formula, table.names, (*roles.names.columns, *absorb))
    if absorb:
        for name in absorb:
            table.raw(name)
        factors = (call_node("factor", [("", name_node(name))]) for name in absorb)
        terms = replace(terms, intercept=False, variables=(*terms.variables, *factors))
    return assemble(terms, table, roles, n_jobs, keep_missing)


def _on_same_rows(formula: str, design: Design, keep_missing: bool) -> Design:
    """Validation passes a design as a model's data, so that every model gets the same rows."""
    has_gaps = any(variable.allows_missing for variable in design.blueprint.variables)
    if formula == design.blueprint.formula and (keep_missing or not has_gaps):
        return design
    terms = expand(formula, design.table.names, design.roles.names.columns)
    if (terms.response, terms.offsets) != (design.terms.response, design.terms.offsets):
        raise FormulaError(
            f"{formula} must have the outcome and offsets of {design.blueprint.formula}. Change it."
        )
    whole = assemble(terms, design.table, design.roles, design.n_jobs, keep_missing)
    places = np.full(design.table.n_rows, -1)
    places[whole.selection.positions] = np.arange(whole.n_rows)
    if (chosen := places[design.selection.positions]).min() < 0:
        raise DataError(
            f"{formula} lacks values in {np.sum(chosen < 0):,} of the rows in use. Drop those rows"
            " first."
        )
    sample = replace(design.sample, checksums=whole.sample.checksums | design.sample.checksums)
    part = replace(whole, response=design.response, sample=sample)
    return (
        part
        if chosen.size == whole.n_rows
        else replace(part.restricted(chosen), is_part=design.is_part)
    )


def assemble(
    terms: Terms, table: Table, roles: Roles, n_jobs: int | None, keep_missing: bool
) -> Design:
    if not table.n_rows:
        raise DataError("The data has no rows. Check the file, or the filter that made it.")
    timeline = None if roles.time is None else LazyTimeline(roles.time, roles.unit)
    evaluator = Evaluator(table, {}, slice(None), timeline)
    columns, keep, sample = screen(terms, roles, evaluator, n_jobs, keep_missing)
    sample.require_rows()
    selection, n_needed = select(table.n_rows, keep, roles), 1 + len(terms.offsets)
    offset = offset_of(terms.offsets, columns[1:n_needed])
    encoded = _encode(terms, evaluator, roles, columns[n_needed:], offset, keep, keep_missing)
    response = _as_response(columns[0], terms.response)
    return Design(
        table, terms, roles, sample, selection, encoded, response, evaluator, n_jobs, keep_missing
    )


def assemble_like(
    blueprint: Blueprint,
    terms: Terms,
    table: Table,
    roles: Roles,
    n_jobs: int | None,
    keep_missing: bool,
) -> Design:
    """Some of the rows that `blueprint` was learned from. It may have none that can be used."""
    evaluator, n_needed = Evaluator(table, blueprint.learned, None), 1 + len(terms.offsets)
    factors = {variable.name for variable in blueprint.variables if variable.kind == "factor"}
    columns, keep, sample = screen(terms, roles, evaluator, n_jobs, keep_missing, factors)
    values = tuple(
        map(
            as_variable,
            blueprint.variables,
            terms.variables,
            columns[n_needed:],
            [keep] * len(terms.variables),
        )
    )
    encoded = Encoded(blueprint, values, offset_of(terms.offsets, columns[1:n_needed]))
    selection, response = (
        select(table.n_rows, keep, roles),
        _as_response(columns[0], terms.response),
    )
    return Design(
        table, terms, roles, sample, selection, encoded, response, evaluator, n_jobs, keep_missing
    )


def blueprint_of(
    terms: Terms, variables: tuple[Variable, ...], evaluator: Evaluator, clock: Clock | None
) -> Blueprint:
    dates = tuple(
        name for name in terms.column_names if evaluator.table.in_use(name).kind == "date"
    )
    offsets = tuple(node.text for node in terms.offsets)
    return Blueprint(
        terms.text,
        terms.response.text,
        offsets,
        terms.intercept,
        variables,
        terms.terms,
        evaluator.learned,
        dates,
        clock,
    )


def _encode(
    terms: Terms,
    evaluator: Evaluator,
    roles: Roles,
    columns: list[Column],
    offset: FloatArray | None,
    keep: BoolArray | None,
    keep_missing: bool,
) -> Encoded:
    learned = [
        learn_variable(node, column, keep, keep_missing)
        for node, column in zip(terms.variables, columns, strict=True)
    ]
    clock = (
        Clock(roles.names.time, roles.names.unit, evaluator.timeline().frequency)
        if terms.is_over_time
        else None
    )
    blueprint = blueprint_of(terms, tuple(variable for variable, _ in learned), evaluator, clock)
    return Encoded(blueprint, tuple(values for _, values in learned), offset)


def _as_response(column: Column, node: Node) -> FloatArray:
    if column.kind in ("category", "basis"):
        found = (
            "several columns" if column.kind == "basis" else f"labels such as {column.levels[0]!r}"
        )
        raise DataError(
            f"The outcome {node.text} must be one numeric column, but it holds {found}. "
            "betahat fits numeric outcomes; to model one label's share, compare with ==."
        )
    return column.numbers()


def learn_variable(
    node: Node, column: Column, keep: BoolArray | None, keep_missing: bool
) -> tuple[Variable, Array]:
    """A variable and its values. As in R, a factor has only the levels that the kept rows have."""
    rows = slice(None) if keep is None else keep
    has_gaps = keep_missing and bool(column.missing()[..., rows].any())
    if column.kind == "basis":
        return Variable(node.text, "basis", column.levels, has_gaps), column.values
    if column.kind == "date":
        return Variable(node.text, "date", (), has_gaps), column.numbers()
    if not column.is_labelled:
        return Variable(node.text, "number", (), has_gaps), column.values
    seen = np.zeros(len(column.levels) + 1, bool)  # the last entry takes the missing code
    codes = column.values[rows]
    for span in spans(codes.size, max(65_536, 4 * seen.size)):
        seen[codes[span]] = True
        if seen[:-1].all():
            break
    levels = column.levels
    if not seen[:-1].all():
        levels = tuple(level for level, is_seen in zip(levels, seen, strict=False) if is_seen)
    codes = column.recoded(levels, UNSEEN_CODE).astype(np.int32, copy=False)
    return Variable(node.text, "factor", levels, has_gaps), codes
