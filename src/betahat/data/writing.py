"""Writing result tables."""

import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from betahat.core.errors import FileError
from betahat.core.files import FilePath, atomic_write, format_suffix

_SINKS = {
    **dict.fromkeys((".parquet", ".pq"), "sink_parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "sink_ipc"),
    **dict.fromkeys((".jsonl", ".ndjson"), "sink_ndjson"),
}
_ONLY_READ = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt")
# Also after a separator: a spreadsheet set to another country splits the line there.
_STARTS_FORMULA = r"(^|[;,\t\r\n])([\s\x22]*[-=+@\uff0d\uff1d\uff0b\uff20])"


def write_frames(frames: Iterable[pl.DataFrame], path: FilePath) -> None:
    """One table from its parts, in the format that the name says, and otherwise as CSV."""
    if (suffix := format_suffix(Path(path))) in _ONLY_READ:
        raise FileError(
            f"Cannot write {suffix} files such as {path}. Name a .csv or .parquet file."
        )
    with atomic_write(path, is_table=True) as file, ExitStack() as stack:
        stream: Any = file
        if Path(path).suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0))
        if suffix not in _SINKS:
            stream.writelines(csv_chunks(frames, "\t" if suffix == ".tsv" else ","))
            return
        # These formats end with an index, so the parts wait on disk until polars can join them.
        folder = Path(
            stack.enter_context(TemporaryDirectory(prefix=".betahat-", dir=Path(file.name).parent))
        )
        parts: list[Path] = []
        for frame in frames:
            parts.append(folder / str(len(parts)))
            frame.write_ipc(parts[-1])
        getattr(pl.scan_ipc(parts, glob=False), _SINKS[suffix])(stream)


def _inert(text: pl.Series) -> pl.Series:
    """An apostrophe makes a spreadsheet show the text, where it would have run it."""
    is_number = text.str.contains(r"^-\d+(\.\d+)?$")
    return text.zip_with(is_number, text.str.replace_all(_STARTS_FORMULA, "$1'$2"))


def csv_chunks(frames: Iterable[pl.DataFrame], separator: str = ",") -> Iterator[bytes]:
    for index, frame in enumerate(frames):
        labels = (
            column for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum)
        )
        cells = frame.with_columns(_inert(column.cast(pl.String)) for column in labels)
        # The names are written as a row, since making them inert may make two of them equal.
        names = _inert(pl.Series(frame.columns, dtype=pl.String)).to_frame().transpose()
        for part in [names, cells] if index == 0 else [cells]:
            part.write_csv(buffer := io.BytesIO(), include_header=False, separator=separator)
            yield buffer.getvalue()
