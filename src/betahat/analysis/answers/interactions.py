"""Whether one column's effect depends on another, and what it is in each group."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat.analysis.answers.answer import Answer
from betahat.analysis.answers.curves import points_along
from betahat.analysis.answers.factors import MOST_PAIRS, clearest_pairs, difference
from betahat.analysis.claims import Across, Claim, by_clarity, inferred
from betahat.core.results import clearest
from betahat.data.column import Column, shown_values
from betahat.design.blueprint import Blueprint, Term
from betahat.explain.contrasts import Scenarios, variables_using
from betahat.explain.effects import Effect
from betahat.explain.joint import joint_test
from betahat.explain.steps import in_round_numbers, same_step
from betahat.families.links import Identity
from betahat.formula.syntax import Call, Operation
from betahat.formula.time_functions import inputs_of
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel

_MOST_CELLS = 120  # effects times groups; past it, only the test is made
_MOST_STATED_GROUPS = 12
_FEW_VALUES = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class InteractionAnswer(Answer):
    """The first of `columns` has the effect, and the others modify it.

    The claims are the differences between groups, and then the effect in each group.
    """

    @property
    def differences(self) -> tuple[Claim, ...]:
        return tuple(claim for claim in self.claims if claim.across)

    @property
    def in_groups(self) -> tuple[Claim, ...]:
        return tuple(claim for claim in self.claims if not claim.across)

    @property
    def clearest(self) -> Claim | None:
        return min(self.differences, key=by_clarity, default=None)


def _multiplied(plan: Blueprint, term: Term) -> tuple[str, ...]:
    """The columns whose product the term is, whether it is written a:b or I(a * b)."""
    nodes = [plan.variable_nodes[index] for index in term.variables]
    match nodes:
        case [Call(function="I", children=(Operation(operator="*", children=factors),))]:
            nodes = list(factors)
    inputs = [list(inputs_of(node)) for node in nodes]
    return tuple(dict.fromkeys(names[0] for names in inputs if len(names) == 1))


def interacting(plan: Blueprint) -> list[tuple[str, ...]]:
    """Each pair of columns that share a term, and then each larger set that has a term."""
    products = [_multiplied(plan, term) for term in plan.terms]
    pairs = (pair for product in products for pair in itertools.combinations(product, 2))
    larger = (product for product in products if len(product) > 2)
    return list(
        {frozenset(columns): columns for columns in itertools.chain(pairs, larger)}.values()
    )


def _coefficients(model: LinearPredictorModel, columns: Sequence[str]) -> list[Contrast]:
    """Those of every term that multiplies all of the columns."""
    plan = model._blueprint
    estimates = np.nan_to_num(model._solution.per_column(model._solution.estimate))
    return [
        Contrast(float(estimates[column]), np.eye(1, plan.width, column)[0])
        for term in plan.terms
        if set(columns) <= set(_multiplied(plan, term))
        for column in term.columns
    ]


def _groups(everyone: Scenarios, name: str) -> list[Column]:
    """A moderator's levels, or its quartiles if it is a number with many values."""
    population = everyone.population
    column = population.column(name)
    if population.is_discrete(name) or np.unique(column.values).size <= _FEW_VALUES:
        values = population.levels(name)
    else:
        values = population.quantiles(name, [0.25, 0.75])
        if values.values.size < 2:
            values = population.quantiles(name, [0.0, 1 - 1e-9])
        if column.kind == "number":
            values = Column(in_round_numbers(values.values, column.values))
    return values.each()


def _is_smoothed(model: LinearPredictorModel, name: str) -> bool:
    return not variables_using(model, name).isdisjoint(model._blueprint.splines)


def _gaps_between_curves(everyone: Scenarios, name: str, moderator: str) -> list[Contrast]:
    """Each group has a curve of its own, so their coefficients are no differences."""
    anyone, points = everyone.part(np.zeros(1, np.int64)), everyone.population.column(name)
    first, *later = points_along(points).each()
    base, *others = (
        [anyone.contrast(name, {name: first, moderator: g}, {name: x, moderator: g}) for x in later]
        for g in _groups(everyone, moderator)
    )
    return [difference(*pair) for rises in others for pair in zip(base, rises, strict=True)]


def _oriented(
    pair: Sequence[str],
    effects: Mapping[str, Sequence[Effect]],
    focus: Sequence[str],
) -> list[str]:
    """The focus has the effect; or else a number, by a factor; or else that with fewer levels."""

    def rank(name: str) -> tuple[bool, bool, int]:
        return name not in focus, effects[name][0].is_between_levels, len(effects[name])

    return sorted(pair, key=rank)


def _clearest_few(claims: Sequence[Claim], most: int) -> list[Claim]:
    kept = sorted(claims, key=by_clarity)[:most]
    return [claim for claim in claims if claim in kept]


def interaction_answer(
    everyone: Scenarios,
    columns: Sequence[str],
    effects: Mapping[str, Sequence[Effect]],
    focus: Sequence[str],
) -> InteractionAnswer:
    """`effects` has the average effects of each column."""
    model, columns = everyone.model, _oriented(columns, effects, focus)
    name, moderator, title = columns[0], columns[1], ":".join(columns)
    groups = _groups(everyone, moderator)
    if len(columns) > 2 or len(groups) * len(effects[name]) > _MOST_CELLS:
        test = joint_test(model, title, _coefficients(model, columns))
        return InteractionAnswer(columns=tuple(columns), claims=(), test=test)
    values = [shown_values(group)[0] for group in groups]
    on_link = replace(everyone, link=Identity())
    in_groups, differences, tested = [], [], []
    for effect in effects[name]:
        contrasts = [same_step(everyone, effect, {moderator: group}) for group in groups]
        in_groups += [
            Claim(replace(effect, where={moderator: value}, contrast=contrast))
            for value, contrast in zip(values, contrasts, strict=True)
        ]
        if not everyone.is_linear:  # a link alone makes effects differ, and that is no interaction
            contrasts = [same_step(on_link, effect, {moderator: group}) for group in groups]
        tested += [difference(contrasts[0], contrast) for contrast in contrasts[1:]]
        differences += [
            Claim(
                replace(effect, contrast=difference(contrasts[low], contrasts[high])),
                Across(moderator, values[low], values[high]),
                n_means=len(groups),
            )
            for low, high in clearest_pairs(model, contrasts)
        ]
    if smoothed := [column for column in columns if _is_smoothed(model, column)]:
        (other,) = set(columns) - {smoothed[0]}
        tested = _gaps_between_curves(on_link, smoothed[0], other)
    elif any(effects[column][0].is_on_curve for column in columns):  # a step misses most of a curve
        tested = _coefficients(model, columns)
    if len(differences) > MOST_PAIRS:
        statistics = model._infer([claim.contrast for claim in differences])["statistic"]
        differences = [differences[index] for index in clearest(statistics, MOST_PAIRS)]
    claims = (
        *inferred(model, differences),
        *_clearest_few(inferred(model, in_groups), _MOST_STATED_GROUPS),
    )
    return InteractionAnswer(
        columns=(name, moderator), claims=claims, test=joint_test(model, title, tested)
    )
