"""Importance, partial dependence and effects."""

from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.data.column import value_text
from betahat.explain.dependence import PartialDependence
from betahat.explain.effects import Effects
from betahat.explain.importance import Importance
from betahat.explain.partial_fits import PartialFits
from betahat.explain.predictions import Predictions
from betahat.report.document import Block, Grid, Heading
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes

_MOST_PREDICTIONS = 30


@describes
def _(importance: Importance) -> list[Block]:
    return [Heading(importance.description), Grid.of(importance._columns(), 40)]


@exports
def _(importance: Importance) -> dict[str, Any]:
    return {"description": importance.description, "table": records(importance._columns())}


@describes
def _(dependence: PartialDependence) -> list[Block]:
    title = (
        f"Mean prediction of {dependence.response} by {dependence.column}, over"
        f" {dependence.n_rows:,} rows"
    )
    return [Heading(title), Grid.of(dependence._columns())]


@exports
def _(dependence: PartialDependence) -> dict[str, Any]:
    return {"column": dependence.column, "table": records(dependence._columns())}


def _not_estimable(estimates: FloatArray) -> list[str]:
    if not np.isnan(estimates).any():
        return []
    return [
        "n/a is not estimable: other terms repeat the column, or no rows have such a combination."
    ]


@describes
def _(result: Effects) -> list[Block]:
    columns = {
        name: values if name in result.inference else list(map(value_text, values))
        for name, values in result._columns().items()
    }
    rows = f"a random {result.n_rows:,} rows" if result.is_sampled else f"{result.n_rows:,} rows"
    remark = (
        f"Averaged over {rows}. Intervals are at {result.level * 100:g}%, from {result.errors}"
        " errors."
    )
    remarks = [remark, *_not_estimable(result.inference["estimate"])]
    return [Heading(f"Effects on {result.response}"), Grid.of(columns, 60), *notes(remarks)]


@exports
def _(result: Effects) -> dict[str, Any]:
    return {
        "response": result.response,
        "level": result.level,
        "rows": result.n_rows,
        "table": records(result._columns()),
    }


@describes
def _(result: PartialFits) -> list[Block]:
    terms = ", ".join(fit.term for fit in result.fits)
    return [
        Heading(f"{result.kind} for {terms}"),
        *notes([f"{result.rows.size:,} points each. Draw them with plot(), or take table."]),
    ]


@exports
def _(result: PartialFits) -> dict[str, Any]:
    return {"kind": result.kind, "table": result._columns()}


@describes
def _(result: Predictions) -> list[Block]:
    columns = result._columns()
    count, numbers = len(columns["prediction"]), ("prediction", "low", "high")
    shown = np.unique(np.linspace(0, count - 1, _MOST_PREDICTIONS).round().astype(int))
    cells = {
        name: [values[row] if name in numbers else value_text(values[row]) for row in shown]
        for name, values in columns.items()
        if result.level is not None or name not in ("low", "high")
    }
    remarks = [f"Averaged over {result.n_rows:,} rows."]
    if result.level is None:
        remarks.append("This model has no confidence band.")
    else:
        remarks.append(f"The band is for the mean, at {result.level * 100:g}%.")
    if shown.size < count:
        remarks.append(f"These are {shown.size} of the table's {count:,} rows.")
    remarks += _not_estimable(columns["prediction"])
    title = f"Predictions of {result.response} along {result.column}"
    return [Heading(title), Grid.of(cells), *notes([" ".join(remarks)])]


@exports
def _(result: Predictions) -> dict[str, Any]:
    return {
        "column": result.column,
        "response": result.response,
        "level": result.level,
        "table": records(result._columns()),
    }
