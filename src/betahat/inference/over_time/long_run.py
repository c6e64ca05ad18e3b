"""The covariance of a sum of scores that are correlated over time."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.inference.scores import map_orthonormal
from betahat.lstsq.solve import Solution


def cosine_count(periods: int) -> int:
    return max(1, int(0.4 * periods ** (2 / 3) + 1e-9))


def _of_waves(waves: FloatArray, periods: int) -> FloatArray:
    return waves @ waves.T * (periods / waves.shape[1])


def cosine_meat(scores: FloatArray) -> tuple[FloatArray, float]:
    """The covariance of the sums of series, and its df (Lazarus, Lewis, Stock and Watson, 2018)."""
    from scipy.fft import dct

    count = cosine_count(periods := scores.shape[1])
    waves = np.array([dct(row, norm="ortho")[1 : count + 1] for row in scores])
    return _of_waves(waves, periods), float(count)


def newey_west_meat(scores: FloatArray, lags: int) -> FloatArray:
    return bartlett_products(scores.cumsum(axis=-1), lags)


def fixed_b(lags: int, periods: int) -> tuple[float, float]:
    """The df and scale of a t that matches Newey-West's when the lags are a fixed share of the sample.

    They come from the mean and the variance of its limit (Kiefer and Vogelsang, 2005).
    """
    b = min((lags + 1) / periods, 1.0)
    mean = 1 - b + b**2 / 3
    variance = 4 / 3 * b - 7 / 3 * b**2 + 14 / 15 * b**3 + 2 / 9 * b**4
    if b > 0.5:
        variance -= (2 * b - 1) ** 5 / (15 * b**2)
    return 2 * mean**2 / variance, mean**0.5


def bartlett_products(running: FloatArray, lags: int) -> FloatArray:
    """From running sums. Bartlett's weights are those of the overlap between two moving sums."""
    count = running.shape[-1]
    sums = np.empty((*running.shape[:-1], count + lags))
    sums[..., :count], sums[..., count:] = running, running[..., -1:]
    sums[..., lags + 1 :] -= running[..., :-1]
    return sums @ sums.T / (lags + 1)


def _scores(solution: Solution, part: Design) -> FloatArray:
    return np.hstack(list(map_orthonormal(part, solution, lambda q, e, _: q * e)))


def _part_waves(solution: Solution, periods: int, part: Design) -> FloatArray:
    """One stretch's share of the whole series' cosine transform."""
    from scipy.signal import ZoomFFT

    count = cosine_count(periods)
    transform = ZoomFFT(part.n_rows, [1, count + 1], count, fs=2 * periods)
    turns = np.arange(1, count + 1) * (2 * part.place.first_used + 1) % (4 * periods)
    phases = np.exp(-0.5j * np.pi * turns / periods) * np.sqrt(2 / periods)
    return np.array([(transform(row) * phases).real for row in _scores(solution, part)])


@dataclass(frozen=True, eq=False)
class _Stretch:
    """Newey and West's meat of consecutive rows, with the scores at either end."""

    meat: FloatArray
    head: FloatArray
    tail: FloatArray
    lags: int

    @classmethod
    def of(cls, solution: Solution, lags: int, part: Design) -> "_Stretch":
        scores = _scores(solution, part)
        return cls(
            newey_west_meat(scores, lags),
            scores[:, : lags + 1].copy(),
            scores[:, -lags - 1 :].copy(),
            lags,
        )

    def __add__(self, later: "_Stretch") -> "_Stretch":
        lags, seam = self.lags, [self.tail, later.head]
        across = newey_west_meat(np.hstack(seam), lags) - sum(
            newey_west_meat(side, lags) for side in seam
        )
        head, tail = np.hstack([self.head, later.head]), np.hstack([self.tail, later.tail])
        return _Stretch(
            self.meat + later.meat + across, head[:, : lags + 1], tail[:, -lags - 1 :], lags
        )


def series_meat(design: Rows, solution: Solution, lags: int | None) -> FloatArray:
    """For one series: from cosines, or from Newey and West's weights if there are `lags`."""
    if lags is None and (whole := design.only_part) is not None:
        return cosine_meat(_scores(solution, whole))[0]
    if lags is None:
        return _of_waves(
            design.summed(functools.partial(_part_waves, solution, design.n_rows)), design.n_rows
        )
    return design.summed(functools.partial(_Stretch.of, solution, lags)).meat
