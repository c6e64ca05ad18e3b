"""A family's deviance on some rows, as a function of the coefficients."""

import functools
import math
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray
from betahat.families.categorical import CategoricalFamily
from betahat.families.family import Family
from betahat.linear.generalized.chunks import Chunk, Chunks
from betahat.linear.generalized.newton import Point
from betahat.lstsq.moments import inverse_of

_MILD_INFLATION = 1e5  # beyond it, cross products would leave the errors under ten digits
_SMALL_TABLE = 5_000_000  # values up to which a further pass costs too little to save
_DIFFERENCE = 1e-5


class Sums(NamedTuple):
    cross: FloatArray  # of the weighted columns and, last, the working residuals
    deviance: float
    total_weight: float
    least_residuals: list[float]


def _sums(
    family: Family, turn: FloatArray | None, chunk: Chunk, eta: FloatArray, is_start: bool = False
) -> tuple[FloatArray, float, float, list[float]]:
    """The members of `Sums`. At the start, no coefficients yet explain any of `eta`."""
    gradient, hessian = family.gradient_hessian(chunk.y, eta)
    block, weights = chunk.block, chunk.weighted(hessian)
    np.divide(gradient, -hessian, out=block[-1])
    if is_start:
        block[-1] += eta - chunk.offset
    if turn is not None:
        block[:-1] = turn @ block[:-1]
    block *= np.sqrt(weights)
    least = np.where(family.is_at_limit(chunk.y), np.abs(block[-1]), np.inf).min()
    deviance = chunk.total(family.deviance(chunk.y, eta))
    size = weights @ np.square(eta) if family.link.has_units else weights.sum()
    return block @ block.T, deviance, float(size), [float(least)]


def _sums_at(
    family: Family, turn: FloatArray | None, coefficients: FloatArray, chunk: Chunk
) -> tuple[FloatArray, float, float, list[float]]:
    with np.errstate(all="ignore"):  # a wild step is refused afterwards
        return _sums(family, turn, chunk, chunk.predictor(coefficients))


def _sums_at_start(
    family: Family, turn: FloatArray | None, mean: float, chunk: Chunk
) -> tuple[FloatArray, float, float, list[float]]:
    """Each row's mean starts half way from the overall one to its own outcome."""
    halfway = (np.clip(chunk.y, *family.link.mean_range) + mean) / 2
    with np.errstate(all="ignore"):
        return _sums(family, turn, chunk, family.link(halfway), is_start=True)


@np.errstate(all="ignore")
def _jeffreys_score(family: Family, point: Point, chunk: Chunk) -> FloatArray:
    """The slope of half the log determinant of the information, as a `Point` holds its score."""
    eta = chunk.predictor(point.coefficients)
    below, hessian, above = family.gradient_hessian(
        chunk.y, eta + np.array([[-_DIFFERENCE], [0.0], [_DIFFERENCE]])
    )[1]
    q = inverse_of(point.r).T @ chunk.block[:-1]
    leverage = np.einsum("ij,ij->j", q, q) * chunk.weighted(hessian)
    return q @ (leverage * np.log(above / below)) / (4 * _DIFFERENCE)


class AnyLikelihood(Protocol):
    """A deviance that can be minimised, with one linear predictor or several."""

    chunks: Chunks

    @property
    def family(self) -> Family | CategoricalFamily: ...

    @property
    def tolerance(self) -> float: ...

    def __call__(self, coefficients: FloatArray) -> Point | None: ...


class Likelihood:
    """An objective for `minimise`. Firth's `penalty` is the weight of Jeffreys' prior.

    Where columns are nearly collinear, the next pass turns them by the last factor, `base`, so that
    their cross products keep their digits.
    """

    def __init__(
        self, chunks: Chunks, family: Family, base: FloatArray | None = None, penalty: float = 0.0
    ) -> None:
        self.chunks, self.family, self.base, self.penalty = chunks, family, base, penalty
        self.is_large = chunks.rows.n_rows * chunks.kept.size > _SMALL_TABLE
        # The errors keep about one digit more than this, and the estimates up to twice as many.
        self.tolerance = 1e-9 if not self.is_large else 1e-7 if penalty else 2e-5

    @property
    def _turn(self) -> FloatArray | None:
        return None if self.base is None else inverse_of(self.base).T

    def __call__(self, coefficients: FloatArray) -> Point | None:
        work = functools.partial(_sums_at, self.family, self._turn, coefficients)
        point = self._point(coefficients, Sums(*self.chunks.summed(work)))
        if point is None or not self.penalty:
            return point
        pull = self.chunks.summed(functools.partial(_jeffreys_score, self.family, point))
        if not np.isfinite(pull).all():
            return None
        return point._replace(
            value=point.value - 2 * self.penalty * float(np.log(np.abs(point.r.diagonal())).sum()),
            score=point.score + self.penalty * pull,
        )

    def first_guess(self, mean: float) -> FloatArray | None:
        """From one weighted regression; None if the columns' cross products do not support it."""
        was_turned = self.base is not None
        work = functools.partial(_sums_at_start, self.family, self._turn, mean)
        point = self._point(np.empty(0), Sums(*self.chunks.summed(work)))
        if point is None or (self.base is not None and not was_turned):
            return None
        return np.asarray(lapack.dtrtrs(point.r, point.score)[0])

    def _point(self, coefficients: FloatArray, sums: Sums) -> Point | None:
        cross, squares = sums.cross, sums.cross.diagonal()
        if not math.isfinite(sums.deviance + squares.sum()) or squares[:-1].min() < 1e-250:
            return None
        factor, failed = lapack.dpotrf(cross[:-1, :-1])
        if failed:
            return None
        score = lapack.dtrtrs(factor, cross[-1, :-1], trans=1)[0]
        r = factor if self.base is None else factor @ self.base
        if (squares[:-1] > _MILD_INFLATION * np.square(factor.diagonal())).any():
            self.base = r
        least = min(sums.least_residuals) ** 2
        return Point(
            coefficients, sums.deviance, r, score, float(squares[-1]), sums.total_weight, least
        )
