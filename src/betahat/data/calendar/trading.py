"""The trading week and the holidays, learned from the days that have data."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from betahat.core.arrays import BoolArray, IntArray
from betahat.data.calendar import dates
from betahat.data.column import rank_values

_SPELL = 8  # weeks: a weekday that is all but absent for so long is not in the trading week
_LONGEST_HOLIDAY = 4  # trading days
_LONGEST_YEARLY_HOLIDAY = 10
_DRIFT = 21  # days by which a lunar holiday moves from year to year
_RECENT_YEARS = 6
_FEWEST_FOR_OWN_WEEK = 50  # days of one unit


@dataclass(frozen=True, eq=False)
class TradingDays:
    """Each array has an entry for every day from `first`, a Monday, to the last Sunday."""

    first: int
    is_present: BoolArray
    is_judged: BoolArray  # within the data's span, in a week that has some
    is_weekend: BoolArray

    @classmethod
    def of(cls, days: IntArray) -> "TradingDays":
        first = int(dates.monday_of(dates.week_of(days.min())))
        present = np.zeros(((days.max() - first) // 7 + 1, 7), bool)
        present.flat[days - first] = True
        is_active = present.any(axis=1)
        judged = np.repeat(is_active, 7)
        judged[: days.min() - first] = judged[days.max() - first + 1 :] = False
        absent = judged.reshape(-1, 7) & ~present
        weekend = _closed_spells(present[is_active], absent[is_active]) | ~present.any(axis=0)
        latest_active = np.cumsum(is_active) - 1
        return cls(first, present.ravel(), judged, weekend[latest_active].ravel())

    @property
    def has_weekends(self) -> bool:
        """Whether the absent days follow the week, and are not just missing."""
        absent = self.is_judged & ~self.is_present
        closed = absent & self.is_weekend
        if not self.is_present.reshape(-1, 7)[:, 5:].any():
            return bool(closed.reshape(-1, 7)[:, 5:].any())
        weeks_closed = closed.reshape(-1, 7).any(axis=1).sum()
        is_open = self.is_judged & ~self.is_weekend
        return bool(
            weeks_closed >= max(min(_SPELL, self.is_judged.sum() // 14), 2)
            and closed.sum() >= 0.4 * absent.sum()
            and self.is_present[is_open].sum() >= 0.7 * is_open.sum()
        )

    @property
    def week(self) -> tuple[int, ...]:
        """The weekdays that trade at the end of the data."""
        is_open = ~self.is_weekend[-7:]
        if self.is_judged.sum() < 7:  # too short to have shown them all
            is_open[:5] = True
        return tuple(np.flatnonzero(is_open).tolist()) or tuple(range(5))

    @property
    def holidays(self) -> tuple[int, ...]:
        """The rules on whose every recent day the data is absent."""
        is_recent = np.arange(self.is_present.size)[::-1] < 366 * _RECENT_YEARS
        places = np.flatnonzero(self.is_judged & ~self.is_weekend & is_recent)
        rules = holiday_rules(self.first + places)
        is_present = self.is_present[places]
        found, counts = np.unique(rules[:, ~is_present], return_counts=True)
        return tuple(np.setdiff1d(found[counts >= 2], rules[:, is_present]).tolist())

    def steps(self, earlier: IntArray, later: IntArray, week: tuple[int, ...]) -> IntArray:
        """One more than the trading days between each pair. `week` is known from other data."""
        is_open = ~self.is_weekend
        if self.is_judged.sum() < 7 * _SPELL:
            is_open = np.isin(np.arange(is_open.size) % 7, week)
        places = np.flatnonzero(self.is_present)
        lacking = np.diff(np.cumsum(is_open & ~self.is_present)[places])
        is_gap = (lacking > _LONGEST_HOLIDAY) & ~_recurs(places, lacking)
        is_in_gap = np.concatenate([[False], is_gap, [False]])[np.cumsum(self.is_present)]
        passed = np.cumsum(is_open & (self.is_present | is_in_gap))
        return passed[later - self.first - 1] - passed[earlier - self.first] + 1


def _closed_spells(present: BoolArray, absent: BoolArray) -> BoolArray:
    """By week and weekday: whether it lies in a spell of weeks that lack it, but for a stray day."""
    length = min(_SPELL, len(present))
    n_present = sliding_window_view(present, length, axis=0).sum(axis=2)
    n_absent = sliding_window_view(absent, length, axis=0).sum(axis=2)
    is_spell = (n_absent >= 2) & (n_absent >= (_SPELL - 1) * n_present)
    padded = np.pad(is_spell, ((length - 1, length - 1), (0, 0)))
    return np.asarray(sliding_window_view(padded, length, axis=0).any(axis=2))


def _recurs(places: IntArray, lacking: IntArray) -> BoolArray:
    """Which closures, between successive `places`, come back in most years, as the lunar new year."""
    closures = places[:-1][lacking >= 2]
    long = np.flatnonzero((lacking > _LONGEST_HOLIDAY) & (lacking <= _LONGEST_YEARLY_HOLIDAY))
    anniversaries = places[long, None] + 365.25 * np.array([-3, -2, -1, 1, 2, 3])
    is_covered = (anniversaries > places[0] + _DRIFT) & (anniversaries < places[-1] - _DRIFT)
    is_closed = np.searchsorted(closures, anniversaries - _DRIFT) < np.searchsorted(
        closures, anniversaries + _DRIFT, "right"
    )
    recurs = np.zeros(lacking.size, bool)
    recurs[long] = 2 * is_closed.sum(axis=1) > is_covered.sum(axis=1)
    return recurs


def _easter(years: IntArray) -> IntArray:
    """Western Easter Sunday: the Sunday after the Gregorian calendar's Paschal full moon."""
    cycle, century = years % 19, years // 100
    moon = (19 * cycle + 15 + century - century // 4 - (8 * century + 13) // 25) % 30
    moon -= (moon == 29) | ((moon == 28) & (cycle > 10))
    full_moon = dates.first_day_of(dates.january_of(years) + 2) + 20 + moon
    return full_moon + 7 - (dates.weekday_of(full_moon) + 1) % 7


def holiday_rules(days: IntArray) -> IntArray:
    """For each day, a column of the rules that would make it a holiday. Saved models hold them.

    1MMDD is a date, 2MMWN the Nth weekday W of a month (N is 9 for the last), and 30500 + D the
    day D days after Easter.
    """
    months = dates.month_of(days)
    month, into_month = 100 * (months % 12 + 1), days - dates.first_day_of(months)
    by_date = 10_000 + month + into_month + 1
    by_weekday = 20_000 + month + 10 * dates.weekday_of(days)
    is_last = dates.last_day_of(months) - days < 7
    counted = by_weekday + into_month // 7 + 1
    after_easter = days - _easter(dates.year_of(days))
    is_movable = np.isin(after_easter, (-48, -47, -3, -2, 1, 39, 50, 60))
    rules = np.array([by_date, counted, by_weekday + 9, 30_500 + after_easter])
    applies = np.array([np.ones(days.size, bool), into_month < 28, is_last, is_movable])
    return np.where(applies, rules, 0)  # 0 is no rule: it falls on days that trade


def open_days_after(
    day: int, count: int, week: tuple[int, ...], holidays: tuple[int, ...]
) -> IntArray:
    days = day + 1 + np.arange(14 * count // len(week) + 60)
    days = days[np.isin(dates.weekday_of(days), week)]
    return days[~np.isin(holiday_rules(days), holidays).any(axis=0)][:count]


def markets(days: IntArray, follows: BoolArray) -> list[tuple[TradingDays, BoolArray]]:
    """A calendar for each trading week among a panel's units, and which rows follow it."""
    units = np.concatenate([[0], np.cumsum(~follows)])
    counts = np.bincount(7 * units + dates.weekday_of(days), minlength=7 * (units[-1] + 1))
    counts = counts.reshape(-1, 7)
    weeks = (counts > 0.1 * counts.max(axis=1, keepdims=True)) @ (1 << np.arange(7))
    is_known = counts.sum(axis=1) >= _FEWEST_FOR_OWN_WEEK
    weeks[~is_known] = np.bincount(weeks[is_known], minlength=1).argmax()
    distinct, codes = rank_values(weeks)
    members = [codes[units] == code for code in range(distinct.size)]
    return [(TradingDays.of(days[rows]), rows) for rows in members]
