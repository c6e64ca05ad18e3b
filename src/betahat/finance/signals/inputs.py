"""From a call's formula and data, long, wide or predicted, to a table of units and times."""

from dataclasses import dataclass
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError, OptionError, suggest
from betahat.core.options import whole_number
from betahat.data.calendar.finding import time_column, time_of
from betahat.data.column import rank_values
from betahat.data.ids import require_unrounded
from betahat.data.inputs import as_table
from betahat.data.table import Data, Table
from betahat.data.wide import UNIT, fields_of, stacked
from betahat.design.roles import RoleNames, weight_node
from betahat.finance.signals.panel import Panel
from betahat.finance.signals.timing import outcome_window, reaches_of
from betahat.formula.outcomes import sides_of
from betahat.formula.syntax import Node, quote
from betahat.formula.terms import Terms, expand
from betahat.formula.time_functions import Window

_SURVIVORS = (
    "A validation predicts only the rows that have an outcome, so a unit was not ranked in the period"
    " before it left the data."
)


@dataclass(frozen=True, eq=False)
class Inputs:
    """Each of the terms' variables is a signal, and is known before the outcome's `window`."""

    table: Table
    terms: Terms
    time: str
    unit: str
    weights: Node | None
    window: Window
    doubts: list[str]
    notes: list[str]

    def panel(self, n_jobs: int | None) -> Panel:
        table, names = self.table, self.terms.column_names
        table.preload(names)
        require_unrounded(units := table.settled(self.unit), self.unit)
        measured = [name for name in names if name not in (self.time, self.unit)]
        return Panel.of(table, time_column(table, self.time), units, measured, n_jobs)


def _has_predictions(value: object) -> bool:
    return hasattr(type(value), "predictions")


def read_inputs(
    formula: Any,
    data: Data,
    time: str | None,
    unit: str | None,
    horizon: int | None,
    weights: str | None,
    factors: list[str],
) -> Inputs:
    """`factors` are those that are columns of the data."""
    for role, name in (("time", time), ("unit", unit), ("weights", weights)):
        if not isinstance(name, str | None):
            raise OptionError(f"{option(role)} takes a column's name. Put the values in the data.")
    wanted, known_at, notes = list(factors), dict[str, int](), []
    if _has_predictions(formula) and data is None:
        formula, data = None, formula
    else:
        wanted += [name for side in sides_of(formula) for name in side.column_names()]
    if _has_predictions(data):
        from betahat.finance.signals.predictions import predictions_of  # which is slow to import

        made = predictions_of(data, wanted, weights)
        formula = formula or f"{made.outcome} ~ {' + '.join(map(quote, made.known_at))}"
        if sides_of(formula)[0].text == made.outcome:
            horizon = horizon or made.horizon
        data, time, unit, known_at = made.table, made.time, made.unit, made.known_at
        notes.append(_SURVIVORS)
    table = as_table(data)
    weighting = None if weights is None else weight_node(weights, table.names)
    wanted += weighting.column_names() if weighting else ()
    table, time, unit = _long_table(table, time, unit, wanted)
    terms = _signal_terms(formula, table, (time, unit, weights or "", *factors))
    stated = 0 if horizon is None else whole_number("horizon", horizon, 1)
    roles = RoleNames(time=time, unit=unit, horizon=stated)
    window, doubts = outcome_window(terms, roles, reaches_of(terms.variables, known_at))
    return Inputs(table, terms, time, unit, weighting, window, doubts, notes)


def _long_table(
    table: Table, time: str | None, unit: str | None, names: list[str]
) -> tuple[Table, str, str]:
    """With its time and unit. `names` are the columns or fields that are needed."""
    if not table.n_rows:
        raise DataError("The data has no rows. Check the file, or the filter that made it.")
    if (time := time_of(table, time, unit)) is None:
        raise OptionError(f"A signal is tested period by period. Name them with {option('time')}.")
    if unit is None and len(table.index_names) == 2 and time in table.index_names:
        unit = next(name for name in table.index_names if name != time)
    if unit is not None:
        return table, time, unit
    is_wide = 2 * rank_values(time_column(table, time).values)[0].size > table.n_rows
    if is_wide and (long := stacked(table, time, names)) is not None:
        return long, time, UNIT
    if is_wide and (fields := fields_of(table)):
        for name in names:
            if name not in table and name not in fields:
                raise FormulaError(f"The data has no columns for {name!r}. {suggest(name, fields)}")
    raise OptionError(
        f"A signal ranks many units at each time. Name their column with {option('unit')}, or give"
        " a table with a column for each, such as Close_AAA and Close_BBB."
    )


def _signal_terms(formula: str, table: Table, reserved: tuple[str, ...]) -> Terms:
    """Each variable is a signal. A dot stands for the numeric columns that have no other part."""
    terms = expand(formula, table.names, reserved)
    if any(node.text == "." for node in sides_of(formula)[1].walk()):
        numbers = set(table.numeric_names(table.names, ("number", "flag")))
        others = (name for name in table.names if name not in numbers)
        terms = expand(formula, table.names, (*reserved, *others))
    if not terms.terms or terms.offsets or any(len(term) > 1 for term in terms.terms):
        raise FormulaError(
            "The right side lists signals, each of which is tested alone, as in 'lead(r) ~ a + b'."
            " To combine columns into one, write I(a + b) or I(a * b)."
        )
    if alike := [node.text for node in terms.variables if not node.column_names()]:
        raise FormulaError(
            f"{alike[0]} is the same for every unit, so it ranks nothing. Remove it."
        )
    return terms
