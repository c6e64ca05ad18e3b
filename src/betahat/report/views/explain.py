"""Importance and partial dependence."""

from typing import Any

from betahat.explain.dependence import PartialDependence
from betahat.explain.importance import Importance
from betahat.report.document import Block, Grid, Heading
from betahat.report.views import describes, exports, records


@describes
def _(importance: Importance) -> list[Block]:
    return [Heading(importance.description), Grid.of(importance.columns(), 40)]


@exports
def _(importance: Importance) -> dict[str, Any]:
    return {"description": importance.description, "table": records(importance.columns())}


@describes
def _(dependence: PartialDependence) -> list[Block]:
    title = (
        f"Mean prediction of {dependence.response} by {dependence.column}, over"
        f" {dependence.n_rows:,} rows"
    )
    return [Heading(title), Grid.of(dependence.columns())]


@exports
def _(dependence: PartialDependence) -> dict[str, Any]:
    return {"column": dependence.column, "table": records(dependence.columns())}
