"""The negative binomial's theta, by maximum likelihood with the means held fixed."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.families.negative_binomial import NegativeBinomial
from betahat.linear.generalized.chunks import Chunk, Chunks

_LEAST_THETA = 1e-10
_MOST_THETA = 1e5  # times the root of the mean count; beyond it, the score is lost in rounding


def _excess_variance(
    family: NegativeBinomial, coefficients: FloatArray, chunk: Chunk
) -> FloatArray:
    """Twice the score of 1 / theta at 0, and what that averages for each unit of 1 / theta."""
    mean = family.link.inverse(chunk.predictor(coefficients))
    return np.array([chunk.total(np.square(chunk.y - mean) - chunk.y), chunk.total(mean * mean)])


def _score(family: NegativeBinomial, coefficients: FloatArray, chunk: Chunk) -> float:
    return chunk.total(family.theta_score(chunk.y, chunk.predictor(coefficients)))


def best_theta(
    chunks: Chunks, family: NegativeBinomial, coefficients: FloatArray, mean: float
) -> float:
    """Infinite if the counts vary no more than Poisson's would."""

    @functools.cache
    def score(log_theta: float) -> float:
        trial = replace(family, parameter=math.exp(log_theta))
        return chunks.summed(functools.partial(_score, trial, coefficients))

    most = _MOST_THETA * math.sqrt(max(mean, 1.0))
    if family.theta < math.inf:
        return _root(score, math.log(family.theta), 0.01, most)
    excess, squares = chunks.summed(functools.partial(_excess_variance, family, coefficients))
    # One row with a large mean may hide the others' excess, so a deficit settles nothing yet.
    return _root(score, math.log(min(squares / excess, most)) if excess > 0 else 0.0, 0.5, most)


def _root(score: Callable[[float], float], start: float, width: float, most: float) -> float:
    """The theta at the first change of the score's sign, in growing steps from the log `start`."""
    from scipy.optimize import brentq

    side = 1.0 if score(start) > 0 else -1.0
    while score(end := start + side * width) * side > 0:
        if not _LEAST_THETA < math.exp(end) < most:
            return math.inf if side > 0 else _LEAST_THETA
        start, width = end, min(3 * width, 2.0)
    theta = math.exp(brentq(score, start, end, xtol=1e-10))
    return theta if theta < most else math.inf
