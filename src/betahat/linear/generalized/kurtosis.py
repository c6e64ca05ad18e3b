"""The degrees of freedom that a sandwich loses because a family's outcomes are not normal.

With ten events among many rows, it rests on ten residuals. A contrast's variance is a sum of
a^2 e^2 over the rows. Beyond what normal errors would give it, its own variance has the sum of
a^4 times each row's excess kurtosis, less the part that moves with the estimates themselves.
"""

import functools

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.design.design import Design
from betahat.design.encoding import block_rows
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.inference.variability import Landmarks
from betahat.linear.generalized.chunks import prior_weights
from betahat.lstsq.solve import Solution

_SMALL_TABLE = 20_000
_MANY_EVENTS = 100  # for each coefficient; with more, the loss is not worth a pass
_STEP = 1e-3


def shape_of(
    family: Family, mean: FloatArray, dispersion: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Skewness and excess kurtosis, which follow from the variance and its derivatives."""
    step = _STEP * np.maximum(np.abs(mean), 1e-140)
    below, variance, above = (family.variance(mean + side * step) for side in (-1, 0, 1))
    slope, bend = (above - below) / (2 * step), (above + below - 2 * variance) / np.square(step)
    skewness = slope * np.sqrt(dispersion / np.where(variance > 0, variance, np.inf))
    return skewness, np.square(skewness) + dispersion * bend


def _sums(
    family: Family, solution: Solution, dispersion: float, working: Design
) -> tuple[FloatArray, FloatArray]:
    places = Landmarks.places(solution.directions)
    fourths, along = np.zeros(len(places)), np.zeros((len(places), solution.rank))
    for span in spans(working.n_rows, block_rows(len(places))):
        block, weights = working.unweighted_block(span, solution.shift)
        assert weights is not None  # working rows always have them
        y, given = working.observed(span), prior_weights(working.untransformed, span)
        eta = solution.predict(block[:-1]) + working.offset(span)
        q = solution.orthonormal_map[:-1] @ block * np.sqrt(weights)
        skewness, kurtosis = shape_of(
            family,
            family.link.inverse(eta),
            dispersion / (np.ones(y.size) if given is None else given),
        )
        squares = np.square(places @ q)
        fourths += np.square(squares) @ kurtosis
        along += squares @ (q * skewness).T
    return fourths, along


def events_of(working: Rows, solution: Solution, dispersion: float) -> float:
    """The intercept's information, which for Poisson counts is their total; infinite without one."""
    return float(solution.r[0, 0] ** 2 / dispersion) if working.blueprint.intercept else np.inf


def kurtosis_of(
    working: Rows, solution: Solution, family: Family, dispersion: float
) -> Landmarks | None:
    """What each contrast adds to the inverse of its degrees of freedom."""
    events = events_of(working, solution, dispersion)
    is_negligible = working.n_rows > _SMALL_TABLE and events > _MANY_EVENTS * solution.rank
    if is_negligible or working.absorbed_df():
        return None
    fourths, along = working.summed(functools.partial(_sums, family, solution, dispersion))
    excess = np.maximum(fourths - np.square(along).sum(axis=1), 0.0)
    return Landmarks.of(solution.directions, excess / 2, np.eye(solution.rank))
