"""A mixed model, as the fix for least squares on rows that repeat within groups."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from betahat.core.errors import BetahatError
from betahat.design.roles import Groups
from betahat.diagnostics.mixed.slopes import missing_slopes
from betahat.diagnostics.trials import Attempt, FixPlan, Gauge, Trial, Variant
from betahat.formula.syntax import quote
from betahat.linear.mixed.model import MixedModel

_QUESTION = (
    "It weighs the groups more equally than least squares does, and takes their effects to be"
    " unrelated to the predictors, which its check() tests."
)


def _correlation_within(column: str, fit: Attempt) -> float:
    """That of the pairs of residuals that share a group, if it is positive."""
    design = fit.design
    groups = Groups.of(column, design.table.raw(column).take(design.selection.positions).ids)
    residuals = design.weigh(fit.residuals.copy(), slice(None))
    residuals = (residuals - residuals.mean()) / residuals.std()
    products = np.square(np.bincount(groups.codes, residuals)).sum() - residuals.size
    return float(np.clip(products / (groups.sizes @ (groups.sizes - 1)), 0.0, 1.0))


def _variants(base: Trial, column: str) -> Iterator[Variant]:
    """Intercepts alone would give too narrow an interval to a slope that varies."""
    formula, name = f"{base.model.formula} + (1 | {quote(column)})", "a mixed model"
    with contextlib.suppress(BetahatError):
        fit = base.attempt(Variant(name, formula, "mixed", new_question=_QUESTION))
        assert isinstance(fit.model, MixedModel)
        for added in (missing_slopes(Trial(fit.model, fit.design)) or [])[:1]:
            formula, name = added.refit.formula, "a mixed model with slopes"
    yield Variant(name, formula, "mixed", new_question=_QUESTION)


def plan_for(base: Trial, column: str) -> FixPlan:
    gauge = Gauge("correlation within", functools.partial(_correlation_within, column))
    return FixPlan(gauge, _variants(base, column))
