"""Nearest neighbours."""

from typing import Any

from betahat.neighbors.knn import KnnModel
from betahat.report.document import Block, Facts, Heading
from betahat.report.numbers import number
from betahat.report.views import describes, exports
from betahat.report.views.core import (
    class_data,
    class_facts,
    flexible_facts,
    notes,
    sample_data,
    sample_facts,
    sample_notes,
)


@describes
def _(model: KnnModel) -> list[Block]:
    chosen = (
        f", chosen by validation ({model._metric.label} {number(model._tried_scores.min())})"
        if model._tried.size
        else ""
    )
    columns = "standardised" if model._settings.standardize else "in their own units"
    facts = [
        (
            "Neighbours",
            f"{model.n_neighbors:,}{chosen}; {model._settings.weighting} weights; columns {columns}",
        )
    ]
    remarks = ["This model is its training rows, so a saved file holds them.", *sample_notes(model)]
    return [
        Heading(f"Nearest neighbours: {model.formula}"),
        Facts([*sample_facts(model._sample), *class_facts(model), *facts, *flexible_facts(model)]),
        *notes(remarks),
    ]


@exports
def _(model: KnnModel) -> dict[str, Any]:
    return {
        "model": model.kind,
        **sample_data(model),
        **class_data(model),
        "n_neighbors": model.n_neighbors,
        "stats": model.stats,
    }
