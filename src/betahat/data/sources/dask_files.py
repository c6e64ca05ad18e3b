"""Files that Dask's workers read, with the types that they would have on one machine."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import polars as pl

from betahat.core.threads import spans
from betahat.data.sources.dask_frame import DaskSource
from betahat.data.sources.large_csv import CsvPlan
from betahat.data.sources.parquet import Levels, ParquetFiles, with_levels

_PARTITION_CELLS = 30_000_000
_Piece = tuple[pl.LazyFrame, slice]


def _read_piece(declared: Levels, piece: _Piece, columns: Sequence[str] | None = None) -> Any:
    """Dask passes the `columns` that are in use. Arrow's types keep integers with gaps exact."""
    query, rows = piece
    if columns is not None:
        query = query.select(pl.selectors.by_name(*columns))
    frame = with_levels(query[rows].collect(), declared)
    wide = pl.col(pl.Int128).cast(pl.Decimal(38, 0))  # Arrow has no such integers
    return frame.with_columns(wide).to_pandas(use_pyarrow_extension_array=True)


def parquet_on_dask(parts: ParquetFiles) -> DaskSource:
    pieces: list[_Piece] = []
    size = max(_PARTITION_CELLS // len(parts.types), 1)
    for place in range(len(parts.files)):
        query = parts.scan([place])
        n_rows = query.select(pl.len()).collect().item()
        pieces += [(query, rows) for rows in spans(n_rows, size) or [slice(0, 0)]]
    read = functools.partial(_read_piece, parts.declared)
    empty = read((pieces[0][0], slice(0, 0)))
    return DaskSource(dd.from_map(read, pieces, meta=empty, enforce_metadata=False))


def csv_on_dask(plan: CsvPlan, files: Sequence[Path], keys: pl.DataFrame) -> DaskSource:
    """The keys travel as text, as the cells do, and get their types with them."""
    texts = keys.cast(pl.String).fill_null("")
    cells = [
        dd.read_csv(
            str(file),
            sep=plan.separator,
            skiprows=plan.skipped,
            header=None,
            names=list(plan.types),
            dtype=str,
            na_filter=False,
        ).assign(**{key.name: key[index] for key in texts})
        for index, file in enumerate(files)
    ]
    typed = functools.partial(plan.from_pandas, key_types=dict(keys.schema))
    return DaskSource(dd.concat(cells), typed)
