"""Scores for the levels of a category that has too many to split by subsets.

Choosing among the subsets of thousands of levels fits noise. Instead each level gets its shrunken
mean outcome, net of the other features, and a split on that score is a split of the levels. A
training row's score comes from other rows only, so the trees see it as they will see new data.
"""

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray

_FOLDS = 10
_COARSE_BINS = 24
_SAMPLE = 200_000


def net_of(
    outcome: FloatArray, weights: FloatArray, columns: list[tuple[Array, int, bool]]
) -> FloatArray:
    """Residuals from a rough additive fit on (codes, number of codes, is category) columns."""
    residuals = outcome - np.average(outcome, weights=weights)
    for _ in range(2):
        for codes, n_codes, is_category in columns:
            groups = codes.astype(np.int64)
            if not is_category and n_codes > _COARSE_BINS:
                groups = (groups * _COARSE_BINS + n_codes - 1) // n_codes
            spaced = slice(None, None, outcome.size // _SAMPLE + 1)
            sums = np.bincount(groups[spaced], (weights * residuals)[spaced], n_codes)
            residuals -= (sums / (np.bincount(groups[spaced], weights[spaced], n_codes) + 10))[
                groups
            ]
    return residuals


def score_levels(
    codes: IntArray,
    n_codes: int,
    residuals: FloatArray,
    weights: FloatArray,
    rng: np.random.Generator,
) -> tuple[FloatArray, FloatArray]:
    """Each code's score, and each training row's from the folds that it is not in."""
    cells = codes * _FOLDS + rng.permutation(codes.size) % _FOLDS
    masses = np.bincount(cells, weights, n_codes * _FOLDS).reshape(n_codes, _FOLDS)
    sums = np.bincount(cells, weights * residuals, n_codes * _FOLDS).reshape(n_codes, _FOLDS)
    mass, total = masses.sum(axis=1), sums.sum(axis=1)
    prior = _prior_rows(mass, total, float(weights @ np.square(residuals)), codes.size)
    apart = (total[:, None] - sums) / (mass[:, None] - masses + prior)
    return total / (mass + prior), apart.ravel()[cells]


def _prior_rows(mass: FloatArray, total: FloatArray, squares: float, n_rows: int) -> float:
    """The variance within levels over that between them, from a one-way analysis of variance."""
    seen = mass > 0
    n_levels, between = int(seen.sum()), float((np.square(total[seen]) / mass[seen]).sum())
    within = (squares - between) / max(n_rows - n_levels, 1)
    spread = (between - (n_levels - 1) * within) / max(mass.sum() - mass @ mass / mass.sum(), 1e-9)
    return float(np.clip(within / spread, 0.1, 1e3)) if spread > 0 and n_rows > n_levels else 1e3
