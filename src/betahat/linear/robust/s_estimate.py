"""The S-estimate: the fit whose residuals have the least robust scale. Half the rows may be wild.

The search is Salibian-Barrera and Yohai's (2006): many fits through random rows, each improved
a little, and the best few improved in full.
"""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, sample_of
from betahat.core.threads import spans
from betahat.linear.m_estimation.columns import Columns, gram, spaced, with_ridge
from betahat.linear.quantile.program import solve_program
from betahat.linear.robust.losses import MEDIAN_DEVIATION, S_TUNING, Bisquare

_LOSS = Bisquare(S_TUNING)
_STARTS, _FEWEST_STARTS, _FINALISTS = 500, 20, 5
_SEARCH_WORK = 1e9  # starts times rows times squared columns
_VALUES_AT_ONCE = 250_000
_SEARCHED_ROWS, _FINALISTS_ROWS, _ROWS_PER_COLUMN = 400, 4_000, 10
_MOST_STEPS = 200
_SETTLED = 1e-9  # the scale's relative fall in one step
_FAR = 3.0  # median absolute deviations of a predictor, beyond which a row may have leverage


def _scales(residuals: FloatArray, scales: FloatArray, rank: int, steps: int) -> FloatArray:
    """Newton's steps toward each line's scale, at which its losses sum to half the df."""
    half = (residuals.shape[-1] - rank) / 2
    for _ in range(steps):
        total, slope = _LOSS.total(residuals / scales[:, None])
        change = np.clip((total - half) / np.maximum(slope, 1e-9), -0.7, 0.7)
        scales = scales * np.exp(change)
        if np.abs(change).max() < 1e-5:  # the error that remains is its square
            break
    return scales


def _improved(
    q: FloatArray, y: FloatArray, fits: FloatArray, least: float, steps: int
) -> tuple[FloatArray, FloatArray]:
    """Each line of `fits` after steps of reweighting, and its scale, which is at least `least`."""
    rank, residuals = len(q), y - fits @ q
    middle = (y.size + rank + 1) // 2 - 1  # with so many rows on the fit, the scale is zero
    scales = np.maximum(
        np.partition(np.abs(residuals), middle)[:, middle] / MEDIAN_DEVIATION, least
    )
    for _ in range(steps):
        if scales.min() <= least:
            break
        weights = _LOSS.weights(residuals / scales[:, None])
        scores = (weights * residuals) @ q.T
        fits = fits + np.linalg.solve(with_ridge(gram(q, weights)), scores[..., None])[..., 0]
        residuals, before = y - fits @ q, scales
        scales = np.maximum(_scales(residuals, scales, rank, 1), least)
        if np.abs(scales / before - 1).max() < _SETTLED:
            break
    is_exact = np.partition(np.abs(residuals), middle)[:, middle] <= least
    if is_exact.any():
        return fits, np.where(is_exact, 0.0, scales)
    return fits, _scales(residuals, scales, rank, 2 if steps <= 2 else 50)


