"""The tree models."""

import math
from typing import Any

import numpy as np

from betahat.core.errors import counted
from betahat.report.document import Block, Facts, Grid, Heading, Paragraph
from betahat.report.numbers import number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import (
    class_data,
    class_facts,
    fit_phrase,
    flexible_facts,
    notes,
    sample_data,
    sample_facts,
    sample_notes,
)
from betahat.trees.base import TreeModel
from betahat.trees.boosting.blending import Member
from betahat.trees.boosting.model import Boosted
from betahat.trees.boosting.presets import Preset
from betahat.trees.cart.model import SingleTree
from betahat.trees.cart.rules import RuleBook
from betahat.trees.engine.limits import Limits
from betahat.trees.forest.model import Forest

_MOST_RULE_LINES = 63


def _limits(limits: Limits) -> str:
    return ", ".join(f"{name}={value}" for name, value in vars(limits).items() if value is not None)


def _summary(
    title: str, model: TreeModel, facts: list[tuple[str, str]], body: list[Block]
) -> list[Block]:
    routed = [variable.name for variable in model._blueprint.variables if variable.allows_missing]
    remarks = []
    if routed:
        others = " and others" if len(routed) > 8 else ""
        remarks.append(f"Rows that lack {', '.join(routed[:8])}{others} were kept.")
    all_facts = Facts(
        [*sample_facts(model._sample), *class_facts(model), *facts, *flexible_facts(model)]
    )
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


def _data(model: TreeModel, **details: Any) -> dict[str, Any]:
    return {
        "model": model.kind,
        **sample_data(model),
        **class_data(model),
        "n_estimators": model.n_estimators,
        "stats": model.stats,
        **details,
    }


def node_value(book: RuleBook, node: int) -> str:
    """Its mean, the second class's probability, or the likeliest of more classes with its own."""
    values = book.values[:, node]
    if len(book.classes) <= 2:
        return number(values[-1])
    return f"{book.classes[values.argmax()]} {number(values.max())}"


@describes
def _(model: SingleTree) -> list[Block]:
    book, tree = model._rule_book, model._trees
    size = f"{model.n_leaves:,} {'leaf' if model.n_leaves == 1 else 'leaves'}"
    if (curve := model._curve) is not None:
        score = curve.scores[curve.ccp_alpha == model.ccp_alpha].min()
        size += (
            f", pruned by cross-validation (ccp_alpha {number(model.ccp_alpha)},"
            f" {model._metric.label} {number(score)})"
        )
    depth = book.depth_that_fits(_MOST_RULE_LINES)
    lines, is_leaf = [], tree.is_leaf
    for node, level in book.in_reading_order(depth):
        ending = " *" if is_leaf[node] else " ..." if level == depth else ""
        step = f"{book.condition(node)}: {node_value(book, node)}".replace("\n", "\\n")
        lines.append(f"{'  ' * level}{step} ({tree.covers[node]:,.0f} rows){ending}")
    legend = "* marks a leaf."
    if len(model.classes) > 2:
        legend += " Each line gives the likeliest class and its probability."
    if len(lines) < tree.nodes.size:
        legend += " Deeper splits are in model.rules."
    return _summary(
        "Classification tree" if model.classes else "Regression tree",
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
        rules=records(model._rule_book.leaf_columns()),
    )


@describes
def _(model: Forest) -> list[Block]:
    oob, roles = model.oob, model._sample.roles
    score = f"{fit_phrase(oob)}, on {counted(oob.nobs, 'row')}"
    if roles.time or roles.cluster:
        score += "; optimistic, since related rows are in the bag"
    trees = f"{model.n_estimators:,}, with {_limits(model.limits)}"
    if model._plan.mixes_cuts:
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


def _kind_of_tree(preset: Preset) -> str:
    limits = _limits(preset.limits)
    return f"{limits}, random cuts" if preset.random_cuts else limits


def _rates(member: Member) -> str:
    first, last = member.preset.rates(np.array([0, max(member.rounds - 1, 0)]))
    return f"{first:g}" if first == last else f"{first:g} to {last:.2g}"


def _members(model: Boosted) -> dict[str, list[Any]]:
    members = [member for member in model._members if member.weight]
    levels = model._settings.several_quantiles
    columns = {"quantile": [f"{levels[m.output]:g}" for m in members]} if levels else {}
    return columns | {
        "trees": [_kind_of_tree(m.preset) for m in members],
        "rate": [_rates(m) for m in members],
        "rounds": [m.rounds for m in members],
        "weight": [f"{m.weight:g}" for m in members],
    }


@describes
def _(model: Boosted) -> list[Block]:
    loss = model._settings.objective
    name = loss.name if model._settings.several_quantiles else loss.label
    facts = [("Trees", f"{model.n_estimators:,}, on {name} loss"), _main_predictors(model)]
    if not math.isnan(model.validation_loss):
        rows = "latest rows" if model._sample.roles.time else "held-out rows"
        facts.append(
            (
                "Validation",
                (
                    f"{loss.metric_label} {number(model.validation_loss)}, on the {rows} that"
                    " chose the rounds"
                ),
            )
        )
    return _summary("Boosted trees", model, facts, [Grid.of(_members(model))])


@exports
def _(model: Boosted) -> dict[str, Any]:
    members = [{"recipe": m.preset, "rounds": m.rounds, "weight": m.weight} for m in model._members]
    return _data(
        model,
        loss=model._settings.loss,
        quantiles=list(model._quantiles),
        validation_loss=model.validation_loss,
        members=members,
        error_reduction=model.error_reduction(),
    )
