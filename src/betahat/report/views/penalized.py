"""Ridge, the lasso and the elastic net."""

from typing import Any

import numpy as np

from betahat.penalized.model import PenalizedModel
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import flexible_facts, notes, sample_data, sample_facts, sample_notes

_TITLES = {"ridge": "Ridge", "lasso": "Lasso", "elastic_net": "Elastic net"}


@describes
def _(model: PenalizedModel) -> list[Block]:
    path = model._penalty_path
    settings = model._settings
    slopes = model._blueprint.width - model._blueprint.intercept
    penalty = number(model.penalty)
    if model.kind == "elastic_net":
        penalty += f", l1_ratio {settings.l1_ratio:g}"
    remarks = [
        "There are no p-values: after shrinkage and selection, the usual ones would be wrong."
    ]
    if path.validation:
        rule = "the least error" if settings.rule == "min" else "the one-standard-error rule"
        penalty += (
            f", by {rule} in {path.validation} validation (RMSE"
            f" {number(path.rmse[path.penalties == model.penalty][0])})"
        )
    facts = [
        ("Penalty", penalty),
        (
            "Terms",
            (
                f"{len(model.selected):,} of {slopes:,} selected; {model.effective_df:,.1f}"
                " effective df"
            ),
        ),
    ]
    shown = np.flatnonzero(model.estimate)
    grid = Grid.of(
        {"term": [model.terms[index] for index in shown], "estimate": model.estimate[shown]}, 60
    )
    heading = Heading(f"{_TITLES[model.kind]}: {model.formula}")
    return [
        heading,
        Facts([*sample_facts(model._sample), *facts, *flexible_facts(model)]),
        grid,
        *notes([*remarks, *sample_notes(model)]),
    ]


@exports
def _(model: PenalizedModel) -> dict[str, Any]:
    figures = {
        name: getattr(model, name) for name in ("penalty", "effective_df", "selected", "stats")
    }
    coefficients = records({"term": model.terms, "estimate": model.estimate})
    return {
        "model": model.kind,
        **sample_data(model),
        **figures,
        "coefficients": coefficients,
        "path": records(model._path_columns()),
    }
