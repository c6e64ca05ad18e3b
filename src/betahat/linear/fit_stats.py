"""The statistics of a least-squares fit as a whole, as R's `lm` defines them."""

import math
from dataclasses import dataclass

from betahat.core.results import HypothesisTest
from betahat.model.fit_stats import FitStats


@dataclass(frozen=True)
class OLSStats(FitStats):
    """`rmse` is the root of RSS / n and `sigma` that of `mse`, RSS / `df_resid`.

    Without an intercept, `tss` and so R-squared are about zero instead of the mean. `f` tests all
    the slopes with the model's own errors. `aic` and `bic` count the variance as a parameter.
    """

    rank: int
    df_model: int
    df_resid: int
    rss: float
    tss: float
    mse: float
    sigma: float
    adj_r2: float
    f: float
    f_df: tuple[float, ...]
    f_p: float
    ml_variance: float
    loglik: float
    aic: float
    bic: float


@dataclass(frozen=True)
class AbsorbedStats(OLSStats):
    """`rank` and `r2` count the effects; `within_r2` and `f` are of what the slopes add to them."""

    within_r2: float


def ols_stats(
    rss: float,
    explained: float,
    rank: int,
    overall: HypothesisTest,
    nobs: int,
    intercept: bool,
    log_weights: float,
) -> OLSStats:
    df_resid = nobs - rank
    tss = rss + explained
    r2 = explained / tss if tss else math.nan
    loglik = (
        (log_weights - nobs * (math.log(2 * math.pi * rss / nobs) + 1)) / 2 if rss else math.inf
    )
    return OLSStats(
        nobs=nobs,
        rmse=math.sqrt(rss / nobs),
        r2=r2,
        rank=rank,
        df_model=rank - intercept,
        df_resid=df_resid,
        rss=rss,
        tss=tss,
        mse=rss / df_resid,
        sigma=math.sqrt(rss / df_resid),
        adj_r2=1 - (1 - r2) * (nobs - intercept) / df_resid,
        f=overall.statistic,
        f_df=overall.df,
        f_p=overall.p_value,
        ml_variance=rss / nobs,
        loglik=loglik,
        aic=2 * (rank + 1) - 2 * loglik,
        bic=math.log(nobs) * (rank + 1) - 2 * loglik,
    )
