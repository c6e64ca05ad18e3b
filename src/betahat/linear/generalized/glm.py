"""The front door of generalised linear models."""

from collections.abc import Sequence
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.names import names_in
from betahat.core.options import confidence_level, flag, one_of, strict_options
from betahat.data.inputs import as_table
from betahat.data.table import Data
from betahat.design.assembly import build_design
from betahat.design.opening import open_design
from betahat.design.response import ANY_OUTCOME, Accepted
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.families.catalogue import family_named
from betahat.families.categorical import CATEGORICAL_FAMILIES
from betahat.families.family import Family
from betahat.formula.outcomes import sides_of
from betahat.inference.error_choice import ERROR_TYPES, ErrorChoice, ordered_for
from betahat.linear.categorical.model import fit_categorical
from betahat.linear.categorical.outcome import categorical_family_for
from betahat.linear.generalized.errors import choose_glm_errors, clustered_by_effect
from betahat.linear.generalized.estimation import METHODS
from betahat.linear.generalized.model import GLMModel, fit_glm
from betahat.linear.generalized.outcome import OutcomeSummary, evident_family, require_suitable

_GROUP_STATS = ("nobs", "df_resid", "deviance", "pseudo_r2")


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
    frequency_weights: Vector = None,
    errors: str | None = None,
    lags: int | None = None,
    adjust: bool = False,
    cluster: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    horizon: int | None = None,
    absorb: str | Sequence[str] | None = None,
    bias_correction: bool = True,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
    n_jobs: int | None = None,
) -> GLMModel | Any:  # with `by` or several classes, another kind of result
    """Fit a generalised linear model: logistic regression, or one for counts, shares or amounts.

    Args:
        formula: As in R, for example "claims ~ age + offset(log(holders))".
        data: A path, folder or pattern; a pandas, polars, Arrow or Dask table; or a dict of arrays.
        family: "binomial", "poisson", "negative_binomial", "gamma", "tweedie", "gaussian",
            "multinomial" or "ordinal". Labels, booleans, zeros and ones, and
            cbind(successes, failures) need none.
        link: For "binomial" and "ordinal", "logit" (the default), "probit" or "cloglog".
            For "gamma", "log" (the default), "inverse" or "identity".
            For "gaussian", "identity" (the default) or "log".
        theta: Fixes the negative binomial's variance at mean + mean^2 / theta; else it is estimated.
        power: The Tweedie variance is the mean to this power, between 1 and 2; 1.5 by default.
        method: "ml" for maximum likelihood, or "firth" for Firth's penalised likelihood. "auto"
            takes Firth's only under separation, where maximum likelihood has no estimates.
        weights: They multiply each row's deviance: a column, an expression or an array.
        frequency_weights: How often each row occurs. Every result is as if it were so repeated.
        errors: As for `betahat.ols`. The default follows `cluster`, `time` and `unit`. Without
            them it is robust (corrected HC3), but classical for an unweighted outcome of two classes.
        lags: With "HAC", the lags of Newey-West.
        adjust: For small samples, the correction that the defaults have.
        cluster: One column or a list of two, whose groups may have correlated errors.
        time: The column that orders the rows.
        unit: With `time`, the column that names the units of a panel.
        horizon: With `time`, the periods after its row that an outcome made elsewhere covers.
        absorb: As for `betahat.ols`. Groups that carry no information, such as those whose counts
            are all 0, are dropped. Robust errors are by default clustered by an effect of 50 levels or more.
        bias_correction: With `absorb`, remove the bias that small groups give a logit's slopes.
        by: Columns whose groups are each fitted on their own; the result is one table.
        level: The level of the coefficients' confidence intervals.
        n_jobs: Threads to use; all cores by default. It changes no digit of the result.

    Examples:
        >>> import betahat as bh
        >>> model = bh.glm("vote ~ ideology + age", bh.example("election"))
        >>> model.classes
        ('Clinton', 'Dole')
        >>> model.predict({"ideology": [2, 6], "age": [40, 40]}).round(2).tolist()
        [0.03, 0.81]
    """
    level, method = confidence_level(level), one_of("method", method, METHODS)
    errors = errors if errors is None else one_of("errors", errors, ERROR_TYPES)
    of_classes = isinstance(family, str) and family.lower() in CATEGORICAL_FAMILIES
    chosen = None
    if family is not None and not of_classes:
        chosen = family_named(family, link, theta=theta, power=power)
    outcomes: Accepted = ("labels", "successes") if of_classes else ANY_OUTCOME
    roles = {
        "weights": weights,
        "frequency_weights": frequency_weights,
        "cluster": cluster,
        "time": time,
        "unit": unit,
        "horizon": horizon,
    }
    absorbed, bias_correction = names_in("absorb", absorb), flag("bias_correction", bias_correction)

    def family_for(rows: Rows, outcome: OutcomeSummary) -> Family:
        return chosen or family_named(evident_family(rows, outcome), link, theta=theta, power=power)

    def fit(rows: Rows) -> GLMModel:
        outcome = OutcomeSummary.of(rows)
        used = family_for(rows, outcome)
        if rows.is_training_fold and errors is None and lags is None:
            choice = ErrorChoice("classical")  # only its predictions are wanted
        else:
            is_binary = outcome.is_one_class_each(rows, used)
            if errors is None and lags is None and not is_binary:
                rows = clustered_by_effect(rows)
            choice = choose_glm_errors(rows, is_binary, errors, lags, adjust)
        return fit_glm(
            ordered_for(choice, rows), used, outcome, choice, method, level, bias_correction
        )

    if by is None:
        rows = open_design(
            formula, data, n_jobs=n_jobs, absorb=absorbed, outcomes=outcomes, **roles
        )
        if classes := categorical_family_for(
            rows.blueprint, family, link, theta=theta, power=power
        ):
            choice = choose_glm_errors(rows, True, errors, lags, adjust)
            return fit_categorical(ordered_for(choice, rows), classes, choice, method, level)
        return fit(rows)
    from betahat.linear.grouped import Estimator, fit_by_group

    # All the groups together settle the family and the classes, so that their estimates compare.
    table = as_table(data)
    everyone = build_design(f"{sides_of(formula)[0].text} ~ 1", table, outcomes=outcomes, **roles)
    if classes := categorical_family_for(everyone.blueprint, family, link):
        raise OptionError(
            f"The {classes.name} family takes no {option('by')}, as groups may differ in their"
            " classes. Fit each group on its own, or interact the terms with it."
        )
    chosen = family_for(everyone, summary := OutcomeSummary.of(everyone))
    require_suitable(everyone, chosen, summary)
    title = f"{chosen.name.replace('_', ' ').capitalize()} regression ({chosen.link.name} link)"
    estimator = Estimator(title, fit, _GROUP_STATS, ANY_OUTCOME, remark_on=_remark_on)
    return fit_by_group(
        formula, table, names_in("by", by), roles, absorbed, estimator, level, n_jobs
    )


def _remark_on(model: GLMModel) -> str:
    if not model.separation:
        return ""
    return (
        "Separation, so some rows were dropped."
        if model.absorbed
        else "Separation, so the estimates are Firth's."
    )
