"""Multinomial and ordinal models."""

from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.errors import abbreviate
from betahat.linear.categorical.model import CategoricalModel
from betahat.report.document import Block, Facts, Heading
from betahat.report.publishing.estimates import Estimates, tabulates
from betahat.report.views import describes, exports
from betahat.report.views.core import notes
from betahat.report.views.generalized import (
    glm_estimates,
    glm_fit_facts,
    profile_notes,
    ratio_grids,
)
from betahat.report.views.linear import (
    coefficient_grid,
    linear_data,
    model_facts,
    model_notes,
)

_LINK_NAMES = {"logit": "logistic", "probit": "probit", "cloglog": "complementary log-log"}


def _as_linear(model: CategoricalModel) -> Any:
    """It has all that the linear models' tables and notes read."""
    return model


def _outcome_phrase(model: CategoricalModel) -> str:
    if model._spec.layout.shares_slopes:
        return f"{' < '.join(map(str, model.classes))}; a positive slope favours the later classes"
    return f"each of {abbreviate(model.classes[1:])}, against {model.classes[0]!r}"


def _notes(model: CategoricalModel) -> list[str]:
    texts = []
    if model.separation:
        texts.append(
            f"Separation: {abbreviate(model.separation)} can rule out a class in some rows, so"
            " maximum likelihood has no finite estimate. These are Firth's. For such a term, trust"
            " the end of the interval nearer to zero; the data do not bound the other."
        )
    return [*texts, *profile_notes(model), *model_notes(_as_linear(model))]


@describes
def _(model: CategoricalModel) -> list[Block]:
    title = f"{model.family.capitalize()} {_LINK_NAMES[model.link]} regression"
    if model.method == "firth":
        title += ", by Firth's method"
    slopes = np.intersect1d(np.flatnonzero(model._is_slope), model._solution.kept).tolist()
    return [
        Heading(f"{title}: {model.formula}"),
        Facts([("Outcome", _outcome_phrase(model)), *model_facts(_as_linear(model)).items]),
        coefficient_grid(_as_linear(model)),
        *ratio_grids(model, slopes),
        glm_fit_facts(model),
        *notes(_notes(model)),
    ]


@exports
def _(model: CategoricalModel) -> dict[str, Any]:
    return {
        **linear_data(_as_linear(model)),
        "family": model.family,
        "link": model.link,
        "classes": model.classes,
        "method": model.method,
        "separation": model.separation,
        "notes": _notes(model),
    }


@tabulates
def _(model: CategoricalModel) -> list[Estimates]:
    every = glm_estimates(model)
    if model._spec.layout.shares_slopes:
        return [every]
    terms, (base, *others) = model._blueprint.column_names, model._blueprint.outcome.classes
    every = replace(every, columns={**every.columns, "term": terms * len(others)})
    every = every.adding(remarks=[f"Each class is set against {base!r}."])
    return [
        every.at(slice(index * len(terms), (index + 1) * len(terms)), label)
        for index, label in enumerate(others)
    ]
