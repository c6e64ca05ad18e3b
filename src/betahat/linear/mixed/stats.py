"""The statistics of a mixed model, and its tables of variances and predicted effects."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.results import critical_t
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.linear.mixed.effects import GroupEffects, RandomEffects, Uncertainty
from betahat.lstsq.solve import Solution

RESIDUAL = "Residual"


@tagged("MixedStats")
@dataclass(frozen=True)
class MixedStats:
    """`rmse` and `r2` are in sample, with the groups' predicted effects.

    `r2_marginal` is the share of the variance that the fixed effects account for, and
    `r2_conditional` adds the random ones (Nakagawa and Schielzeth, 2013). `deviance` is -2 times
    `loglik`, which after REML is the restricted likelihood.
    """

    nobs: int
    rmse: float
    r2: float
    r2_marginal: float
    r2_conditional: float
    sigma: float
    rank: int
    df_resid: int
    n_parameters: int
    deviance: float
    loglik: float
    aic: float
    bic: float


def mixed_stats(
    design: Design,
    plain: Solution,
    solution: Solution,
    random: RandomEffects,
    deviance: float,
    rss: float,
) -> MixedStats:
    """`plain` is the least-squares fit of the same columns."""
    n_rows, slopes = design.n_rows, slice(int(design.blueprint.intercept), None)
    fixed = float(np.square((plain.r @ solution.shifted)[slopes]).sum()) / n_rows
    total = fixed + float(random.mean_variances(n_rows).sum()) + random.residual_variance
    count = solution.rank + 1 + int(sum(group.grouping.is_free.sum() for group in random.groups))
    return MixedStats(
        nobs=n_rows,
        rmse=math.sqrt(rss / n_rows),
        r2=1 - rss / (plain.rss + float(np.square(plain.effects[slopes]).sum())),
        r2_marginal=fixed / total,
        r2_conditional=1 - random.residual_variance / total,
        sigma=math.sqrt(random.residual_variance),
        rank=solution.rank,
        df_resid=n_rows - solution.rank,
        n_parameters=count,
        deviance=deviance,
        loglik=-deviance / 2,
        aic=deviance + 2 * count,
        bic=deviance + math.log(n_rows) * count,
    )


def variance_columns(random: RandomEffects) -> dict[str, Any]:
    names = [
        (group.grouping.name, term) for group in random.groups for term in group.grouping.terms
    ]
    variances = np.concatenate(
        [*(group.user_covariance.diagonal() for group in random.groups), [random.residual_variance]]
    )
    groups, terms = map(list, zip(*names, (RESIDUAL, ""), strict=True))
    return {"group": groups, "term": terms, "variance": variances, "sd": np.sqrt(variances)}


def correlations_in(group: GroupEffects) -> dict[tuple[int, int], float]:
    """By the positions of each pair of terms that may be correlated. NaN if either has no variance."""
    covariance, is_free = group.user_covariance, group.grouping.is_free
    sds = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.nan))
    return {
        (first, second): float(np.clip(covariance[first, second] / sds[first] / sds[second], -1, 1))
        for first, second in itertools.combinations(range(sds.size), 2)
        if is_free[second, first]
    }


def correlation_columns(random: RandomEffects) -> dict[str, Any]:
    rows = [
        (group.grouping.name, group.grouping.terms[first], group.grouping.terms[second], value)
        for group in random.groups
        for (first, second), value in correlations_in(group).items()
    ]
    keys = ("group", "term", "other", "correlation")
    return {key: [row[place] for row in rows] for place, key in enumerate(keys)}


def effect_columns(uncertainty: Uncertainty, index: int, term: int, level: float) -> dict[str, Any]:
    """For each level of one grouping, the predicted effect of one of its terms."""
    random, rank = uncertainty.random, len(uncertainty.covariance.meat)
    grouping = random.groups[index].grouping
    count, rows = grouping.n_levels, random.each_level(index, grouping.to_user[term])
    estimates = random.summed("predicted", rows)
    errors, df = uncertainty.errors(rows, np.zeros((count, rank)), np.zeros(count))
    margins = critical_t(level, np.minimum(df, count - 1)) * errors
    return {
        "group": np.full(count, grouping.name, object),
        "level": np.array(grouping.factor.levels, object),
        "term": np.full(count, grouping.terms[term], object),
        "estimate": estimates,
        "std_error": errors,
        "ci_low": estimates - margins,
        "ci_high": estimates + margins,
        "conditional_sd": np.sqrt(random.known_variance(rows)),
    }
