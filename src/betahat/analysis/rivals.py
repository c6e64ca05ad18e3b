"""The analysed model's rivals, out of sample."""

from dataclasses import replace

import numpy as np

from betahat.analysis.budget import Budget
from betahat.core.arrays import sample_of
from betahat.core.errors import DataError
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.response import ANY_OUTCOME
from betahat.linear.generalized.likelihood_model import LikelihoodModel
from betahat.linear.mixed.model import MixedModel
from betahat.model.base import Model
from betahat.model.registry import MODELS
from betahat.validation.aiming import Entrants, with_classes_if
from betahat.validation.comparison import Comparison, compare_on
from betahat.validation.field import default_models
from betahat.validation.learners import Fitted, learners_of
from betahat.validation.random_terms import with_mixed
from betahat.validation.target import Target

_MOST_COMPARED_DUMMIES = 300


def _compared_rows(design: Design, count: int, random_state: int) -> Design:
    if design.n_rows <= count:
        return design
    if (periods := design.selection.periods) is not None:
        first = np.partition(periods.codes, -count - 1)[-count - 1]
        return design.restricted(np.flatnonzero(periods.codes > min(first, periods.count - 21)))
    return design.restricted(sample_of(design.n_rows, count, random_state))


def _rivals(model: Model, design: Design, target: Target) -> tuple[Design, Entrants]:
    """The other models get absorbed effects as factors; of many levels, only trees can take them."""
    if isinstance(model, MixedModel):
        rivals = learners_of([model, *default_models(design, target)])
        fixed, learners = with_mixed(model.formula, rivals)
        return build_design(fixed, design), learners
    if not (plan := design.blueprint).absorbed:
        return design, None
    effects = [plan.variables[index] for index in plan.absorbed]
    is_wide = sum(len(effect.levels) for effect in effects) > _MOST_COMPARED_DUMMIES
    own = Fitted.of(model, None)
    entrants = [
        own if name == model.kind else name
        for name in default_models(design, target)
        if not is_wide or name == model.kind or MODELS[name].form == "trees"
    ]
    formula = " + ".join([plan.formula, *(effect.name for effect in effects)])
    return build_design(formula, own.splittable(design), outcomes=ANY_OUTCOME), learners_of(
        entrants
    )


def compare_rivals(
    model: Model, design: Design, level: float, random_state: int
) -> tuple[Comparison | None, str | None]:
    """Models of the same outcome, scored by this one's loss; or else why there is no comparison."""
    target = Target.of_model(model)
    if target.kind == "classes":
        target = replace(target, family=model.family)
    try:
        whole, entrants = _rivals(model, with_classes_if(target.has_classes, design), target)
        budget = Budget.of(whole, isinstance(model, LikelihoodModel) and bool(model._penalty))
        learners = entrants or learners_of(default_models(whole, target))
        left_out = tuple(
            each.name
            for each in learners
            if each.kind != model.kind and not budget.affords(each.kind)
        )
        if left_out:
            entrants = [each for each in learners if each.name not in left_out]
        rows = _compared_rows(whole, budget.n_rows, random_state)
        comparison = compare_on(whole, rows, entrants, target, None, level, random_state)
        return replace(comparison, left_out=left_out), None
    except DataError as error:
        return None, str(error)
