"""The century of dates whose years have two digits."""

import numpy as np
import polars as pl

from betahat.core.arrays import IntArray
from betahat.data.read_advice import with_option
from betahat.data.reader.contents import Contents
from betahat.data.reader.options import ReadOptions
from betahat.data.text.dates import FIRST_YEAR

SHORT_YEAR = r"^\d\d?\W?([A-Za-z]+|\W\d\d?)\W?\d\d( |$)"
_CLEAR_GAP = 30  # years without a date, around 1950 and 2049, that leave no doubt
_LONGEST_SPAN = 200  # years
_MOST_TURNS = 0.25  # the share of steps that go back in sorted rows, to start the next unit


def _from(first_year: int, years: IntArray) -> IntArray:
    return (years - first_year) % 100 + first_year


def _is_ordered(years: IntArray, most_turns: float = 0) -> bool:
    steps = np.diff(years)
    return bool(min((steps < 0).sum(), (steps > 0).sum()) <= most_turns * np.count_nonzero(steps))


def _ending_in_usual_century(years: IntArray) -> IntArray:
    latest = years.max(keepdims=True)
    return years + (_from(FIRST_YEAR, latest) - latest)


def _after_widest_gap(years: IntArray) -> int:
    """The first year of the shortest span that holds them all."""
    distinct = np.unique(years)
    first = int(distinct[np.diff(distinct, prepend=distinct[-1] - 100).argmax()])
    return first - 100 if first > distinct[0] else first


def _settled_years(years: IntArray) -> IntArray | None:
    """The years as the order of the rows shows them. None if it shows nothing, and they may wrap."""
    if _is_ordered(years) and np.abs(np.diff(years)).max(initial=0) <= 50:
        return years
    running = np.unwrap(years, period=100).astype(np.int64)
    steps = np.abs(np.diff(running))
    # A wide step is where the next unit of a panel starts again, and not the next century.
    is_even = steps.max() <= 3 * np.median(steps[steps > 0])
    if _is_ordered(running) and is_even and np.ptp(running) < _LONGEST_SPAN:
        return _ending_in_usual_century(running)
    if 100 - np.ptp(years) >= _CLEAR_GAP:
        return years
    shortest = _from(_after_widest_gap(years), years)
    return shortest if np.ptp(shortest) < 99 and _is_ordered(shortest, _MOST_TURNS) else None


def with_century(
    dates: pl.Series, text: pl.Series, contents: Contents, options: ReadOptions
) -> pl.Series | None:
    """`dates` have short years in the usual century. None, and a doubt, if that may be wrong."""
    is_short = text.str.contains(SHORT_YEAR).fill_null(False).to_numpy()
    if not is_short.any():
        return dates
    name, usual = dates.name, dates.filter(is_short).dt.year().to_numpy().astype(np.int64)
    years = _from(options.first_year, usual) if options.first_year else _settled_years(usual)
    if years is None:
        first = _after_widest_gap(usual)
        contents.doubts[name] = (
            f"Column {name!r} has years of two digits, and the order of the rows does not show "
            f"their century. If they lie in the hundred years from {first}, use "
            f"{with_option('first_year', first)}; if they span more, write all four digits."
        )
        return None
    if not options.first_year:
        contents.add_note(
            name,
            f"Column {name!r} has years of two digits, read as {years.min()} to {years.max()}. If "
            f"they start a century earlier, use {with_option('first_year', int(years.min()) - 100)}.",
        )
    shifts = np.zeros(len(dates), np.int64)
    shifts[is_short] = years - usual
    return dates.dt.offset_by(pl.Series(shifts).cast(pl.String) + "y") if shifts.any() else dates
