"""How the size of the residuals varies with the predictors."""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.linear.m_estimation.columns import gram

_ENOUGH_ROWS, _ROWS_PER_COLUMN = 5_000, 50
_PRIOR = 3.0  # rows for each column that speak for an even spread
_SMALLEST, _WILD = 0.25, 4.0  # of the typical size


def expected_sizes(q: FloatArray, residuals: FloatArray, is_used: BoolArray) -> FloatArray:
    """Each row's expected absolute residual: a linear function of `q`, which no wild row can steer."""
    rank, rows = len(q), np.flatnonzero(is_used)
    rows = rows[:: rows.size // max(_ENOUGH_ROWS, _ROWS_PER_COLUMN * rank) + 1]
    x, sizes = q[:, rows], np.abs(residuals[rows])
    typical = float(np.minimum(sizes, 2 * _WILD * np.median(sizes)).mean()) or 1.0
    sizes, expected = sizes / typical, np.ones(rows.size)
    # Weighted by leverage, a rare dummy gets as much of the prior as a common one.
    leverage = np.einsum("ij,ij->j", x, x)
    prior = gram(x, _PRIOR * rank * leverage / leverage.sum())
    prior += np.eye(rank) * (1e-3 / rank * leverage.mean())
    for _ in range(3):
        excess = np.minimum(sizes, _WILD * expected) - 1
        slopes = np.linalg.solve(gram(x, 1 / expected) + prior, x @ (excess / expected))
        expected = np.maximum(1 + slopes @ x, _SMALLEST)
    return np.asarray(typical * np.maximum(1 + slopes @ q, _SMALLEST))
