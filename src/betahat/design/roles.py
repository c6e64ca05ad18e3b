"""The columns that a fit uses beside its formula: weights, clusters, time and units."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.caller import advice, option
from betahat.core.errors import DataError, OptionError, name_rows
from betahat.core.options import number_in, whole_number
from betahat.core.rows import naming_rows
from betahat.core.tags import tagged
from betahat.core.threads import spans
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.column import Column, rank_values
from betahat.data.table import Table
from betahat.formula.evaluate import Evaluator
from betahat.formula.functions import numeric
from betahat.formula.grammar import parse
from betahat.formula.syntax import Node, name_node
from betahat.formula.terms import check_columns, expand

Vector = Any
"""A column's name, or one value for each row."""

GIVEN = "(given values)"
"""Stands for the name of a role that was filled by an array."""


@tagged("RoleNames")
@dataclass(frozen=True)
class RoleNames:
    """What filled each role; "" where nothing did."""

    weights: str = ""
    cluster: tuple[str, ...] = ()
    time: str = ""
    unit: str = ""
    horizon: int = 0  # as the caller stated it, for an outcome that was made elsewhere
    frequency_weights: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.weights, *self.cluster, self.time, self.unit, self.frequency_weights)

    def weight_nodes(self, names: Sequence[str]) -> list[Node]:
        return [weight_node(text, names) for text in (self.weights, self.frequency_weights) if text]

    def beside(self, columns: Iterable[str], names: Sequence[str]) -> tuple[str, ...]:
        """`columns`, and those that the roles read, each of which must be among `names`."""
        nodes: list[Node] = [
            name_node(name) for name in (*self.cluster, self.time, self.unit) if name
        ]
        nodes += self.weight_nodes(names)
        for node in nodes:
            check_columns(node, names)
        role_columns = (name for node in nodes for name in node.column_names())
        return tuple(dict.fromkeys([*columns, *role_columns]))


def weight_node(weights: str, names: Sequence[str]) -> Node:
    """Weights are a column's name, or else an expression."""
    return name_node(weights) if weights in names else parse(weights)


@dataclass(frozen=True, eq=False)
class Roles:
    """Each role's values, for every row of the table."""

    names: RoleNames = field(default_factory=RoleNames)
    weights: Column | None = None
    cluster: tuple[Column, ...] = ()
    time: Column | None = None
    unit: Column | None = None
    frequency_weights: Column | None = None
    repeats_rows: bool = False  # whether the frequencies do so in fact, or act as weights

    def named_columns(self) -> list[tuple[str, Column]]:
        names = self.names
        filled = [
            ("weights", names.weights, self.weights),
            *(("cluster", *pair) for pair in zip(names.cluster, self.cluster, strict=True)),
            ("time", names.time, self.time),
            ("unit", names.unit, self.unit),
            ("frequency_weights", names.frequency_weights, self.frequency_weights),
        ]
        return [
            (role if n == GIVEN else n, column) for role, n, column in filled if column is not None
        ]

    def require_present(self, is_used: BoolArray) -> None:
        """For roles that are filled after the fit, when no row can be dropped any more."""
        for name, column in self.named_columns():
            if count := np.count_nonzero(column.missing() & is_used):
                raise DataError(
                    f"{name!r} is missing in {count:,} of the rows that the model used. "
                    "Fill it in, or pass it when fitting so that those rows are left out."
                )


R = TypeVar("R", Roles, RoleNames)


def refilled(old: R, new: R, changed: Sequence[str]) -> R:
    """`old`, with the roles that are named in `changed` taken from `new`."""
    _require_no_time(old.frequency_weights or None, new.time or None)
    return replace(old, **{role: getattr(new, role) for role in changed})


