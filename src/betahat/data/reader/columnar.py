"""Parquet, Arrow and JSON Lines, whose values have their types already."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, BinaryIO

import polars as pl

from betahat.data.reader.categories import as_category, number_categories, with_declared_levels
from betahat.data.reader.cells import tidied
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.tidy import interpret_cells
from betahat.data.reader.typed_numbers import may_be_misread, without_points


def _with_levels(
    frame: pl.DataFrame, stream: BinaryIO, read_again: Callable[[list[str]], Any]
) -> Contents:
    """polars forgets the order of the levels that pandas and R declare; pyarrow can tell it."""
    names = [column.name for column in frame if column.dtype == pl.Categorical]
    if names and find_spec("pyarrow"):
        stream.seek(0)
        return Contents(with_declared_levels(frame, read_again(names)))
    notes = {
        name: f"The levels of {name!r} are sorted. To keep the order that the file declares, run: "
        "pip install pyarrow"
        for name in names
    }
    return Contents(frame, notes=notes)


def read_parquet(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    frame = pl.read_parquet(stream)
    stream.seek(0)
    return _with_levels(
        frame.with_columns(as_category(frame[name]) for name in number_categories(stream)),
        stream,
        lambda names: import_module("pyarrow.parquet").ParquetFile(stream).read(names),
    )


def read_arrow(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    is_file = stream.read(6) == b"ARROW1"  # or else the streaming format
    stream.seek(0)

    def read_again(_: list[str]) -> Any:
        ipc = import_module("pyarrow.ipc")
        return (ipc.open_file if is_file else ipc.open_stream)(stream).read_all()

    frame = pl.read_ipc(stream.read()) if is_file else pl.read_ipc_stream(stream.read())
    return _with_levels(frame, stream, read_again)


def read_json_lines(stream: BinaryIO, options: ReadOptions, source: str) -> Contents:
    """JSON has no dates, and a column with one "NA" in it arrives as text."""
    raw = stream.read().removeprefix(b"\xef\xbb\xbf")
    frame = pl.read_ndjson(raw, infer_schema_length=None).with_columns(tidied(pl.col(pl.String)))
    respelt: dict[str, str] = {}
    for text in filter(may_be_misread, frame.select(pl.col(pl.String))):
        numbers = pl.read_ndjson(raw, schema={text.name: pl.Float64}, ignore_errors=True)
        column, usual = without_points(text, numbers.to_series().is_not_null())
        frame = frame.with_columns(column)
        respelt |= usual
    return interpret_cells(Contents(frame), options, respelt=respelt)
