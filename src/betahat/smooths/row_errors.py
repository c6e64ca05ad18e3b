"""The default errors for independent rows: a sandwich, as far as the residuals can bear one.

A smooth is local, so at the edge of the data its variance rests on a few residuals, or on a few
events. There, each row's squared residual gives way to the family's variance.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, sample_of
from betahat.design.design import Design
from betahat.families.gaussian import LEAST_SQUARES
from betahat.inference.corrected import CorrectedCovariance
from betahat.inference.variance_estimator import VarianceEstimator
from betahat.linear.generalized.chunks import prior_weights
from betahat.linear.generalized.kurtosis import shape_of
from betahat.smooths.estimation import Estimates

_FEW_EVENTS = 3  # near a row, at which its residual and the family count alike
_HEAVY_ROWS = _SAMPLED_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class _RowVariability:
    """Of a sum of independent rows' squares. `q` has a column for each row, scaled by its share."""

    q: FloatArray

    def squares(self, contrasts: FloatArray) -> FloatArray:
        squares = np.square(contrasts @ self.q)
        return np.asarray(np.vecdot(squares, squares))

    def products(self, contrasts: FloatArray) -> FloatArray:
        along = contrasts @ self.q
        pairs = (along[:, None] * along).reshape(-1, along.shape[1])
        return (pairs @ pairs.T).reshape((len(contrasts),) * 4)

    def joint(self, contrasts: FloatArray) -> float:
        return 2 * float(np.square(np.square(contrasts @ self.q).sum(axis=0)).sum())


def _variability(
    design: Design, estimates: Estimates, leverage: FloatArray, noise: FloatArray
) -> _RowVariability:
    """Of many rows, the heaviest and a sample that stands for the rest."""
    rows, counts = np.arange(design.n_rows), np.ones(design.n_rows)
    if design.n_rows > _HEAVY_ROWS + _SAMPLED_ROWS:
        order = np.argpartition(noise * np.square(leverage), -_HEAVY_ROWS)
        light = order[sample_of(design.n_rows - _HEAVY_ROWS, _SAMPLED_ROWS)]
        rows = np.append(order[-_HEAVY_ROWS:], light)
        each = (design.n_rows - _HEAVY_ROWS) / _SAMPLED_ROWS
        counts = np.repeat([1.0, each], [_HEAVY_ROWS, _SAMPLED_ROWS])
    solution = estimates.solution
    q = solution.orthonormal_map[:-1] @ design.block(rows, solution.shift, weighted=False)
    scales = np.sqrt(estimates.working.weights[rows]) * (counts * noise[rows]) ** 0.25
    return _RowVariability(q * scales)


def row_covariance(design: Design, estimates: Estimates, dispersion: float) -> CorrectedCovariance:
    solution, family, (eta, weights, residuals) = (
        estimates.solution,
        estimates.family,
        estimates.working,
    )
    frequencies = design.selection.frequencies
    copies = 1.0 if frequencies is None else frequencies
    weight_of_one = weights / copies
    leverage = estimates.columns.leverage(solution.kept, solution.r) * weight_of_one
    np.minimum(leverage, 1 - 1e-9, out=leverage)
    # At this much trust, a squared residual over 1 - leverage is never more than doubled.
    trust, kurtosis = 1 - np.square(leverage), np.zeros(())
    if family != LEAST_SQUARES:
        prior = prior_weights(design)
        sizes = np.ones(eta.size) if prior is None else prior / copies
        kurtosis = shape_of(family, family.link.inverse(eta), dispersion / sizes)[1].clip(0)
        trust /= 1 + _FEW_EVENTS * leverage * kurtosis
    seen = weight_of_one * np.square(residuals) / (1 - leverage)
    cross = estimates.columns.cross(weights * (dispersion + trust * (seen - dispersion)))
    meat = solution.r_inverse.T @ cross[np.ix_(solution.kept, solution.kept)] @ solution.r_inverse
    noise = np.square(trust) * (1 + kurtosis / 2) / copies
    estimator = VarianceEstimator(
        meat,
        solution.gram,
        solution.gram,
        solution.directions,
        max(design.n_obs - solution.edf, 1.0),
        exact=_variability(design, estimates, leverage, noise),
    )
    return CorrectedCovariance(
        kind="HC3",
        label="heteroscedasticity-robust (corrected for leverage)",
        meat=meat,
        without_variance=np.empty((0, solution.rank)),
        first=estimator,
        mse=dispersion,
    )
