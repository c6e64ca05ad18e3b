"""event(): a factor for the periods before and after each unit's treatment starts."""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, FormulaError, OptionError
from betahat.data.calendar.spelling import as_time
from betahat.data.calendar.timeline import number_series
from betahat.data.column import MISSING_CODE, Column
from betahat.formula.functions import Site, Value, listed, whole

_MOST_PERIODS = 100_000
_UNEVENNESS = 0.1  # of a period, by which months and years differ in length


def period_of(level: str) -> int:
    """That of one of the factor's levels, such as "-2" or ">=5"; of several, the first."""
    return int(level.partition(",")[0].lstrip("<>="))


def level_of(period: int, window: tuple[int, int] | None) -> str:
    ends = {} if window is None else {window[0]: "<=", window[1]: ">="}
    return f"{ends.get(period, '')}{period}"


def window_in(value: object) -> tuple[int, int]:
    """The first and last periods, each of which also holds all beyond it."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise OptionError("window takes the first period and the last, such as -5 and 5.")
    first = whole("window's first period", value[0], -_MOST_PERIODS, -1)
    return first, whole("window's last period", value[1], 0, _MOST_PERIODS)


def calendar_of(times: FloatArray, kind: str) -> FloatArray:
    """The distinct times, and below them their periods. Irregular times count one each."""
    distinct = np.unique(times)
    column = Column(distinct)
    if kind == "date":
        column = Column((distinct * 86_400e6).round().astype("datetime64[us]"), "date")
    try:
        periods = number_series(as_time(column, "time"))[0]
    except DataError:
        periods = np.arange(distinct.size)
    return np.array([distinct, periods], np.float64)


def _first_period_from(calendar: FloatArray, values: FloatArray) -> FloatArray:
    """The first period whose time is not before each value."""
    times, periods = calendar
    beyond = (values - np.clip(values, times[0], times[-1])) * np.ptp(periods) / np.ptp(times)
    is_between_neighbours = np.diff(periods, prepend=-np.inf, append=np.inf) == 1
    slack = np.where(is_between_neighbours[np.searchsorted(times, values)], 1e-9, _UNEVENNESS)
    return np.asarray(np.ceil(np.interp(values, times, periods) + beyond - slack))


def as_moments(column: Column, name: str) -> Column:
    """Labels such as 2024Q1 as dates."""
    return as_time(column, name) if column.is_labelled and column.levels else column


def periods_since(time: Column, start: Column, calendar: FloatArray) -> FloatArray:
    """0 in the first period on or after `start`, and NaN for a row that is never treated."""
    if start.kind != time.kind and not start.missing().all():
        raise DataError("The time and the start must both be dates, or both numbers. Convert one.")
    starts, (times, periods) = start.numbers(), calendar
    first = _first_period_from(calendar, starts)
    # Other programs write "never" as 0 or 9999.
    is_never = first > 2 * periods[-1] + 1
    if time.kind == "number" and times[0] > 0:
        is_never |= starts <= 0
    return np.where(is_never, np.nan, _first_period_from(calendar, time.numbers()) - first)


def _since(site: Site, time: Value, start: Value | None) -> tuple[FloatArray, BoolArray, int]:
    """Each row's period, the rows that have no time, and the earliest period that there can be."""
    if start is None:
        since = site.vector(time)
        earliest = site.learn(since, lambda known: known.points.min(keepdims=True))[0]
        return np.where(np.isinf(since), np.nan, since), np.zeros(since.size, bool), int(earliest)
    moments = as_moments(site.column(time), "time")
    if isinstance(start, str):
        start = Column(np.zeros(1, np.int32), "text", (start,))
    elif isinstance(start, float):
        start = Column(np.array([start]))
    calendar = site.learn(moments.numbers(), lambda known: calendar_of(known.points, moments.kind))
    since = periods_since(moments, as_moments(site.column(start), "start"), calendar)
    return since, moments.missing(), -2 * int(calendar[1, -1]) - 1


def event(
    site: Site,
    time: Value,
    start: Value | None = None,
    treated: Value | None = None,
    ref: Value = -1.0,
    window: Value | None = None,
) -> Column:
    """Without `start`, `time` counts the periods already. Rows never treated join the reference."""
    if site.node.keywords[0] not in ("", "time"):
        raise FormulaError(f"In {site.node.text}, the time must come first. Move it.")
    since, is_missing, earliest = _since(site, time, start)
    if treated is not None:
        flags = site.vector(treated)
        since, is_missing = np.where(flags == 0, np.nan, since), is_missing | np.isnan(flags)
    ends = None if window is None else window_in(window)
    low, high = ends or (earliest, int(np.nanmax(since, initial=0)))
    references = [
        whole("ref", period, ends[0] if ends else -_MOST_PERIODS, -1) for period in listed(ref)
    ]
    low = min(low, *references, *(() if ends else [int(np.nanmin(since, initial=0))]))
    if (since % 1 > 0).any() or high - low > _MOST_PERIODS:
        raise DataError(
            f"{site.node.text} needs whole periods, and at most {_MOST_PERIODS:,} of them. Give it"
            " the time and the start, and a window."
        )
    periods = np.arange(low, high + 1)
    is_own = ~np.isin(periods, references)
    places = (np.clip(np.nan_to_num(since, nan=references[0]), low, high) - low).astype(np.int64)
    codes = np.where(is_missing, MISSING_CODE, (np.cumsum(is_own) * is_own)[places])
    levels = [level_of(period, ends) for period in periods[is_own].tolist()]
    reference = ",".join(level_of(period, ends) for period in references)
    return Column(codes.astype(np.int32), "category", (reference, *levels))
