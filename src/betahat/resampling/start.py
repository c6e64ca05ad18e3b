"""The period at which a walk forward is asked to start testing."""

import datetime
import re

import numpy as np

from betahat.core.arrays import BoolArray, IntArray
from betahat.core.errors import DataError, OptionError
from betahat.data.calendar.spelling import as_time
from betahat.data.column import Column
from betahat.data.convert import to_column

_YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")


def _is_before(times: Column, start: str) -> BoolArray:
    if times.kind != "date":
        return np.asarray(times.values < float(start))
    if _YEAR_OR_MONTH.fullmatch(start):
        return np.asarray(times.wall_times() < np.datetime64(start))
    try:
        moment = datetime.datetime.fromisoformat(start)
    except ValueError:  # it may name a period, as 2024Q1 does
        named = as_time(to_column([start], "start"), "start")
        if named.kind != "date":
            raise
        return np.asarray(times.wall_times() < named.values[0])
    if moment.tzinfo is None or not times.zone:
        return np.asarray(times.wall_times() < np.datetime64(moment.replace(tzinfo=None)))
    in_utc = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.asarray(times.values < np.datetime64(in_utc))


def periods_before(start: str, times: Column, periods: IntArray) -> int:
    """`times` and `periods` have a value for each row."""
    try:
        is_before = _is_before(times, start)
    except (ValueError, DataError) as error:
        example = "a date such as '2020-01-31'" if times.kind == "date" else "a number"
        raise OptionError(
            f"start={start!r} cannot be compared with the times. Give {example}."
        ) from error
    if is_before.all() or not is_before.any():
        side = "after the last" if is_before.all() else "not after the first"
        raise DataError(
            f"start={start!r} is {side} period. Choose one that leaves periods on both sides."
        )
    return int(periods[is_before].max()) + 1
