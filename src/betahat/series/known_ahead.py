"""The future values of the terms that the time alone settles, such as trend() and month(date)."""

from betahat.data.column import Column
from betahat.data.table import Table
from betahat.design.blueprint import Blueprint
from betahat.design.encoding import evaluator_for
from betahat.formula.calendar_terms import TREND
from betahat.formula.time_functions import is_known_ahead


def with_calendar(blueprint: Blueprint, given: Table, time: str, times: Column) -> Table:
    """`given` has no time column, and a row for each of `times`; it gains those terms' values.

    For a series without a time, `time` is empty and `times` number the rows from 1.
    """
    ahead = Table.of_columns({time or TREND.text: times}, given.n_rows)
    evaluator, inputs = evaluator_for(blueprint, ahead), blueprint.inputs
    columns = {
        name: evaluator.input(node) for name, node in inputs.items() if is_known_ahead(node, time)
    }
    needed = (*inputs, *(name for node in inputs.values() for name in node.column_names()))
    columns |= {name: given.raw(name) for name in needed if name in given}
    return Table.of_columns(columns, given.n_rows)
