"""A column as dates, however it spells its periods."""

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.labels import dates_of_labels
from betahat.data.calendar.numbered import dates_of_numbers, may_spell_periods
from betahat.data.calendar.timeline import number_series
from betahat.data.calendar.timestamps import dates_of_serials, dates_of_timestamps
from betahat.data.column import Column
from betahat.data.convert import to_column
from betahat.data.text.interpret import interpret_text, is_iso_date


def _written_dates(column: Column, name: str) -> Column | None:
    """Such as 31/03/2024 in a frame, which no reader has converted."""
    if not column.levels or is_iso_date(column.levels[0]):
        return None
    import polars as pl

    from betahat.data.text.dates import only_reading

    times = only_reading(pl.Series([*column.levels, None], dtype=pl.String))
    return None if times is None else to_column(times, name).take(column.values)


def _dates_or_numbers(column: Column, name: str, like: Frequency | None) -> Column:
    if like and like.unit == "number":
        return column
    if time := dates_of_serials(column, name) or dates_of_numbers(column, like):
        return time
    if (time := dates_of_timestamps(column)) is None:
        return column
    distinct = np.unique(column.ids[~column.missing()])
    is_counter = like is None and (np.diff(distinct) == 1).all()
    return column if is_counter else time


def _odd_label(labels: Column) -> str:
    """One that is no period even on its own, if there is one among the first."""
    for level in labels.levels[:200]:
        if dates_of_labels(Column(np.zeros(1, np.int32), "text", (level,))) is None:
            return level
    return labels.levels[0]


def as_time(column: Column, name: str, like: Frequency | None = None) -> Column:
    """As dates if it spells periods in any way, and else as numbers."""
    if column.is_labelled:
        column = (
            dates_of_labels(column, like)
            or _written_dates(column, name)
            or interpret_text(column, name)
        )
    if column.is_labelled:
        raise DataError(
            f"The time needs dates or numbers, but {name!r} has labels such as"
            f" {_odd_label(column)!r}, whose order is unknown. Write them as 2024-03-31, 2024-03 or"
            f" 2024Q1, or number the periods and name that column with {option('time')}."
        )
    return column if column.kind == "date" else _dates_or_numbers(column, name, like)


def spelt_periods(column: Column) -> Column | None:
    """The dates that numbers spell, if they also fill their span as no measurement would."""
    if not may_spell_periods(column.values) or (found := dates_of_numbers(column)) is None:
        return None
    try:
        periods = np.unique(number_series(found.take(np.flatnonzero(~found.missing())))[0])
    except DataError:
        return None
    return found if periods.size >= max(5, 0.6 * periods[-1]) else None
