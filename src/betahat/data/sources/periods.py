"""Periods such as 20194 among the columns of data that comes in parts."""

from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import Array
from betahat.data.calendar.numbered import dates_of_numbers, may_spell_periods
from betahat.data.column import Column
from betahat.data.sources.base import Source
from betahat.data.table import Table

_MOST_PERIODS = 40_000  # a century of days
_Distinct = dict[str, Array]


def _distinct_in(table: Table, _: int) -> _Distinct:
    found = {}
    for name in table.names:
        column = table.raw(name)
        if column.kind == "number" and may_spell_periods(column.values):
            values = np.unique(column.values[~column.missing()])
            if values.size <= _MOST_PERIODS:
                found[name] = values
    return found


def _merged(earlier: _Distinct, later: _Distinct) -> _Distinct:
    both = {name: np.union1d(earlier[name], later[name]) for name in earlier if name in later}
    return {name: values for name, values in both.items() if values.size <= _MOST_PERIODS}


def _may_be_some_periods(values: Array) -> bool:
    """A part of sorted rows may have too few to tell."""
    return values.size <= 12 or dates_of_numbers(Column(values)) is not None


def likely_periods(source: Source, names: Sequence[str]) -> dict[str, Column]:
    """The distinct values of those columns that may spell periods.

    It takes a pass only if the first part has such a column.
    """
    opening = (source.first(names, _distinct_in) if names else None) or {}
    suspects = [name for name, values in opening.items() if _may_be_some_periods(values)]
    found = (source.reduce(suspects, _distinct_in, _merged) if suspects else None) or {}
    return {name: Column(values) for name, values in found.items()}
