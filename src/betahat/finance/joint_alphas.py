"""A test that every alpha is zero, which needs neither normal nor independent errors.

The periods are cut into blocks. True alphas make the assets' mean residuals point the same way in
every block, so the statistic sums their inner products over pairs of blocks. Leaving out a block's
product with itself and with its neighbours removes the bias that autocorrelation gives. Taking each
pair's betas and covariance from the other blocks removes that of skewness. The p-value comes from
flipping the blocks' signs at random.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.results import HypothesisTest, no_test

_NAME = "Robust test that all alphas are zero"
_FEWEST_BLOCKS, _MOST_BLOCKS, _USUAL_LENGTH = 8, 24, 5
_MOST_CORRELATED = 200  # with more assets, their correlations play no part in the weights
_FEWEST_SPARE = 5  # periods outside a pair, beyond one for each beta, for an asset to count in it
_RIDGE = 1e-6  # for a factor that is zero outside a pair
_FLIPS = 9_999


def histories(is_known: BoolArray) -> list[IntArray]:
    """The assets, in groups that have returns in the same periods."""
    groups: dict[bytes, list[int]] = {}
    for asset, row in enumerate(is_known):
        groups.setdefault(row.tobytes(), []).append(asset)
    return list(map(np.array, groups.values()))


@dataclass(frozen=True, eq=False)
class _Blocks:
    """Each asset's scores for its alpha, from a fit without alphas, and their sums by block.

    Factors are in an orthonormal basis, of which there is one for each history of known returns.
    """

    scores: FloatArray  # by asset and period; zero where there is no return
    counts: FloatArray  # of returns, by block and asset
    history: IntArray  # each asset's
    factor_moments: FloatArray  # by block and history
    factor_sums: FloatArray  # by block and asset, weighted as the scores are
    beta_scores: FloatArray  # by block and asset

    @classmethod
    def of(cls, outcomes: FloatArray, factors: FloatArray, starts: IntArray) -> "_Blocks":
        is_known = ~np.isnan(outcomes)
        history = np.empty(len(outcomes), np.int64)
        scores, moments = np.zeros(outcomes.shape), []
        factor_sums, beta_scores = np.zeros((2, starts.size, len(outcomes), len(factors)))
        for index, assets in enumerate(histories(is_known)):
            known, history[assets] = is_known[assets[0]], index
            basis = np.linalg.qr(np.where(known, factors, 0).T)[0]
            weights = known * (1 - basis @ basis.sum(axis=0))
            weights *= np.sqrt(known.sum() / (weights @ weights))
            returns = np.nan_to_num(outcomes[assets])
            residuals = returns - returns @ basis @ basis.T
            scores[assets] = residuals * weights
            moments.append(np.add.reduceat(basis[:, :, None] * basis[:, None], starts))
            factor_sums[:, assets] = np.add.reduceat(basis * weights[:, None], starts)[:, None]
            beta_scores[:, assets] = np.add.reduceat(
                residuals.T[:, :, None] * basis[:, None], starts
            )
        counts = np.add.reduceat(1.0 * is_known, starts, axis=1).T
        return cls(scores, counts, history, np.stack(moments, axis=1), factor_sums, beta_scores)

    def without_betas_from(self, pair: list[int]) -> tuple[FloatArray, FloatArray]:
        """What two blocks' sums gain if the betas are fitted on the other blocks alone.

        Also their expected product, in error variances, from sharing those betas.
        """
        rest = (1 + _RIDGE) * np.eye(self.factor_sums.shape[2]) - self.factor_moments[pair].sum(0)
        reach = np.einsum("aij,baj->bai", np.linalg.inv(rest)[self.history], self.factor_sums[pair])
        gains = np.einsum("bai,ai->ba", reach, self.beta_scores[pair].sum(axis=0))
        return gains, np.einsum("ai,ai->a", reach[0], self.factor_sums[pair[1]])


def _distant_products(blocks: _Blocks, starts: IntArray) -> FloatArray:
    """For two blocks that do not touch, their sums' product through the others' inverse covariance."""
    n_assets, n_periods = blocks.scores.shape
    parts = np.split(blocks.scores, starts[1:], axis=1)
    sums = np.array([part.sum(axis=1) for part in parts])
    is_correlated = n_assets <= _MOST_CORRELATED
    moments = np.array([p @ p.T if is_correlated else np.square(p).sum(axis=1) for p in parts])
    sizes = np.array([np.abs(part).sum(axis=1) for part in parts])
    all_moments, all_counts = moments.sum(axis=0), blocks.counts.sum(axis=0)
    all_squares = np.square(blocks.scores).sum(axis=1)
    shrinkage = n_assets / (n_assets + n_periods)  # of the correlations, towards zero
    products = np.zeros((starts.size, starts.size))
    for first, second in zip(*np.triu_indices(starts.size, 2), strict=True):
        pair = [int(first), int(second)]
        rest, count = all_moments - moments[pair].sum(0), all_counts - blocks.counts[pair].sum(0)
        squares = rest.diagonal() if is_correlated else rest
        is_used = (count >= _FEWEST_SPARE + blocks.factor_sums.shape[2]) & (
            squares > 1e-12 * all_squares
        )
        # Mean absolute scores set each asset's scale, as a few outliers would rule their squares.
        scale = count / np.where(is_used, sizes.sum(0) - sizes[pair].sum(0), np.inf)
        gains, shared = blocks.without_betas_from(pair)
        left, right = (sums[pair] + gains) * scale
        shared *= squares / np.maximum(count, 1) * np.square(scale)
        if is_correlated:
            unit = np.where(is_used, squares, np.inf) ** -0.5
            correlations = rest * unit * unit[:, None]
            inverse = np.linalg.inv((1 - shrinkage) * correlations + shrinkage * np.eye(n_assets))
            right, shared = inverse @ right, shared * (inverse * correlations).sum(axis=1)
        products[first, second] = left @ right - shared.sum()
    return products


def joint_alpha_test(outcomes: FloatArray, factors: FloatArray, overlap: int) -> HypothesisTest:
    """`outcomes` has a row for each asset, in time order, with NaN where it has no return."""
    has_returns = ~np.isnan(outcomes).all(axis=0)
    outcomes, factors = outcomes[:, has_returns], factors[:, has_returns]
    n_periods, shortest = outcomes.shape[1], max(overlap, 2)
    if n_periods < _FEWEST_BLOCKS * shortest:
        return no_test(_NAME, f"it needs {_FEWEST_BLOCKS * shortest:,} periods")
    count = int(np.clip(n_periods // max(_USUAL_LENGTH, shortest), _FEWEST_BLOCKS, _MOST_BLOCKS))
    starts = np.arange(count) * n_periods // count
    distant = _distant_products(_Blocks.of(outcomes, factors, starts), starts)
    if not distant.any():
        return no_test(_NAME, "no asset's returns span enough of the periods")
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_FLIPS, count))
    flipped, length = ((signs @ distant) * signs).sum(axis=1), np.linalg.norm(distant)
    as_large = int(np.sum(flipped >= distant.sum() - 1e-9 * length))
    return HypothesisTest(
        _NAME,
        float(distant.sum() / length),
        (as_large + 1) / (_FLIPS + 1),
        p_bound="" if as_large else "<",
        note=f"on {n_periods:,} periods in {count} blocks",
    )
