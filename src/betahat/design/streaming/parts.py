"""One part of large data as an ordinary design, wherever that part is read."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from betahat.core.errors import DataError
from betahat.data.table import Table
from betahat.design.assembly import assemble_like
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design, Place
from betahat.design.roles import RoleNames, roles_named
from betahat.design.streaming.partition_stats import PartitionStats, checksum_of, grouping_columns
from betahat.design.streaming.pilot import Pilot
from betahat.formula.terms import Terms

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class PartMaker:
    """All that a worker needs to turn its table into a design. It refers to no source."""

    blueprint: Blueprint
    terms: Terms
    roles: RoleNames
    keeps_missing: bool
    partition_stats: PartitionStats | None = None

    @functools.cached_property
    def _places(self) -> dict[int, tuple[Place, Any]]:
        parts = self.partition_stats.parts if self.partition_stats else ()
        rows = itertools.accumulate((part.n_input for part in parts), initial=0)
        used = itertools.accumulate((part.n_used for part in parts), initial=0)
        return {
            part.index: (Place(part.index, *starts), part)
            for part, *starts in zip(parts, rows, used, strict=False)
        }

    def assembled(self, table: Table, n_jobs: int | None) -> Design:
        roles = roles_named(table, self.roles)
        return assemble_like(self.blueprint, self.terms, table, roles, n_jobs, self.keeps_missing)

    def design(self, table: Table, index: int) -> Design:
        part = self.assembled(table, 1)
        if self.partition_stats is None:
            return replace(part, place=Place(index))
        place, extent = self._places.get(index, (None, None))
        if (
            place is None
            or extent is None
            or extent.n_used != part.n_rows
            or not math.isclose(extent.checksum, checksum_of(part), rel_tol=1e-9, abs_tol=1e-9)
        ):
            raise DataError(
                "The data gave other rows, or another order, on a second pass, so this result would"
                " be wrong. Write it to Parquet files first, or fit the model again."
            )
        if not part.n_rows:
            return part
        groups = {
            role: self.partition_stats.group_counts[role].groups(column)
            for role, column in grouping_columns(part).items()
        }
        selection = replace(
            part.selection,
            clusters=tuple(groups[f"cluster {i}"] for i in range(len(self.roles.cluster))),
            units=groups.get("unit"),
            periods=groups.get("time", part.selection.periods),
        )
        return replace(part, selection=selection, place=place)

    def run(self, work: Callable[[Design], T], table: Table, index: int) -> T | None:
        part = self.design(table, index)
        return work(part) if part.n_rows else None

    def run_and_count(
        self, work: Callable[[Design], Any], columns: tuple[str, ...], table: Table, index: int
    ) -> tuple[Any, PartitionStats, Pilot]:
        part = self.design(table, index)
        result = work(part) if part.n_rows else None
        return result, PartitionStats.of(part, index), Pilot.of(part, columns)
