"""Columns as pandas and polars vectors, in the type that they came in."""

from typing import Any

import numpy as np

from betahat.core.arrays import Array
from betahat.data.column import Column
from betahat.data.convert import is_instance
from betahat.data.forks import require_polars_threads
from betahat.data.zones import polars_zone, zone_info


def _label_objects(column: Column) -> Array:
    labels: Any = (False, True) if column.kind == "flag" else column.levels
    objects: Array = np.array([*labels, None], object)[column.values]
    return objects


def to_pandas(column: Column) -> Any:
    import pandas as pd

    dtype = None if is_instance(column.dtype, "polars", "DataType") else column.dtype
    if isinstance(dtype, pd.ArrowDtype) and column.kind == "category":
        dtype = None
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(column.values.copy(), dtype=dtype)
    if column.kind == "category":
        return pd.Categorical.from_codes(column.values.copy(), column.levels)
    if column.is_labelled:
        values = pd.Series(_label_objects(column)).infer_objects()
    elif column.kind == "date":
        values = pd.Series(column.values.copy())
        if isinstance(dtype, pd.PeriodDtype):
            return values.dt.to_period(dtype.freq).array
        if column.zone:
            values = values.dt.tz_localize("UTC").dt.tz_convert(zone_info(column.zone))
        elif is_instance(column.dtype, "polars", "Date"):  # Python's dates, in a column of objects
            values = values.dt.date
    elif column.ids.dtype == object:
        values = pd.Series(column.ids).mask(column.missing(), None)
    elif column.integers is not None:
        values = pd.Series(pd.arrays.IntegerArray(column.integers.copy(), column.missing()))
    else:
        values = pd.Series(column.values.copy())
    return (values if dtype is None else values.astype(dtype)).array


def to_polars(column: Column) -> Any:
    import polars as pl

    if column.kind == "flag":
        values = pl.Series(_label_objects(column).tolist(), dtype=pl.Boolean)
    elif column.is_labelled:
        labels = pl.Series([*column.levels, None], dtype=pl.String)
        values = labels.gather(np.where(column.values < 0, len(column.levels), column.values))
    elif column.kind == "date":
        is_supported = np.datetime_data(column.values.dtype)[0] in ("D", "ms", "us", "ns")
        values = pl.Series(column.values.astype(column.values.dtype if is_supported else "M8[us]"))
        if column.zone:
            require_polars_threads("A time zone")
            zoned = values.cast(pl.Datetime(getattr(column.dtype, "time_unit", "us")))
            return zoned.dt.convert_time_zone(polars_zone(column.zone))
    elif column.integers is not None:
        is_wide = column.integers.dtype == object
        values = (
            pl.Series(column.integers.tolist(), dtype=pl.Int128)
            if is_wide
            else pl.Series(column.integers.copy())
        )
        values.scatter(np.flatnonzero(column.missing()), None)
    else:
        values = pl.Series(column.values.copy(), nan_to_null=True)
    return values.cast(column.dtype) if isinstance(column.dtype, pl.DataType) else values
