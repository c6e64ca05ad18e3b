"""Matching the rows of two tables by their periods."""

import math

import numpy as np

from betahat.core.arrays import IntArray
from betahat.core.errors import DataError
from betahat.core.warning import warn
from betahat.data.calendar import dates
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.numbered import dates_of_numbers
from betahat.data.calendar.timeline import Timeline
from betahat.data.column import Column

_COARSEST_FIRST = ("months", "month parts", "weeks", "weekdays", "days", "clock", "number")
# In UTC, from Brisbane to Lagos, without noon and 16 or 17, at which a day often closes.
_EASTERN_MIDNIGHTS = (14, 14.5, 15, 18, 18.5, 19, 20, 21, 22, 23)


def _with_years_as_dates(
    times: tuple[Column, Column], lines: tuple[Timeline, Timeline]
) -> list[tuple[Column, Frequency]]:
    """Plain years can meet yearly dates."""
    pairs = []
    for time, line, other in zip(times, lines, lines[::-1], strict=True):
        is_yearly = line.frequency.step == 1 and other.frequency.per_year == 1
        if is_yearly and time.kind != "date" and (years := dates_of_numbers(time, other.frequency)):
            pairs.append((years.take(line.order), other.frequency))
        else:
            pairs.append((time.take(line.order), line.frequency))
    return pairs


def _are_alike(first: Frequency, second: Frequency) -> bool:
    if {first.unit, second.unit} <= {"weekdays", "days"} and first.step == second.step:
        return True
    return math.isclose(first.per_year or first.step, second.per_year or second.step, rel_tol=0.1)


def _warn_of_another_zone(time: Column, frequency: Frequency, noun: str) -> None:
    """Midnight in Berlin is the day before in UTC, at an hour that moves with Berlin's summer time."""
    if frequency.unit in ("clock", "number"):
        return
    days, time_of_day = np.divmod(dates.microseconds(time.wall_times()), dates.DAY)
    hours = np.unique(time_of_day) / dates.HOUR
    if (hours % 0.5).any():
        return
    ends_months = (days == dates.last_day_of(dates.month_of(days))).all()
    if hours.size == 1:
        is_likely = ends_months and time.zone == "UTC" and hours[0] in _EASTERN_MIDNIGHTS
    else:
        moves = hours.size == 2 and hours[1] - hours[0] == 1
        is_likely = moves and (hours[0] >= 22 or (ends_months and hours[0] >= 11))
    if is_likely:
        shown = " or ".join(f"{hour:g}" for hour in hours)
        warn(
            f"The {noun} are stamped at {shown} hours, which may be the next"
            " day's midnight in another zone. They are joined by the dates shown; if those are a"
            " day early, convert the times to their own zone."
        )


def match_periods(
    times: tuple[Column, Column], lines: tuple[Timeline, Timeline], nouns: tuple[str, str]
) -> tuple[IntArray, IntArray]:
    """The rows of each table that share a period, in time order.

    The first of a month meets its last day, a Monday its Friday, and midnight the close.
    """
    (left, first), (right, second) = _with_years_as_dates(times, lines)
    if (first.unit == "number") != (second.unit == "number"):
        dated, numbered = nouns[::-1] if first.unit == "number" else nouns
        raise DataError(
            f"The {dated} have dates, and the {numbered} plain numbers. Give both dates."
        )
    if not _are_alike(first, second):
        raise DataError(
            f"The {nouns[0]} are {first} and the {nouns[1]} {second}. Compound the finer series to"
            " the coarser first."
        )
    common = min(first, second, key=lambda frequency: _COARSEST_FIRST.index(frequency.unit))
    is_half_zoned = bool(left.zone) != bool(right.zone) and "UTC" not in (left.zone, right.zone)
    if common.unit == "clock" and is_half_zoned:
        zoned, plain = nouns if left.zone else nouns[::-1]
        raise DataError(
            f"The times of the {zoned} have a zone, and those of the {plain} have none. Give both"
            " their zones."
        )
    _warn_of_another_zone(left, first, nouns[0])
    _warn_of_another_zone(right, second, nouns[1])
    if common.unit == "month parts":  # each table has its own days of the month
        starts = first.starts(left), second.starts(right)
    else:
        starts = common.starts(left), common.starts(right)
    for noun, periods in zip(nouns, starts, strict=True):
        if (periods[1:] == periods[:-1]).any():
            raise DataError(
                f"The {noun} have two rows in one {common} period. Give both tables the same dates."
            )
    _, own_places, other_places = np.intersect1d(*starts, assume_unique=True, return_indices=True)
    return lines[0].order[own_places], lines[1].order[other_places]
