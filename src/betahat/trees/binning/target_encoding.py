"""Target encoding, for a category that has too many levels to split by subsets.

Choosing among the subsets of thousands of levels fits noise. Instead each level gets its shrunken
mean outcome, net of the other features, and a split on that score is a split of the levels. A
training row's score comes from other rows only, so the trees see it as they will see new data.

That is not enough where outcomes are often tied, as classes are: from the exact score of all the
other rows, trees can tell the level's total, and so the row's own outcome. There the folds have an
order, and each is scored from earlier ones only, as in CatBoost (Prokhorenkova and others, 2018).
"""

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.resampling.folds import shuffled_labels
from betahat.trees.network import Network

_FOLDS = 10
_LOTS = 100  # each row draws one, which settles its fold
_FIRST_LOTS = (1, 3, 6, 12, 20, 32, 46, 62, 80)  # of ordered folds; few rows learn from very few
_MOST_TIES = 0.05  # the chance that two rows have the same outcome
_COARSE_BINS = 24
_ROUGH_PRIOR_ROWS = 10
_SAMPLE = 200_000


def _sums_by(
    groups: IntArray, count: int, values: FloatArray, weights: FloatArray, network: Network
) -> FloatArray:
    """Each group's weighted sum, and then its weight."""
    sums = [np.bincount(groups, terms, count) for terms in (weights * values, weights)]
    return network.sum(np.array(sums, np.float64))


def net_of(
    outcome: FloatArray,
    weights: FloatArray,
    columns: list[tuple[Array, int, bool]],
    network: Network,
) -> FloatArray:
    """Residuals from a rough additive fit on (codes, number of codes, is category) columns."""
    residuals = outcome - network.sum(weights @ outcome) / network.sum(weights.sum())
    spaced = network.places(network.spaced(_SAMPLE))
    spaced = spaced[spaced >= 0]
    for _ in range(2):
        for codes, n_codes, is_category in columns:
            groups = codes.astype(np.int64)
            if not is_category and n_codes > _COARSE_BINS:
                groups = (groups * _COARSE_BINS + n_codes - 1) // n_codes
            sums, group_weights = _sums_by(
                groups[spaced], n_codes, residuals[spaced], weights[spaced], network
            )
            residuals -= (sums / (group_weights + _ROUGH_PRIOR_ROWS))[groups]
    return residuals


def cells_of(codes: IntArray, n_rows: int, first: int, random_state: int) -> IntArray:
    """The level and the lot of each row from number `first`, as one integer."""
    return codes * _LOTS + shuffled_labels(_LOTS, n_rows, random_state, first, first + codes.size)


def is_often_tied(outcome: FloatArray, network: Network) -> bool:
    counts = np.unique(network.gathered(outcome, network.spaced(1000)), return_counts=True)[1]
    return bool(counts @ (counts - 1) > _MOST_TIES * counts.sum() ** 2)


def _apart_from(by_fold: FloatArray) -> FloatArray:
    return np.asarray(by_fold.sum(axis=1, keepdims=True) - by_fold)


def _before(by_fold: FloatArray) -> FloatArray:
    """A fold's own sum is never added and taken off again: even its rounding would give it away."""
    return np.pad(by_fold[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))


def encode_levels(
    cells: IntArray,
    n_codes: int,
    residuals: FloatArray,
    weights: FloatArray,
    network: Network,
    is_ordered: bool,
) -> tuple[FloatArray, FloatArray]:
    """Each code's score, and each training row's from the other folds, or from the earlier ones."""
    lots = np.arange(_LOTS)
    folds = np.searchsorted(_FIRST_LOTS, lots, "right") if is_ordered else lots % _FOLDS
    cells = cells // _LOTS * _FOLDS + folds[cells % _LOTS]
    sums, fold_weights = _sums_by(cells, n_codes * _FOLDS, residuals, weights, network).reshape(
        2, -1, _FOLDS
    )
    level_weights, level_sums = fold_weights.sum(axis=1), sums.sum(axis=1)
    prior = _prior_rows(
        level_weights,
        level_sums,
        float(network.sum(weights @ np.square(residuals))),
        network.n_rows,
    )
    known = _before if is_ordered else _apart_from
    out_of_fold = known(sums) / (known(fold_weights) + prior)
    return level_sums / (level_weights + prior), out_of_fold.ravel()[cells]


def _prior_rows(
    level_weights: FloatArray, level_sums: FloatArray, squares: float, n_rows: int
) -> float:
    """The variance within levels over that between them, from a one-way analysis of variance."""
    seen = level_weights > 0
    n_levels, between = (
        int(seen.sum()),
        float((np.square(level_sums[seen]) / level_weights[seen]).sum()),
    )
    within = (squares - between) / max(n_rows - n_levels, 1)
    spread = (between - (n_levels - 1) * within) / max(
        level_weights.sum() - level_weights @ level_weights / level_weights.sum(), 1e-9
    )
    return float(np.clip(within / spread, 0.1, 1e3)) if spread > 0 and n_rows > n_levels else 1e3
