"""Reading and writing table files."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from betahat.core.errors import BetahatWarning, FileError
from betahat.core.files import FilePath, as_path, atomic_write
from betahat.core.options import one_of, strict_options
from betahat.data.delimited import read_delimited

EXAMPLES = ("grunfeld", "macro", "nile", "penguins", "treasury")
_PARQUET = (".parquet", ".pq")
_NOT_TABLES = (".xlsx", ".xls", ".ods", ".dta", ".sav", ".sas7bdat", ".json", ".gz", ".zip", ".bh")


def read_with_notes(
    path: FilePath, missing: str | Sequence[str] | None = None, encoding: str | None = None
) -> tuple[pl.DataFrame, dict[str, str]]:
    file = as_path(path)
    suffix = file.suffix.lower()
    if suffix in _NOT_TABLES:
        raise FileError(f"Cannot read {suffix} files such as {path}. Save it as CSV or Parquet.")
    try:
        if suffix not in _PARQUET:
            return read_delimited(
                file,
                None if missing is None else list(map(str, np.ravel(np.array(missing, object)))),
                encoding,
            )
        with file.open("rb") as stream:
            frame = pl.read_parquet(stream)
        return frame.drop("__index_level_0__", strict=False), {}
    except OSError as error:
        raise FileError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from error
    except pl.exceptions.PolarsError as error:
        raise FileError(f"{path} is damaged ({error}). Export it again.") from error


@strict_options
def read(
    path: FilePath, *, missing: str | Sequence[str] | None = None, encoding: str | None = None
) -> pl.DataFrame:
    """Read a CSV or Parquet file as a polars frame.

    `missing` lists the cells of a CSV file that mean a missing value in every column; `[]` keeps
    all text as it is. `encoding` is needed only beyond UTF-8, UTF-16 and Windows-1252.
    """
    frame, notes = read_with_notes(path, missing, encoding)
    for note in notes.values():
        warnings.warn(note, BetahatWarning, stacklevel=3)
    return frame


def example_path(name: str) -> Path:
    return Path(__file__).with_name("examples") / f"{one_of('name', name, EXAMPLES)}.csv"


def example(name: str) -> pl.DataFrame:
    """A bundled data set: "penguins", "grunfeld", "macro", "treasury" or "nile"."""
    return read(example_path(name))


def write_table(frame: pl.DataFrame, path: FilePath) -> None:
    with atomic_write(path) as stream:
        if Path(path).suffix.lower() in _PARQUET:
            frame.write_parquet(stream)
        else:
            write_csv(frame, stream)


def write_csv(frame: pl.DataFrame, stream: BinaryIO) -> None:
    frame.write_csv(stream)
