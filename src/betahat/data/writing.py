"""Writing result tables."""

import gzip
import io
from pathlib import Path

import polars as pl

from betahat.core.errors import FileError
from betahat.core.files import FilePath, atomic_write, format_suffix

_WRITERS = {
    **dict.fromkeys((".parquet", ".pq"), "write_parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "write_ipc"),
    **dict.fromkeys((".jsonl", ".ndjson"), "write_ndjson"),
}
_ONLY_READ = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".xpt")
# Also after a separator: a spreadsheet set to another country splits the line there.
_STARTS_FORMULA = r"(^|[;,\t\r\n])([\s\x22]*[-=+@\uff0d\uff1d\uff0b\uff20])"


def write_table(frame: pl.DataFrame, path: FilePath) -> None:
    """In the format that the name says, and otherwise as CSV."""
    if (suffix := format_suffix(Path(path))) in _ONLY_READ:
        raise FileError(
            f"Cannot write {suffix} files such as {path}. Name a .csv or .parquet file."
        )
    if suffix in _WRITERS:
        getattr(frame, _WRITERS[suffix])(buffer := io.BytesIO())
        content = buffer.getvalue()
    else:
        content = as_csv(frame, "\t" if suffix == ".tsv" else ",")
    is_packed = Path(path).suffix.lower() == ".gz"
    with atomic_write(path) as stream:
        stream.write(gzip.compress(content, mtime=0) if is_packed else content)


def _inert(text: pl.Series) -> pl.Series:
    """An apostrophe makes a spreadsheet show the text, where it would have run it."""
    is_number = text.str.contains(r"^-\d+(\.\d+)?$")
    return text.zip_with(is_number, text.str.replace_all(_STARTS_FORMULA, "$1'$2"))


def as_csv(frame: pl.DataFrame, separator: str = ",") -> bytes:
    labels = (column for column in frame if column.dtype in (pl.String, pl.Categorical, pl.Enum))
    cells = frame.with_columns(_inert(column.cast(pl.String)) for column in labels)
    # The names are written as a row, since making them inert may make two of them equal.
    names = _inert(pl.Series(frame.columns, dtype=pl.String)).to_frame().transpose()
    buffer = io.BytesIO()
    for part in (names, cells):
        part.write_csv(buffer, include_header=False, separator=separator)
    return buffer.getvalue()
