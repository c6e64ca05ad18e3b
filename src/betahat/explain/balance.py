"""How far groups of rows differ in one column."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, IntArray

_LEAST_EXPECTED = 5  # Cochran's rule for trusting the chi-squared distribution
_N_TABLES, _N_SHUFFLES, _MOST_SHUFFLED = 9_999, 1_999, 5_000
_MILD_SKEWNESS = 0.15  # of the mean of the smallest group


class Balance(NamedTuple):
    """`difference` is in pooled SDs: the second group less the first, or else the widest gap."""

    difference: FloatArray
    p_value: float


def _standardised_difference(means: FloatArray, variances: FloatArray) -> FloatArray:
    """From a line for each group."""
    if len(means) < 2:
        return np.full(means.shape[1:], np.nan)
    gap = means[1] - means[0] if len(means) == 2 else np.ptp(means, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap == 0, 0.0, gap / np.sqrt(variances.mean(axis=0)))


def _simulated_p_value(observed: FloatArray, simulated: FloatArray) -> float:
    return float(np.count_nonzero(simulated >= observed * (1 - 1e-9)) + 1) / (simulated.size + 1)


def _moments(groups: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Means and variances along the last axis, with the groups in its place."""
    means = np.stack([group.mean(axis=-1) for group in groups], axis=-1)
    shifted = (group - group[..., :1] for group in groups)  # a constant's variance is exactly 0
    return means, np.stack([group.var(axis=-1, ddof=1) for group in shifted], axis=-1)


def _welch(groups: Sequence[FloatArray]) -> tuple[FloatArray, FloatArray]:
    """Welch's (1951) F that the means are equal, and its second degrees of freedom."""
    counts, n_groups = np.array([group.shape[-1] for group in groups]), len(groups)
    means, variances = _moments(groups)
    weights = counts / variances
    shares = weights / weights.sum(axis=-1, keepdims=True)
    gaps = means - (shares * means).sum(axis=-1, keepdims=True)
    between = (weights * np.square(gaps)).sum(axis=-1) / (n_groups - 1)
    spread = (np.square(1 - shares) / (counts - 1)).sum(axis=-1) / (n_groups**2 - 1)
    return between / (1 + 2 * (n_groups - 2) * spread), 1 / (3 * spread)


def _welch_p_value(groups: Sequence[FloatArray]) -> float:
    """Skewed values in a small group upset its F distribution, so there the rows are shuffled."""
    statistic, df = _welch(groups)
    pooled, counts = np.concatenate(groups), [group.size for group in groups]
    skewness = np.mean(((pooled - pooled.mean()) / pooled.std()) ** 3)
    is_skewed = abs(skewness) > _MILD_SKEWNESS * math.sqrt(min(counts))
    if np.isnan(statistic) or not is_skewed or pooled.size > _MOST_SHUFFLED:
        return float(special.fdtrc(len(groups) - 1, df, statistic))
    shuffled = np.random.default_rng(0).permuted(np.tile(pooled, (_N_SHUFFLES, 1)), axis=1)
    simulated, _ = _welch(np.split(shuffled, np.cumsum(counts)[:-1], axis=1))
    return _simulated_p_value(statistic, np.nan_to_num(simulated, nan=np.inf))


def balance_of_numbers(groups: Sequence[FloatArray]) -> Balance:
    """A group with fewer than two values takes no part."""
    present = [values for group in groups if (values := group[~np.isnan(group)]).size > 1]
    if len(present) < 2:
        return Balance(np.array([np.nan]), math.nan)
    means, variances = _moments(present)
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = _welch_p_value(present)
    return Balance(_standardised_difference(means[:, None], variances[:, None]), p_value)


def _independence_p_value(counts: IntArray) -> float:
    """Pearson's test; with small counts, against random tables that have the same margins."""
    counts = counts[:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return math.nan
    by_group, by_level = counts.sum(axis=1), counts.sum(axis=0)
    expected = np.outer(by_group / counts.sum(), by_level)

    def statistic(tables: IntArray) -> FloatArray:
        return np.asarray((np.square(tables - expected) / expected).sum(axis=(-2, -1)))

    if expected.min() >= _LEAST_EXPECTED:
        return float(special.chdtrc((by_group.size - 1) * (by_level.size - 1), statistic(counts)))
    from scipy.stats import random_table

    tables = random_table(by_group, by_level, seed=0).rvs(_N_TABLES)
    return _simulated_p_value(statistic(counts), statistic(tables))


def balance_of_levels(counts: IntArray) -> Balance:
    """From a line for each group. There is a difference for each level, and one test."""
    counts = counts[counts.any(axis=1)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    difference = _standardised_difference(shares, shares * (1 - shares))
    return Balance(difference, _independence_p_value(counts))
