"""Adjusted means, their pairs, functions of coefficients and event studies."""

import math
from typing import Any

from betahat.data.column import value_text
from betahat.explain.questions.estimates import Estimates
from betahat.explain.questions.means import CellTable
from betahat.report.document import Block, Grid, Heading
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes

_MOST_ROWS = 60


def _grid(labels: dict[str, Any], numbers: dict[str, Any]) -> Grid:
    """Degrees of freedom that every row shares are left to `_errors`."""
    texts = {name: list(map(value_text, cells)) for name, cells in labels.items()}
    shown = {key: cells for key, cells in numbers.items() if key != "df" or len(_dfs(numbers)) > 1}
    grid = Grid.of(texts | shown, _MOST_ROWS)
    rows = [list(row) for row in grid.rows]
    for row, estimate in zip(rows[:_MOST_ROWS], numbers["estimate"], strict=False):
        if math.isnan(estimate):
            row[len(texts) :] = ["not estimable", *[""] * (len(shown) - 1)]
    return Grid(grid.headers, rows, grid.text_columns)


def _dfs(numbers: dict[str, Any]) -> set[float]:
    return {round(df, 1) for df in numbers.get("df", ()) if not math.isnan(df)}


def _errors(result: Estimates | CellTable, numbers: dict[str, Any]) -> str:
    dfs = _dfs(numbers)
    shared = f", on {max(dfs):,g} df" if len(dfs) == 1 and math.inf not in dfs else ""
    return f"Intervals are at {result.level * 100:g}%, from {result.errors} errors{shared}."


@describes
def _(result: CellTable) -> list[Block]:
    numbers = result._numbers
    labels = {name: cells for name, cells in result._columns().items() if name not in numbers}
    remarks = [_errors(result, numbers), *result.notes]
    return [Heading(result.title), _grid(labels, numbers), *notes(remarks)]


@describes
def _(result: Estimates) -> list[Block]:
    numbers = {key: cells for key, cells in result._columns.items() if key != "term"}
    grid = _grid({"term": result._columns["term"]}, numbers)
    return [Heading(result.title), grid, *notes([_errors(result, numbers), *result.notes])]


def _data(result: Estimates | CellTable, columns: dict[str, Any]) -> dict[str, Any]:
    facts = {key: getattr(result, key) for key in ("title", "level", "errors", "notes")}
    return facts | {"table": records(columns)}


@exports
def _(result: CellTable) -> dict[str, Any]:
    return _data(result, result._columns())


@exports
def _(result: Estimates) -> dict[str, Any]:
    return _data(result, result._columns)
