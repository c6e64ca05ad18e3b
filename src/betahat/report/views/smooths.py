"""Generalised additive models."""

from typing import Any

from betahat.formula.smooth import USUAL_SIZE
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import short_p
from betahat.report.publishing.estimates import Estimates, tabulates
from betahat.report.publishing.layout import number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes
from betahat.report.views.generalized import glm_columns, glm_fit_facts, glm_notes, outcome_facts
from betahat.report.views.linear import MOST_ROWS, coefficient_grid, linear_data, model_facts
from betahat.smooths.model import GAMModel

_NEARLY_FULL = 0.9  # of the most edf that a basis allows


def _smooth_grids(model: GAMModel) -> list[Grid]:
    return [Grid.of(model._smooth_columns(), MOST_ROWS)] if model._smooths else []


def _smooth_notes(model: GAMModel) -> list[str]:
    texts = []
    if not model._smooths:
        texts.append("The formula has no smooth, so this is a glm. Write s(x) for one.")
    for smooth, edf in zip(model._smooths, model._smooth_columns()["edf"], strict=True):
        if edf > _NEARLY_FULL * smooth.columns.size and smooth.spline.knots.size >= USUAL_SIZE:
            texts.append(
                f"{smooth.name} uses nearly all of its {smooth.spline.knots.size} knots. check()"
                " tells whether it needs a larger k."
            )
    if model._is_separated:
        texts.append(
            "Separation: some rows can be predicted perfectly, so the outcomes were moved a little"
            " toward their mean. Where a curve or a coefficient runs far out, trust only its sign."
        )
    return texts


def gam_notes(model: GAMModel) -> list[str]:
    return [*_smooth_notes(model), *glm_notes(model)]


def smooth_blocks(model: GAMModel) -> list[Block]:
    """For the page of an analysis."""
    meaning = (
        "s() is a smooth curve that averages zero. Its edf is 1 for a line, and more as it bends."
    )
    return [*_smooth_grids(model), *notes([meaning, *_smooth_notes(model)])]


@describes
def _(model: GAMModel) -> list[Block]:
    grid = coefficient_grid(model, None)
    rows = [grid.rows[column] for column in model._parametric[:MOST_ROWS]]
    remarks = gam_notes(model)
    if (hidden := model._parametric.size - len(rows)) > 0:
        remarks.insert(0, f"{hidden:,} more terms are in coefficients.")
    return [
        Heading(f"Additive model: {model.formula}"),
        Facts([*outcome_facts(model), *model_facts(model).items]),
        *([Grid(grid.headers, rows)] if rows else []),
        *_smooth_grids(model),
        glm_fit_facts(model),
        *notes(remarks),
    ]


@exports
def _(model: GAMModel) -> dict[str, Any]:
    shared, family = linear_data(model), model._family
    return {
        **shared,
        "coefficients": [shared["coefficients"][column] for column in model._parametric],
        "smooths": records(model._smooth_columns()),
        "family": model.family,
        "link": model.link,
        **({family.parameter_name: family.parameter} if family.parameter_name else {}),
        "classes": model.classes,
        "notes": gam_notes(model),
    }


@tabulates
def _(model: GAMModel) -> list[Estimates]:
    facts = {}
    for smooth in records(model._smooth_columns()):
        facts["Effective df", smooth["term"]] = number_cell(smooth["edf"], 2)
        facts["P-value", smooth["term"]] = short_p(smooth["p_value"])
    return [column.adding(facts) for column in glm_columns(model)]
