"""Periods such as 20194 among the columns of data that comes in parts."""

import functools
from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import Array
from betahat.data.calendar.numbered import dates_of_numbers, may_spell_periods
from betahat.data.column import Column
from betahat.data.sources.base import Source
from betahat.data.table import Table

_MOST_PERIODS = 40_000  # a century of days
_FEWEST_TO_TELL = 12
_Distinct = dict[str, Array]


def _distinct_in(names: Sequence[str], table: Table, _: int) -> _Distinct:
    found = {}
    for name in names:
        column = table.raw(name)
        if column.kind == "number" and may_spell_periods(column.values):
            values = np.unique(column.values[~column.missing()])
            if values.size <= _MOST_PERIODS:
                found[name] = values
    return found


def _merged(earlier: _Distinct, later: _Distinct) -> _Distinct:
    both = {name: np.union1d(earlier[name], later[name]) for name in earlier if name in later}
    return {name: values for name, values in both.items() if values.size <= _MOST_PERIODS}


def likely_periods(part: Table, names: Sequence[str]) -> list[str]:
    """The columns that may spell periods. A part of sorted rows may have too few to tell."""
    return [
        name
        for name, values in _distinct_in(names, part, 0).items()
        if values.size <= _FEWEST_TO_TELL or dates_of_numbers(Column(values)) is not None
    ]


def distinct_periods(source: Source, names: Sequence[str]) -> dict[str, Column]:
    """In one pass, the distinct values of those columns that may spell periods in every part."""
    work = functools.partial(_distinct_in, names)
    found = source.reduce(names, work, _merged) if names else None
    return {name: Column(values) for name, values in (found or {}).items()}
