"""A Dask DataFrame. Each partition is reduced where it lies, and the results merge in a tree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
import pandas as pd

from betahat.core.caller import is_command, option
from betahat.core.errors import DataError
from betahat.core.rows import RowsOfPart, naming_rows
from betahat.core.threads import spans
from betahat.data.index_levels import ColumnNames, level_positions
from betahat.data.sources.base import Merge, Source, T, Work, merged_in_pairs
from betahat.data.table import Table, table_in_memory
from betahat.data.text.case import MixedCase

_FAN_IN = 8
Prepare = Callable[[Any], Table]


def table_of(partition: Any, prepare: Prepare | None) -> Table:
    return table_in_memory(partition) if prepare is None else prepare(partition)


def _on_partition(
    work: Work[T], partition: Any, index: int, prepare: Prepare | None, mixed_case: MixedCase
) -> T | None:
    if not len(partition):
        return None
    table = table_of(partition, prepare)
    table.mixed_case = mixed_case
    table.row_names = RowsOfPart(table.row_names, f"partition {index}")
    with naming_rows(table.row_names):
        return work(table, index)


def _with_index(partition: Any, work: "_Box", prepare: "_Box", empty: "_Box") -> Any:
    if not len(partition):
        return empty.value
    values = np.asarray(work.value(table_of(partition, prepare.value))).reshape(len(partition), -1)
    return pd.DataFrame(values, partition.index, empty.value.columns).astype(empty.value.dtypes)


def _merged(merge: Merge[T], *results: T | None) -> T | None:
    return merged_in_pairs(results, merge)


def shared(value: Any) -> Any:
    """A value that many tasks use, to be sent once."""
    return dask.delayed(_Box(value), traverse=False).value


@dataclass(eq=False)
class _Box:
    """Keeps Dask from looking inside, or from taking a function for a task."""

    value: Any


@dataclass(eq=False)
class DaskSource(Source):
    """`prepare` turns a partition of text cells into typed columns."""

    frame: Any
    prepare: Prepare | None = None
    is_distributed = True

    def __post_init__(self) -> None:
        columns = tuple(map(str, self.frame.columns))
        self.names = ColumnNames(columns, level_positions(self.frame._meta.index, columns))
        self.frames = "pandas"

    def selected(self, columns: Sequence[str]) -> Any:
        return self.frame[[key for key in self.frame.columns if str(key) in columns]]

    def tasks(self, columns: Sequence[str], work: Work[T]) -> list[Any]:
        """Each partition's result, not yet computed."""
        sent = shared(work)
        prepare = shared(self.prepare)
        run = dask.delayed(_on_partition)
        return [
            run(sent, part, index, prepare, self.mixed_case)
            for index, part in enumerate(self.selected(columns).to_delayed())
        ]

    def reduce(self, columns: Sequence[str], work: Work[T], merge: Merge[T]) -> T | None:
        results, sent = self.tasks(columns, work), shared(merge)
        while len(results) > 1:
            results = [
                dask.delayed(_merged)(sent, *results[span]) for span in spans(len(results), _FAN_IN)
            ]
        return results[0].compute()

    def each(self, columns: Sequence[str], work: Work[T]) -> Iterator[T]:
        """The first alone, which may be all that is wanted, and then several at a time."""
        first, *rest = self.tasks(columns, work)
        for batch in ([first], *(rest[span] for span in spans(len(rest), _FAN_IN))):
            yield from (result for result in dask.compute(*batch) if result is not None)

    def lazily(
        self, columns: Sequence[str], work: Callable[[Table], Any], result: dict[str, type]
    ) -> Any:
        """A Dask frame with the rows and index of this one; a series if `result` has one column."""
        empty = pd.DataFrame(
            {name: pd.Series(dtype=kind) for name, kind in result.items()}, self.frame._meta.index
        )
        frame = self.selected(columns).map_partitions(
            _with_index, _Box(work), _Box(self.prepare), _Box(empty), meta=empty
        )
        return frame if len(result) > 1 else frame[next(iter(result))]

    def whole(self, need: str) -> Table:
        cure = (
            f"leave {option('scheduler')} out"
            if is_command()
            else "pass frame.compute(); or else frame.sample(frac=...).compute()"
        )
        raise DataError(
            f"{need}, so it cannot run on a Dask frame. If the rows fit in memory, {cure}."
        )
