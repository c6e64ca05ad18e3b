"""How much to penalise each smooth, by restricted maximum likelihood.

It works on moments alone: the cross products of the columns and, last, the working outcome. With
the others held, one smooth's criterion is a sum over its eigenvalues, so each step searches all of
that smooth's range, and no local optimum or flat stretch can stall it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray, IntArray
from betahat.smooths.smooth import Shape, Smooth

_STEP = 0.25  # in the log of the penalty
_HEAVIEST, _LIGHTEST = 1e10, 1e-9  # a penalty beside the information; beyond, digits are lost
_STRAIGHT = 1e-3  # the edf beyond a line's at which the search stops
_SETTLED = 0.01  # the change in edf at which the sweeps stop
_MOST_SWEEPS = 20
# The share that bands take of the variance that lighter penalties would add. With none they miss
# weak curves, and with all they are too wide for lines; benchmarks/smooth_coverage.py measures it.
_WIDENING = 0.75
_UNSEEN = 1e-8  # the information below which the data says nothing of any bend
_HANDICAP = 4.0  # in the criterion, by which another shape must beat the usual one


@dataclass(frozen=True, eq=False)
class Roughness:
    """A smooth among the columns that are estimable."""

    places: IntArray
    shapes: tuple[Shape, ...]
    rank: int

    @classmethod
    def of(cls, smooth: Smooth, kept: IntArray) -> "Roughness":
        is_kept = np.isin(smooth.columns, kept)
        shapes = (
            shape._replace(matrix=shape.matrix[is_kept][:, is_kept]) for shape in smooth.shapes
        )
        rank = min(smooth.columns.size - 1, int(is_kept.sum()))
        return cls(np.searchsorted(kept, smooth.columns[is_kept]), tuple(shapes), rank)


@dataclass(frozen=True, eq=False)
class Penalty:
    """That of one smooth. Its inverse times `dispersion` is the prior covariance of the wiggles."""

    matrix: FloatArray
    log_determinant: float
    edf: float
    doubt: FloatArray  # what the other plausible penalties add to the coefficients' covariance
    dispersion: float = 1.0


class Smoothing(NamedTuple):
    penalties: tuple[Penalty, ...]
    criterion: float  # -2 times the restricted log-likelihood, less a constant


def cholesky(matrix: FloatArray) -> FloatArray:
    factor, failed = lapack.dpotrf(matrix)
    if failed:
        raise np.linalg.LinAlgError("the information is singular")
    return np.asarray(factor)


def partialled(moments: FloatArray, places: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Those of `places` net of the other columns, the others' factor, and its part of `places`."""
    is_other = np.ones(len(moments), bool)
    is_other[places] = False
    of_others, own = moments[is_other], moments[places][:, places]
    if not of_others.size:
        return own, np.empty((0, 0)), of_others[:, places]
    factor = cholesky(of_others[:, is_other])
    shared = lapack.dtrtrs(factor, of_others[:, places], trans=1)[0]
    return own - shared.T @ shared, factor, shared


