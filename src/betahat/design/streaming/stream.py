"""A design whose rows come in parts. Each part is an ordinary `Design` with the same blueprint."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import advice
from betahat.core.errors import DataError
from betahat.core.rows import RowNames, RowsWithin
from betahat.data.column import Column, concatenated
from betahat.data.sources.base import Merge, Source, add
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.horizon import Timing, timing_of
from betahat.design.roles import (
    Groups,
    RoleNames,
    Vector,
    read_roles,
    role_names,
)
from betahat.design.selection import SampleSummary
from betahat.design.streaming.partition_stats import GroupCounts, PartitionStats
from betahat.design.streaming.parts import PartMaker
from betahat.formula.terms import Terms

T = TypeVar("T")
SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Outline:
    """What a `Selection` tells of the rows, without the rows."""

    count: int
    clusters: tuple[GroupCounts, ...]
    units: GroupCounts | None
    periods: Any  # group counts in a panel; for one series, only their count

    @property
    def is_dependent(self) -> bool:
        return bool(self.clusters) or self.periods is not None


def _merge_counted(
    merge: Merge[Any], earlier: tuple[Any, PartitionStats], later: tuple[Any, PartitionStats]
) -> tuple[Any, PartitionStats]:
    results = [own[0] for own in (earlier, later) if own[0] is not None]
    return functools.reduce(merge, results) if results else None, earlier[1] + later[1]


def _drawn(
    columns: tuple[str, ...], share: float, seed: int, part: Design
) -> list[tuple[IntArray, dict[str, Column]]]:
    is_drawn = np.random.default_rng([seed, part.place.index]).random(part.n_rows) < share
    return [rows_of(part, columns, np.sort(part.selection.positions[is_drawn]))]


def rows_of(
    part: Design, columns: tuple[str, ...], rows: IntArray
) -> tuple[IntArray, dict[str, Column]]:
    """Some of a part's rows to send back, with their positions in the whole data."""
    return part.row_numbers(rows), {name: part.table.raw(name).take(rows) for name in columns}