def _best(
    q: FloatArray, y: FloatArray, fits: FloatArray, least: float, steps: int, count: int
) -> tuple[FloatArray, FloatArray]:
    batches = spans(len(fits), max(_VALUES_AT_ONCE // q.size, 1))
    results = [_improved(q, y, fits[batch], least, steps) for batch in batches]
    fits, scales = (np.concatenate(parts) for parts in zip(*results, strict=True))
    best = np.argsort(scales, kind="stable")[:count]
    return fits[best], scales[best]


def _through_random_rows(
    q: FloatArray, y: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Each row is drawn from those that the earlier ones do not span, so no draw is singular.

    Plain draws nearly always are, where a dummy is rare (Koller and Stahel, 2017).
    """
    rank = len(q)
    free, fits = np.tile(np.eye(rank), (count, 1, 1)), np.zeros((count, rank))
    priorities = rng.random((count, y.size), np.float32) + 1
    units = q / np.sqrt(np.einsum("ij,ij->j", q, q) + 1e-300)
    for generic in rng.normal(size=(rank, rank)):
        rows = (priorities * (np.abs(free @ generic @ units) > 1e-9)).argmax(axis=1)
        chosen = q[:, rows].T
        axes = (free @ (free @ chosen[..., None]))[..., 0]
        steps = axes / np.maximum(np.vecdot(axes, axes), 1e-300)[:, None]
        fits += steps * (y[rows] - np.vecdot(fits, chosen))[:, None]
        free -= steps[:, :, None] * axes[:, None, :]
    return fits


def _spanning_sample(q: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Random rows, and then a few for each direction that those lack."""
    rank = len(q)
    rows = sample_of(q.shape[1], max(count, _ROWS_PER_COLUMN * rank), rng)
    while rows.size < q.shape[1]:
        units = q[:, rows] / (np.linalg.norm(q[:, rows], axis=0) + 1e-300)
        sizes, axes = np.linalg.eigh(units @ units.T)
        lacking = axes[:, sizes < 1e-12 * sizes[-1]]
        if not lacking.size:
            break
        is_outside = np.linalg.norm(lacking.T @ q, axis=0) > 1e-6 * np.linalg.norm(q, axis=0)
        if not (outside := np.setdiff1d(np.flatnonzero(is_outside), rows)).size:
            break
        rows = np.union1d(rows, outside[sample_of(outside.size, 5 * lacking.shape[1], rng)])
    return rows


def is_dummy(values: FloatArray) -> BoolArray:
    """For each line, whether it has at most two values, as the intercept's has too."""
    is_end = (values == values.min(axis=1)[:, None]) | (values == values.max(axis=1)[:, None])
    return np.asarray(is_end.all(axis=1))


def remoteness(values: FloatArray) -> FloatArray:
    """How many times further out each row lies, on any line, than an ordinary row; at least 1."""
    distances = np.abs(values - np.median(spaced(values), axis=1, keepdims=True))
    spreads = np.median(spaced(distances), axis=1)
    varies = spreads > 0
    return np.asarray((distances[varies] / (_FAR * spreads[varies, None])).max(axis=0, initial=1.0))


def _with_median_levels(columns: Columns, has_levels: BoolArray, fit: FloatArray) -> FloatArray:
    """The fit with its dummies at their medians, as Maronna and Yohai (2000) set them.

    With many levels, nearly every random start fits some level to a wild row, and stays there.
    """
    dummies = columns.frame.r[:, has_levels]
    if dummies.shape[1] < 2:
        return fit
    basis = np.linalg.qr(dummies)[0]
    return fit + basis @ solve_program(basis.T @ columns.q, columns.residuals(fit), 0.5).effects


def s_estimate(
    columns: Columns, trust: FloatArray, has_levels: BoolArray, seed: int
) -> tuple[FloatArray, float]:
    """Its effects, and its scale, which is 0 if most rows lie exactly on it.

    `trust` is small for rows of high leverage. It weights one further start, a median fit.
    `has_levels` marks the dummy columns.
    """
    q, y, rank, rng = columns.q, columns.y, columns.rank, np.random.default_rng(seed)
    many = _spanning_sample(q, _FINALISTS_ROWS, rng)
    few = many[_spanning_sample(q[:, many], _SEARCHED_ROWS, rng)]
    median = solve_program(q[:, many] * trust[many], y[many] * trust[many], 0.5).effects
    least = max(columns.rounding(median), 1e-150)
    count = int(np.clip(_SEARCH_WORK / (few.size * rank**2), _FEWEST_STARTS, _STARTS))
    starts = _through_random_rows(q[:, few], y[few], count, rng)
    finalists = _best(q[:, few], y[few], starts, least, 2, _FINALISTS)[0]
    finalists = np.vstack([median, finalists])
    steps = _MOST_STEPS if many.size == y.size else 20
    fits, scales = _best(q[:, many], y[many], finalists, least, steps, 1)
    levelled = _with_median_levels(columns, has_levels, fits[0])
    if many.size < y.size:
        fits, scales = _best(q, y, levelled[None], least, _MOST_STEPS, 1)
    elif not np.array_equal(levelled, fits[0]):
        fits, scales = _best(q, y, np.array([fits[0], levelled]), least, _MOST_STEPS, 1)
    return fits[0], float(scales[0])
