"""The fit that an analysis starts from, in the chosen family and with careful errors."""

from dataclasses import replace
from typing import Any

from betahat.analysis.family import CLASS_FAMILIES, LEAST_SQUARES, FamilyChoice, choose_family
from betahat.data.table import Data
from betahat.design.opening import open_design
from betahat.design.response import ANY_OUTCOME, NUMERIC
from betahat.design.rows import Rows
from betahat.families.catalogue import family_named
from betahat.inference.error_choice import ErrorChoice, choose_errors
from betahat.linear.categorical.model import CategoricalModel, fit_categorical
from betahat.linear.categorical.outcome import categorical_family_for
from betahat.linear.generalized.errors import choose_glm_errors, clustered_by_effect
from betahat.linear.generalized.model import GLMModel, fit_glm
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.linear.ols_model import OLSModel, fit_ols
from betahat.lstsq.moments import count_with_moments
from betahat.lstsq.size import MAX_COLUMNS


def open_for_family(
    formula: str, data: Data, family: str | None, **options: Any
) -> tuple[Rows, FamilyChoice]:
    """The rows, with their outcome in the form that the family takes."""
    asked = family
    if family is not None and family not in CLASS_FAMILIES:
        asked = family_named(family).name
    outcomes = NUMERIC if asked == LEAST_SQUARES else ANY_OUTCOME
    rows = open_design(formula, data, outcomes=outcomes, **options)
    chosen = choose_family(rows, asked)
    if chosen.as_labels:
        whole = rows.only_part
        rows = open_design(formula, whole.table if whole else data, outcomes=["labels"], **options)
    return rows, chosen


def _least_squares(
    rows: Rows, errors: str | None, lags: int | None, adjust: bool, level: float
) -> OLSModel:
    count_with_moments(rows, MAX_COLUMNS)
    is_default = errors is None and lags is None
    choice = choose_errors(rows.selection, errors, lags, adjust and not is_default)
    if is_default and choice.kind == "classical":
        choice = ErrorChoice.corrected("HC3")
    model = fit_ols(rows, choice, level)
    if model._sample.roles.weights:  # which already say how the spread varies
        return model
    return replace(model, _interval_kind="auto")


def fit_family(
    rows: Rows, family: str, errors: str | None, lags: int | None, adjust: bool, level: float
) -> OLSModel | GLMModel | CategoricalModel:
    if family == LEAST_SQUARES:
        return _least_squares(rows, errors, lags, adjust, level)
    if family in CLASS_FAMILIES and (
        classes := categorical_family_for(rows.blueprint, family, None)
    ):
        choice = choose_glm_errors(rows, True, errors, lags, adjust)
        return fit_categorical(rows, classes, choice, level=level)
    chosen, outcome = family_named(family), OutcomeSummary.of(rows)
    is_binary = outcome.is_one_class_each(rows, chosen)
    if errors is None and lags is None and not is_binary:
        rows = clustered_by_effect(rows)
    choice = choose_glm_errors(rows, is_binary, errors, lags, adjust)
    return fit_glm(rows, chosen, outcome, choice, level=level)