def read_roles(
    table: Table,
    weights: Vector = None,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    formula: str | None = None,
    frequency_weights: Vector = None,
) -> Roles:
    """Units, a horizon and any lags in `formula` need a time, which by default is the table's own."""
    if time is None and (
        unit is not None
        or horizon is not None
        or (formula is not None and expand(formula, table.names).needs_time)
    ):
        time = time_of(table, None, unit)
    if horizon is not None and time is None:
        raise OptionError(f"{option('horizon')} counts periods, and needs {option('time')} too.")
    if unit is not None and time is None:
        raise OptionError(
            f"{option('unit')} names the units of a panel, and needs {option('time')} too. "
            + advice("Or use {cluster}.", "Or use {group}.")
        )
    clusters = several(cluster, table)
    _require_no_time(frequency_weights, time)
    if len(clusters) > 2:
        raise OptionError(
            f"{option('cluster')} takes one or two columns, not {len(clusters)}. Drop the others."
        )

    def name(vector: Vector) -> str:
        return "" if vector is None else vector if isinstance(vector, str) else GIVEN

    return Roles(
        RoleNames(
            name(weights),
            tuple(map(name, clusters)),
            name(time),
            name(unit),
            _stated(horizon),
            name(frequency_weights),
        ),
        None if weights is None else _weights(table, weights),
        tuple(column_of(table, vector, "cluster") for vector in clusters),
        None if time is None else time_column(table, time),
        None if unit is None else column_of(table, unit, "unit"),
        None
        if frequency_weights is None
        else _weights(table, frequency_weights, "frequency_weights"),
    )


def _require_no_time(frequency_weights: Vector, time: Vector) -> None:
    if frequency_weights is not None and time is not None:
        raise OptionError(
            f"{option('frequency_weights')} repeats rows, and a time can have only one. Use"
            f" {option('weights')} or {option('cluster')} instead."
        )


def _stated(horizon: int | None) -> int:
    return 0 if horizon is None else whole_number("horizon", horizon, 1)


def role_names(
    weights: Vector,
    cluster: Vector,
    time: Vector,
    unit: Vector,
    horizon: int | None = None,
    frequency_weights: Vector = None,
) -> RoleNames | None:
    """None if any role is filled by values, and not by a name."""
    clusters = (
        list(cluster) if isinstance(cluster, list | tuple) else [] if cluster is None else [cluster]
    )
    if not all(
        isinstance(vector, str | None)
        for vector in (weights, frequency_weights, time, unit, *clusters)
    ):
        return None
    return RoleNames(
        weights or "",
        tuple(clusters),
        time or "",
        unit or "",
        _stated(horizon),
        frequency_weights or "",
    )


def roles_named(table: Table, names: RoleNames) -> Roles:
    return read_roles(
        table,
        names.weights or None,
        names.cluster or None,
        names.time or None,
        names.unit or None,
        names.horizon or None,
        frequency_weights=names.frequency_weights or None,
    )


def several(option: Vector, table: Table) -> list[Vector]:
    """An option that takes one vector or a list of them."""
    if isinstance(option, list | tuple):
        is_one_label_a_row = len(option) == table.n_rows > 2 and np.ndim(option[0]) == 0
        return [option] if is_one_label_a_row else list(option)
    return [] if option is None else [option]


def column_of(table: Table, vector: Vector, role: str) -> Column:
    return table.settled(vector) if isinstance(vector, str) else table.aligned(vector, role)


def _weights(table: Table, weights: Vector, role: str = "weights") -> Column:
    if not isinstance(weights, str):
        values = numeric(table.aligned(weights, role), f"{role}=")
    elif weights in table:
        values = numeric(table.column(weights), f"{role}={weights!r}")
    else:
        check_columns(node := parse(weights), table.names)
        with naming_rows(table.row_names):
            values = Evaluator(table, {}, slice(None)).numbers(node)
        # 0/0 is a fault in the weights, not a missing value, so it must not drop its row.
        present = np.logical_and.reduce([~table.raw(n).missing() for n in node.column_names()])
        values = np.where(np.isnan(values) & present, np.inf, values)
    return Column(np.array(values, np.float64))


