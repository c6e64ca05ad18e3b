"""Terms that the time alone settles: parts of the calendar, trend(), season() and fourier()."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import advice
from betahat.core.errors import DataError, FormulaError
from betahat.core.options import number_in, one_of
from betahat.data.calendar import dates, trading
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.spelling import as_time
from betahat.data.calendar.timeline import number_series
from betahat.data.column import MISSING_CODE, Column, rank_values
from betahat.formula.basis_functions import MAX_BASIS
from betahat.formula.functions import Site, Value, whole
from betahat.formula.syntax import Node, call_node, phase_of
from betahat.formula.traits import Function

TREND = call_node("trend", [])
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_CYCLES = {"year": 365.25, "week": 7.0, "day": 1.0}  # in days
_LONGEST_SEASON = 10_000


class Times(NamedTuple):
    """Each row's, in a fit that has a time."""

    column: Column
    frequency: Frequency
    periods: IntArray | slice = slice(None)  # the rows that are no holiday


class Calendar(NamedTuple):
    """A table's place in time, worked out when asked for."""

    n_rows: int
    times: Callable[[], Times | None]
    numbers: Callable[[Node], FloatArray]

    def required(self, site: Site) -> Times:
        if (times := self.times()) is None:
            raise FormulaError(
                f"{site.node.text} needs the rows' times. "
                + advice("Name their column with {time}.", "Make that column in the data.")
            )
        return times


def _dates(calendar: Calendar, site: Site, x: Value | None) -> tuple[Column, IntArray]:
    """The distinct dates, and each row's position among them; -1 if it has none."""
    column = calendar.required(site).column if x is None else site.column(x)
    if not column.missing().all():
        column = as_time(column, site.node.text)
        if column.kind != "date":
            raise DataError(
                f"{site.node.text} needs dates, and gets plain numbers. For a level for each"
                " number, use factor()."
            )
    is_present = ~column.missing()
    positions = np.full(is_present.size, -1)
    if not is_present.any():
        return Column(np.empty(0, "datetime64[D]"), "date"), positions
    distinct, positions[is_present] = rank_values(column.values[is_present])
    return Column(distinct, "date", column.levels), positions


def _part(
    levels: tuple[str, ...], code_of: Callable[[Column], IntArray]
) -> Callable[[Calendar, Site, Value | None], Column]:
    def part(calendar: Calendar, site: Site, x: Value | None = None) -> Column:
        distinct, positions = _dates(calendar, site, x)
        codes = np.append(code_of(distinct), MISSING_CODE).astype(np.int32)
        return Column(codes[positions], "category", levels)

    return part


def _counting(first: int, last: int) -> tuple[str, ...]:
    return tuple(map(str, range(first, last + 1)))


def _month_of_year(time: Column) -> IntArray:
    return dates.month_of(dates.local_days(time)) % 12


def _day_of_month(time: Column) -> IntArray:
    days = dates.local_days(time)
    return days - dates.first_day_of(dates.month_of(days))


def _week_of_year(time: Column) -> IntArray:
    """An ISO week belongs to the year of its Thursday."""
    weeks = dates.week_of(dates.local_days(time))
    return weeks - dates.first_iso_week_of(dates.year_of(dates.monday_of(weeks) + 3))


