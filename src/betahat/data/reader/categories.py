"""The categories that Parquet and Arrow files declare, and polars forgets."""

import base64
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import polars as pl

from betahat.data.column import label_of


def number_categories(file: Any) -> list[str]:
    """The categories of numbers, which Parquet stores as plain numbers beside an Arrow schema."""
    stored = pl.read_parquet_metadata(file).get("ARROW:schema")
    if stored is None or not find_spec("pyarrow"):
        return []
    pa = import_module("pyarrow")
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
    kinds = {
        field.name: field.type.value_type for field in schema if pa.types.is_dictionary(field.type)
    }
    return [
        name
        for name, kind in kinds.items()
        if pa.types.is_integer(kind) or pa.types.is_floating(kind)
    ]


def as_category(numbers: pl.Series, levels: Sequence[str] = ()) -> pl.Series:
    """With these levels first, and then any others in increasing order."""
    distinct = numbers.unique().drop_nulls()
    distinct = (distinct if numbers.dtype.is_numeric() else distinct.cast(pl.String)).sort()
    labels = list(map(label_of, distinct))
    kind = pl.Enum(list(dict.fromkeys([*levels, *labels])))
    if numbers.dtype.is_numeric() and labels:
        return numbers.replace_strict(distinct, labels, return_dtype=kind)
    return numbers.cast(pl.String).cast(kind)


def with_declared_levels(frame: pl.DataFrame, arrow: Any) -> pl.DataFrame:
    """A polars frame with the order of levels, which polars forgets, of the same pyarrow table."""
    for field in arrow.schema:
        is_from_polars = any(key.startswith(b"_PL_") for key in field.metadata or ())
        if hasattr(field.type, "index_type") and not is_from_polars:
            column = arrow[field.name].combine_chunks()
            declared = column.dictionary.drop_null().to_pylist()
            levels = [label_of(level) for level in declared]
            values = frame[field.name]
            if values.dtype == pl.Categorical:
                values = values.cast(pl.String)
            frame = frame.with_columns(
                values.replace_strict(declared, levels, return_dtype=pl.Enum(levels))
            )
    return frame
