"""The standard errors of a generalised linear model: those of least squares on its working rows."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from betahat.core.caller import option
from betahat.core.errors import TooFewRowsError
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.inference.corrected import AnyCovariance, CorrectedCovariance
from betahat.inference.covariance import TextbookCovariance
from betahat.inference.error_choice import (
    HETEROSCEDASTIC,
    ErrorChoice,
    choose_errors,
)
from betahat.inference.from_scores import of_likelihood
from betahat.inference.sandwich import estimate_covariance
from betahat.inference.variability import quadratic_form
from betahat.linear.generalized.kurtosis import events_of, kurtosis_of
from betahat.lstsq.solve import Solution

_MANY_LEVELS = 50
_FEW_RESIDUALS = 6
_FEW_EVENTS = 3  # for each coefficient; the fit passes so near to them that residuals say little


def choose_glm_errors(
    rows: Rows, is_binary: bool, errors: str | None, lags: int | None, adjust: bool
) -> ErrorChoice:
    """Only an outcome that is one of two classes has a variance that its mean settles.

    Weights may be those of a survey, which say nothing of how much a row tells.
    """
    choice = choose_errors(rows.selection, errors, lags, adjust)
    is_in_doubt = not is_binary or bool(rows.role_names.weights)
    has_residuals = rows.n_obs > rows.blueprint.width
    if errors is None and choice.kind == "classical" and is_in_doubt and has_residuals:
        return ErrorChoice.corrected("HC3")
    return choice


def clustered_by_effect(rows: Rows) -> Rows:
    """By the absorbed column with the most levels, if they are many and no dependence was named.

    A count's own size moves its group's effect, which errors by row allow for only on average.
    """
    plan = rows.blueprint
    columns = [i for i in plan.absorbed if len(plan.variable_nodes[i].column_names()) == 1]
    if not columns or rows.selection.is_dependent:
        return rows
    largest = max(columns, key=lambda index: len(plan.variables[index].levels))
    if len(plan.variables[largest].levels) < _MANY_LEVELS:
        return rows
    return rows.regrouped(["cluster"], plan.effect_name(largest), None, None)


def glm_covariance(
    working: Rows, solution: Solution, family: Family, choice: ErrorChoice, is_penalised: bool
) -> AnyCovariance:
    df_resid = working.n_obs - solution.n_parameters - working.absorbed_df()
    if choice.kind == "classical" and not family.has_dispersion:
        return TextbookCovariance.with_df("classical", "classical", np.eye(solution.rank), math.inf)
    if df_resid < 1:
        raise TooFewRowsError(
            "The model has a coefficient for every row, which leaves no residuals for robust"
            f" errors. Use {option('errors', 'classical')}, which trusts the family's variance."
        )
    covariance = of_likelihood(
        estimate_covariance(working, solution, choice), working, solution.n_parameters
    )
    if not family.has_dispersion:
        covariance = with_normal_reference(covariance, working, choice)
    dispersion = solution.rss / df_resid
    if is_penalised and choice.kind != "classical":
        floor = dispersion if family.has_dispersion else max(dispersion, 1.0)
        return at_least(covariance, solution, floor, df_resid)
    if isinstance(covariance, CorrectedCovariance) and choice.kind == "HC3" and dispersion > 0:
        if not family.has_dispersion and _is_calm_by_chance(solution.rss, df_resid):
            return at_least(covariance, solution, 1.0, df_resid)
        is_nonnegative = family.outcome_kind in ("count", "nonnegative")
        if (
            is_nonnegative
            and events_of(working, solution, dispersion) < _FEW_EVENTS * solution.rank
        ):
            return at_least(covariance, solution, dispersion, df_resid)
        kurtosis = kurtosis_of(working, solution, family, dispersion)
        return replace(covariance, first=replace(covariance.first, kurtosis=kurtosis))
    return covariance


def with_normal_reference(
    covariance: AnyCovariance, rows: Rows, choice: ErrorChoice
) -> AnyCovariance:
    """Where no dispersion is estimated, the textbook errors by row go with z, and not with t."""
    is_by_row = choice.kind in (*HETEROSCEDASTIC, "HAC") and rows.selection.units is None
    if isinstance(covariance, TextbookCovariance) and is_by_row:
        return replace(covariance, df=np.full(covariance.df.size, math.inf))
    return covariance


def _is_calm_by_chance(pearson: float, df_resid: int) -> bool:
    """Whether a few residuals are smaller than the family expects, but not beyond belief."""
    return (
        df_resid < _FEW_RESIDUALS and pearson < df_resid and special.chdtr(df_resid, pearson) > 1e-3
    )


def at_least(
    covariance: AnyCovariance, solution: Solution, floor: float, df_resid: int
) -> TextbookCovariance:
    """Rows that are fitted perfectly have no residuals, which a sandwich would take for certainty."""
    rank = solution.rank
    covariance = replace(covariance, without_variance=np.empty((0, rank)))
    variances, axes = np.linalg.eigh(np.nan_to_num(covariance.matrix(np.eye(rank))))
    meat = (axes * np.maximum(variances, floor)) @ axes.T
    df, scale = covariance.of_coefficients
    if covariance.kind in HETEROSCEDASTIC:  # only the excess is as uncertain as the sandwich
        excess = 1 - floor / quadratic_form(solution.directions, meat)
        df = np.minimum(df / np.maximum(np.square(excess), 1e-12), np.maximum(df, df_resid))
    return TextbookCovariance(
        kind=covariance.kind,
        label=f"{covariance.label}, and no less than classical",
        without_variance=covariance.without_variance,
        n_clusters=covariance.n_clusters,
        meat=meat,
        df=df,
        scale=scale,
    )
