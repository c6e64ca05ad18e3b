"""From rows and a family to the estimates: by maximum likelihood or, where none exist, by Firth's."""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, abbreviate, counted
from betahat.design.rows import Rows, SameRows
from betahat.design.transforms import Reweighted
from betahat.families.family import Family
from betahat.families.negative_binomial import NegativeBinomial
from betahat.linear.estimation import require_solvable_size
from betahat.linear.generalized.chunks import Chunks
from betahat.linear.generalized.likelihood import AnyLikelihood, Likelihood
from betahat.linear.generalized.newton import MOST_STEPS, Minimum, Point, minimise
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.linear.generalized.separation import Separation, find_separation, rules_out_separation
from betahat.linear.generalized.theta import best_theta
from betahat.linear.generalized.warm_start import warm_start
from betahat.lstsq.moments import choose_shift
from betahat.lstsq.size import too_few_rows
from betahat.lstsq.solve import Solution, solve

METHODS = ("auto", "ml", "firth")
_STRICT_TOLERANCE = 1e-11
_USUAL_STEPS = 15  # a fit that needs more is searched for separation


class Estimates(NamedTuple):
    solution: Solution  # of the working rows; its `rss` is Pearson's chi-squared
    family: Family  # with any parameter that was estimated
    penalty: float  # the weight of Firth's penalty, or 0
    separation: Separation | None


def working_rows(rows: SameRows, family: Family, solution: Solution) -> SameRows:
    """Those whose weighted least squares has the model's bread, scores and leverages."""
    coefficients = -solution.residual_map[:-1]
    working = functools.partial(_working_response, family)
    return rows.transformed(Reweighted(solution.shift[:-1], coefficients, working))


def _working_response(
    family: Family, eta: FloatArray, y: FloatArray
) -> tuple[FloatArray, FloatArray]:
    gradient, hessian = family.gradient_hessian(y, eta)
    return eta - gradient / hessian, hessian


def estimate(rows: Rows, family: Family, outcome: OutcomeSummary, method: str) -> Estimates:
    likelihood, guess, alias_matrix = _start(rows, family, outcome.mean)
    chunks, base, separation, penalty = likelihood.chunks, likelihood.base, None, 0.0
    start = _first_point(likelihood, guess, outcome.mean)
    fit = minimise(likelihood, start, likelihood.tolerance, most_steps=_USUAL_STEPS)
    if is_in_doubt := not (fit.has_converged and rules_out_separation(chunks, family, fit)):
        separation = find_separation(chunks, family)
    if separation is not None and method == "ml":
        raise DataError(
            f"Maximum likelihood has no finite estimate, since {abbreviate(separation.terms)} can"
            f" predict {counted(separation.n_rows, 'row')} perfectly. Remove"
            f" {option('method', 'ml')} for Firth's estimates, or merge or drop those terms."
        )
    if separation is not None or method == "firth":
        df_resid = max(rows.n_obs - guess.size - (separation.n_rows if separation else 0), 1)
        penalty = fit.point.pearson / df_resid if family.has_dispersion else 1.0
        likelihood = Likelihood(chunks, family, base, penalty)
        fit = converged(likelihood, _first_point(likelihood, guess, outcome.mean))
    elif is_in_doubt:  # one extreme row can make the steps small long before the end
        likelihood.tolerance = _STRICT_TOLERANCE
        fit = converged(likelihood, fit.point)
    if isinstance(family, NegativeBinomial) and family.parameter is None:
        fit = _with_theta(likelihood, family, fit, outcome.mean)
    return Estimates(
        _as_solution(chunks, fit, alias_matrix), likelihood.family, penalty, separation
    )


def _with_theta(
    likelihood: Likelihood, family: NegativeBinomial, fit: Minimum, mean: float
) -> Minimum:
    """Theta and the coefficients in turn. They are nearly independent, so few turns are needed."""
    for _ in range(MOST_STEPS):
        before, theta = family.theta, best_theta(likelihood.chunks, family, fit.coefficients, mean)
        likelihood.family = family = replace(family, parameter=theta)
        fit = converged(likelihood, likelihood(fit.coefficients))
        if math.isclose(
            theta, before, rel_tol=10 * likelihood.tolerance, abs_tol=1e-9 * min(theta, before) ** 2
        ):
            return fit
    raise _not_converged(likelihood)


def converged(
    likelihood: AnyLikelihood, start: Point | None, directions: FloatArray | None = None
) -> Minimum:
    if start is not None:
        fit = minimise(likelihood, start, likelihood.tolerance, directions, plain_steps=1)
        if fit.has_converged:
            return fit
    raise _not_converged(likelihood)


def _not_converged(likelihood: AnyLikelihood) -> DataError:
    family = likelihood.family
    return DataError(
        f"The {family.name} fit of {likelihood.chunks.rows.blueprint.formula} did not converge in"
        f" {MOST_STEPS} steps, so it has no estimates. Look for extreme values in the predictors"
        f" and any offset, use fewer terms, or try another link than {family.link.name}."
    )


def _start(rows: Rows, family: Family, mean: float) -> tuple[Likelihood, FloatArray, FloatArray]:
    """The likelihood of the columns that repeat no others, a guess, and the alias matrix."""
    require_solvable_size(rows)
    width = rows.blueprint.width
    shift = np.append(choose_shift(rows)[:-1], 0.0)
    likelihood = Likelihood(Chunks(rows, shift, np.arange(width)), family)
    alias_matrix, guess = np.empty((width, 0)), warm_start(likelihood, mean)
    if guess is None:
        guess = likelihood.first_guess(mean)
    if guess is None:
        plain = solve(rows)
        likelihood = Likelihood(Chunks(rows, shift, plain.kept), family, plain.r)
        alias_matrix, guess = plain.alias_matrix, likelihood.first_guess(mean)
    if len(alias_matrix) >= rows.n_obs and (family.has_dispersion or not _has_counts(rows, family)):
        raise too_few_rows(rows)
    if guess is None:
        raise _not_converged(likelihood)
    return likelihood, guess, alias_matrix


def _has_counts(rows: Rows, family: Family) -> bool:
    """A table of counts may have a coefficient for every row."""
    return family.outcome_kind == "count" or rows.blueprint.outcome.kind == "successes"


def _first_point(likelihood: Likelihood, guess: FloatArray, mean: float) -> Point:
    """At the guess or, if some row's mean is impossible there, at the same mean for every row."""
    point = likelihood(guess)
    if point is None:
        constant = np.zeros(guess.size)
        if likelihood.chunks.rows.blueprint.intercept:
            constant[:1] = likelihood.family.link(np.array([mean]))
        point = likelihood(constant)
    if point is None:
        raise _not_converged(likelihood)
    return point


def _as_solution(chunks: Chunks, fit: Minimum, alias_matrix: FloatArray) -> Solution:
    shifted = fit.coefficients
    estimate = shifted.copy()
    estimate[0] -= chunks.shift[chunks.kept] @ shifted
    return Solution(
        chunks.shift, chunks.kept, fit.point.r, shifted, estimate, alias_matrix, fit.point.pearson
    )
