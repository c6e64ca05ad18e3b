"""A design whose rows come in parts. Each part is an ordinary `Design` with the same blueprint."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import advice, option
from betahat.core.errors import DataError
from betahat.core.rows import RowNames, RowsWithin
from betahat.data.column import Column, concatenated
from betahat.data.sources.base import Merge, Source, add
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design, Grouping
from betahat.design.horizon import Timing, timing_of
from betahat.design.roles import (
    Groups,
    RoleNames,
    Vector,
    refilled,
    role_names,
)
from betahat.design.selection import SampleSummary
from betahat.design.streaming.partition_stats import GroupCounts, Outline, PartitionStats
from betahat.design.streaming.parts import PartMaker
from betahat.design.streaming.pilot import Pilot
from betahat.design.transforms import ShiftedMoments, Transform
from betahat.formula.terms import Terms

T = TypeVar("T")
Counted = tuple[Any, PartitionStats, Pilot]
"""A result of the first pass, with what that pass learns besides."""
SAMPLE_ROWS = 200_000
_SAMPLE_CELLS = 10_000_000


def _merge_counted(merge: Merge[Any], earlier: Counted, later: Counted) -> Counted:
    results = [counted[0] for counted in (earlier, later) if counted[0] is not None]
    return (
        functools.reduce(merge, results) if results else None,
        earlier[1] + later[1],
        earlier[2] + later[2],
    )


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


def _chosen(
    columns: tuple[str, ...], choose: Callable[[Design], IntArray], part: Design
) -> list[tuple[IntArray, dict[str, Column]]]:
    return [rows_of(part, columns, np.unique(part.selection.positions[choose(part)]))]


def _with_transforms(transforms: Sequence[Transform], part: Design) -> Design:
    return functools.reduce(Design.transformed, transforms, part)


def _on_transformed(
    transforms: Sequence[Transform], work: Callable[[Design], T], part: Design
) -> T:
    return work(_with_transforms(transforms, part))


@dataclass(eq=False)
class _Learned:
    """What passes have found, shared by a stream and its transformed views."""

    partition_stats: PartitionStats | None = None
    pilot: Pilot | None = None
    sample: Design | None = None


@dataclass(eq=False)
class Stream:
    """`Rows` in parts. The first pass also counts the rows; until then, asking for a count makes a pass."""

    source: Source
    blueprint: Blueprint
    terms: Terms
    roles: RoleNames
    notes: tuple[str, ...]
    n_jobs: int | None
    keeps_missing: bool
    transforms: tuple[Transform, ...] = ()
    shifted_moments: ShiftedMoments | None = None
    _learned: _Learned = field(default_factory=_Learned)

    is_training_fold = False
    only_part = None
    has_exact_leverage = True

    @property
    def role_names(self) -> RoleNames:
        return self.roles

    @property
    def is_distributed(self) -> bool:
        return self.source.is_distributed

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
            self.blueprint,
            self.terms,
            self.roles,
            self.keeps_missing,
            self._learned.partition_stats,
        )

    def transformed(self, transform: Transform) -> "Stream":
        return replace(self, transforms=(*self.transforms, transform), shifted_moments=None)

    def _after_transforms(self, work: Callable[[Design], T]) -> Callable[[Design], T]:
        return functools.partial(_on_transformed, self.transforms, work)

    def on_parts(self, work: Callable[[Design], T]) -> Callable[[Table, int], T | None]:
        """`work` in the form that the source runs."""
        maker = replace(self._maker(), partition_stats=self.partition_stats)
        return functools.partial(maker.run, self._after_transforms(work))

    def dask_tasks(self, work: Callable[[Design], Any]) -> list[tuple[Any, int]]:
        if not self.is_distributed:
            return []
        tasks = cast(Any, self.source).tasks(self.columns, self.on_parts(work))
        parts = self.partition_stats.parts
        return [(tasks[part.index], part.n_used) for part in parts if part.n_used]

    def grouped(self, key: Callable[[Design], Column]) -> tuple[int, Grouping]:
        counts = self.summed(lambda part: GroupCounts.of("", key(part)))
        return counts.count, lambda part: counts.groups(key(part))

    def summed(self, work: Callable[[Design], T], merge: Merge[T] = add) -> T:
        """One pass. `work` may be sent to other processes, so it must not refer to this stream.

        Clusters, units and places are those of the whole data, once the rows have been counted.
        """
        if self._learned.partition_stats is not None:
            result = self.source.reduce(self.columns, self.on_parts(work), merge)
        else:
            counted = functools.partial(
                self._maker().run_and_count, self._after_transforms(work), self.columns
            )
            result, self._learned.partition_stats, self._learned.pilot = self.source.reduce(
                self.columns, counted, functools.partial(_merge_counted, merge)
            ) or (None, None, None)
        if result is None:
            raise DataError("The data no longer has the rows that it had. Fit the model again.")
        return result

    def first(self, work: Callable[[Design], T]) -> T:
        result = self.source.first(
            self.columns, functools.partial(self._maker().run, self._after_transforms(work))
        )
        assert result is not None  # the fitting pass found a usable row
        return result

    @property
    def partition_stats(self) -> PartitionStats:
        if self._learned.partition_stats is None:
            self.summed(lambda _: 0)
        assert self._learned.partition_stats is not None
        return self._learned.partition_stats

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
            total_frequency=stats.total_frequency,
        )

    @property
    def n_obs(self) -> int:
        return self.sample.n_obs

    def repeated(self) -> "Stream | Design":
        if not self.roles.frequency_weights:
            return self
        return self.collected("This needs a row for every observation").repeated()

    def has_rows_of(self, sample: SampleSummary) -> bool:
        streamed = self.sample
        return streamed.n_used == sample.n_used and math.isclose(
            streamed.weights_checksum, sample.weights_checksum, rel_tol=1e-9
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

    def require_unchanged(self, sample: SampleSummary) -> None:
        """Every pass compares each part with what the first found."""

    def count_with(self, moments: Callable[[], ShiftedMoments]) -> None:
        if self._learned.partition_stats is None:
            self.shifted_moments = moments()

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

    def in_own_time_order(self) -> "Stream":
        """Parts cannot be sorted among each other, so they stay as they come."""
        return self

    def regrouped(
        self, changed: Sequence[str], cluster: Vector, time: Vector, unit: Vector
    ) -> "Stream | Design":
        if (names := role_names(None, cluster, time, unit)) is None:
            whole = self.collected("Values for each row must be matched with it")
            return whole.regrouped(changed, cluster, time, unit)
        if names.unit and not names.time:
            whole = self.collected(f"Finding the time without {option('time')} needs every row")
            return whole.regrouped(changed, cluster, time, unit)
        roles = refilled(self.roles, names, changed)
        other = self if roles == self.roles else replace(self, roles=roles, _learned=_Learned())
        if other.n_rows != self.n_rows:
            raise DataError(
                f"The new clusters or times are missing in {abs(self.n_rows - other.n_rows):,} of"
                " the rows that the model used. Pass them when fitting, so that those rows are"
                " left out."
            )
        return other

    def design_of(self, pieces: list[tuple[IntArray, dict[str, Column]]]) -> Design:
        """The design of rows that `rows_of` sent back."""
        rows, order = np.unique(
            np.concatenate([piece_rows for piece_rows, _ in pieces]), return_index=True
        )
        columns = {
            name: concatenated([piece[name] for _, piece in pieces]).take(order)
            for name in self.columns
        }
        table = Table.of_columns(columns, rows.size)
        table.frames, table.mixed_case = self.frames, "keep"
        table.row_names = RowsWithin(self.row_names, rows)
        design = self._maker().assembled(table, self.n_jobs)
        return _with_transforms(self.transforms, replace(design, source_rows=rows))

    def draw(self, count: int, seed: int = 0) -> list[tuple[IntArray, dict[str, Column]]]:
        return self.summed(functools.partial(_drawn, self.columns, count / self.n_rows, seed))

    @functools.cached_property
    def sampled(self) -> Design:
        if self._learned.sample is None:
            count = min(SAMPLE_ROWS, max(_SAMPLE_CELLS // len(self.columns), 10_000))
            self._learned.sample = self.design_of(self.draw(count)).untransformed
        return _with_transforms(self.transforms, self._learned.sample)

    def pilot(self, count: int) -> Design:
        parts, first_rows = self.partition_stats.parts, {}
        for part, stop in zip(
            parts, itertools.accumulate(part.n_input for part in parts), strict=True
        ):
            first_rows[part.index] = stop - part.n_input
        pieces = self._learned.pilot.pieces if self._learned.pilot else ()
        if sum(piece.positions.size for piece in pieces) < count:
            return self.sampled
        return self.design_of(
            [(first_rows[piece.part] + piece.positions, piece.columns) for piece in pieces]
        )

    def picked(self, choose: Callable[[Design], IntArray]) -> Design:
        return self.design_of(self.summed(functools.partial(_chosen, self.columns, choose)))

    def sampled_with(self, choose: Callable[[Design], IntArray]) -> Design:
        sample = rows_of(self.sampled, self.columns, np.arange(self.sampled.table.n_rows))
        return self.design_of([sample, *_chosen(self.columns, choose, self.picked(choose))])

    def collected(self, need: str) -> Design:
        """Every row in memory. `need` says why, for a source that refuses."""
        table = self.source.whole(need)
        table.preload(self.columns)
        design = self._maker().assembled(table, self.n_jobs)
        if design.n_rows != self.n_rows:
            raise DataError("The data no longer has the rows that it had. Fit the model again.")
        return _with_transforms(self.transforms, design)
