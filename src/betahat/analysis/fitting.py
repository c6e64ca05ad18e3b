"""The fit that an analysis starts from, in the chosen family and with careful errors."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from betahat.analysis.budget import require_few_coefficients
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import option_names
from betahat.data.table import Data
from betahat.design.assembly import build_design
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
from betahat.model.markers import model_for
from betahat.model.registry import ModelSpec
from betahat.validation.family_choice import (
    CLASS_FAMILIES,
    LEAST_SQUARES,
    FamilyChoice,
    choose_family,
)


def open_for_family(
    formula: str,
    data: Data,
    family: str | None,
    open_rows: Callable[..., Rows] = open_design,
    **options: Any,
) -> tuple[Rows, FamilyChoice]:
    """The rows, with their outcome in the form that the family takes."""
    asked = family
    if family is not None and family not in CLASS_FAMILIES:
        asked = family_named(family).name
    outcomes = NUMERIC if asked == LEAST_SQUARES else ANY_OUTCOME
    rows = open_rows(formula, data, outcomes=outcomes, **options)
    chosen = choose_family(rows, asked)
    if chosen.as_labels:
        whole = rows.only_part
        rows = open_rows(formula, whole.table if whole else data, outcomes=["labels"], **options)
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


def _fit_marked(
    spec: ModelSpec,
    formula: str,
    data: Data,
    family: str | None,
    of_rows: dict[str, Any],
    of_fit: dict[str, Any],
) -> tuple[Any, FamilyChoice]:
    """By the model's own function, which must take every option that was given."""
    taken = option_names(spec.function)
    asked = None if family == LEAST_SQUARES else family
    given = {
        name: value
        for name, value in (of_rows | of_fit | {"family": asked}).items()
        if not (value is None or value is False or (name == "absorb" and not value))
    }
    for name in given:
        if name not in taken:
            raise OptionError(
                f"This formula is fitted by {spec.name}, which takes no {option(name)}. Remove it."
            )
    if "family" not in taken:
        return spec.function(formula, data, **given), FamilyChoice(LEAST_SQUARES)
    open_rows = functools.partial(build_design, smooths=True)
    rows, chosen = open_for_family(formula, data, family, open_rows, **of_rows)
    options = {name: value for name, value in of_fit.items() if name in given}
    return spec.function(formula, rows, family=chosen.family, **options), chosen


def first_fit(
    formula: str, data: Data, family: str | None, of_rows: dict[str, Any], of_fit: dict[str, Any]
) -> tuple[Any, FamilyChoice]:
    """The model that the formula's syntax calls for, or else the one for the outcome's family."""
    if isinstance(formula, str) and (spec := model_for(formula)):
        return _fit_marked(spec, formula, data, family, of_rows, of_fit)
    rows, chosen = open_for_family(formula, data, family, **of_rows)
    if chosen.family == "multinomial":
        require_few_coefficients(rows)
    return fit_family(rows, chosen.family, **of_fit), chosen
