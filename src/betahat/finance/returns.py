"""Assets' returns and factors, joined on their dates."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError, abbreviate
from betahat.core.rows import naming_rows
from betahat.core.warning import warn
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.join import match_periods
from betahat.data.calendar.timeline import Timeline, dated_rows
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.finance.unit_checks import numbers_in, require_like_units
from betahat.finance.units import (
    is_risk_free,
    published_factors,
)
from betahat.formula.outcomes import sides_of, split_outcomes
from betahat.formula.syntax import Call, Name, Node, Sum, name_node, quote
from betahat.formula.terms import check_columns, expand


@dataclass(frozen=True, eq=False)
class Returns:
    """One table, and each asset's formula on it, the risk-free rate taken off.

    `subtracted` is None unless each outcome is just its asset's column less those that it lists.
    """

    table: Table
    formulas: dict[str, str]
    time: str | None
    frequency: Frequency | None
    rf: str | None
    subtracted: tuple[str, ...] | None
    notes: tuple[str, ...]

    @property
    def order(self) -> IntArray:
        """The table's rows in time order."""
        if self.time is None:
            return np.arange(self.table.n_rows)
        return dated_rows(time_column(self.table, self.time), None)

    def plain_outcome(self, asset: str) -> FloatArray | None:
        """For each row, if it can be had without the formula."""
        if self.subtracted is None:
            return None
        own, *rates = (numbers_in(self.table, name) for name in (asset, *self.subtracted))
        return own - sum(rates) if own.size and all(rate.size for rate in rates) else None


def timeline_of(table: Table, time: str) -> Timeline:
    with naming_rows(table.row_names):
        return Timeline.of(time_column(table, time), None)


def _join(
    left: Table, right: Table, times: tuple[str, str], needed: Collection[str]
) -> tuple[Table, Frequency]:
    columns = time_column(left, times[0]), time_column(right, times[1])
    lines = timeline_of(left, times[0]), timeline_of(right, times[1])
    matched, other = match_periods(columns, lines, ("returns", "factors"))
    if matched.size < 3:
        raise DataError(
            f"The returns and the factors share only {matched.size} dates. Check that they cover the"
            " same span."
        )
    joined = {
        name: left.raw(name).take(matched)
        for name in (times[0], *left.names)
        if name not in needed or name not in right
    }
    joined |= {name: right.raw(name).take(other) for name in needed if name in right}
    table = Table.of_columns(joined | {times[0]: columns[0].take(matched)}, matched.size)
    table.frames = left.frames
    return table, lines[0].frequency


def _subtracted(left: Node) -> tuple[str, ...] | None:
    """The columns that are taken off the assets, if the left side does nothing else to them."""
    assets, *rates = left.children if isinstance(left, Sum) else (left,)
    is_list = assets.text == "." or (isinstance(assets, Call) and assets.function == "cbind")
    if not (is_list or isinstance(assets, Name)) or "+" in getattr(left, "signs", ())[1:]:
        return None
    if not all(isinstance(node, Name) for node in (*assets.children, *rates)):
        return None
    return tuple(name for rate in rates for name in rate.column_names())


def _rates_in(table: Table) -> list[str]:
    return [name for name in table.names if is_risk_free(name, table)]


def _dotted_assets(
    table: Table, names: list[str], factors: Collection[str]
) -> tuple[list[str], str]:
    """The numeric columns among `names` that are no factors, and a note on any that are."""
    numeric = table.numeric_names(names)
    others = {*factors, *published_factors(numeric), *_rates_in(table)}
    note = ""
    if left_out := [name for name in numeric if name in others]:
        note = (
            f"Taken for factors or rates, not assets: {abbreviate(left_out)}. To choose the assets"
            " yourself, list them in cbind()."
        )
    return [name for name in numeric if name not in others], note


def read_returns(
    formula: str, data: Data, factors: Data, rf: str | None, time: str | None, check_units: bool
) -> Returns:
    table, (left, right) = as_table(data), sides_of(formula)
    other, other_time = None if factors is None else as_table(factors), None
    if other is not None and time is not None and time in other:
        time, other_time = time if time in table else None, time
    time, on_left = time_of(table, time), dict.fromkeys(left.column_names())
    factor_names, assets, rates = list(right.column_names()), table.names, _rates_in(table)
    frequency: Frequency | None
    if other is not None:
        other_time, rates = time_of(other, other_time), [*rates, *_rates_in(other)]
        if time is None or other_time is None:
            raise OptionError(
                "Returns and factors are joined on their dates, so both need a date column. Name it"
                f" with {option('time')}."
            )
        if right.text == ".":
            unwanted = {other_time, rf, *rates, *on_left}
            factor_names = [name for name in other.names if name not in unwanted]
            formula = f"{left.text} ~ {' + '.join(map(quote, factor_names))}"
            right = sides_of(formula)[1]
        needed = dict.fromkeys([*factor_names, *on_left, *filter(None, [rf])])
        for name in set(needed).difference(table.names, other.names):
            check_columns(name_node(name), (*table.index_names, *table.names, *other.names))
        table, frequency = _join(table, other, (time, other_time), needed)
    elif right.text == ".":
        raise FormulaError(
            "With one table, the dot cannot tell factors from assets. List the factors."
        )
    else:
        frequency = None if time is None else timeline_of(table, time).frequency

    others, notes = list[str](), []
    if any(node.text == "." for node in left.walk()):
        taken = {time, rf, *factor_names, *on_left}
        free = [name for name in assets if name not in taken]
        others, note = _dotted_assets(table, free, other.names if other else ())
        notes.append(note)
    formulas = split_outcomes(formula, others) or {
        getattr(left, "name", left.text): f"{left.text} ~ {right.text}"
    }
    expand(next(iter(formulas.values())), table.names)  # among all the names, to find any slip
    check_columns(left, table.names)
    same_period = (node.name for node in (right, *right.children) if isinstance(node, Name))
    if not isinstance(right, Call) and (both := [name for name in same_period if name in formulas]):
        raise FormulaError(f"{both[0]} is both an asset and a factor. Remove it from one side.")
    subtracted = _subtracted(left)
    if rf is not None:
        if rf in on_left:
            raise OptionError(
                f"The formula already takes {rf} off the assets, and {option('rf')} would do so"
                " again. Remove one."
            )
        check_columns(name_node(rf), table.names)
        formulas = {
            name: f"{text.removesuffix(f' ~ {right.text}')} - {quote(rf)} ~ {right.text}"
            for name, text in formulas.items()
        }
        subtracted = None if subtracted is None else (*subtracted, rf)
    elif unused := [name for name in rates if name not in (*on_left, *factor_names)]:
        notes.append(
            f"{unused[0]} looks like the risk-free rate, and is not used. Unless the assets' returns"
            f" are already in excess of it, their alphas include it: pass {option('rf', unused[0])}."
        )
        warn(notes[-1])
    if check_units:
        require_like_units(table, formula, list(formulas), rf, frequency)
    return Returns(table, formulas, time, frequency, rf, subtracted, tuple(filter(None, notes)))
