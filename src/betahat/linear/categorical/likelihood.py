"""The deviance of a model of classes on some rows, as a function of its coefficients."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.threads import spans
from betahat.data.sources.base import add
from betahat.design.rows import Rows
from betahat.families.categorical import CategoricalFamily
from betahat.linear.categorical.layout import Layout
from betahat.linear.generalized.chunks import Chunk, Chunks
from betahat.linear.generalized.newton import Point
from betahat.lstsq.moments import inverse_of
from betahat.lstsq.solve import Solution

T = TypeVar("T")
_VALUES_AT_ONCE = 2_000_000
_SMALL_TABLE = 20_000  # rows up to which a further pass costs too little to save


class Batch(NamedTuple):
    """Few enough rows to hold a matrix for each. `block` has the orthonormal columns."""

    block: FloatArray
    y: IntArray
    offset: FloatArray
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class Specification:
    """A family on a design's columns, whose least-squares `factor` says which of them to keep.

    Sums are taken over orthonormal columns, whose products keep their digits whatever the user's
    are. *Inner* coefficients are those of these columns.
    """

    family: CategoricalFamily
    layout: Layout
    factor: Solution

    @functools.cached_property
    def _r(self) -> FloatArray:
        """Scaled so that the constant column stays 1."""
        return np.asarray(self.factor.r / self.factor.r[0, 0])

    @functools.cached_property
    def _turn(self) -> FloatArray:
        return inverse_of(self._r).T

    @functools.cached_property
    def to_inner(self) -> FloatArray:
        """From the user's coefficients; upper triangular."""
        unshifted = self._r.copy()
        unshifted[0] += self.factor.shift[self.factor.kept]
        return self.layout.lifted(unshifted)

    def chunks(self, rows: Rows) -> Chunks:
        return Chunks(rows, self.factor.shift, self.factor.kept)

    def orthonormal(self, kept_columns: FloatArray) -> FloatArray:
        """From a block of the kept columns, less their shift."""
        return self._turn @ kept_columns

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        count = chunk.y.size
        offset = np.broadcast_to(chunk.offset, count)
        weights = np.ones(count) if chunk.weights is None else chunk.weights
        for span in spans(count, _VALUES_AT_ONCE // (self.layout.depth * self.layout.size) + 1):
            block = self.orthonormal(chunk.block[:-1, span])
            yield Batch(block, chunk.y[span].astype(np.int64), offset[span], weights[span])

    def predictors(self, inner: FloatArray, batch: Batch) -> FloatArray:
        return self.layout.predictors(inner, batch.block, batch.offset)

    def summed(self, chunks: Chunks, work: Callable[["Specification", Batch], T]) -> T:
        return chunks.summed(functools.partial(_over_batches, self, work))


def _over_batches(
    spec: Specification, work: Callable[[Specification, Batch], T], chunk: Chunk
) -> T:
    with np.errstate(all="ignore"):  # a wild step is refused afterwards
        return functools.reduce(add, (work(spec, batch) for batch in spec.batches(chunk)))


def _sums(
    inner: FloatArray, is_expected: bool, spec: Specification, batch: Batch
) -> tuple[float, FloatArray, FloatArray, float]:
    """The deviance, the score, the information and the total weight."""
    eta, weights = spec.predictors(inner, batch), batch.weights
    log_likelihood, score, information = spec.family.derivatives(batch.y, eta)
    if is_expected:
        information = spec.family.expected_information(eta)
    return (
        -2 * float(weights @ log_likelihood),
        spec.layout.gradient(score * weights, batch.block),
        spec.layout.information(information * weights, batch.block),
        float(weights.sum()),
    )


def _jeffreys_score(
    inner: FloatArray, covariance: FloatArray, spec: Specification, batch: Batch
) -> FloatArray:
    """The slope of half the log determinant of the expected information."""
    layout, eta = spec.layout, spec.predictors(inner, batch)
    covariances = layout.row_covariances(covariance, batch.block)
    slopes = spec.family.information_slopes(eta, covariances) / 2
    return layout.gradient(slopes * batch.weights, batch.block)


class CategoricalLikelihood:
    """An objective for `minimise`. Firth's `penalty` is the weight of Jeffreys' prior.

    Its curvature is the observed information, or under a penalty the expected one.
    """

    def __init__(
        self, spec: Specification, rows: Rows, penalty: float = 0.0, is_expected: bool = False
    ) -> None:
        self.spec, self.family, self.chunks = spec, spec.family, spec.chunks(rows)
        self.penalty, self.is_expected = penalty, is_expected or bool(penalty)

    @property
    def tolerance(self) -> float:
        if self.chunks.rows.n_rows > _SMALL_TABLE:
            return 1e-6
        return 1e-7 if self.penalty else 1e-9  # an ordinal penalty's slope is from differences

    def __call__(self, coefficients: FloatArray) -> Point | None:
        spec, inner = self.spec, self.spec.to_inner @ coefficients
        work = functools.partial(_sums, inner, self.is_expected)
        value, score, information, weight = spec.summed(self.chunks, work)
        if not (math.isfinite(value) and np.isfinite(information).all()):
            return None
        r, failed = lapack.dpotrf(information)
        if failed:
            return None
        r_inverse = inverse_of(r)
        if self.penalty:
            covariance = r_inverse @ r_inverse.T
            pull = spec.summed(self.chunks, functools.partial(_jeffreys_score, inner, covariance))
            value -= 2 * self.penalty * float(np.log(r.diagonal()).sum())
            score = score + self.penalty * pull
        return Point(coefficients, value, r @ spec.to_inner, score @ r_inverse, weight, weight)
