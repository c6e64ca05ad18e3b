"""Periods as predictors: as numbers they jump at each year's end, and as labels they are dummies."""

import numpy as np

from betahat.core.errors import DataError
from betahat.data.calendar import dates
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.labels import dates_of_labels
from betahat.data.calendar.spelling import as_time, spelt_periods
from betahat.data.calendar.timeline import number_series
from betahat.data.column import Column

_FREQUENCIES = {
    **{count: Frequency("months", 12 // count) for count in (1, 2, 4, 12)},
    52: Frequency("weeks", 1),
    365: Frequency("days", 1),
}
PER_YEAR = tuple(_FREQUENCIES)


def decimal_years(column: Column, name: str, per_year: int) -> Column:
    """When each period begins, as in 2019.75 for 2019 Q4. `per_year` is one of `PER_YEAR`."""
    frequency, present = _FREQUENCIES[per_year], ~column.missing()
    years = np.full(present.size, np.nan)
    if not present.any():
        return Column(years)
    if (time := as_time(column, name, frequency)).kind != "date":
        raise DataError(f"{name} gets numbers that are not {frequency} periods. Correct them.")
    days = dates.local_days(time.take(np.flatnonzero(present)))
    if frequency.unit == "months":
        years[present] = 1970 + dates.month_of(days) // frequency.step / per_year
    else:
        years[present] = 1970 + days / 365.25
    return Column(years)


def _jumps(numbers: Column, time: Column) -> bool:
    """Decimal years do not: they rise with the time."""
    present = ~numbers.missing()
    rates = np.diff(np.unique(numbers.values[present])) / np.diff(
        np.unique(time.numbers()[present])
    )
    return bool(rates.max() > 1.5 * np.median(rates))


def doubt_about_periods(column: Column, name: str) -> str:
    """What is wrong with using the column as it stands, if it spells periods."""
    if column.kind == "number":
        if (time := spelt_periods(column)) is None or not _jumps(column, time):
            return ""
        example = f"{np.nanmax(column.values):.8g}"
        fault = "it is used as a number, which jumps where a year or a month ends"
    elif column.kind == "text" and 2 < len(column.levels) == np.count_nonzero(column.values >= 0):
        if (time := dates_of_labels(column)) is None:
            return ""
        example, fault = repr(column.levels[0]), "it is used as labels, with a term for every row"
    else:
        return ""
    try:
        frequency = number_series(time.take(np.flatnonzero(~time.missing())))[1]
    except DataError:
        return ""
    per_year = min(PER_YEAR, key=lambda count: abs(np.log(count / (frequency.per_year or 1))))
    return (
        f"{name} holds {frequency} periods such as {example}, but {fault}. For a trend, write"
        f" years({name}, {per_year})."
    )
