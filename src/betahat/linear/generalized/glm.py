"""The front door of generalised linear models."""

from collections.abc import Sequence

from betahat.core.names import names_in
from betahat.core.options import confidence_level, flag, one_of, strict_options
from betahat.data.table import Data
from betahat.design.opening import open_design
from betahat.design.response import ANY_OUTCOME
from betahat.design.roles import Vector
from betahat.families.catalogue import family_named
from betahat.inference.error_choice import ERROR_TYPES, ErrorChoice, ordered_for
from betahat.linear.generalized.errors import choose_glm_errors
from betahat.linear.generalized.estimation import METHODS
from betahat.linear.generalized.model import GLMModel, fit_glm
from betahat.linear.generalized.outcome import OutcomeSummary, evident_family


@strict_options
def glm(
    formula: str,
    data: Data,
    *,
    family: str | None = None,
    link: str | None = None,
    theta: float | None = None,
    power: float | None = None,
    method: str = "auto",
    weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    absorb: str | Sequence[str] | None = None,
    bias_correction: bool = True,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> GLMModel:
    """Fit a generalised linear model: logistic regression, or one for counts, shares or amounts.

    Args:
        formula: As in R, for example "claims ~ age + offset(log(holders))".
        data: A path, folder or pattern; a pandas, polars, Arrow or Dask table; or a dict of arrays.
        family: "binomial", "poisson", "negative_binomial", "gamma", "tweedie" or "gaussian". Labels,
            booleans, zeros and ones, and cbind(successes, failures) need none.
        link: For "binomial", "logit" (the default), "probit" or "cloglog". For "gamma", "log" (the
            default), "inverse" or "identity". For "gaussian", "identity" (the default) or "log".
        theta: Fixes the negative binomial's variance at mean + mean^2 / theta; else it is estimated.
        power: The Tweedie variance is the mean to this power, between 1 and 2; 1.5 by default.
        method: "ml" for maximum likelihood, or "firth" for Firth's penalised likelihood. "auto"
            takes Firth's only under separation, where maximum likelihood has no estimates.
        weights: They multiply each row's deviance: a column, an expression or an array.
        errors: As for `betahat.ols`. The default follows `cluster`, `time` and `unit`. Without
            them it is robust (corrected HC3), but classical for an unweighted outcome of two classes.
        lags: With "HAC", the lags of Newey-West.
        adjust: For small samples, the correction that the defaults have.
        cluster: One column or a list of two, whose groups may have correlated errors.
        time: The column that orders the rows.
        unit: With `time`, the column that names the units of a panel.
        horizon: With `time`, the periods after its row that an outcome made elsewhere covers.
        absorb: As for `betahat.ols`. Groups that carry no information, such as those whose counts
            are all 0, are dropped.
        bias_correction: With `absorb`, remove the bias that small groups give a logit's slopes.
        level: The level of the coefficients' confidence intervals.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.
    """
    level, method = confidence_level(level), one_of("method", method, METHODS)
    errors = errors if errors is None else one_of("errors", errors, ERROR_TYPES)
    chosen = None if family is None else family_named(family, link, theta=theta, power=power)
    roles = {"weights": weights, "cluster": cluster, "time": time, "unit": unit, "horizon": horizon}
    rows = open_design(
        formula,
        data,
        n_jobs=n_jobs,
        absorb=names_in("absorb", absorb),
        outcomes=ANY_OUTCOME,
        **roles,
    )
    outcome = OutcomeSummary.of(rows)
    chosen = chosen or family_named(evident_family(rows, outcome), link, theta=theta, power=power)
    if rows.is_training_fold and errors is None and lags is None:  # only its predictions are wanted
        choice = ErrorChoice("classical")
    else:
        is_binary = outcome.is_one_class_each(rows, chosen)
        choice = choose_glm_errors(rows, is_binary, errors, lags, adjust)
    return fit_glm(
        ordered_for(choice, rows),
        chosen,
        outcome,
        choice,
        method,
        level,
        flag("bias_correction", bias_correction),
    )
