"""Ridge, the lasso and the elastic net."""

from dataclasses import replace
from typing import Any

import numpy as np

from betahat.penalized.glm.model import PenalizedGLM
from betahat.penalized.model import PenalizedModel
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, statistic, tabulates
from betahat.report.views import describes, exports, records
from betahat.report.views.core import flexible_facts, notes, sample_data, sample_facts, sample_notes

_TITLES = {"ridge": "Ridge", "lasso": "Lasso", "elastic_net": "Elastic net"}


def _family_phrase(model: PenalizedGLM) -> str:
    if model._line_names:
        return "multinomial; only differences between the classes' estimates matter"
    phrase = f"{model.family.replace('_', ' ')}, {model.link} link"
    if model._parameter is not None:
        phrase += f", {model._family.parameter_name} {number(model._parameter)}"
    if model._blueprint.outcome.classes and model._classifies:
        phrase += f"; it predicts the probability of {model.classes[1]}"
    return phrase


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
            f", by {rule} in {path.validation} validation ({model._metric.label}"
            f" {number(path.scores[path.penalties == model.penalty][0])})"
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
    if isinstance(model, PenalizedGLM):
        facts.insert(0, ("Family", _family_phrase(model)))
        if model._has_prior:
            remarks.append(
                "The unpenalised terms predict some rows perfectly, so a weak prior keeps their"
                " estimates finite. Their signs can be read, but not their sizes."
            )
    lines = np.atleast_2d(model.estimate)
    shown = np.flatnonzero(lines.any(axis=0))
    headers = [f"for {name}" for name in model._line_names] or ["estimate"]
    estimates = dict(zip(headers, lines[:, shown], strict=True))
    grid = Grid.of({"term": [model.terms[index] for index in shown], **estimates}, 60)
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
    if isinstance(model, PenalizedGLM):
        figures |= {name: getattr(model, name) for name in ("link", "classes", "deviance")}
    return {
        "model": model.kind,
        "family": model.family,
        **sample_data(model),
        **figures,
        "coefficients": records(model._coefficient_columns()),
        "path": records(model._path_columns()),
    }


@tabulates
def _(model: PenalizedModel) -> list[Estimates]:
    found = estimates_of_fit(model).adding(
        {("Method", ""): _TITLES[model.kind], ("Penalty", ""): statistic(model.penalty)}
    )
    if not isinstance(model, PenalizedGLM):
        return [found]
    family = model.family.replace("_", " ").capitalize()
    found = found.adding({("Family", ""): family, ("Link", ""): model.link})
    has_ratios = model.link in ("log", "logit") and not model._line_names
    found, width = replace(found, link=model.link, has_ratios=has_ratios), len(model.terms)
    return [
        found.at(slice(index * width, (index + 1) * width), str(name))
        for index, name in enumerate(model._line_names)
    ] or [found]
