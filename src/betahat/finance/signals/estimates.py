"""Means over the periods, with errors that allow for overlap and autocorrelation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import inference_columns
from betahat.finance.units import known
from betahat.inference.over_time.cosines import mean_variance

FEWEST_PERIODS = 4  # that do not overlap
_ROUNDING = 1e-12
Estimate = tuple[float, float, float]
"""With its standard error and degrees of freedom."""


def mean_of(series: FloatArray, overlap: int) -> Estimate:
    values = known(series)
    mean = float(values.mean()) if values.size else math.nan
    if values.size < FEWEST_PERIODS * (overlap + 1) or values.std() <= _ROUNDING * abs(mean):
        return mean, math.nan, math.nan
    variance, df = mean_variance(values, overlap)
    return mean, math.sqrt(variance), df


def sharpe_of(series: FloatArray, overlap: int, per_year: float) -> Estimate:
    """By the delta method, which allows for skewness and heavy tails (Lo, 2002)."""
    values = known(series)
    if (spread := float(values.std(ddof=1))) <= _ROUNDING * abs(values.mean()):
        return math.nan, math.nan, math.nan
    ratio, standard = float(values.mean()) / spread, (values - values.mean()) / spread
    _, std_error, df = mean_of(standard - ratio / 2 * np.square(standard), overlap)
    return ratio * math.sqrt(per_year), std_error * math.sqrt(per_year), df


def columns_of(estimates: Sequence[Estimate], level: float) -> dict[str, Any]:
    """Those of a coefficient table, but for the terms."""
    estimate, std_error, df = np.array(estimates).T
    columns = inference_columns((), estimate, std_error, df, level)
    del columns["term"]
    return columns
