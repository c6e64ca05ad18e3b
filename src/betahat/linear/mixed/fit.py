"""The front door of mixed models."""

from dataclasses import replace

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.core.threads import thread_count
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import require_no_roles, require_same_outcome
from betahat.design.design import Design
from betahat.design.roles import Vector, read_roles
from betahat.formula.random_terms import split_random
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.mixed.groupings import mixed_design
from betahat.linear.mixed.model import ERROR_TYPES, MixedModel, fit_mixed

METHODS = ("REML", "ML")


def require_numbers(design: Design) -> None:
    plan = design.blueprint
    if plan.outcome.kind == "number":
        return
    held = "successes and failures"
    if plan.outcome.classes:
        held = f"labels such as {plan.outcome.classes[0]!r}"
    fixed, random = split_random(plan.formula)
    group = random[-1].factor.column_names()[0]
    raise DataError(
        f"A mixed model needs a numeric outcome, and {plan.response} holds {held}. Use glm with the"
        f" formula {fixed} and {option('cluster', group)}, whose errors allow for the groups."
    )


def _noting_two_values(design: Design) -> Design:
    outcome = design.observed()
    if not np.isin(outcome, (outcome.min(), outcome.max())).all():
        return design
    note = (
        f"{design.blueprint.response} has two values, so this is a linear model of a probability,"
        " whose prediction intervals mean little. For odds, use glm with clusters."
    )
    return replace(design, sample=replace(design.sample, notes=(*design.sample.notes, note)))


def _on_same_rows(formula: str, design: Design) -> Design:
    """Validation and fixes pass a design as the data, so that every model gets the same rows."""
    whole = mixed_design(formula, design.table, design.roles, design.n_jobs)
    require_same_outcome(formula, whole.terms, design)
    chosen = np.flatnonzero(np.isin(whole.selection.positions, design.selection.positions))
    if chosen.size < design.n_rows:
        raise DataError(
            f"{formula} lacks values in {design.n_rows - chosen.size:,} of the rows in use. Drop"
            " those rows first."
        )
    if chosen.size == whole.n_rows:
        return whole
    return replace(whole.restricted(chosen), is_training_fold=design.is_training_fold)


def open_mixed(formula: str, data: Data, weights: Vector, n_jobs: int | None) -> Design:
    split_random(formula)  # a faulty formula is told of before any file is read
    thread_count(n_jobs)
    if isinstance(data, Design):
        require_no_roles(weights)
        design = _on_same_rows(formula, data)
    else:
        table = as_table(data)
        design = mixed_design(formula, table, read_roles(table, weights), n_jobs)
    require_numbers(design)
    return _noting_two_values(design)


@strict_options
def mixed(
    formula: str,
    data: Data,
    *,
    method: str = "REML",
    weights: Vector = None,
    errors: str | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> MixedModel:
    """Fit a linear mixed model, in which intercepts and slopes vary from group to group.

    Args:
        formula: With lme4's terms: (1 | g), (x | g), (0 + x | g), (x || g), (1 | a/b), (1 | a:b).
        data: A path; a pandas, polars or Arrow table; or a dict of arrays. It is held in memory.
        method: "REML", or "ML", whose variances are too small where groups are few.
        weights: Inverse variances of the residuals, as a column, an expression or an array.
        errors: "classical", the default, trusts the model, and has Satterthwaite's df. "jackknife"
            leaves out a group at a time, and holds whatever the covariance within a group.
        level: The level of the confidence intervals.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.

    Examples:
        >>> import betahat as bh
        >>> model = bh.mixed("log(invest) ~ log(value) + (1 | firm)", bh.example("grunfeld"))
        >>> model.n_groups, round(model.icc, 2)
        ({'firm': 11}, 0.77)
    """
    level, method = confidence_level(level), one_of("method", method, METHODS)
    choice = ErrorChoice(one_of("errors", errors or "classical", ERROR_TYPES))
    return fit_mixed(open_mixed(formula, data, weights, n_jobs), method, choice, level)
