"""The exact distribution of Durbin and Watson's statistic, e'Ae / e'e, under independent normal errors.

It is below d when a quadratic form with the matrix A - d, on the residuals' space, is below zero.
"""

import math

import numpy as np
from scipy.fft import dct

from betahat.core.arrays import BoolArray, FloatArray

_FEW_DF, _MANY_COLUMNS = 60, 40
_REACH = 14  # standard deviations, past which the form has no mass that matters


def share_below(
    q: FloatArray, adjacent: BoolArray, statistic: float, mean: float, variance: float
) -> float:
    """`q` has the design's orthonormal columns as rows; `mean` and `variance` are the statistic's."""
    rank, n_rows = q.shape
    if (df := n_rows - rank) >= _FEW_DF and rank <= _MANY_COLUMNS:
        gap = df * (mean - statistic)
        spread = math.sqrt(df * (df + 2) * variance + 2 * gap**2 / df)
        return (
            float(gap < 0)
            if abs(gap) > _REACH * spread
            else _by_cosines(q, adjacent, statistic, spread)
        )
    complement = np.linalg.qr(q.T, mode="complete")[0][:, rank:]
    differences = np.diff(complement, axis=0)[adjacent]
    return _by_eigenvalues(np.linalg.eigvalsh(differences.T @ differences) - statistic)


def _by_eigenvalues(weights: FloatArray) -> float:
    """P(sum of weights times chi-squares < 0), by Imhof's integral over log u."""
    step = 0.04
    scaled = np.outer(
        np.exp(np.arange(-30, 60 if weights.size < 20 else 12, step)),
        weights / np.linalg.norm(weights),
    )
    integrand = np.sin(np.arctan(scaled).sum(axis=1) / 2) * np.exp(
        -np.log1p(np.square(scaled)).sum(axis=1) / 4
    )
    return float(0.5 - integrand.sum() * step / math.pi)


def _by_cosines(q: FloatArray, adjacent: BoolArray, statistic: float, spread: float) -> float:
    """Davies's sum over the characteristic function, with no matrix as large as the rows.

    On each unbroken run, A's eigenvectors are cosines. The determinant on the residuals' space is
    that on the whole space, times that of the inverse on the design's.
    """
    runs = np.split(q, np.flatnonzero(~adjacent) + 1, axis=1)
    turned = np.hstack([dct(run, norm="ortho") for run in runs])
    angles = np.concatenate([np.arange(run.shape[1]) / run.shape[1] for run in runs])
    step = math.pi / (_REACH * spread)
    halves = np.arange(0.5, _REACH * (0.6 + 60 / (q.shape[1] - len(q))) / spread / step)
    scaled = np.outer(2 * step * halves, 2 - 2 * np.cos(np.pi * angles) - statistic)
    damping = 1 / (1 + np.square(scaled))
    products = (turned[:, None] * turned).reshape(-1, angles.size).T
    inner = (damping @ products + 1j * ((damping * scaled) @ products)).reshape(
        halves.size, len(q), -1
    )
    logs = -np.log(damping).sum(axis=1) / 2 - 1j * np.arctan(scaled).sum(axis=1)
    for _ in q:  # each pivot has a positive real part, so its log is on the right branch
        logs += np.log(pivot := inner[:, 0, 0])
        inner = inner[:, 1:, 1:] - inner[:, 1:, :1] * inner[:, :1, 1:] / pivot[:, None, None]
    return float(0.5 - (np.exp(-logs / 2).imag / halves).sum() / math.pi)