_PARTS = {
    "quarter": _part(("Q1", "Q2", "Q3", "Q4"), lambda time: _month_of_year(time) // 3),
    "month": _part(_MONTHS, _month_of_year),
    "week": _part(_counting(1, 53), _week_of_year),
    "day": _part(_counting(1, 31), _day_of_month),
    "weekday": _part(_WEEKDAYS, lambda time: dates.weekday_of(dates.local_days(time))),
    "hour": _part(
        _counting(0, 23), lambda time: dates.microseconds(time.wall_times()) // dates.HOUR % 24
    ),
}


def _year(calendar: Calendar, site: Site, x: Value | None = None) -> Column:
    distinct, positions = _dates(calendar, site, x)
    return Column(np.append(dates.year_of(dates.local_days(distinct)), np.nan)[positions])


def _ticks(time: Column, frequency: Frequency) -> FloatArray:
    """In the unit that the frequency's step counts; for trading days, plain days."""
    if frequency.unit == "number":
        return time.numbers()
    if frequency.unit == "clock":
        clock = time.wall_times() if frequency.follows_wall_clock else time.values
        return dates.microseconds(clock).astype(np.float64)
    days = frequency.starts(time).view(np.int64)
    if frequency.unit == "months":
        return dates.month_of(days).astype(np.float64)
    if frequency.unit == "month parts":
        shares = _day_of_month(Column(dates.as_dates(days), "date")) / 30
        return np.rint((dates.month_of(days) + shares) * len(frequency.month_days))
    return days / (7 if frequency.unit == "weeks" else 1)


def _first_periods(times: Times) -> FloatArray:
    """Ticks above their periods: of the first time, or of every trading day, which no rule gives."""
    column, frequency = times.column, times.frequency
    distinct = Column(rank_values(column.values[times.periods])[0], column.kind, column.levels)
    ticks = _ticks(distinct, frequency)
    if frequency.unit != "weekdays":
        return np.array([ticks[:1], [0.0]])
    days = np.unique(ticks)
    daily = Column(dates.as_dates(days.astype(np.int64)), "date")
    return np.array([days, number_series(daily, frequency)[0]])


def _trading_periods(days: FloatArray, known: FloatArray, frequency: Frequency) -> FloatArray:
    first, last = int(known[0, 0]), int(known[0, -1])
    n_ahead = max(int(days.max()) - last, 0)
    ahead = trading.open_days_after(last, n_ahead, frequency.week, frequency.holidays)
    earlier = np.arange(min(int(days.min()), first), first)
    earlier = earlier[np.isin(dates.weekday_of(earlier), frequency.week)]
    periods = (np.arange(-earlier.size, 0), known[1], known[1, -1] + 1 + np.arange(ahead.size))
    return np.interp(days, np.concatenate([earlier, known[0], ahead]), np.concatenate(periods))


def _trend(calendar: Calendar, site: Site) -> Column:
    """1 in the first period of the training data, for all its units alike."""
    if (times := calendar.times()) is None:
        if site.training is None:
            raise DataError(
                "The model counted its rows for a trend, and cannot tell where new ones lie. Fit it"
                f" with a time, or give the new data a column named {site.node.text!r}."
            )
        return Column(np.arange(1.0, calendar.n_rows + 1))
    column, frequency = times.column, times.frequency
    if site.node.text not in site.learned:
        site.learned[site.node.text] = _first_periods(times)
    known, is_dated = site.learned[site.node.text], ~column.missing()
    trend = np.full(calendar.n_rows, np.nan)
    if is_dated.any():
        frequency.require_kind(column)
        distinct, positions = rank_values(column.values[is_dated])
        ticks = _ticks(Column(distinct, column.kind, column.levels), frequency)
        if frequency.unit == "weekdays":
            periods = _trading_periods(ticks, known, frequency)
        else:
            periods = ((ticks - known[0, 0]) / frequency.step).round(6)
        trend[is_dated] = periods[positions] + 1
    return Column(trend)


def _no_usual_cycle(site: Site, example: str) -> FormulaError:
    return FormulaError(
        f"{site.node.text} finds no usual cycle in these times. Give its length in periods, as in"
        f" {example}."
    )


def _season(calendar: Calendar, site: Site, period: Value | None = None) -> Column:
    if period is not None:
        count, trend = whole("period", period, 2, _LONGEST_SEASON), calendar.numbers(TREND)
        codes = np.where(np.isnan(trend), MISSING_CODE, np.rint(trend - 1) % count)
        return Column(codes.astype(np.int32), "category", _counting(1, count))
    frequency = None if (times := calendar.times()) is None else times.frequency
    if frequency is not None and frequency.unit == "months" and frequency.season > 1:
        return _PARTS["quarter" if frequency.step == 3 else "month"](calendar, site, None)
    parts = {("weekdays", 1.0): "weekday", ("days", 1.0): "weekday", ("weeks", 1.0): "week"}
    parts["clock", dates.HOUR] = "hour"
    if frequency is None or (frequency.unit, frequency.step) not in parts:
        raise _no_usual_cycle(site, "season(12)")
    return _PARTS[parts[frequency.unit, frequency.step]](calendar, site, None)


def _cycle_length(calendar: Calendar, site: Site, period: Value | None) -> float:
    if period is not None:
        return number_in("period", period, 2, ends="[)")
    if site.node.text not in site.learned:
        frequency = None if (times := calendar.times()) is None else times.frequency
        if frequency is not None and frequency.season > 1:
            length = float(frequency.season)
        elif frequency is not None and frequency.unit == "weeks":
            length = _CYCLES["year"] / _CYCLES["week"] / frequency.step
        else:
            raise _no_usual_cycle(site, 'fourier(12, 2); or write fourier(date, "year", 2)')
        site.learned[site.node.text] = np.array([length])
    return float(site.learned[site.node.text][0])


def _phase(calendar: Calendar, site: Site, period: Value | None = None) -> Column:
    length = _cycle_length(calendar, site, period)
    return Column(calendar.numbers(TREND) % length / length)


def _fourier(
    calendar: Calendar,
    site: Site,
    x: Value | None = None,
    period: Value | None = None,
    k: Value | None = None,
) -> Column:
    """`x` may be left out for trend(), and then the other arguments move up."""
    if x is not None and not isinstance(x, Column):
        if period is not None and (k is not None or "period" in site.node.keywords):
            raise FormulaError(f"{site.node.text} has two periods. Write fourier(period, k).")
        x, period, k = None, x, (k if period is None else period)
    is_dated = isinstance(x, Column) and x.kind != "number"
    if is_dated != isinstance(period, str) or (x is not None and period is None):
        raise FormulaError(
            f"In {site.node.text}, a column of dates goes with a cycle's name, as in"
            ' fourier(date, "year", 2). Otherwise give a length, as in fourier(12, 2) for periods'
            " or fourier(hour, 24, 2) for a column of numbers."
        )
    if is_dated:
        distinct, positions = _dates(calendar, site, x)
        length = _CYCLES[one_of("period", period, list(_CYCLES))]
        phases = np.append(dates.local_day_counts(distinct), np.nan)[positions] % length / length
    elif x is not None:
        length = number_in("period", period, 0)
        phases = site.vector(x) % length / length
    else:
        length = _cycle_length(calendar, site, period)
        phases = calendar.numbers(phase_of(site.node))
    # Over whole periods, a faster wave would take the values of a slower one.
    most = int(min(length, MAX_BASIS) if x is None else MAX_BASIS) // 2
    waves = {}
    for harmonic in range(1, whole("k", 1.0 if k is None else k, 1, most) + 1):
        angles = 2 * np.pi * harmonic * phases
        if 2 * harmonic != length or x is not None:  # or it is 0 in every period
            waves[f"sin{harmonic}"] = np.sin(angles)
        waves[f"cos{harmonic}"] = np.cos(angles)
    return Column(np.array(list(waves.values())), "basis", tuple(waves))


CALENDAR_FUNCTIONS = {
    **{name: Function(part, takes_text=True, is_calendar=True) for name, part in _PARTS.items()},
    "year": Function(_year, takes_text=True, is_calendar=True),
    "trend": Function(_trend, is_calendar=True),
    "phase": Function(_phase, is_calendar=True),
    "season": Function(_season, may_give_labels=True, is_calendar=True),
    "fourier": Function(_fourier, takes_text=True, is_calendar=True),
}
