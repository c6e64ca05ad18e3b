"""Assets' returns and factors, joined on their dates and checked for mixed units."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError, abbreviate
from betahat.core.rows import naming_rows
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.join import match_periods
from betahat.data.calendar.timeline import Timeline
from betahat.data.column import Column
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.formula.outcomes import sides_of, split_outcomes
from betahat.formula.syntax import quote


@dataclass(frozen=True, eq=False)
class Returns:
    """One table in time order, and each asset's formula on it, the risk-free rate taken off."""

    table: Table
    formulas: dict[str, str]
    time: str | None
    frequency: Frequency | None
    rf: str | None


def _timeline(table: Table, time: str) -> Timeline:
    with naming_rows(table.row_names):
        return Timeline.of(time_column(table, time), None)


def _join(
    left: Table, right: Table, times: tuple[str, str], needed: list[str]
) -> tuple[Table, Frequency]:
    columns = time_column(left, times[0]), time_column(right, times[1])
    lines = _timeline(left, times[0]), _timeline(right, times[1])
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


def read_returns(
    formula: str, data: Data, factors: Data, rf: str | None, time: str | None, check_units: bool
) -> Returns:
    table, (left, right) = as_table(data), sides_of(formula)
    other, other_time = None if factors is None else as_table(factors), None
    if other is not None and time is not None and time in other:
        time, other_time = time if time in table else None, time
    time = time_of(table, time)
    frequency = None
    factor_names = list(right.column_names())
    if other is not None:
        other_time = time_of(other, other_time)
        if time is None or other_time is None:
            raise OptionError(
                "Returns and factors are joined on their dates, so both need a date column. Name it"
                f" with {option('time')}."
            )
        if right.text == ".":
            factor_names = [
                name for name in other.names if name not in (other_time, rf, *left.column_names())
            ]
            formula = f"{left.text} ~ {' + '.join(map(quote, factor_names))}"
        assets = table.names
        table, frequency = _join(
            table,
            other,
            (time, other_time),
            [*factor_names, *left.column_names(), *filter(None, [rf])],
        )
    elif right.text == ".":
        raise FormulaError(
            "With one table, the dot cannot tell factors from assets. List the factors."
        )
    else:
        assets = table.names
        frequency = None if time is None else _timeline(table, time).frequency
    taken = {time, rf, *factor_names, *left.column_names()}
    others = (
        table.numeric_names(name for name in assets if name not in taken)
        if any(node.text == "." for node in left.walk())
        else []
    )
    formulas = split_outcomes(formula, others) or {getattr(left, "name", left.text): formula}
    if rf is not None:
        if rf in left.column_names():
            raise OptionError(
                f"The formula already takes {rf} off the assets, and {option('rf')} would do so again. Remove"
                " one."
            )
        formulas = {
            name: f"{sides_of(text)[0].text} - {quote(rf)} ~ {sides_of(text)[1].text}"
            for name, text in formulas.items()
        }
    if check_units:
        subtracted = (
            [rf]
            if rf
            else [
                name for name in left.column_names() if name not in formulas and len(formulas) > 1
            ]
        )
        _require_one_unit(
            table, [name for name in formulas if name in table], factor_names, subtracted, frequency
        )
    return Returns(table, formulas, time, frequency, rf)


def _require_one_unit(
    table: Table,
    assets: list[str],
    factors: list[str],
    rates: list[str],
    frequency: Frequency | None,
) -> None:
    def present(name: str) -> FloatArray:
        column: Column = table.column(name)
        values = column.numbers() if column.kind == "number" else np.zeros(0)
        return values[np.isfinite(values)]

    series = {
        name: values
        for name in (*assets, *factors)
        if (values := present(name)).size > 2 and np.ptp(values)
    }
    # A simple return cannot fall below -1, so one that does, or that swings by 75 points, is in percent.
    percent = {
        name: values.std()
        for name, values in series.items()
        if values.min() < -1 or np.median(np.abs(values)) > 0.5
    }
    decimal = {name: values.std() for name, values in series.items() if name not in percent}
    cure = f"Divide the percent columns by 100; if they are not returns, pass {option('check_units', False)}."
    if percent and decimal and np.median(list(percent.values())) > 20 * min(decimal.values()):
        small = [
            name
            for name, spread in decimal.items()
            if np.median(list(percent.values())) > 20 * spread
        ]
        raise DataError(
            f"{abbreviate(list(percent))} looks like percent, and {abbreviate(small)} like"
            f" decimals. {cure}"
        )
    per_year = frequency.per_year if frequency else None
    for name in rates if per_year else ():
        rate = np.abs(present(name)) * (per_year or 1)
        if rate.size and (
            np.median(rate) > 0.5
            if not percent
            else 0 < rate.max() < 0.2
            and (np.abs(present(name) * 1e3 - np.rint(present(name) * 1e3)) > 1e-6).any()
        ):
            raise DataError(
                f"{name} comes to {np.median(rate):.3g} a year, which does not fit returns in"
                f" {'percent' if percent else 'decimals'}. It must be per period, in the same"
                f" units. {cure}"
            )
