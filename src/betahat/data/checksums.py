"""One pass over the columns that finds missing values and lets later passes notice edits."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.threads import jobs_for, map_ordered, quiet_blas, spans
from betahat.data.column import Column

_CHUNK = 2**15
_STAND_IN = 0.577215664901532  # for missing values; unlike 0, no one fills gaps with it


@functools.cache
def _probe() -> FloatArray:
    # Model files hold checksums, and NumPy guarantees this generator's stream for good.
    uniform = np.random.RandomState(0).uniform(-0.5, 0.5, _CHUNK)
    return np.asarray(uniform + np.copysign(0.5, uniform))


def _weighted_sums(vectors: Sequence[Array], n_jobs: int | None) -> list[float]:
    def of_chunk(span: slice) -> list[float]:
        probe = _probe()[: span.stop - span.start]
        weight = 1 + math.log1p(span.start / _CHUNK) / 8
        with np.errstate(all="ignore"):
            return [weight * float(probe.dot(vector[span])) for vector in vectors]

    size = len(vectors[0])
    threads = jobs_for(size * len(vectors), n_jobs)
    chunks = map_ordered(of_chunk, spans(size, _CHUNK) or [slice(0, 0)], threads)
    with quiet_blas(size):
        return [sum(parts) for parts in zip(*chunks, strict=True)]


def _summable(column: Column) -> Array:
    return column.numbers() if column.kind == "date" else column.values


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, _STAND_IN)


def scan(columns: Sequence[Column], n_jobs: int | None) -> tuple[list[float], list[bool]]:
    """Each column's checksum, and whether all of its values are present and finite."""
    vectors = [_summable(column) for column in columns]
    sums = _weighted_sums(vectors, n_jobs) if vectors else []
    complete = [math.isfinite(total) for total in sums]
    for position, column in enumerate(columns):
        if not complete[position]:
            sums[position] = _weighted_sums([_finite(vectors[position])], 1)[0]
        elif column.is_labelled:
            complete[position] = column.values.min(initial=0) >= 0
    return sums, complete


def same_checksum(column: Column, now: float, then: float) -> bool:
    """Equal but for rounding, which differs between machines and between CSV parsers."""
    if now == then:
        return True
    size = float(np.linalg.norm(_finite(_summable(column)).astype(np.float64)))
    return abs(now - then) <= 2e-14 * size
