"""The tree models."""

import math
from typing import Any

from betahat.core.errors import counted
from betahat.report.document import Block, Facts, Grid, Heading, Paragraph
from betahat.report.numbers import number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import flexible_facts, notes, sample_data, sample_facts, sample_notes
from betahat.trees.base import TreeModel
from betahat.trees.boosting.model import Boosted
from betahat.trees.cart.model import SingleTree
from betahat.trees.engine.limits import Limits
from betahat.trees.forest.model import Forest

_MOST_RULE_LINES = 63
_LOSS_NAMES = {
    "squared": "RMSE",
    "absolute": "mean absolute error",
    "huber": "mean absolute error",
    "quantile": "pinball loss",
}


def _limits(limits: Limits) -> str:
    return ", ".join(f"{name}={value}" for name, value in vars(limits).items() if value is not None)


def _summary(
    title: str, model: TreeModel, facts: list[tuple[str, str]], body: list[Block]
) -> list[Block]:
    routed = [variable.name for variable in model._blueprint.variables if variable.allows_missing]
    remarks = [
        f"Rows that lack {', '.join(routed[:8])}{' and others' * (len(routed) > 8)} were kept."
    ] * bool(routed)
    all_facts = Facts([*sample_facts(model._sample), *facts, *flexible_facts(model)])
    return [
        Heading(f"{title}: {model.formula}"),
        all_facts,
        *body,
        *notes([*remarks, *sample_notes(model)]),
    ]


def _main_predictors(model: TreeModel) -> tuple[str, str]:
    shares = sorted(model.error_reduction().items(), key=lambda item: -item[1])[:6]
    return (
        "Training gain",
        ", ".join(f"{name} {share:.0%}" for name, share in shares if share) or "none",
    )


def _data(model: TreeModel, **own: Any) -> dict[str, Any]:
    return {
        "model": model.kind,
        **sample_data(model),
        "n_estimators": model.n_estimators,
        "stats": model.stats,
        **own,
    }


@describes
def _(model: SingleTree) -> list[Block]:
    book, tree = model.rule_book, model.trees
    size = f"{model.n_leaves:,} {'leaf' if model.n_leaves == 1 else 'leaves'}"
    if model.curve is not None:
        size += (
            f", pruned by cross-validation (ccp_alpha {number(model.ccp_alpha)}, RMSE"
            f" {number(model.curve.rmse.min())})"
        )
    depth = book.depth_that_fits(_MOST_RULE_LINES)
    lines, is_leaf = [], tree.is_leaf
    for node, level in book.in_reading_order(depth):
        ending = " *" if is_leaf[node] else " ..." if level == depth else ""
        condition = book.condition(node).replace("\n", "\\n")
        lines.append(
            f"{'  ' * level}{condition}: {number(tree.values[node])} ({tree.covers[node]:,.0f}"
            f" rows){ending}"
        )
    legend = "* marks a leaf." + " Deeper splits are in model.rules." * (
        len(lines) < tree.nodes.size
    )
    return _summary(
        "Regression tree",
        model,
        [("Size", size)],
        [Paragraph("\n".join(lines), "code"), *notes([legend])],
    )


@exports
def _(model: SingleTree) -> dict[str, Any]:
    return _data(
        model,
        n_leaves=model.n_leaves,
        ccp_alpha=model.ccp_alpha,
        rules=records(model.rule_book.leaf_columns()),
    )


@describes
def _(model: Forest) -> list[Block]:
    oob, roles = model.oob, model._sample.roles
    score = f"RMSE {number(oob.rmse)}, R-squared {number(oob.r2)}, on {counted(oob.nobs, 'row')}"
    if roles.time or roles.cluster:
        score += "; optimistic, since related rows are in the bag"
    trees = f"{model.n_estimators:,}, with {_limits(model.limits)}"
    if model.plan.mixes_cuts:
        trees += "; half with random cuts"
    facts = [
        ("Trees", trees),
        ("Out of bag", score),
        _main_predictors(model),
    ]
    return _summary(
        "Bagged trees" if model.kind == "bagging" else "Random forest", model, facts, []
    )


@exports
def _(model: Forest) -> dict[str, Any]:
    return _data(model, limits=model.limits, oob=model.oob, error_reduction=model.error_reduction())


def _members(model: Boosted) -> dict[str, list[Any]]:
    members = [member for member in model.members if member.weight]
    return {
        "trees": [
            _limits(m.recipe.limits) + ", random cuts" * m.recipe.random_cuts for m in members
        ],
        "rate": [f"{m.recipe.rate:g}" for m in members],
        "rounds": [m.rounds for m in members],
        "weight": [f"{m.weight:g}" for m in members],
    }


@describes
def _(model: Boosted) -> list[Block]:
    settings = model.settings
    loss = f"quantile {settings.quantile:g}" if settings.loss == "quantile" else settings.loss
    facts = [("Trees", f"{model.n_estimators:,}, on {loss} loss"), _main_predictors(model)]
    if not math.isnan(model.validation_loss):
        rows = "latest rows" if model._sample.roles.time else "held-out rows"
        facts.append(
            (
                "Validation",
                (
                    f"{_LOSS_NAMES[settings.loss]} {number(model.validation_loss)}, on the {rows} that"
                    " chose the rounds"
                ),
            )
        )
    return _summary("Boosted trees", model, facts, [Grid.of(_members(model))])


@exports
def _(model: Boosted) -> dict[str, Any]:
    members = [{"recipe": m.recipe, "rounds": m.rounds, "weight": m.weight} for m in model.members]
    return _data(
        model,
        loss=model.settings.loss,
        validation_loss=model.validation_loss,
        members=members,
        error_reduction=model.error_reduction(),
    )
