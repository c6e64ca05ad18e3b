"""Generalised linear models."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import DataError, abbreviate, counted
from betahat.design.blueprint import INTERCEPT
from betahat.linear.generalized.anova import AnyGLM, DevianceTable
from betahat.linear.generalized.likelihood_model import LikelihoodModel
from betahat.linear.generalized.model import GLMModel
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, statistic, tabulates
from betahat.report.views import describes, exports, records
from betahat.report.views.core import likelihood_fact, notes, test_phrase
from betahat.report.views.linear import (
    MOST_ROWS,
    coefficient_grid,
    linear_data,
    model_facts,
    model_notes,
)

_TITLES = {"logit": "Logistic", "probit": "Probit", "cloglog": "Complementary log-log"}
_CLEAR_OVERDISPERSION = 1.5


def title_of(model: GLMModel) -> str:
    name = _TITLES.get(model.link, model.family.replace("_", " ").capitalize())
    return f"{name} regression" + (", by Firth's method" if model.method == "firth" else "")


def family_phrase(model: AnyGLM) -> str:
    phrase = f"{model.family.replace('_', ' ')}, {model.link} link"
    if isinstance(model, GLMModel) and (family := model._family).parameter is not None:
        phrase += f", {family.parameter_name} {number(family.parameter)}"
    return phrase


def outcome_facts(model: GLMModel) -> list[tuple[str, str]]:
    facts = [("Family", family_phrase(model))]
    if model._blueprint.outcome.kind == "labels":
        other, success = model.classes
        facts.append(("Outcome", f"the probability of {success!r}, against {other!r}"))
    return facts


def ratio_grids(model: LikelihoodModel, shown: Sequence[int]) -> list[Grid]:
    """The odds or rate ratios of the terms in these places, if the link gives any."""
    columns = model._ratio_columns()
    if not model._ratio_name or not shown:
        return []
    names = {"term": "term", model._ratio_name: "ratio", "ci_low": "ci_low", "ci_high": "ci_high"}
    table = {header: [columns[key][i] for i in shown] for header, key in names.items()}
    return [Grid.of(table, MOST_ROWS)]


def glm_fit_facts(model: AnyGLM) -> Facts:
    try:
        stats, test = model.stats, model.overall_test
    except DataError:
        return Facts([("Deviance", "not available: the rows have changed since the fit")])
    facts = [
        (
            "Deviance",
            f"{number(stats.deviance)} on {stats.df_resid:,} df"
            f" (null model {number(stats.null_deviance)})",
        ),
        ("Pseudo R-squared", f"{number(stats.pseudo_r2)}, the share of deviance explained"),
    ]
    if isinstance(model, GLMModel) and not model._is_binary and stats.df_resid:
        assumed = "" if model._family.has_dispersion else ", where the family assumes 1"
        facts.append(("Dispersion", number(stats.pearson_chi2 / stats.df_resid) + assumed))
    facts.append((test.name, test_phrase(test)))
    if not math.isnan(stats.loglik):
        facts.append(likelihood_fact(stats))
    return Facts(facts)


def _absorbed_notes(model: GLMModel) -> list[str]:
    if not model.absorbed:
        return []
    texts, separation = [], model._separation
    if count := model._sample.n_uninformative - (separation.n_rows if separation else 0):
        alike = "all alike" if model._family.outcome_kind == "binary" else "all 0"
        texts.append(
            f"Groups whose outcomes are {alike} tell nothing about the slopes, so their"
            f" {counted(count, 'row')} went unused."
        )
    if separation is not None:
        cause = abbreviate(separation.terms) or "the absorbed effects together"
        texts.append(
            f"Separation: {cause} can predict {counted(separation.n_rows, 'row')} perfectly, and so"
            " no finite estimate exists. The fit is that of the other rows."
        )
    if model._corrects_bias:
        texts.append(
            "The slopes are corrected for the bias that the effects of small groups cause."
        )
    elif model._family.outcome_kind == "binary":
        texts.append("The slopes are not corrected, and effects of small groups exaggerate them.")
    return texts


def profile_notes(model: LikelihoodModel) -> list[str]:
    if (profile := model._profile) is None:
        return []
    which = "P-values and intervals"
    if profile.places.size < model._solution.rank:
        which += f" of {abbreviate([model.terms[place] for place in profile.places])}"
    return [f"{which} come from the profile of the penalised likelihood."]


def glm_notes(model: GLMModel) -> list[str]:
    texts = _absorbed_notes(model)
    if (separation := model._separation) is not None and not model.absorbed:
        texts.append(
            f"Separation: {abbreviate(separation.terms)} can predict"
            f" {counted(separation.n_rows, 'row')} perfectly, so maximum likelihood has no finite"
            " estimate. These are Firth's estimates. For such a term, trust the end of the interval"
            " nearer to zero; the data do not bound the other."
        )
    texts += profile_notes(model)
    if model.theta == math.inf:
        texts.append("The counts vary no more than Poisson's, so this is the Poisson fit.")
    if not model._df_resid:
        texts.append("With a coefficient for every row, the family's variance is taken on trust.")
    is_trusted = model.errors == "classical" and not (
        model._is_binary or model._family.has_dispersion
    )
    if is_trusted and 0 < _CLEAR_OVERDISPERSION * model._df_resid < model._solution.rss:
        texts.append(
            "The outcome varies more than the family allows, so classical errors are too small."
            f" Remove {option('errors', 'classical')}."
        )
    return [*texts, *model_notes(model)]


@describes
def _(model: GLMModel) -> list[Block]:
    slopes = [i for i, term in enumerate(model.terms) if term not in (INTERCEPT, *model.aliased)]
    return [
        Heading(f"{title_of(model)}: {model.formula}"),
        Facts([*outcome_facts(model), *model_facts(model).items]),
        coefficient_grid(model),
        *ratio_grids(model, slopes),
        glm_fit_facts(model),
        *notes(glm_notes(model)),
    ]


@exports
def _(model: GLMModel) -> dict[str, Any]:
    family = model._family
    return {
        **linear_data(model),
        "family": model.family,
        "link": model.link,
        **({family.parameter_name: family.parameter} if family.parameter_name else {}),
        "classes": model.classes,
        "method": model.method,
        "separation": model.separation,
        "notes": glm_notes(model),
    }


@describes
def _(anova: DevianceTable) -> list[Block]:
    remark = f"{anova.tests}. Rows: {anova._sample}."
    return [Heading(anova.title), Grid.of(anova._columns()), *notes([remark, *anova.notes])]


@exports
def _(anova: DevianceTable) -> dict[str, Any]:
    return {"title": anova.title, "tests": anova.tests, "table": records(anova._columns())}


def glm_estimates(model: AnyGLM) -> Estimates:
    setup = {("Family", ""): model.family.replace("_", " ").capitalize(), ("Link", ""): model.link}
    if model.method == "firth":
        setup["Method", ""] = "Firth"
    remarks = profile_notes(model)
    if model.separation:
        remarks.append(f"{abbreviate(model.separation)} can predict some rows perfectly.")
    found = estimates_of_fit(model, "pseudo_r2", "deviance", "aic").adding(setup, remarks=remarks)
    return replace(found, has_ratios=bool(model._ratio_name))


@tabulates(GLMModel)
def glm_columns(model: GLMModel) -> list[Estimates]:
    found = glm_estimates(model)
    if model._blueprint.outcome.kind == "labels":
        found = found.adding({("Probability of", ""): model._blueprint.outcome.classes[1]})
    if (family := model._family).parameter is not None:
        found = found.adding(
            {(family.parameter_name.capitalize(), ""): statistic(family.parameter)}
        )
    return [found]
