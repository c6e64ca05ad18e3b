"""Each row's leverage in a regression on the dummies of several factors.

The first factor gives a row its share of its level's weight. The others add w v'S⁻v, where v is
the row's dummies less their means within that level, and S is the sum of w v v'.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from betahat.core.arrays import Array, FloatArray
from betahat.core.threads import spans
from betahat.lstsq.level_table import LevelTable

MOST_EXACT_LEVELS = 5_000  # beyond the first factor's; S is then 200 MB
_VALUES_AT_ONCE = 4_000_000
_PROBES, _PROBES_AT_ONCE = 256, 8


def level_leverage(
    table: LevelTable, codes: Array, weights: FloatArray, level_weights: FloatArray
) -> FloatArray:
    first_share = weights / level_weights[codes[0]]
    if table.n_rest <= MOST_EXACT_LEVELS:
        return first_share + weights * _quadratic_forms(table, codes, weights, level_weights)
    return first_share + (1 - first_share) * _projected_share(table, codes, weights, level_weights)


def _dummies(codes: Array, count: int) -> sparse.csr_array:
    starts = np.arange(0, codes.size + 1, len(codes))
    return sparse.csr_array(
        (np.ones(codes.size), codes.T.ravel(), starts), (starts.size - 1, count)
    )


def _generalised_inverse(matrix: FloatArray, sizes: FloatArray) -> FloatArray:
    """By Cholesky with pivots. `sizes` bound the diagonal, and set the scale of what counts as zero."""
    scale = 1 / np.sqrt(sizes)
    matrix *= scale * scale[:, None]
    inverse = np.zeros(matrix.shape)
    if matrix.diagonal().max() > 1e-10:
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=1e-10, overwrite_a=True)
        kept, upper = pivots[:rank] - 1, np.triu(lapack.dpotri(factor[:rank, :rank])[0])
        inverse[np.ix_(kept, kept)] = upper + np.triu(upper, 1).T
    inverse *= scale * scale[:, None]
    return inverse


def _quadratic_forms(
    table: LevelTable, codes: Array, weights: FloatArray, level_weights: FloatArray
) -> FloatArray:
    n_first, first, rest = table.sizes[0], codes[0], codes[1:] - table.sizes[0]
    dummies = _dummies(rest, table.n_rest)
    means = sparse.diags_array(1 / level_weights[:n_first]) @ table.counts
    reduced = dummies.T @ (sparse.diags_array(weights) @ dummies) - table.counts.T @ means
    inverse = _generalised_inverse(reduced.toarray(), level_weights[n_first:])
    forms = np.sum([inverse[one, other] for one in rest for other in rest], axis=0)
    order = np.argsort(first, kind="stable")
    starts = np.append(0, np.bincount(first).cumsum())
    for span in spans(n_first, max(_VALUES_AT_ONCE // table.n_rest, 1)):
        rows, images = order[starts[span.start] : starts[span.stop]], means[span] @ inverse
        places = first[rows] - span.start
        forms[rows] += (means[span] * images).sum(axis=1)[places]
        forms[rows] -= 2 * images[places, rest[:, rows]].sum(axis=0)
    return np.asarray(np.maximum(forms, 0.0))


def _projected_share(
    table: LevelTable, codes: Array, weights: FloatArray, level_weights: FloatArray
) -> FloatArray:
    """Of what the first factor leaves of random noise in each row, the share that the others fit.

    This is Kline, Saggio and Sølvsten's (2020) estimate. It is exact for a row of leverage 1.
    """
    rng, n_first = np.random.default_rng(0), table.sizes[0]
    dummies, roots = _dummies(codes, level_weights.size), np.sqrt(weights)[:, None]
    fitted_squares, residual_squares = np.zeros((2, weights.size))
    for _ in range(_PROBES // _PROBES_AT_ONCE):
        noise = rng.choice([-1.0, 1.0], (weights.size, _PROBES_AT_ONCE))
        sums = dummies.T @ (noise * roots)
        effects = table.effects(sums, level_weights, np.square(noise).sum(axis=0))[0]
        fitted = dummies @ effects * roots
        residual_squares += np.square(noise - fitted).sum(axis=1)
        fitted -= (sums[:n_first] / level_weights[:n_first, None])[codes[0]] * roots
        fitted_squares += np.square(fitted).sum(axis=1)
    return np.asarray(fitted_squares / np.maximum(fitted_squares + residual_squares, 1e-300))
