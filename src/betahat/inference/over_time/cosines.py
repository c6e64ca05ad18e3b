"""The default errors over time: equal-weighted cosines, corrected for each contrast.

A long series is cut into a few hundred bins, on each of which the cosines are constant. The
reference covariance is exact within a bin, and its average between two bins.
"""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.inference.over_time.bins import Binning, BinSums, LagProducts
from betahat.inference.over_time.long_run import cosine_count
from betahat.inference.over_time.persistence import Persistence
from betahat.inference.variability import (
    MOST_TENSOR_RANK,
    joint_from_products,
    joint_from_squares,
)
from betahat.inference.variance_estimator import VarianceEstimator
from betahat.lstsq.solve import Solution

_MOST_BINS, _FEWEST_BINS = 512, 16
_MOST_BIN_VALUES = 8_000_000
_ENOUGH_COSINES = 64  # more would narrow an interval by under 2%, and allow for less persistence
_FEWEST_COSINES = 7
REFERENCE_SHARE = 0.03
Pass = Callable[[Callable[[FloatArray, int], Any]], Any]
"""Runs work on each run of rows, given its first row's number, and adds up the results in order."""


@dataclass(frozen=True, eq=False)
class CosineVariability:
    """The covariance of the residuals' cosine sums, kept as its factors."""

    cosines: FloatArray  # a row for each bin
    totals: FloatArray
    within: FloatArray  # each bin's q' Omega q
    between: FloatArray  # Omega's average for each pair of different bins
    fitted: FloatArray  # how each cosine's sum follows the fitted effects
    shared: FloatArray  # its covariance with them, less half of what `fitted` accounts for

    def _padded(self, contrasts: FloatArray) -> FloatArray:
        return np.pad(contrasts, ((0, 0), (0, self.totals.shape[1] - contrasts.shape[1])))

    def expected(self) -> FloatArray:
        overlaps = self.cosines @ self.cosines.T
        lost = (self.fitted @ self.shared.mT).sum(axis=0)
        return (
            np.tensordot(overlaps.diagonal(), self.within, 1)
            + self.totals.T @ (self.between * overlaps) @ self.totals
            - (lost + lost.T)
        )

    def _factors(self, contrasts: FloatArray) -> tuple[FloatArray, ...]:
        """Each with an axis for the contrasts, and then one for the cosines."""
        waves = (contrasts @ self.totals.T)[:, None] * self.cosines.T
        spread = (waves.reshape(-1, len(self.between)) @ self.between).reshape(waves.shape)
        fitted, shared = (
            (contrasts @ factor).swapaxes(0, 1) for factor in (self.fitted, self.shared)
        )
        return np.concatenate([waves, -fitted, -shared], 2), np.concatenate(
            [spread, shared, fitted], 2
        )

    def squares(self, contrasts: FloatArray) -> FloatArray:
        squares = np.empty(len(contrasts))
        for span in spans(len(contrasts), 16):
            some = self._padded(contrasts[span])
            left, right = self._factors(some)
            within = np.einsum("bqk,qk->qb", some @ self.within, some)
            form = left @ right.mT + (within[:, None] * self.cosines.T) @ self.cosines
            squares[span] = np.square(form).sum(axis=(1, 2))
        return squares

    def products(self, contrasts: FloatArray) -> FloatArray:
        contrasts, count = self._padded(contrasts), len(contrasts)
        left, right = self._factors(contrasts)
        within = (contrasts @ self.within @ contrasts.T).transpose(1, 2, 0)
        forms = left[:, None] @ right.mT + (within[:, :, None] * self.cosines.T) @ self.cosines
        forms = forms.reshape(count**2, self.cosines.shape[1] ** 2)
        return (forms @ forms.T).reshape((count,) * 4)

    def joint(self, contrasts: FloatArray) -> float:
        if len(contrasts) <= MOST_TENSOR_RANK:
            return joint_from_products(self.products(contrasts))
        return joint_from_squares(self.squares(contrasts))


