"""Fits that withstand wild rows, as last resorts where no change to the formula helps."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from betahat.design.design import Design
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.refits import ModelRefit
from betahat.diagnostics.trials import Attempt, FixPlan, Gauge, Trial, Variant
from betahat.inference.error_choice import ErrorChoice
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.linear.robust.model import RobustModel


def robust_fit(base: Trial) -> Iterator[Variant]:
    if isinstance(base.model, OLSModel):
        name, formula = "a robust regression", base.model.formula
        yield Variant(name, formula, model="robust_regression", is_last_resort=True)


def median_fit(base: Trial) -> Iterator[Variant]:
    if isinstance(base.model, OLSModel):
        yield Variant(
            "a median regression",
            base.model.formula,
            model="quantile_regression",
            new_question="This changes the question: effects are then on the median, not the mean.",
            is_last_resort=True,
        )


def as_weighted(read: Callable[[Trial], float]) -> Callable[[Attempt], float]:
    """A reading of least squares, extended to a robust fit, which is least squares at its weights.

    It is NaN for any other model, which does not make the assumption that is gauged.
    """

    def extended(attempt: Attempt) -> float:
        if isinstance(attempt, Trial):
            return read(attempt)
        if not isinstance(model := attempt.model, RobustModel):
            return math.nan
        weights = model._weights_on(attempt.design)[1] * attempt.design.relative_weights()
        rows = attempt.design.with_weights(weights).narrowed(np.flatnonzero(weights))
        return read(Trial(fit_ols(rows, ErrorChoice("classical")), rows))

    return extended


def _pull_beside(rest: Design) -> Gauge:
    """The most that the rows which `rest` lacks move any estimate, in its standard errors."""

    def read(attempt: Attempt) -> float:
        refit = attempt.model._refit(rest)
        assert isinstance(refit, ParametricModel)
        before, after = attempt.model._coefficient_columns(), refit._coefficient_columns()
        errors = np.where(after["std_error"] > 0, after["std_error"], np.inf)
        return float(np.nan_to_num(np.abs(before["estimate"] - after["estimate"]) / errors).max())

    return Gauge("pull, in SEs", read)


def plan_against(finding: Finding, base: Trial) -> FixPlan | None:
    """For a finding whose refit leaves the rows at fault out."""
    for refit in finding.refits[:1]:
        if isinstance(refit, ModelRefit) and not refit.trial.model.is_exact:
            return FixPlan(_pull_beside(refit.trial.design), [*robust_fit(base), *median_fit(base)])
    return None
