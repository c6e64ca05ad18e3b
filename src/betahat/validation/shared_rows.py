"""The rows, with their time and groups, on which one model or several are validated."""

import contextlib
import functools
from dataclasses import replace
from typing import Any

from betahat.core.errors import BetahatError, OptionError
from betahat.core.options import whole_number
from betahat.data.calendar.finding import time_of
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import assemble, build_design
from betahat.design.design import Design
from betahat.design.response import Accepted
from betahat.formula.syntax import Node
from betahat.model.base import Model
from betahat.resampling.folds import SchemeOption, WalkForward
from betahat.validation.aiming import Entrants, design_for, settled, with_stated
from betahat.validation.learners import (
    Fitted,
    Learner,
    ModelOption,
    inputs_over_time,
    learner_of,
    linear_learner,
)
from betahat.validation.random_terms import with_mixed
from betahat.validation.target import Target


def with_fitted_roles(roles: dict[str, Any], learners: Entrants) -> dict[str, Any]:
    """Where the caller names no time or group, those of the fitted models count."""
    for learner in learners or ():
        if isinstance(learner, Fitted):
            roles = roles | {
                role: value for role, value in learner.roles().items() if roles.get(role) is None
            }
    return roles


def with_time(data: Data, roles: dict[str, Any], cv: SchemeOption) -> tuple[Data, dict[str, Any]]:
    """Walking forward needs a time, which by default is the table's own."""
    if roles.get("time") is not None or not (cv == "walk-forward" or isinstance(cv, WalkForward)):
        return data, roles
    table = as_table(data)
    return table, roles | {"time": time_of(table, None, roles.get("unit"))}


def shared_design(
    formula: str,
    data: Data,
    learners: Entrants,
    roles: dict[str, Any],
    n_jobs: int | None,
    target: Target,
) -> Design:
    """On the rows that all the models can take. If one is a tree, those may lack a predictor."""
    build = functools.partial(_on_shared_rows, formula, data, learners, roles, n_jobs)
    return design_for(target, learners, build)


def _on_shared_rows(
    formula: str,
    data: Data,
    learners: Entrants,
    roles: dict[str, Any],
    n_jobs: int | None,
    outcomes: Accepted,
) -> Design:
    keep_missing = learners is None or any(learner.keeps_missing for learner in learners)
    options: dict[str, Any] = {"keep_missing": keep_missing, "outcomes": outcomes, "smooths": True}
    design = build_design(formula, data, n_jobs=n_jobs, **options, **roles)

    def rows_with(nodes: tuple[Node, ...]) -> Design:
        terms = replace(design.terms, text="", variables=tuple(dict.fromkeys(nodes)), terms=())
        return assemble(terms, design.table, design.roles, n_jobs, False, outcomes)

    required = inputs_over_time(design.terms.variables) if keep_missing else design.terms.variables
    n_met = 0 if keep_missing else len(required)
    for learner in learners or ():
        if learner.formula is not None:
            with contextlib.suppress(BetahatError):  # its trial will give the reason
                rows_with(needed := learner.required(design))
                required += needed
    if len(required) == n_met:
        return design
    return build_design(formula, rows_with(required), **options)


def design_and_learner(
    formula: Any, data: Data, model: ModelOption, cv: SchemeOption = None, **rows: Any
) -> tuple[Design, Learner]:
    """For the calls that take either a formula, data and a model, or one fitted model."""
    rows["cluster"] = rows.pop("group")
    asked = Target.asked(*(rows.pop(name, None) for name in ("family", "quantile", "metric")))
    if not isinstance(formula, Model):
        learner = linear_learner(formula) if model is None else learner_of(model)
        n_jobs, target = rows.pop("n_jobs", None), with_stated(asked, [learner])
        data, roles = with_time(data, with_fitted_roles(rows, [learner]), cv)
        if learner.takes_random_terms:
            formula, entrants = with_mixed(formula, [learner])
            learner = entrants[0] if entrants else learner
        if learner.takes_random_terms or isinstance(learner, Fitted):
            design = shared_design(formula, data, [learner], roles, n_jobs, target)
        else:
            options: dict[str, Any] = {
                "keep_missing": learner.keeps_missing,
                "smooths": learner.has_smooths,
            }
            build = functools.partial(build_design, formula, data, **options, **roles)
            design = design_for(
                target, [learner], lambda kinds: build(n_jobs=n_jobs, outcomes=kinds)
            )
        return design, learner.aimed_at(settled(target, design, [learner]))
    horizon = rows.pop("horizon", None)
    if model is not None or not asked.is_assumed or any(v is not None for v in rows.values()):
        raise OptionError(
            "A fitted model brings its own options and rows. Pass it alone, or pass a formula."
        )
    design, learner = _own_rows(formula, data, horizon)
    own = replace(Target.of_model(formula), metric_name=asked.metric_name, is_assumed=True)
    return design, learner.aimed_at(own)


def _own_rows(model: Model, data: Data, horizon: int | None) -> tuple[Design, Learner]:
    design = model._training_design(data)
    learner = Fitted.of(model._with_rows(design), None)
    design = learner.splittable(design)
    roles = design.roles
    if horizon is not None:  # most models take none of their own
        if roles.time is None:
            raise OptionError(
                "A horizon counts periods, and the model has no time. Fit it with one."
            )
        stated = whole_number("horizon", horizon, 1)
        roles = replace(roles, names=replace(roles.names, horizon=stated))
    return design if roles is design.roles else design.with_roles(roles), learner
