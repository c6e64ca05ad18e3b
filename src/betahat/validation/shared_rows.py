"""The rows, with their time and groups, on which one model or several are validated."""

import contextlib
from dataclasses import replace
from typing import Any

from betahat.core.errors import BetahatError, OptionError
from betahat.core.options import whole_number
from betahat.data.calendar.finding import time_of
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import assemble, build_design
from betahat.design.design import Design
from betahat.design.response import NUMERIC, Accepted
from betahat.formula.syntax import Node
from betahat.model.base import Model
from betahat.resampling.folds import SchemeOption, WalkForward
from betahat.validation.learners import Fitted, Learner, ModelOption, inputs_over_time, learner_of


def with_fitted_roles(roles: dict[str, Any], learners: list[Learner]) -> dict[str, Any]:
    """Where the caller names no time or group, those of the fitted models count."""
    for learner in learners:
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
    learners: list[Learner],
    roles: dict[str, Any],
    n_jobs: int | None,
    outcomes: Accepted = NUMERIC,
) -> Design:
    """On the rows that all the models can take. If one is a tree, those may lack a predictor."""
    keep_missing = any(learner.keeps_missing for learner in learners)
    design = build_design(
        formula, data, keep_missing=keep_missing, n_jobs=n_jobs, outcomes=outcomes, **roles
    )

    def rows_with(nodes: tuple[Node, ...]) -> Design:
        terms = replace(design.terms, text="", variables=tuple(dict.fromkeys(nodes)), terms=())
        return assemble(terms, design.table, design.roles, n_jobs, False, outcomes)

    required = inputs_over_time(design.terms.variables) if keep_missing else design.terms.variables
    n_met = 0 if keep_missing else len(required)
    for learner in learners:
        if learner.formula is not None:
            with contextlib.suppress(BetahatError):  # its trial will give the reason
                rows_with(needed := learner.required(design))
                required += needed
    if len(required) == n_met:
        return design
    return build_design(formula, rows_with(required), keep_missing=keep_missing, outcomes=outcomes)


def design_and_learner(
    formula: Any, data: Data, model: ModelOption, cv: SchemeOption = None, **rows: Any
) -> tuple[Design, Learner]:
    """For the calls that take either a formula, data and a model, or one fitted model."""
    rows["cluster"] = rows.pop("group")
    if not isinstance(formula, Model):
        learner = learner_of("ols" if model is None else model)
        n_jobs = rows.pop("n_jobs", None)
        data, roles = with_time(data, with_fitted_roles(rows, [learner]), cv)
        if isinstance(learner, Fitted):
            return shared_design(formula, data, [learner], roles, n_jobs, learner.outcomes), learner
        design = build_design(
            formula,
            data,
            keep_missing=learner.keeps_missing,
            n_jobs=n_jobs,
            outcomes=learner.outcomes,
            **roles,
        )
        return design, learner
    horizon = rows.pop("horizon", None)
    if model is not None or any(value is not None for value in rows.values()):
        raise OptionError(
            "A fitted model brings its own options and rows. Pass it alone, or pass a formula."
        )
    return _own_rows(formula, data, horizon)


def _own_rows(model: Model, data: Data, horizon: int | None) -> tuple[Design, Learner]:
    design = model._training_design(data)
    learner, roles = Fitted.of(model._with_rows(design), None), design.roles
    if learner.knows_its_groups:
        roles = replace(roles, names=replace(roles.names, cluster=()), cluster=())
    if horizon is not None:  # most models take none of their own
        if roles.time is None:
            raise OptionError(
                "A horizon counts periods, and the model has no time. Fit it with one."
            )
        stated = whole_number("horizon", horizon, 1)
        roles = replace(roles, names=replace(roles.names, horizon=stated))
    return design if roles is design.roles else design.with_roles(roles), learner
