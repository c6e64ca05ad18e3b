"""What one pass counts of each part's rows, whatever else it does."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.data.column import Column, rank_values
from betahat.design.design import Design
from betahat.design.roles import Groups, effective_count


@dataclass(frozen=True, eq=False)
class GroupCounts:
    """The groups of all the parts: their values, in order, and their sizes."""

    name: str
    keys: Array
    sizes: IntArray

    @classmethod
    def of(cls, name: str, column: Column) -> "GroupCounts":
        keys, codes = _keyed(column)
        order = np.argsort(keys, kind="stable")
        return cls(name, keys[order], np.bincount(codes)[order])

    def __add__(self, other: "GroupCounts") -> "GroupCounts":
        keys, places = rank_values(np.concatenate([self.keys, other.keys]))
        return GroupCounts(
            self.name,
            keys,
            np.bincount(places, np.append(self.sizes, other.sizes)).astype(np.int64),
        )

    @property
    def count(self) -> int:
        return self.keys.size

    @property
    def effective_count(self) -> float:
        return effective_count(self.sizes)

    def groups(self, column: Column) -> Groups:
        """One part's rows, numbered among the groups of all."""
        keys, codes = _keyed(column)
        return Groups(self.name, np.searchsorted(self.keys, keys)[codes], self.count)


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


def _keyed(column: Column) -> tuple[Array, IntArray]:
    """Labels stand for themselves, as their codes differ from part to part."""
    distinct, codes = rank_values(column.ids)
    return np.array(column.levels, str)[distinct] if column.is_labelled else distinct.copy(), codes


def grouping_columns(part: Design) -> dict[str, Column]:
    """By role. A single series has as many periods as rows, so those are not counted."""
    roles = part.roles
    named = {f"cluster {index}": column for index, column in enumerate(roles.cluster)}
    if roles.unit is not None and roles.time is not None:
        named |= {"unit": roles.unit, "time": roles.time}
    return {role: column.take(part.selection.positions) for role, column in named.items()}


@dataclass(frozen=True)
class Extent:
    """One part that has rows."""

    index: int
    n_input: int
    n_used: int
    checksum: float
    times: tuple[object, ...]  # its first and last, if it has any


@dataclass(frozen=True, eq=False)
class PartitionStats:
    parts: tuple[Extent, ...]
    missing: Counter[str]
    n_zero_weight: int
    total_frequency: int
    log_weights: float
    weight: float
    precision: FloatArray
    group_counts: dict[str, GroupCounts]

    @classmethod
    def of(cls, part: Design, index: int) -> "PartitionStats":
        sample, roles = part.sample, part.roles
        times = (
            ()
            if roles.time is None or not part.n_rows
            else tuple(roles.time.values[part.selection.positions[[0, -1]]])
        )
        names = {f"cluster {i}": name for i, name in enumerate(roles.names.cluster)} | {
            "unit": roles.names.unit,
            "time": roles.names.time,
        }
        return cls(
            (Extent(index, sample.n_input, sample.n_used, checksum_of(part), times),),
            Counter(sample.missing),
            sample.n_zero_weight,
            sample.total_frequency,
            part.log_weights(),
            part.total_weight(),
            part.column_precision(),
            {
                role: GroupCounts.of(names[role], column)
                for role, column in grouping_columns(part).items()
                if part.n_rows
            },
        )

    def __add__(self, other: "PartitionStats") -> "PartitionStats":
        both = {
            role: counts + other.group_counts[role]
            for role, counts in self.group_counts.items()
            if other.group_counts
        }
        return PartitionStats(
            self.parts + other.parts,
            self.missing + other.missing,
            self.n_zero_weight + other.n_zero_weight,
            self.total_frequency + other.total_frequency,
            self.log_weights + other.log_weights,
            self.weight + other.weight,
            np.maximum(self.precision, other.precision),
            both or self.group_counts or other.group_counts,
        )


def checksum_of(part: Design) -> float:
    return sum(part.sample.checksums.values()) + part.sample.weights_checksum
