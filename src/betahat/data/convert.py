"""pandas, polars and NumPy vectors as columns. Neither frame library is imported until needed."""

import datetime
import itertools
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.arrays import Array
from betahat.core.errors import DataError
from betahat.data.column import MISSING_CODE, Column, flags, label_of
from betahat.data.zones import zone_name


def is_instance(value: object, library: str, *classes: str) -> bool:
    """`isinstance` without the import: a library that is not loaded made no objects."""
    module = sys.modules.get(library)
    return module is not None and any(isinstance(value, getattr(module, c)) for c in classes)


def to_column(vector: Any, name: str) -> Column:
    if is_instance(vector, "pandas", "Series", "Index", "Categorical"):
        return _from_pandas(vector, name)
    if is_instance(vector, "polars", "Series"):
        return _from_polars(vector, name)
    if is_instance(vector, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(vector, name)
    if isinstance(vector, np.ma.MaskedArray):
        return _from_objects(vector.tolist(), name)
    if isinstance(vector, list | tuple):
        return _from_objects(vector, name)
    return _from_numpy(np.asarray(vector), name)


def _unusable(name: str, found: object) -> DataError:
    return DataError(
        f"Column {name!r} holds {found}, which a model cannot use. "
        "Give one number, label or date per row."
    )


def _from_numpy(values: Array, name: str) -> Column:
    if values.ndim != 1:
        raise _unusable(name, f"an array of shape {values.shape}")
    match values.dtype.kind:
        case "f" | "i" | "u":
            return Column(values)
        case "b":
            return flags(values)
        case "M":
            return Column(values, "date")
        case "m":
            return Column(values.astype("timedelta64[us]") / np.timedelta64(1, "D"))
        case "O" | "U" | "T":
            return _from_objects(values.tolist(), name)
    raise _unusable(name, f"values of type {values.dtype}")


def _is_missing(item: object) -> bool:
    return item != item if isinstance(item, float) else type(item).__name__ in ("NAType", "NaTType")


def _has_offsets(items: list[Any]) -> bool:
    """Whether all are times with a bare offset from UTC, which polars would forget."""
    zones = (getattr(item, "tzinfo", None) for item in items if item is not None)
    first = next(zones, None)
    return all(isinstance(zone, datetime.timezone) for zone in itertools.chain([first], zones))


def _from_objects(objects: Any, name: str) -> Column:
    import polars as pl

    plain = [item.item() if isinstance(item, np.number | np.bool_) else item for item in objects]
    present = [None if _is_missing(item) else item for item in plain]
    if _has_offsets(present):
        from betahat.data.stamps import parse_stamps

        stamps = parse_stamps(pl.Series([item and item.isoformat() for item in present]))
        if stamps is not None:
            return _from_polars(stamps, name)
    try:
        series = pl.Series(present, strict=False)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise _unusable(name, "values of mixed types") from error
    if series.null_count() > sum(item is None for item in present):
        raise _unusable(name, "values of mixed types")
    return _from_polars(series, name)


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_numpy(series.values, name)
    column = _from_pandas_extension(sys.modules["pandas"].Series(series, copy=False), name)
    is_kept = dtype.kind not in "Om" or column.is_labelled or str(dtype).startswith("period")
    return replace(column, dtype=dtype) if is_kept else column


def _from_pandas_extension(series: Any, name: str) -> Column:
    pd, dtype = sys.modules["pandas"], series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        levels = [label_of(category) for category in dtype.categories.tolist()]
        return Column(series.array.codes, "category", tuple(levels))
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(sys.modules["pyarrow"].array(series.array), name)
    if isinstance(dtype, pd.PeriodDtype):
        return Column(series.dt.to_timestamp().to_numpy(), "date")
    if dtype.kind == "M":
        zone = () if series.dt.tz is None else (zone_name(series.dt.tz),)
        return Column(pd.to_datetime(series, utc=True).to_numpy("datetime64[us]"), "date", zone)
    if dtype.kind == "b":
        return flags(series.to_numpy(bool, na_value=False), series.isna().to_numpy())
    if dtype.kind in "iu":
        integers = series.to_numpy(getattr(dtype, "numpy_dtype", int), na_value=0)
        if series.hasnans:
            return Column.of_integers(integers, series.isna().to_numpy())
        return Column(integers)
    if dtype.kind == "f":
        return Column(series.to_numpy(np.float64, na_value=np.nan))
    if pd.api.types.infer_dtype(series) == "string":
        codes, labels = series.factorize(sort=True)
        return Column(codes.astype(np.int32), "text", tuple(labels.tolist()))
    return _from_objects(series.astype(object).where(series.notna(), None).tolist(), name)


def _from_arrow(array: Any, name: str) -> Column:
    import polars as pl

    pa, kind = sys.modules["pyarrow"], array.type
    if pa.types.is_dictionary(kind):
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        labels = [
            None if level is None else label_of(level) for level in array.dictionary.to_pylist()
        ]
        levels = tuple(dict.fromkeys(label for label in labels if label is not None))
        codes = array.indices.cast(pa.int32()).fill_null(MISSING_CODE).to_numpy()
        # A dictionary may repeat a value, or hold a null.
        position = {level: code for code, level in enumerate(levels)}
        lookup = [MISSING_CODE if label is None else position[label] for label in labels]
        return Column(np.array([*lookup, MISSING_CODE], np.int32)[codes], "category", levels)
    if pa.types.is_timestamp(kind) and kind.tz:  # polars refuses offsets such as +05:30
        return Column(np.asarray(array.cast(pa.timestamp(kind.unit))), "date", (kind.tz,))
    return _from_polars(pl.Series(array), name)


def _from_polars_integers(series: Any) -> Column:
    """`fill_null` is avoided here and below, as it would hang in a forked process."""
    pl = sys.modules["polars"]
    is_wide = series.dtype == pl.Decimal or str(series.dtype).endswith("128")
    if not is_wide and not series.has_nulls():
        return Column(series.to_numpy())
    present, missing = series.drop_nulls(), series.is_null().to_numpy()
    floats = series.cast(pl.Float64).to_numpy()
    if is_wide:
        narrow = present.cast(pl.Int64, strict=False)
        present = np.array([*map(int, present)], object) if narrow.has_nulls() else narrow
    values = np.asarray(present)
    integers = np.zeros(missing.size, values.dtype)
    integers[~missing] = values
    return Column(floats, integers=integers)


def _from_polars(series: Any, name: str) -> Column:
    column = _from_polars_values(series, name)
    is_in_days = series.dtype == sys.modules["polars"].Duration
    return column if is_in_days else replace(column, dtype=series.dtype)


def _from_polars_values(series: Any, name: str) -> Column:
    pl = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_integer() or (dtype == pl.Decimal and not dtype.scale):
        return _from_polars_integers(series)
    if dtype in (pl.Decimal, pl.Null):
        return Column(series.cast(pl.Float64).to_numpy())
    if dtype == pl.Datetime and dtype.time_zone:
        return Column(series.to_numpy(), "date", (dtype.time_zone,))
    if dtype.is_numeric() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        return _from_numpy(series.to_numpy(), name)
    if dtype == pl.Boolean:
        return flags(series.cast(pl.Int8).to_numpy() == 1, series.is_null().to_numpy())
    if dtype in (pl.String, pl.Categorical):
        labels = sorted(label for label in series.unique().to_list() if label is not None)
        series = series.cast(pl.String).cast(pl.Enum(labels))
    elif dtype != pl.Enum:
        raise _unusable(name, f"values of type {dtype}")
    codes = series.to_physical().cast(pl.Int32).to_numpy()
    if series.has_nulls():
        codes = np.nan_to_num(codes, nan=MISSING_CODE).astype(np.int32)
    levels = tuple(series.dtype.categories.to_list())
    return Column(codes, "text" if dtype == pl.String else "category", levels)