@dataclass(eq=False)
class Stream:
    """The first pass also counts the rows; until then, asking for a count makes a pass."""

    source: Source
    blueprint: Blueprint
    terms: Terms
    roles: RoleNames
    notes: tuple[str, ...]
    n_jobs: int | None
    keeps_missing: bool
    shifted_moments: tuple[FloatArray, FloatArray] | None = None
    _partition_stats: PartitionStats | None = field(default=None, init=False)

    is_training_fold = False

    @property
    def columns(self) -> tuple[str, ...]:
        return self.roles.beside(self.terms.column_names, self.source.names)

    @property
    def row_names(self) -> RowNames:
        return self.source.row_names

    @property
    def frames(self) -> Any:
        return self.source.frames

    @property
    def timing(self) -> Timing:
        return timing_of(self.terms, self.roles)

    def _maker(self) -> PartMaker:
        return PartMaker(
            self.blueprint, self.terms, self.roles, self.keeps_missing, self._partition_stats
        )

    def on_parts(self, work: Callable[[Design], T]) -> Callable[[Table, int], T | None]:
        """`work` in the form that the source runs, for callers that keep the results on the workers."""
        return functools.partial(
            replace(self._maker(), partition_stats=self.partition_stats).run, work
        )

    def summed(self, work: Callable[[Design], T], merge: Merge[T] = add) -> T:
        """One pass. `work` may be sent to other processes, so it must not refer to this stream.

        Clusters, units and places are those of the whole data, once the rows have been counted.
        """
        if self._partition_stats is not None:
            result = self.source.reduce(self.columns, self.on_parts(work), merge)
        else:
            counted = functools.partial(self._maker().run_and_count, work)
            result, self._partition_stats = self.source.reduce(
                self.columns, counted, functools.partial(_merge_counted, merge)
            ) or (None, None)
        if result is None:
            raise DataError("The data no longer has the rows that it had. Fit the model again.")
        return result

    def first(self, work: Callable[[Design], T]) -> T:
        result = self.source.first(self.columns, functools.partial(self._maker().run, work))
        assert result is not None  # the fitting pass found a usable row
        return result

    @property
    def partition_stats(self) -> PartitionStats:
        if self._partition_stats is None:
            self.summed(lambda _: 0)
        assert self._partition_stats is not None
        return self._partition_stats

    @functools.cached_property
    def n_rows(self) -> int:
        return sum(part.n_used for part in self.partition_stats.parts)

    @functools.cached_property
    def sample(self) -> SampleSummary:
        stats = self.partition_stats
        n_input = sum(part.n_input for part in stats.parts)
        missing = {name: 0 for name in self.columns if name in stats.missing} | dict(stats.missing)
        checksum = sum(part.checksum for part in stats.parts)  # of all the columns and the weights
        return SampleSummary(
            n_input,
            self.n_rows,
            missing,
            stats.n_zero_weight,
            self.roles,
            {},
            checksum,
            self.notes,
        )

    def has_rows_of(self, sample: SampleSummary) -> bool:
        own = self.sample
        return own.n_used == sample.n_used and math.isclose(
            own.weights_checksum, sample.weights_checksum, rel_tol=1e-9
        )

    @functools.cached_property
    def selection(self) -> Outline:
        group_counts = self.partition_stats.group_counts
        periods = group_counts.get(
            "time",
            (
                Groups(self.roles.time, np.empty(0, np.int64), self.n_rows)
                if self.roles.time
                else None
            ),
        )
        clusters = tuple(
            group_counts[f"cluster {index}"] for index in range(len(self.roles.cluster))
        )
        return Outline(self.n_rows, clusters, group_counts.get("unit"), periods)

    def require_time_order(self) -> None:
        """For one series, whose parts can be sorted within themselves only."""
        spans = [part.times for part in self.partition_stats.parts if part.times]
        if not self.roles.unit and any(a[1] >= b[0] for a, b in itertools.pairwise(spans)):  # type: ignore[operator]
            raise DataError(
                f"A series this long is read in parts, and {self.roles.time!r} must rise from each"
                " to the next. "
                + advice(
                    "Sort the data by it; if it is a panel, name its units with {unit}.",
                    "Sort the data by it.",
                )
            )

    def known_moments(self, shift: FloatArray) -> FloatArray | None:
        known = self.shifted_moments
        return known[1] if known is not None and np.array_equal(known[0], shift) else None

    def column_precision(self) -> FloatArray:
        return self.partition_stats.precision

    def log_weights(self) -> float:
        return self.partition_stats.log_weights

    def total_weight(self) -> float:
        return self.partition_stats.weight

    def absorbed_df(self, clusters: object = ()) -> int:
        return 0

    def crossing_dummies(self, groups_of: object) -> None:
        return None

    def crossing_share(self, groups_of: object) -> float:
        return 0.0

    def held_fixed(self, groups: object, by_jackknife: bool = False) -> str:
        return ""

    def with_role_names(self, roles: RoleNames) -> "Stream":
        """The same rows, grouped or ordered in another way."""
        other = self if roles == self.roles else replace(self, roles=roles)
        if other.n_rows != self.n_rows:
            raise DataError(
                f"The new clusters or times are missing in {abs(self.n_rows - other.n_rows):,} of"
                " the rows that the model used. Pass them when fitting, so that those rows are"
                " left out."
            )
        return other

    def design_of(self, pieces: list[tuple[IntArray, dict[str, Column]]]) -> Design:
        """The design of rows that `rows_of` sent back."""
        rows, order = np.unique(np.concatenate([own for own, _ in pieces]), return_index=True)
        columns = {
            name: concatenated([piece[name] for _, piece in pieces]).take(order)
            for name in self.columns
        }
        table = Table.of_columns(columns, rows.size)
        table.frames, table.mixed_case = self.frames, "keep"
        table.row_names = RowsWithin(self.row_names, rows)
        design = self._maker().assembled(table, self.n_jobs)
        return replace(design, source_rows=rows)

    def draw(self, count: int, seed: int = 0) -> list[tuple[IntArray, dict[str, Column]]]:
        return self.summed(functools.partial(_drawn, self.columns, count / self.n_rows, seed))

    @functools.cached_property
    def sampled(self) -> Design:
        """A seeded sample of the rows, for what cannot be summed over parts."""
        return self.design_of(
            self.draw(min(SAMPLE_ROWS, max(_SAMPLE_CELLS // len(self.columns), 10_000)))
        )

    def collected(self, need: str) -> Design:
        """Every row in memory. `need` says why, for a source that refuses."""
        table = self.source.whole(need)
        table.preload(self.columns)
        design = self._maker().assembled(table, self.n_jobs)
        if design.n_rows != self.n_rows:
            raise DataError("The data no longer has the rows that it had. Fit the model again.")
        return design


def regrouped(
    rows: Design | Stream, changed: Sequence[str], cluster: Vector, time: Vector, unit: Vector
) -> Design | Stream:
    """The same rows, with the roles that are named in `changed` filled anew."""

    def updated(old: Any, new: Any) -> Any:
        return replace(old, **{role: getattr(new, role) for role in changed})

    if isinstance(rows, Stream):
        if names := role_names(None, cluster, time, unit):
            return rows.with_role_names(updated(rows.roles, names))
        rows = rows.collected("Values for each row must be matched with it")
    old, new = rows.roles, read_roles(rows.table, None, cluster, time, unit)
    return rows.with_roles(replace(updated(old, new), names=updated(old.names, new.names)))
