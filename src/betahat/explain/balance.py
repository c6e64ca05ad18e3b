"""How far groups of rows differ in one column."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray, IntArray
from betahat.explain.description import NumberSummary

_LEAST_EXPECTED = 5  # Cochran's rule for trusting the chi-squared distribution
_N_TABLES = 9_999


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


def _welch_p_value(counts: FloatArray, means: FloatArray, variances: FloatArray) -> float:
    """Welch (1951): that the means are equal, though the variances may differ."""
    n_groups = counts.size
    if n_groups < 2 or not (variances > 0).all():
        return math.nan
    weights = counts / variances
    shares = weights / weights.sum()
    between = weights @ np.square(means - shares @ means) / (n_groups - 1)
    spread = (np.square(1 - shares) / (counts - 1)).sum() / (n_groups**2 - 1)
    statistic = between / (1 + 2 * (n_groups - 2) * spread)
    return float(special.fdtrc(n_groups - 1, 1 / (3 * spread), statistic))


def balance_of_numbers(groups: Sequence[NumberSummary]) -> Balance:
    present = [(group.count, group.mean, group.sd**2) for group in groups if group.count]
    counts, means, variances = np.array(present).reshape(-1, 3).T
    difference = _standardised_difference(means[:, None], variances[:, None])
    return Balance(difference, _welch_p_value(counts, means, variances))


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
    as_extreme = np.count_nonzero(statistic(tables) >= statistic(counts) * (1 - 1e-9))
    return float(as_extreme + 1) / (_N_TABLES + 1)


def balance_of_levels(counts: IntArray) -> Balance:
    """From a line for each group. There is a difference for each level, and one test."""
    counts = counts[counts.any(axis=1)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    difference = _standardised_difference(shares, shares * (1 - shares))
    return Balance(difference, _independence_p_value(counts))
