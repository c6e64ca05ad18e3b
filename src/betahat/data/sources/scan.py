"""A polars query, read in blocks on this machine."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from betahat.core.errors import DataError, FileError
from betahat.core.progress import progress
from betahat.core.rows import BY_POSITION, RowNames, RowsWithin, naming_rows
from betahat.core.threads import map_ordered
from betahat.core.warning import warn
from betahat.data.column import LARGEST_EXACT
from betahat.data.forks import require_polars_threads
from betahat.data.library_errors import cause_of
from betahat.data.reader.matching import case_matches, remark_on_match
from betahat.data.sources.base import Merge, Source, T, Work, merged_in_pairs
from betahat.data.sources.large_codes import CodeCheck
from betahat.data.sources.parquet import with_levels
from betahat.data.sources.query_order import UnorderedRows, has_fixed_order, in_order_of
from betahat.data.table import Table, table_in_memory
from betahat.data.text.case import MixedCase

MOST_CELLS_IN_MEMORY = 20_000_000
_BLOCK_CELLS, _BLOCK_ROWS = 1_500_000, (4_096, 131_072)


def _block_size(columns: Sequence[str]) -> int:
    return min(max(_BLOCK_CELLS // max(len(columns), 1), _BLOCK_ROWS[0]), _BLOCK_ROWS[1])


def stamps_of(files: Sequence[Path]) -> list[tuple[int, int] | None]:
    return [
        (file.stat().st_size, file.stat().st_mtime_ns) if file.exists() else None for file in files
    ]


class _Copy:
    """A temporary file of some columns, which lasts as long as this object."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = set(columns)
        folder = tempfile.mkdtemp(prefix="betahat-")
        self.file = Path(folder, "rows.arrow")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)


@dataclass(eq=False)
class Scan(Source):
    query: pl.LazyFrame
    files: Sequence[Path] = ()
    advice: str = ""  # for a value that the query cannot read
    mixed_case: MixedCase = "note"
    likely_rows: int | None = None  # for text, in which counting the rows takes a pass
    # Orders of levels, which polars forgets.
    declared: dict[str, list[str]] = field(default_factory=dict)
    row_names: RowNames = BY_POSITION
    faults: dict[str, str] = field(default_factory=dict)  # as in `Table`
    code_check: CodeCheck | None = None
    quick_query: pl.LazyFrame | None = None  # gives the same rows sooner, unless it fails
    _stamps: list[tuple[int, int] | None] = field(init=False)
    _copies: list["_Copy"] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._stamps = stamps_of(self.files)
        with self._reading():
            self.names = tuple(self.query.collect_schema())
            self.has_fixed_order = bool(self.files) or has_fixed_order(self.query)
        if not self.has_fixed_order:
            self.row_names = UnorderedRows()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_copies": []}  # their files end with this process

    def answering_to(self, wanted: Sequence[str]) -> "Scan":
        matches = case_matches(self.names, wanted) if self.files else {}
        if not matches:
            return self
        for stored, name in matches.items():
            warn(remark_on_match(stored, name))
        return replace(
            self,
            query=self.query.rename(matches),
            quick_query=None if self.quick_query is None else self.quick_query.rename(matches),
            declared={matches.get(name, name): levels for name, levels in self.declared.items()},
            faults={matches.get(name, name): fault for name, fault in self.faults.items()},
            code_check=self.code_check and self.code_check.renamed(matches),
        )

    def _selected(self, columns: Sequence[str]) -> pl.LazyFrame:
        copy = next((kept for kept in self._copies if kept.columns >= set(columns)), None)
        query = self.query if copy is None else pl.scan_ipc(copy.file)
        return query.select(pl.selectors.by_name(*columns))

    def _fix_order(self, columns: Sequence[str]) -> None:
        """A fit's passes must all see the same blocks, so a query that shuffles is run only once."""
        if self.has_fixed_order or any(kept.columns >= set(columns) for kept in self._copies):
            return
        copy = _Copy(columns)
        with self._reading():
            self._selected(columns).sink_ipc(copy.file)
        self._copies.append(copy)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        require_polars_threads("Reading a file or a lazy frame")
        for file, now, then in zip(self.files, stamps_of(self.files), self._stamps, strict=True):
            if now != then:
                raise DataError(
                    f"{file} has changed since it was first read, so this result would be wrong."
                    " Fit the model again."
                )
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = cause_of(error)
            advice = self.advice or "Check the files, or the query."
            raise FileError(f"Cannot read the data: {cause}. {advice}") from error

    def _table(self, frame: pl.DataFrame) -> Table:
        table = table_in_memory(with_levels(frame, self.declared))
        table.mixed_case, table.faults = self.mixed_case, self.faults
        table.check_numbers = self.code_check
        return table

    def _results(
        self, columns: Sequence[str], work: Work[T], n_jobs: int | None
    ) -> Iterator[T | None]:
        size = _block_size(columns)

        def on_block(numbered: tuple[int, pl.DataFrame]) -> T | None:
            index, frame = numbered
            table = self._table(frame)
            table.row_names = RowsWithin(self.row_names, index * size)
            with naming_rows(table.row_names):
                return work(table, index) if frame.height else None

        with self._reading(), progress("Reading in blocks", None) as advance:
            blocks = self._selected(columns).collect_batches(chunk_size=size, lazy=True)
            for result in map_ordered(on_block, enumerate(blocks), n_jobs):
                yield result
                advance(1)

    def each(self, columns: Sequence[str], work: Work[T]) -> Iterator[T]:
        return (result for result in self._results(columns, work, 1) if result is not None)

    def reduce(self, columns: Sequence[str], work: Work[T], merge: Merge[T]) -> T | None:
        self._fix_order(columns)
        return merged_in_pairs(self._results(columns, work, self.n_jobs), merge)

    def first(self, columns: Sequence[str], work: Work[T]) -> T | None:
        """A running query reads far ahead, so the first block is tried alone."""
        opening = self.collect(columns, _block_size(columns))
        table = self._table(opening)
        table.row_names = self.row_names
        result = work(table, 0) if opening.height else None
        return super().first(columns, work) if result is None else result

    def _collect_quickly(self, columns: Sequence[str], most: int | None) -> pl.DataFrame | None:
        """None if the cells must be seen as text, as must a number that may be a long id."""
        if self.quick_query is None:
            return None
        try:
            chosen = self.quick_query.select(pl.selectors.by_name(*columns))
            frame = chosen.slice(0, most).collect(engine="streaming")
        except pl.exceptions.PolarsError:
            return None
        floats = (column for column in frame if column.dtype == pl.Float64)
        return None if any((column.abs() >= LARGEST_EXACT).any() for column in floats) else frame

    def collect(self, columns: Sequence[str], most: int | None = None) -> pl.DataFrame:
        with self._reading():
            if (frame := self._collect_quickly(columns, most)) is not None:
                return frame
            frame = self._selected(columns).slice(0, most).collect(engine="streaming")
            return with_levels(frame, self.declared)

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
        self.mixed_case, self.row_names = scan.mixed_case, scan.row_names
        self.faults, self.has_fixed_order = scan.faults, scan.has_fixed_order
        self.check_numbers = scan.code_check

    def load(self, names: Sequence[str]) -> None:
        self._source.read([name for name in names if name in self._keys])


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
        frame = in_order_of(self.frame, self.scan.collect([*self.frame.columns, *new]))
        if frame is None:
            raise DataError(
                "The lazy frame gives other rows each time it runs. Call collect() first."
            )
        self.frame = frame

    def __getitem__(self, name: str) -> pl.Series:
        self.read([name])
        return self.frame[name]