def bin_averages(autocorrelations: FloatArray, size: int, count: int) -> FloatArray:
    """The mean correlation between the rows of two bins, by their distance; zero for one bin."""
    reached = -(-autocorrelations.size // size)
    by_bin = np.zeros((reached, size))
    by_bin.flat[: autocorrelations.size] = autocorrelations
    further = np.arange(size) / size  # the share of the pairs at a lag that lie one bin further
    averages = np.zeros(max(count, reached + 1))
    averages[:reached] += by_bin @ (1 - further)
    averages[1 : reached + 1] += by_bin @ further
    averages[0] = 0.0
    return averages[:count] / size


def binned_cosines(n_rows: int, width: int, rank: int) -> tuple[int, FloatArray]:
    """The rows in a bin, and each cosine's value on each bin."""
    size = -(-n_rows // int(np.clip(_MOST_BIN_VALUES // width**2, _FEWEST_BINS, _MOST_BINS)))
    n_bins = -(-n_rows // size)
    count = max(cosine_count(n_rows), min(_FEWEST_COSINES, n_rows // 3))
    count = min(count, max(_ENOUGH_COSINES, 2 * rank), n_bins // 2)
    angles = np.outer(np.arange(n_bins) + 0.5, np.arange(1, count + 1)) * (np.pi / n_bins)
    return size, np.cos(angles) * np.sqrt(2 / count)


def _estimator(
    each: Pass, n_rows: int, rss: float, directions: FloatArray, overlap: int
) -> VarianceEstimator:
    from scipy.linalg import toeplitz

    lagged, rank = each(LagProducts.of).products, len(directions)
    width = len(lagged) - 1
    smoothness = np.linalg.eigvalsh(lagged[:-1, :-1] + lagged[:-1, :-1].T) / 2
    observed = lagged[-1, -1] / rss if rss > 0 else 0.0
    persistence = Persistence.of_residuals(observed, smoothness, n_rows, overlap)
    autocorrelations = persistence.autocorrelations(n_rows)

    size, cosines = binned_cosines(n_rows, width, rank)
    sums = BinSums.joined(each(Binning(n_rows, size, autocorrelations[:size]).of).whole)
    n_bins, count = cosines.shape

    between = toeplitz(bin_averages(autocorrelations, size, n_bins))
    with_effects = sums.covariances + sums.totals[:, :, None] * (between @ sums.totals)[:, None]
    actual = with_effects.sum(axis=0)
    fitted = np.tensordot(cosines.T, sums.moments, 1)
    shared = np.tensordot(cosines.T, with_effects, 1) - fitted @ actual / 2
    exact = CosineVariability(cosines, sums.totals, sums.covariances, between, fitted, shared)
    waves = cosines.T @ sums.scores[:, :rank]
    # The residuals of a short event hardly show its variance, so the reference has a small say.
    error_variance = rss / max(n_rows - actual.trace(), 1.0)
    actual = actual[:rank, :rank]
    meat = waves.T @ waves + REFERENCE_SHARE * error_variance * actual
    expected = exact.expected()[:rank, :rank] + REFERENCE_SHARE * actual
    return VarianceEstimator(meat, expected, actual, directions, float(count), exact=exact)


def _on_part(
    transform: FloatArray,
    shift: FloatArray,
    dummies: FloatArray | None,
    work: Callable[[FloatArray, int], Any],
    part: Design,
) -> Any:
    def on_block(block: FloatArray, span: slice) -> Any:
        rows = transform @ block
        if dummies is not None:
            rows = np.vstack([rows[:-1], dummies[:, span], rows[-1:]])
        return work(rows, part.place.first_used + span.start)

    return functools.reduce(operator.add, part.map_blocks(on_block, shift))


def cosine_estimator(design: Rows, solution: Solution) -> VarianceEstimator:
    """For one series."""
    dummies = design.crossing_dummies(None)
    on_part = functools.partial(_on_part, solution.orthonormal_map, solution.shift, dummies)
    estimator = _estimator(
        lambda work: design.summed(functools.partial(on_part, work)),
        design.n_rows,
        solution.rss,
        solution.directions,
        design.timing.overlap,
    )
    if dummies is not None or estimator.actual is None:
        return estimator
    return replace(estimator, actual=estimator.actual / (1 - design.crossing_share(None)))


def mean_variance(series: FloatArray, overlap: int = 0) -> tuple[float, float]:
    """The variance of a series' mean, and its degrees of freedom. It needs four values or more."""
    count, centred, one = series.size, series - series.mean(), np.ones((1, 1))
    rows = np.array([np.full(count, count**-0.5), centred])
    estimator = _estimator(lambda work: work(rows, 0), count, centred @ centred, one, overlap)
    return float(estimator.variance(one)[0] / count), float(estimator.df(one)[0])