def require_valid_weights(weights: Any, considered: Any = True) -> None:
    if (faulty := np.flatnonzero(((weights < 0) | np.isinf(weights)) & considered)).size:
        raise DataError(
            f"The weights are negative or not finite in {name_rows(faulty)}; the first is "
            f"{weights[faulty[0]]:g}. Give each row a weight of zero or more."
        )


def require_counts(frequencies: FloatArray, considered: Any) -> None:
    is_count = (frequencies >= 0) & (frequencies < 2**53) & (frequencies == np.rint(frequencies))
    if (faulty := np.flatnonzero(~is_count & considered)).size:
        raise DataError(
            f"{option('frequency_weights')} says how often each row occurs, and is not a whole"
            f" number of 0 or more in {name_rows(faulty)}; the first is {frequencies[faulty[0]]:g}."
            f" For other weights, use {option('weights')}."
        )


@dataclass(frozen=True, eq=False)
class Groups:
    """A group number, from 0 up with none unused, for each row of a design."""

    name: str
    codes: IntArray
    count: int

    @classmethod
    def of(cls, name: str, values: Any) -> "Groups":
        distinct, codes = rank_values(values)
        return cls(name, codes, distinct.size)

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.codes, minlength=self.count)

    def sums(self, lines: FloatArray) -> FloatArray:
        """Of each line, over each group's rows."""
        return np.array([np.bincount(self.codes, line, self.count) for line in lines])

    def batches(self, rows_at_once: int) -> list[IntArray]:
        """Matrices of row positions, each with one row for each of several groups of one size."""
        sizes, codes = self.sizes, self.codes
        narrow = codes.astype(
            np.min_scalar_type(self.count)
        )  # 16 bits or fewer sort in linear time
        order = (
            np.arange(codes.size)
            if (narrow[1:] >= narrow[:-1]).all()
            else np.argsort(narrow, kind="stable")
        )
        starts, batches = np.cumsum(sizes) - sizes, []
        for size in np.unique(sizes[sizes > 0]):
            firsts = starts[sizes == size]
            for span in spans(firsts.size, max(1, rows_at_once // size)):
                batch_starts = firsts[span]
                is_run = batch_starts[-1] - batch_starts[0] == size * (batch_starts.size - 1)
                batches.append(
                    order[batch_starts[0] : batch_starts[-1] + size].reshape(-1, size)
                    if is_run
                    else order[batch_starts[:, None] + np.arange(size)]
                )
        return batches

    @property
    def effective_count(self) -> float:
        return effective_count(self.sizes)


def effective_count(sizes: IntArray) -> float:
    """How many equal groups would be as informative."""
    return float(float(sizes.sum()) ** 2 / np.square(sizes, dtype=np.float64).sum())


def new_weights(source: str, table: Table, weights: Vector) -> FloatArray | float:
    """Those of rows to predict: the given ones, or else from where the fit took its own."""
    if not source:
        return 1.0
    if np.ndim(weights) == 0 and not isinstance(weights, str | None):
        return number_in("weights", weights, 0)
    needed = DataError(
        "After a weighted fit, a new row's variance depends on its weight. "
        + ("" if source == GIVEN else f"Give the new data what {source!r} needs. ")
        + advice("Pass {weights}." if source == GIVEN else "Or pass {weights}.")
    )
    if weights is None and source == GIVEN:
        raise needed
    try:
        column = read_roles(table, source if weights is None else weights).weights
    except ValueError as error:
        if weights is None:
            raise needed from error
        raise
    assert column is not None
    if (faulty := np.flatnonzero((column.values <= 0) | np.isinf(column.values))).size:
        raise DataError(
            f"A prediction interval needs a positive weight in {name_rows(faulty, table.row_names)}."
            " Correct it."
        )
    return column.values
