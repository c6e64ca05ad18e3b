"""A polars query, read in blocks on this machine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from betahat.core.errors import DataError, FileError
from betahat.core.progress import progress
from betahat.core.rows import BY_POSITION, RowsWithin, naming_rows
from betahat.core.threads import map_ordered
from betahat.data.sources.base import Merge, Source, T, Work, merged_in_pairs
from betahat.data.table import Table, as_table

MOST_CELLS_IN_MEMORY = 20_000_000
_BLOCK_CELLS, _BLOCK_ROWS = 1_500_000, (4_096, 131_072)


def _block_size(columns: Sequence[str]) -> int:
    return min(max(_BLOCK_CELLS // max(len(columns), 1), _BLOCK_ROWS[0]), _BLOCK_ROWS[1])


def stamps_of(files: Sequence[Path]) -> list[tuple[int, int] | None]:
    return [
        (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None for file in files
    ]


@dataclass(eq=False)
class Scan(Source):
    query: pl.LazyFrame
    files: Sequence[Path] = ()
    advice: str = ""  # for a value that the query cannot read
    mixed_case: Any = "note"
    likely_rows: int | None = None  # for text, in which counting the rows takes a pass
    # Orders of levels, which polars forgets.
    declared: dict[str, list[str]] = field(default_factory=dict)
    _stamps: list[tuple[int, int] | None] = field(init=False)

    def __post_init__(self) -> None:
        self._stamps = stamps_of(self.files)
        with self._reading():
            self.names = tuple(self.query.collect_schema())

    @contextmanager
    def _reading(self) -> Iterator[None]:
        for file, now, then in zip(self.files, stamps_of(self.files), self._stamps, strict=True):
            if now != then:
                raise DataError(
                    f"{file} has changed since it was first read, so this result would be wrong."
                    " Fit the model again."
                )
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0]
            advice = self.advice or "Check the files, or the query."
            raise FileError(f"Cannot read the data: {cause}. {advice}") from error

    def _ordered(self, frame: pl.DataFrame) -> pl.DataFrame:
        for name in self.declared.keys() & frame.columns:
            labels = frame[name].cast(pl.String)
            levels = dict.fromkeys([*self.declared[name], *labels.unique().drop_nulls().sort()])
            frame = frame.with_columns(labels.cast(pl.Enum(list(levels))))
        return frame

    def _table(self, frame: pl.DataFrame) -> Table:
        table = as_table(self._ordered(frame))
        table.mixed_case = self.mixed_case
        return table

    def _results(
        self, columns: Sequence[str], work: Work[T], n_jobs: int | None
    ) -> Iterator[T | None]:
        size = _block_size(columns)

        def on_block(numbered: tuple[int, pl.DataFrame]) -> T | None:
            index, frame = numbered
            table = self._table(frame)
            table.row_names = RowsWithin(BY_POSITION, index * size)
            with naming_rows(table.row_names):
                return work(table, index) if frame.height else None

        with self._reading(), progress("Reading in blocks", None) as advance:
            blocks = self.query.select(pl.selectors.by_name(*columns)).collect_batches(
                chunk_size=size, lazy=True
            )
            for result in map_ordered(on_block, enumerate(blocks), n_jobs):
                yield result
                advance(1)

    def each(self, columns: Sequence[str], work: Work[T]) -> Iterator[T]:
        return (result for result in self._results(columns, work, 1) if result is not None)

    def reduce(self, columns: Sequence[str], work: Work[T], merge: Merge[T]) -> T | None:
        return merged_in_pairs(self._results(columns, work, self.n_jobs), merge)

    def first(self, columns: Sequence[str], work: Work[T]) -> T | None:
        """A running query reads far ahead, so the first block is tried alone."""
        opening = self.collect(columns, _block_size(columns))
        result = work(self._table(opening), 0) if opening.height else None
        return super().first(columns, work) if result is None else result

    def collect(self, columns: Sequence[str], most: int | None = None) -> pl.DataFrame:
        with self._reading():
            query = self.query.select(pl.selectors.by_name(*columns))
            return self._ordered(query.slice(0, most).collect(engine="streaming"))

    def count(self, most: int | None = None) -> int:
        with self._reading():
            query = self.query if most is None else self.query.head(most)
            return int(query.select(pl.len()).collect(engine="streaming").item())

    def whole(self, need: str = "") -> Table:
        return _WholeScan(self, self.count(), pl.DataFrame())

    def if_small(self, columns: Sequence[str]) -> Table | None:
        most = MOST_CELLS_IN_MEMORY // max(len(columns), 1)
        if (self.likely_rows or self.count(most + 1)) > most:
            return None
        if (frame := self.collect(columns, most + 1)).height > most:
            return None
        table = _WholeScan(self, frame.height, frame)
        table.preload(columns)
        return table


class _WholeScan(Table):
    """All the rows, with each column read when it is first needed."""

    def __init__(self, scan: Scan, n_rows: int, read: pl.DataFrame) -> None:
        super().__init__(_Columns(scan, read), list(scan.names), n_rows)
        self.mixed_case = scan.mixed_case

    def load(self, names: Sequence[str]) -> None:
        self._source.read([name for name in names if name in self])


class _Columns:
    def __init__(self, scan: Scan, frame: pl.DataFrame) -> None:
        self.scan, self.frame = scan, frame

    def read(self, names: Sequence[str]) -> None:
        if not (new := [name for name in dict.fromkeys(names) if name not in self.frame]):
            return
        if self.scan.files or self.frame.is_empty():
            self.frame = pl.DataFrame([*self.frame, *self.scan.collect(new)])
            return
        # A query, unlike a file, need not give its rows in the same order twice.
        frame = self.scan.collect([*self.frame.columns, *new])
        if not frame.drop(new).equals(self.frame):
            raise DataError(
                "The lazy frame gives other rows, or another order, each time it runs. Call"
                " collect() first."
            )
        self.frame = frame

    def __getitem__(self, name: str) -> pl.Series:
        self.read([name])
        return self.frame[name]
