"""Adjusted means, their pairs, functions of coefficients and event studies."""

import math
from typing import Any

from betahat.data.column import value_text
from betahat.explain.questions.estimates import Estimates
from betahat.explain.questions.event_study import PRE_TEST, EventStudy
from betahat.explain.questions.means import CellTable
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import degrees
from betahat.report.publishing import estimates as tables
from betahat.report.publishing.layout import number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, sample_facts, test_phrase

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


def _shared_df(numbers: dict[str, Any]) -> str:
    dfs = _dfs(numbers)
    return f", on {degrees(max(dfs))} df" if len(dfs) == 1 and math.inf not in dfs else ""


def _errors(result: Estimates | CellTable, numbers: dict[str, Any]) -> str:
    shared = _shared_df(numbers)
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


@describes
def _(study: EventStudy) -> list[Block]:
    facts = [
        ("Method", study.method),
        *sample_facts(study._sample),
        ("Errors", f"{study.errors}{_shared_df(study._numbers)}; {study.level * 100:g}% intervals"),
    ]
    earlier = [("Earlier periods", test_phrase(study.pre_test))]
    if study.reference:
        earlier.insert(0, ("Reference period", ", ".join(study.reference)))
    return [
        Heading(f"Event study: {study.formula}"),
        Facts(facts),
        _grid({"period": ["overall", *study._levels]}, study._numbers),
        Facts(earlier),
        *notes(study.notes),
    ]


def _data(result: Estimates | CellTable | EventStudy, columns: dict[str, Any]) -> dict[str, Any]:
    facts = {key: getattr(result, key) for key in ("level", "errors", "notes")}
    return facts | {"table": records(columns)}


@exports
def _(result: CellTable) -> dict[str, Any]:
    return _data(result, result._columns())


@exports
def _(result: Estimates) -> dict[str, Any]:
    return _data(result, result._columns)


@exports
def _(study: EventStudy) -> dict[str, Any]:
    facts = {key: getattr(study, key) for key in ("formula", "method", "reference", "pre_test")}
    return facts | {"overall": records(study._numbers)[0]} | _data(study, study._columns())


@tables.tabulates
def _(study: EventStudy) -> list[tables.Estimates]:
    return [
        tables.Estimates(
            study._coefficient_columns(),
            study.outcome,
            sample=study._sample,
            errors=study.errors,
            level=study.level,
            setup={("Method", ""): study.method.capitalize()},
            fit={(tables.ROWS, ""): number_cell(study._sample.n_obs)},
            remarks=[f"{PRE_TEST}: {test_phrase(study.pre_test)}."],
        )
    ]
