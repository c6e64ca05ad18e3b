"""Whether a polars query gives its rows in the same order each time that it runs."""

import re
from typing import Any

import polars as pl

from betahat.core.arrays import IntArray
from betahat.core.errors import counted
from betahat.core.rows import RowNames

_MAY_SHUFFLE = re.compile(r"JOIN|maintain_order: false")
_JOIN_ORDER = 5  # the place of maintain_order among a join's options


class UnorderedRows(RowNames):
    """A position would mean another row in the next run."""

    legend = (
        "The query's rows come in no fixed order. To find them by number, call collect() first."
    )

    def phrase(self, rows: IntArray) -> str:
        return f"{counted(rows.size, 'row')} of the query"


def has_fixed_order(query: pl.LazyFrame) -> bool:
    """Joins, group_by and unique shuffle rows, unless they are told not to or a sort follows."""
    if not _MAY_SHUFFLE.search(query.explain(optimized=False)):
        return True
    # The printed plan leaves out a join's maintain_order, so the plan itself is walked.
    plan = query._ldf.visit()
    return _is_fixed(query, plan, plan.get_node())


def _is_fixed(query: pl.LazyFrame, plan: Any, position: int) -> bool:
    plan.set_node(position)
    inputs = plan.get_inputs()
    try:
        node = plan.view_current_node()
    except NotImplementedError:  # a step that polars does not show, such as a Python function
        node = None
    match type(node).__name__, node:
        case "Sort", step if step is not None:
            keys = [key.output_name for key in step.by_column]
            return _is_fixed(query, plan, inputs[0]) or _tells_rows_apart(query, keys)
        case "Join", step if step is not None and "asof" not in str(step.options[0]).lower():
            order = step.options[_JOIN_ORDER]
            if order == "none":
                return False
            inputs = {"left": inputs[:1], "right": inputs[1:]}.get(order, inputs)
        case "GroupBy", step if step is not None:
            is_by_time = step.options.dynamic is not None or step.options.rolling is not None
            if not (step.maintain_order or (is_by_time and not step.keys)):
                return False
        case "Distinct", step if step is not None and not step.options[2]:
            return False
    return all(_is_fixed(query, plan, earlier) for earlier in inputs)


def _tells_rows_apart(query: pl.LazyFrame, keys: list[str]) -> bool:
    """A sort leaves rows with equal keys as they happened to come."""
    if not set(keys) <= set(query.collect_schema()):
        return True  # the keys were dropped after the sort, and cannot be checked
    columns = pl.selectors.by_name(*dict.fromkeys(keys))
    return bool(query.select(pl.struct(columns).n_unique() == pl.len()).collect().item())


def in_order_of(earlier: pl.DataFrame, again: pl.DataFrame) -> pl.DataFrame | None:
    """A second run with more columns, in the order of the first. None if its rows are others."""
    names = earlier.columns
    if again[names].equals(earlier):
        return again
    if again.height != earlier.height:
        return None
    # Rows that are equal in the earlier columns may be matched in any way.
    ordered = again[again[names].hash_rows().arg_sort()][earlier.hash_rows().arg_sort().arg_sort()]
    return ordered if ordered[names].equals(earlier) else None
