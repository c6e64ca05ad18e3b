"""A table's rows in time order, each with the number of its period."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import Array, BoolArray, IntArray, as_slice
from betahat.core.caller import advice
from betahat.core.errors import DataError, name_rows
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.spacing import BREAK, infer_frequency, number_periods, shown_times
from betahat.data.column import MISSING_CODE, Column, rank_values, show_time


def time_text(time: Column, row: int) -> str:
    return show_time(shown_times(time.take(np.array([row])))[0])


def dated_rows(time: Column, unit: Column | None) -> IntArray:
    """The rows that have a place in time, by unit and time."""
    lacking = time.missing() if unit is None else time.missing() | unit.missing()
    return in_time_order(np.flatnonzero(~lacking), time, unit)


def in_time_order(index: IntArray, time: Column, unit: Column | None) -> IntArray:
    """These rows by unit and time, which together must not repeat."""
    if unit is not None and ((units := unit.ids[as_slice(index)])[1:] < units[:-1]).any():
        codes = rank_values(units)[1]
        index = index[np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")]
        units = unit.ids[index]
    keys = time.values[as_slice(index)]
    if ((keys[1:] > keys[:-1]) | (unit is not None and units[1:] != units[:-1])).all():
        return index
    if unit is not None:  # one integer key sorts far faster than two
        distinct, moments = rank_values(keys)
        keys = rank_values(units)[1] * distinct.size + moments
    order = np.argsort(keys, kind="stable")
    index, ordered = index[order], keys[order]
    if (repeats := ordered[1:] == ordered[:-1]).any():
        first = int(repeats.argmax())
        cure = "Keep one row for each unit and time."
        if unit is None:
            cure = advice(
                "If the data is a panel, name its units with {unit}; otherwise keep one row per time.",
                "If the data is a panel, name its units with {by}; otherwise keep one row per time.",
                "Keep one row per time.",
            )
        raise DataError(
            f"The time {time_text(time, index[first])} repeats in"
            f" {name_rows(index[first : first + 2])}. {cure}"
        )
    return index


def _follows(unit: Column | None, rows: IntArray) -> BoolArray:
    ids = np.zeros(rows.size, bool) if unit is None else unit.ids[as_slice(rows)]
    return np.asarray(ids[1:] == ids[:-1])


def _numbered(
    time: Column, follows: BoolArray, frequency: Frequency | None
) -> tuple[IntArray, Frequency]:
    frequency = frequency or infer_frequency(time, follows)
    return number_periods(frequency, time, follows), frequency


def number_series(time: Column, frequency: Frequency | None = None) -> tuple[IntArray, Frequency]:
    """The periods of times in any order, which may repeat, and their frequency."""
    distinct, moments = rank_values(time.values)
    follows = np.ones(max(distinct.size - 1, 0), bool)
    numbers, frequency = _numbered(Column(distinct, time.kind, time.levels), follows, frequency)
    return numbers[moments], frequency


def _first_length(follows: BoolArray) -> int:
    """The rows of the first unit."""
    return follows.size + 1 if follows.all() else int(follows.argmin()) + 1


def _is_balanced(time: Column, follows: BoolArray) -> bool:
    """Whether every unit has the same times."""
    size = _first_length(follows)
    return bool((time.values[size:] == time.values[:-size]).all())


def _number_panel(
    time: Column, follows: BoolArray, frequency: Frequency | None
) -> tuple[IntArray, Frequency]:
    if not _is_balanced(time, follows):
        # Units that are seen too seldom to show a spacing may still share one calendar.
        try:
            return _numbered(time, follows, frequency)
        except DataError:
            with contextlib.suppress(DataError):
                return _on_one_calendar(time, follows, frequency, time.values.size)
            raise
    first = np.arange(min(_first_length(follows), time.values.size))
    return _on_one_calendar(time.take(first), follows, frequency, time.values.size)


def _on_one_calendar(
    time: Column, follows: BoolArray, frequency: Frequency | None, n_rows: int
) -> tuple[IntArray, Frequency]:
    """If `time` has fewer than `n_rows`, they repeat, as in a balanced panel."""
    numbers, frequency = number_series(time, frequency)
    starts = np.flatnonzero(~follows) + 1
    shifts = np.arange(starts.size + 1) * (numbers.max(initial=0) + BREAK)
    numbers = np.resize(numbers, n_rows)
    numbers += shifts.repeat(np.diff(starts, prepend=0, append=n_rows))
    return numbers, frequency


def shared_times(time: Column, unit: Column | None, rows: IntArray) -> Column:
    """The times of `rows`, which are in order; one for each period, if units end theirs apart."""
    times = time.take(rows)
    if unit is None or time.kind != "date" or _is_balanced(times, follows := _follows(unit, rows)):
        return times
    longest = np.bincount(np.cumsum(~follows)).max()
    if rank_values(times.values)[0].size <= longest:
        return times
    try:
        starts = infer_frequency(times, follows).starts(times)
    except DataError:
        return times
    is_one_each = (starts[1:] > starts[:-1])[follows].all()
    return Column(starts, "date") if is_one_each else times


def period_numbers(time: Column, unit: Column | None, rows: IntArray) -> IntArray:
    """The periods of `rows`, which are in order: from 0, and shared by the units.

    Irregular times give their ranks.
    """
    shared = shared_times(time, unit, rows)
    try:
        return number_series(shared)[0]
    except DataError:
        return rank_values(shared.values)[1]


@dataclass(frozen=True, eq=False)
class Timeline:
    """The rows that have a period, in order. `keys` rise by 1 from a unit's period to its next."""

    n_rows: int
    order: IntArray
    keys: IntArray
    frequency: Frequency
    holidays: IntArray  # rows that only say that the market was closed
    reopenings: IntArray  # for each of those, the next row that has a period

    @classmethod
    def of(
        cls,
        time: Column,
        unit: Column | None,
        frequency: Frequency | None = None,
        blank: BoolArray | None = None,
    ) -> "Timeline":
        """Among trading days, a day on which every row is `blank` is a holiday, and no period."""
        order, none = dated_rows(time, unit), np.empty(0, np.int64)
        may_trade = time.kind == "date" and (frequency is None or frequency.unit == "weekdays")
        if may_trade and blank is not None and blank.any():
            is_closed = _closed_days(time.values[order], blank[order], _follows(unit, order))
            opened = np.flatnonzero(~is_closed)
            with contextlib.suppress(DataError):
                rows = order[opened]
                keys, found = _number_panel(time.take(rows), _follows(unit, rows), frequency)
                if found.unit == "weekdays":
                    following = rows[np.searchsorted(opened, np.flatnonzero(is_closed))]
                    return cls(time.values.size, rows, keys, found, order[is_closed], following)
        keys, found = _number_panel(time.take(order), _follows(unit, order), frequency)
        return cls(time.values.size, order, keys, found, none, none)

    def earlier(self, periods: int) -> IntArray:
        """For each row, its unit's row that many periods before; -1 if there is none."""
        wanted = self.keys - periods
        # It lies as many places back, unless a period between them is missing.
        places = np.arange(-periods, self.keys.size - periods)
        astray = np.flatnonzero(self.keys.take(places, mode="clip") != wanted)
        places[astray] = np.searchsorted(self.keys, wanted[astray])
        found = self.order.take(places, mode="clip")
        found[astray[self.keys.take(places[astray], mode="clip") != wanted[astray]]] = -1
        rows = np.full(self.n_rows, -1)
        rows[self.order] = found
        if periods > 0:
            rows[self.holidays] = rows[self.reopenings]
        return rows

    def shifted(self, column: Column, periods: int) -> Column:
        rows = self.earlier(periods)
        if column.kind == "number" and column.ids.dtype.kind in "iu":
            return Column.of_integers(
                np.where(rows < 0, 0, column.ids[rows]), (rows < 0) | column.missing()[rows]
            )
        values = (
            column.values[rows]
            if column.is_labelled or column.kind == "date"
            else column.numbers()[rows]
        )
        values[rows < 0] = MISSING_CODE if column.is_labelled else None
        return replace(column, values=values, dtype=None)


def _closed_days(times: Array, blank: BoolArray, follows: BoolArray) -> BoolArray:
    """Rows at times that no unit has values for. Those at a unit's end are yet to come."""
    distinct, moments = rank_values(times)
    is_open = np.bincount(moments[~blank], minlength=distinct.size) > 0
    units = np.concatenate([[0], np.cumsum(~follows)])
    next_open_unit = np.minimum.accumulate(np.where(is_open[moments], units, units.size)[::-1])
    return np.asarray(~is_open[moments] & (next_open_unit[::-1] == units))
