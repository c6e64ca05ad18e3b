"""The lines of large CSV files' rows, which take a pass to find and so are found only at need."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from betahat.core.arrays import IntArray
from betahat.core.rows import FileLines, RowNames, RowsOfFiles
from betahat.data.sources.large_csv import CsvPlan


@dataclass(frozen=True, eq=False)
class _Lines:
    """Stands for an array of every row's line. A row takes one, unless its cells hold line breaks."""

    plan: CsvPlan
    file: Path

    @functools.cached_property
    def _long_rows(self) -> pl.DataFrame:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        rows = self.plan.cells(self.file).select(breaks=breaks).with_row_index("row")
        return rows.filter(pl.col("breaks") > 0).collect(engine="streaming")

    @functools.cached_property
    def count(self) -> int:
        return int(self.plan.cells(self.file).select(pl.len()).collect().item())

    def __getitem__(self, rows: IntArray) -> IntArray:
        long = self._long_rows
        extra = np.concatenate([[0], long["breaks"].to_numpy().cumsum(dtype=np.int64)])
        lines: IntArray = (
            self.plan.skipped + 1 + rows + extra[long["row"].to_numpy().searchsorted(rows)]
        )
        return lines


def _counts(files: Sequence[_Lines]) -> list[int]:
    return [file.count for file in files]


def line_names(plan: CsvPlan, files: Sequence[Path]) -> RowNames:
    lines = [_Lines(plan, file) for file in files]
    names = [FileLines(of_file) for of_file in lines]
    if len(files) == 1:
        return names[0]
    return RowsOfFiles(list(map(str, files)), names, functools.partial(_counts, lines))
