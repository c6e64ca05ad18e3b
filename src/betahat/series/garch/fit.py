"""GARCH and GJR, with regressors in the mean, by maximum likelihood."""

import math
from collections.abc import Iterator

from betahat.core.blas import single_threaded_blas
from betahat.core.caller import option
from betahat.core.options import one_of, strict_options
from betahat.core.warning import warn
from betahat.data.table import Data
from betahat.design.blueprint import Blueprint
from betahat.design.roles import Vector
from betahat.series.autocorrelation import half_life
from betahat.series.future import timed
from betahat.series.garch.estimates import Estimated, GarchSettings
from betahat.series.garch.model import GarchModel, GarchStats
from betahat.series.garch.outlook import Outlook
from betahat.series.garch.returns import SHORTEST_HALT, Returns
from betahat.series.input import series_design

_SHORT = 250
_GROSS_SPREAD = 0.2
_MANY_ZEROS = 0.1  # t errors take so sharp a peak for a sign of very heavy tails


@strict_options
def garch(
    formula: str,
    data: Data,
    *,
    model: str = "garch",
    distribution: str | None = None,
    tails: str = "empirical",
    time: Vector = None,
) -> GarchModel:
    """Fit returns whose variance follows its own past; "y ~ 1" gives them a constant mean.

    Args:
        model: "garch" for GARCH(1,1), or "gjr", in which falls and rises move the variance
            by different amounts.
        distribution: That of the likelihood, "t" or "normal". By default t, which outliers sway
            less; but normal if over a tenth of the returns are exactly zero.
        tails: Where intervals and the value at risk get their shape: "empirical", from the
            standardised residuals, or "parametric", from `distribution` alone.
        time: The column of dates or periods; by default the table's time index or only time
            column. Missing periods are skipped.

    Examples:
        >>> import betahat as bh
        >>> fit = bh.garch("diff(y10) ~ 1", bh.example("treasury"))
        >>> fit.terms
        ('mu', 'omega', 'alpha', 'beta', 'nu')
        >>> fit.forecast(2)["volatility"].round(3).to_list()
        [0.217, 0.217]
    """
    model = one_of("model", model, ("garch", "gjr"))
    tails = one_of("tails", tails, ("empirical", "parametric"))
    if distribution is not None:
        distribution = one_of("distribution", distribution, ("t", "normal"))
    design = series_design(formula, data, time)
    with single_threaded_blas():
        returns = Returns.of(design)
        usual = "normal" if returns.zero_share > _MANY_ZEROS else "t"
        settings = GarchSettings(model, distribution or usual, tails)
        fit = Estimated.of(returns.first, settings)
        estimates, covariance = fit.estimates_and_covariance()
    # A distribution that was named keeps the textbook's interval.
    allows_for_skew = distribution is None and usual == "t" and design.blueprint.intercept
    cautions = tuple(_cautions(returns, fit, settings))
    for caution in cautions:
        warn(caution)
    own_lags = returns.own_lags(design)
    outlook = Outlook.of(fit, own_lags, returns.series.outcome)
    fields = timed(design, returns.series)
    fields["_n_periods"] = int(design.periods()[-1]) + 1  # the series leaves the gaps out
    return GarchModel(
        **fields,
        _settings=settings,
        terms=_terms(design.blueprint, settings),
        estimate=estimates,
        vcov=covariance,
        stats=_stats(fit, outlook),
        _outlook=outlook,
        _own_lags=own_lags,
        _cautions=cautions,
        _skew_bias=fit.skew_bias if allows_for_skew else 0.0,
        _fit=fit,
        _returns=returns,
    )


def _terms(blueprint: Blueprint, settings: GarchSettings) -> tuple[str, ...]:
    """A regressor may well be called beta."""
    taken = ("mu", *settings.terms)
    regressors = blueprint.column_names[blueprint.intercept :]
    names = (f"{name} (regressor)" if name in taken else name for name in regressors)
    return (*(["mu"] if blueprint.intercept else []), *names, *settings.terms)


def _stats(fit: Estimated, outlook: Outlook) -> GarchStats:
    nobs, count, persistence = fit.point.errors.size, fit.point.parameters.size, outlook.persistence
    is_integrated = persistence >= 1 - 1e-9
    return GarchStats(
        nobs,
        fit.loglik,
        2 * count - 2 * fit.loglik,
        math.log(nobs) * count - 2 * fit.loglik,
        persistence,
        math.inf if is_integrated else half_life(persistence),
        math.inf if is_integrated else math.sqrt(outlook.omega / (1 - persistence)),
        fit.point.likelihood.presample * fit.scale**2,
    )


def _cautions(returns: Returns, fit: Estimated, settings: GarchSettings) -> Iterator[str]:
    count = fit.point.errors.size
    if halted := returns.is_traded.size - count:
        yield (
            f"{halted:,} returns lie in runs of {SHORTEST_HALT} or more equal values. They are"
            " taken for periods without trading, and skipped."
        )
    if returns.zero_share > _MANY_ZEROS:
        zeros = f"{returns.zero_share:.0%} of the returns are exactly zero"
        if settings.has_t_errors:
            yield (
                f"{zeros}, which makes t errors overstate the volatility. Use"
                f" {option('distribution', 'normal')}."
            )
        else:
            yield (
                f"{zeros}, so only normal errors suit them. If prices are stale, returns over longer"
                " periods would say more."
            )
    outcome = returns.first.series.outcome
    if outcome.min() > 0 and abs(outcome.mean() - 1) < outcome.std() < _GROSS_SPREAD:
        yield (
            "The values lie about 1, as gross returns do. Subtract 1, or the value at risk will"
            " count the stake as a gain."
        )
    if count < _SHORT:
        yield (
            f"{count} returns are a short series for GARCH, so the estimates and the risk of rare"
            " losses are rough. It does well from about 500."
        )
    if not fit.has_converged:
        yield (
            "The search did not converge, so this may not be the likelihood's maximum. Look for"
            " wild values, or stretches in which the series hardly moves."
        )
