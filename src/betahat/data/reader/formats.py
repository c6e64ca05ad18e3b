"""From a path or standard input to the reader for its format."""

import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from betahat.core.caller import option
from betahat.core.errors import FileError, OptionError
from betahat.core.files import STANDARD_STREAM, FilePath, as_path, format_suffix
from betahat.data.library_errors import cause_of
from betahat.data.reader import plain, statistical
from betahat.data.reader.archive import unzipped
from betahat.data.reader.columnar import read_arrow, read_json_lines, read_parquet
from betahat.data.reader.contents import Contents
from betahat.data.reader.delimited import read_delimited
from betahat.data.reader.matching import match_names
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.tidy import apply_options
from betahat.data.reader.workbook import read_workbook

Reader = Callable[[BinaryIO, ReadOptions, str], Contents]
_BY_START: dict[bytes, Reader] = {
    b"PAR1": read_parquet,
    b"ARROW1": read_arrow,
    b"\xff\xff\xff\xff": read_arrow,
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
    b'{"': read_json_lines,
}
_BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), read_arrow),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), read_workbook),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    **dict.fromkeys(statistical.READERS, statistical.read_statistical),
}
_IN_ARCHIVES = (".csv", ".tsv", ".txt", ".dat", ".xls", *_BY_SUFFIX)
_NOT_TABLES = (".bz2", ".xz", ".7z", ".rds", ".rdata", ".rda", ".pkl", ".pdf", ".bh")
_TAKEN_BY: dict[str, tuple[Reader, ...]] = {
    "sheet": (read_workbook,),
    "separator": (read_delimited,),
    **dict.fromkeys(("header", "table", "names"), (read_delimited, read_workbook)),
    **dict.fromkeys(
        ("decimal", "dates", "first_year", "flags", "totals"),
        (read_delimited, read_workbook, read_json_lines),
    ),
}


def _peek(stream: BinaryIO) -> bytes:
    stream.seek(0)
    start = stream.read(8)
    stream.seek(0)
    return start


def _read_stream(stream: BinaryIO, suffix: str, options: ReadOptions, source: str) -> Contents:
    if _peek(stream).startswith(b"\x1f\x8b"):
        stream = io.BytesIO(gzip.decompress(stream.read()))
    if _peek(stream).startswith(b"PK") and zipfile.is_zipfile(stream):
        if member := unzipped(stream, _IN_ARCHIVES, source):
            stream, suffix, source = (
                member[0],
                format_suffix(Path(member[1])),
                f"{source}/{member[1]}",
            )
    elif suffix == ".zip":
        raise FileError(f"{source} is damaged, or is not a zip file. Download it again.")
    start = _peek(stream)
    by_start = (reader for magic, reader in _BY_START.items() if start.startswith(magic))
    reader = next(by_start, _BY_SUFFIX.get(suffix, read_delimited))
    for name, readers in _TAKEN_BY.items():
        if getattr(options, name) is not None and reader not in readers:
            raise OptionError(
                f"{option(name)} does not apply to the format of {source}. Remove it."
            )
    size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    is_long_text = reader is read_delimited and size >= plain.SMALLEST_SIZE
    contents = plain.read_plain(stream, options, source) if is_long_text else None
    contents = apply_options(contents or reader(stream, options, source), options)
    match_names(contents, options.wanted)
    return contents


def read_contents(path: FilePath, options: ReadOptions) -> Contents:
    file = as_path(path)
    source = "standard input" if str(path) == STANDARD_STREAM else str(path)
    if (suffix := format_suffix(file)) in _NOT_TABLES:
        raise FileError(f"Cannot read {suffix} files such as {path}. Save it as CSV or Parquet.")
    try:
        if str(path) == STANDARD_STREAM:
            if sys.stdin is None or sys.stdin.isatty():
                raise FileError("Nothing is piped to standard input. Pipe a table, or name a file.")
            return _read_stream(io.BytesIO(sys.stdin.buffer.read()), "", options, source)
        with file.open("rb") as opened:
            stream = opened if opened.seekable() else io.BytesIO(opened.read())
            return _read_stream(stream, suffix, options, source)
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
    ) as error:
        cause = cause_of(error)
        raise FileError(
            f"{source} is damaged, or not in the format that its name says ({cause}). "
            "Export it again."
        ) from error
    except OSError as error:
        raise FileError(
            f"Cannot read {source}: {error.strerror or error}. Check the path."
        ) from error
