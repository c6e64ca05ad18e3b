"""The statistics of a generalised linear model as a whole, as R's `glm` defines them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.linear.generalized.chunks import prior_weights
from betahat.linear.generalized.newton import Point, minimise
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.model.fit_stats import FitStats, class_stats_of, class_sums, error_sums, stats_of

Predictor = Callable[[Design], FloatArray]
"""The linear predictor of a part's rows, with the offset."""


@tagged("GLMStats")
@dataclass(frozen=True)
class GLMStats(FitStats):
    """`rmse` and `r2` are on the outcome's scale. `pseudo_r2` is the share of deviance explained.

    For two classes that is McFadden's. `dispersion` is Pearson's chi-squared over `df_resid`, or 1
    where the family fixes it. `loglik` is NaN where the family gives the outcome no probability.
    `log_loss`, `brier` and `accuracy` are NaN unless each row's outcome is one class.
    """

    rank: int
    df_model: int
    df_resid: int
    deviance: float
    null_deviance: float
    pseudo_r2: float
    pearson_chi2: float
    dispersion: float
    loglik: float
    aic: float
    bic: float
    log_loss: float
    brier: float
    accuracy: float


def _weights_of(part: Design) -> FloatArray:
    weights = prior_weights(part)
    return np.ones(part.n_rows) if weights is None else weights


def _fit_sums(
    family: Family, predictor: Predictor, mean: float, part: Design
) -> tuple[float, FloatArray]:
    y, eta, weights = part.observed(), predictor(part), _weights_of(part)
    errors = error_sums(y - family.link.inverse(eta), y - mean, weights)
    return float(weights @ family.deviance(y, eta)), errors


def _class_sums(family: Family, predictor: Predictor, part: Design) -> FloatArray:
    return class_sums(part.observed(), family.link.inverse(predictor(part)), part.weights())


def _log_likelihood(family: Family, predictor: Predictor, dispersion: float, part: Design) -> float:
    y, eta = part.observed(), predictor(part)
    weights, trials, frequencies = part.weights(), part.trials(), part.selection.frequencies
    if weights is None or frequencies is None:
        return float(family.weighted_log_likelihood(y, eta, dispersion, weights, trials).sum())
    by_row = family.weighted_log_likelihood(y, eta, dispersion, weights / frequencies, trials)
    return float(frequencies @ by_row)


def _constant_sums(family: Family, constant: float, part: Design) -> FloatArray:
    y, eta = part.observed(), np.full(part.n_rows, constant) + part.offset()
    with np.errstate(all="ignore"):
        gradient, hessian = family.gradient_hessian(y, eta)
        columns = [family.deviance(y, eta), gradient, hessian, np.square(gradient) / hessian]
    return np.array(columns) @ _weights_of(part)


def _null_deviance(rows: Rows, family: Family, mean: float) -> float:
    """That of the offset, with an intercept if the model has one."""

    def objective(constant: FloatArray) -> Point | None:
        sums = rows.summed(functools.partial(_constant_sums, family, float(constant[0])))
        deviance, gradient, hessian, pearson = map(float, sums)
        if not (np.isfinite(sums).all() and hessian > 0):
            return None
        root = math.sqrt(hessian)
        score = np.array([-gradient / root])
        return Point(constant, deviance, np.array([[root]]), score, pearson, hessian)

    plan = rows.blueprint
    if not (plan.intercept or plan.absorbed):
        return float(rows.summed(functools.partial(_constant_sums, family, 0.0))[0])
    offset = rows.first(lambda part: float(np.mean(part.offset())))
    if (start := objective(family.link(np.array([mean])) - offset)) is None:
        return math.nan
    fit = minimise(objective, start, 1e-7)
    return fit.value if fit.has_converged else math.nan


def glm_stats(
    rows: Rows, family: Family, predictor: Predictor, rank: int, pearson: float, n_others: int
) -> GLMStats:
    """`n_others` counts the estimated parameters that are no coefficients."""
    outcome = OutcomeSummary.of(rows)
    nobs, mean = rows.n_obs, outcome.mean
    deviance, errors = rows.summed(functools.partial(_fit_sums, family, predictor, mean))
    deviance, null_deviance = max(deviance, 0.0), _null_deviance(rows, family, mean)
    dispersion = family.likelihood_dispersion(deviance, nobs, rows.total_weight())
    loglik = math.inf
    if dispersion > 0:
        loglik = rows.summed(functools.partial(_log_likelihood, family, predictor, dispersion))
    log_loss = brier = accuracy = math.nan
    if outcome.is_one_class_each(rows, family):
        scores = class_stats_of(rows.summed(functools.partial(_class_sums, family, predictor)))
        log_loss, brier, accuracy = scores.log_loss, scores.brier, scores.accuracy
    parameters = rank + n_others
    return GLMStats(
        **(vars(stats_of(errors)) | {"nobs": nobs}),
        rank=rank,
        df_model=rank - bool(rows.blueprint.intercept or rows.blueprint.absorbed),
        df_resid=nobs - rank,
        deviance=deviance,
        null_deviance=null_deviance,
        pseudo_r2=1 - deviance / null_deviance if null_deviance > 0 else math.nan,
        pearson_chi2=pearson,
        dispersion=pearson / (nobs - rank) if family.has_dispersion else 1.0,
        loglik=loglik,
        aic=2 * parameters - 2 * loglik,
        bic=math.log(nobs) * parameters - 2 * loglik,
        log_loss=log_loss,
        brier=brier,
        accuracy=accuracy,
    )
