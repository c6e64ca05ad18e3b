"""Mixed models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.core.errors import abbreviate
from betahat.design.blueprint import INTERCEPT
from betahat.linear.mixed.effects import GroupEffects
from betahat.linear.mixed.model import MixedModel
from betahat.linear.mixed.singular import singular_sentence
from betahat.linear.mixed.stats import (
    RESIDUAL,
    correlation_columns,
    correlations_in,
    variance_columns,
)
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, statistic, tabulates
from betahat.report.publishing.layout import number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import likelihood_fact, notes, test_phrase
from betahat.report.views.linear import (
    coefficient_grid,
    level_counts,
    linear_data,
    model_facts,
    model_notes,
)

_FEW_LEVELS, _FEW_FOR_ML = 5, 30


def _variance_rows(group: GroupEffects) -> Iterator[list[str]]:
    correlations = correlations_in(group)
    for place, (term, variance) in enumerate(
        zip(group.grouping.terms, group.user_covariance.diagonal(), strict=True)
    ):
        with_earlier = [f"{value:.3f}" for pair, value in correlations.items() if pair[1] == place]
        name = "" if place else group.grouping.name
        yield [name, term, number(variance), number(variance**0.5), ", ".join(with_earlier)]


def variance_grid(model: MixedModel) -> Grid:
    rows = [row for group in model._random.groups for row in _variance_rows(group)]
    rows.append([RESIDUAL, "", number(model.stats.sigma**2), number(model.stats.sigma), ""])
    count = 5 if any(row[-1] for row in rows) else 4
    headers = ["group", "term", "variance", "sd", "correlation"]
    return Grid(headers[:count], [row[:count] for row in rows], (0, 1))


def mixed_fit_facts(model: MixedModel) -> Facts:
    stats, icc = model.stats, number(model.icc, 3)
    if len(model.n_groups) > 1:
        shares = (f"{name} {number(share, 3)}" for name, share in model.icc_by_group.items())
        icc += f" ({', '.join(shares)})"
    likelihood = "restricted log" if model.method == "REML" else "log"
    r2 = f"{number(stats.r2_marginal, 3)} by the fixed effects"
    return Facts(
        [
            ("Intraclass correlation", icc),
            ("R-squared", f"{r2}, {number(stats.r2_conditional, 3)} with the groups"),
            ("F test", test_phrase(model.overall_test)),
            likelihood_fact(stats, likelihood),
        ]
    )


def mixed_notes(model: MixedModel) -> list[str]:
    texts = [
        f"The fit is singular: {singular_sentence(group)}. The data are too few, or the groups too"
        " alike, to show that variance; it need not be zero in truth."
        for group in model._random.groups
        if group.is_singular
    ]
    if not model._random.is_identified:
        texts.append(
            "The data cannot tell all of these variances and correlations apart, so others fit as"
            " well. A slope can vary only by groups within which its predictor does."
        )
    if model._covariance.scale.min() < 1:
        widened = np.array(model.terms)[model._solution.kept[model._covariance.scale < 1]]
        texts.append(
            f"For {abbreviate(widened.tolist())}, intervals and p-values allow for variances larger"
            " than these, which the data cannot rule out."
        )
    name, fewest = min(model.n_groups.items(), key=lambda item: item[1])
    if fewest < _FEW_LEVELS:
        texts.append(f"With {fewest} levels, the variance of {name} is only roughly known.")
    if model.method == "ML" and fewest < _FEW_FOR_ML:
        texts.append("With so few groups, ML's variances and intervals are too small. Prefer REML.")
    if model._sample.roles.weights:
        texts.append("The residual variance is that of a row of weight 1.")
    return texts


@describes
def _(model: MixedModel) -> list[Block]:
    *rows, errors = model_facts(model).items
    return [
        Heading(f"Mixed model by {model.method}: {model.formula}"),
        Facts([*rows, ("Groups", level_counts(model.n_groups)), errors]),
        coefficient_grid(model),
        variance_grid(model),
        mixed_fit_facts(model),
        *notes([*mixed_notes(model), *model_notes(model)]),
    ]


@exports
def _(model: MixedModel) -> dict[str, Any]:
    return {
        **linear_data(model),
        "method": model.method,
        "n_groups": model.n_groups,
        "variance_components": records(variance_columns(model._random)),
        "correlations": records(correlation_columns(model._random)),
        "icc": model.icc,
        "icc_by_group": model.icc_by_group,
        "is_singular": model.is_singular,
        "notes": [*mixed_notes(model), *model_notes(model)],
    }


@tabulates
def _(model: MixedModel) -> list[Estimates]:
    facts = {("Groups", name): number_cell(count) for name, count in model.n_groups.items()}
    for group in model._random.groups:
        name, terms = group.grouping.name, group.grouping.terms
        for term, variance in zip(terms, group.user_covariance.diagonal(), strict=True):
            label = "intercepts" if term == INTERCEPT else term
            facts[f"SD of {label}", name] = statistic(variance**0.5)
        for (first, second), value in correlations_in(group).items():
            pair = "intercepts" if terms[first] == INTERCEPT else terms[first]
            facts[f"Correlation of {pair} and {terms[second]}", name] = number_cell(value, 2)
    facts["Intraclass correlation", ""] = number_cell(model.icc, 3)
    remarks = [
        f"Singular fit: {singular_sentence(group)}."
        for group in model._random.groups
        if group.is_singular
    ]
    if model.method == "REML":
        remarks.append(
            "Log likelihood and AIC compare only among REML fits of the same fixed terms."
        )
    column = estimates_of_fit(model, "sigma", "loglik", "aic")
    return [column.adding({("Method", ""): model.method}, facts, remarks)]