class Spectrum(NamedTuple):
    """Axes along which both a smooth's information and its roughness are diagonal."""

    axes: FloatArray  # as columns, from the smoothest
    information: FloatArray
    roughness: FloatArray
    balance: float  # the penalty at which the two sum to 1 on each axis
    log_determinant: float  # of that sum, before the turn

    @classmethod
    def of(cls, information: FloatArray, roughness: FloatArray, size: float) -> "Spectrum":
        """`size` is a column's typical information, before any other term took its share."""
        balance = size / float(np.sort(roughness.diagonal())[len(roughness) // 2] or 1.0)
        factor = cholesky(information + balance * roughness + 1e-14 * size * np.eye(len(roughness)))
        inverse = lapack.dtrtri(factor)[0]
        shares, turn = np.linalg.eigh(inverse.T @ roughness @ inverse * balance)
        shares = shares.clip(0, 1)
        log_determinant = 2 * float(np.log(factor.diagonal()).sum())
        return cls(inverse @ turn, 1 - shares, shares / balance, balance, log_determinant)


@dataclass(frozen=True, eq=False)
class Problem:
    """`df` is the rows less the unpenalised columns. An unknown dispersion is None."""

    smooths: Sequence[Roughness]
    df: int
    dispersion: float | None

    def total(self, penalties: Sequence[Penalty], size: int, without: int = -1) -> FloatArray:
        matrix = np.zeros((size, size))
        for index, (smooth, penalty) in enumerate(zip(self.smooths, penalties, strict=True)):
            if index != without:
                matrix[smooth.places[:, None], smooth.places] = penalty.matrix
        return matrix

    def _misfit(self, squares: FloatArray) -> FloatArray:
        return self.df * np.log(squares) if self.dispersion is None else squares / self.dispersion

    def _start(self, moments: FloatArray) -> list[Penalty]:
        penalties = []
        for smooth in self.smooths:
            matrix = smooth.shapes[0].matrix
            size = moments.diagonal()[smooth.places].sum() / (matrix.trace() or 1.0)
            penalties.append(Penalty(size * matrix, 0.0, math.inf, 0 * matrix))
        return penalties

    def _best(
        self, net: FloatArray, size: float, shape: Shape, rank: int, least_squares: float
    ) -> tuple[float, Penalty]:
        spectrum = Spectrum.of(net[:-1, :-1], shape.matrix, size)
        scores = net[-1, :-1] @ spectrum.axes

        def precisions_at(logs: FloatArray) -> FloatArray:
            return spectrum.information + np.exp(logs)[:, None] * spectrum.roughness

        def profile(logs: FloatArray) -> tuple[FloatArray, ...]:
            precisions = precisions_at(logs)
            estimates = scores / precisions
            squares = np.maximum(net[-1, -1] - estimates @ scores, least_squares)
            criteria = self._misfit(squares) + np.log(precisions).sum(axis=1) - rank * logs
            return criteria, (spectrum.information / precisions).sum(axis=1), estimates

        heaviest = _HEAVIEST * spectrum.balance * np.median(shape.matrix.diagonal())
        heaviest /= shape.matrix.diagonal().max()
        logs = math.log(heaviest) - np.arange(0, math.log(_HEAVIEST / _LIGHTEST), _STEP)
        logs = logs[: max(np.count_nonzero(logs > math.log(_LIGHTEST * spectrum.balance)), 1)]
        criteria, edf, estimates = profile(logs)
        # The smooths must leave some of the rows for the residuals.
        most = edf[0] + max(self.df / (len(self.smooths) + 1), _STRAIGHT)
        n_straight = int(np.count_nonzero(edf < edf[0] + _STRAIGHT))
        allowed = slice(n_straight - 1, int(np.count_nonzero(edf <= most)))
        if spectrum.information[-rank:].max() < _UNSEEN:
            allowed = slice(0, 1)
        logs, criteria, edf, estimates = (
            each[allowed] for each in (logs, criteria, edf, estimates)
        )
        chosen = logs[place := int(criteria.argmin())]
        if 0 < place < logs.size - 1:
            before, least, after = criteria[place - 1 : place + 2]
            chosen += _STEP * (after - before) / (2 * (before + after - 2 * least))
        (criterion,), (chosen_edf,), (estimate,) = profile(np.array([chosen]))
        # Each edf is taken to be as likely as any other, before the data.
        chances = np.exp((criteria.min() - criteria) / 2) * (np.diff(edf, prepend=edf[0]) + 1e-12)
        chances /= chances.sum()
        moves = (estimates - estimate) @ spectrum.axes.T
        dispersion = self.dispersion or max(net[-1, -1] - estimate @ scores, 0.0) / self.df
        widening = chances @ (1 / precisions_at(logs)) - 1 / precisions_at(np.array([chosen]))[0]
        widened = spectrum.axes * np.sqrt(_WIDENING * dispersion * widening.clip(0))
        penalty = Penalty(
            math.exp(chosen) * shape.matrix,
            rank * chosen + shape.log_determinant,
            float(chosen_edf),
            (moves.T * chances) @ moves + widened @ widened.T,
        )
        return criterion + spectrum.log_determinant - shape.log_determinant, penalty

    def solve(self, moments: FloatArray, start: Sequence[Penalty] | None = None) -> Smoothing:
        size, least_squares = len(moments), max(1e-14 * moments[-1, -1], 1e-300)
        penalties = list(start or self._start(moments))
        curved = [index for index, smooth in enumerate(self.smooths) if smooth.rank]
        for _ in range(_MOST_SWEEPS):
            change = 0.0
            for index in curved:
                smooth = self.smooths[index]
                others = moments + self.total(penalties, size, without=index)
                net = partialled(others, np.append(smooth.places, size - 1))[0]
                typical = float(moments.diagonal()[smooth.places].mean()) or 1.0
                rivals = [
                    self._best(net, typical, shape, smooth.rank, least_squares)
                    for shape in smooth.shapes
                ]
                is_usual = rivals[0][0] < rivals[-1][0] + _HANDICAP
                best = rivals[0 if is_usual else -1][1]
                change = max(change, abs(best.edf - penalties[index].edf))
                penalties[index] = best
            if change < _SETTLED or len(curved) == 1:
                break
        net, factor, _ = partialled(moments + self.total(penalties, size), np.array([size - 1]))
        squares = np.maximum(net[0], least_squares)
        criterion = self._misfit(squares)[0] + 2 * np.log(factor.diagonal()).sum()
        criterion -= sum(penalty.log_determinant for penalty in penalties)
        dispersion = self.dispersion or float(squares[0]) / self.df
        return Smoothing(
            tuple(replace(penalty, dispersion=dispersion) for penalty in penalties), criterion
        )
