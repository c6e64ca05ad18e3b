"""Mergeable summaries of a column, from which transforms learn as they would from all its values."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.formula.bases import polynomial_recurrence

SAMPLE_SIZE = 200_000


@dataclass(frozen=True, eq=False)
class Values:
    """What a transform learns from: finite values, with how many rows each stands for."""

    points: FloatArray
    counts: FloatArray | None = None

    @property
    def size(self) -> float:
        return self.points.size if self.counts is None else float(self.counts.sum())

    def mean(self) -> float:
        return float(np.average(self.points, weights=self.counts))

    def spread(self, centre: float) -> float:
        """The SD about `centre`."""
        roots = 1.0 if self.counts is None else np.sqrt(self.counts)
        return float(np.linalg.norm((self.points - centre) * roots) / np.sqrt(self.size - 1))

    def condensed(self, degree: int) -> "Values":
        """The nodes of Gauss's quadrature, which keep every moment up to twice `degree`, and one more."""
        if self._is_coarse(degree):
            points, places = np.unique(self.points, return_inverse=True)
            return Values(points, np.bincount(places, self.counts).astype(np.float64))
        # The last norm may be 0, and is not used.
        with np.errstate(invalid="ignore", divide="ignore"):
            (mean, _), *steps = polynomial_recurrence(self.points, degree + 1, self.counts)
        centres, norms = np.array(steps).T
        nodes, vectors = np.linalg.eigh(np.diag(centres) + np.diag(norms[:-1], -1))
        return Values(mean + nodes, self.size * np.square(vectors[0]))

    def _is_coarse(self, degree: int) -> bool:
        most = 2 * degree + 2
        return (
            np.unique(self.points[: 8 * most]).size <= most and np.unique(self.points).size <= most
        )


@dataclass(frozen=True, eq=False)
class Moments:
    values: Values
    degree: int

    @classmethod
    def of(cls, values: Values, degree: int) -> "Moments":
        return cls(values.condensed(degree), degree)

    def __add__(self, other: "Moments") -> "Moments":
        pairs = ((side.points, side.counts) for side in (self.values, other.values))
        return Moments.of(Values(*map(np.concatenate, zip(*pairs, strict=True))), self.degree)


@dataclass(frozen=True, eq=False)
class Order:
    """The extremes, and the values that drew the lowest random keys."""

    sample: FloatArray
    keys: FloatArray
    ends: tuple[float, float]
    count: int
    most: int

    @classmethod
    def of(cls, values: FloatArray, part: int, most: int) -> "Order":
        keys = np.random.default_rng([0, part]).random(values.size if most else 0)
        return cls(
            values[: keys.size], keys, (values.min(), values.max()), values.size, most
        )._trimmed()

    def _trimmed(self) -> "Order":
        if self.keys.size <= self.most:
            return self
        kept = np.argpartition(self.keys, self.most)[: self.most]
        return Order(self.sample[kept], self.keys[kept], self.ends, self.count, self.most)

    def __add__(self, other: "Order") -> "Order":
        ends = min(self.ends[0], other.ends[0]), max(self.ends[1], other.ends[1])
        joined = np.append(self.sample, other.sample), np.append(self.keys, other.keys)
        return Order(*joined, ends, self.count + other.count, self.most)._trimmed()

    @property
    def is_sampled(self) -> bool:
        return 0 < self.sample.size < self.count

    @property
    def values(self) -> Values:
        return Values(
            self.sample if self.sample.size == self.count else np.append(self.sample, self.ends)
        )


class TransformState(dict[str, FloatArray]):
    """Learned constants that are worked out, when first needed, from summaries by the call's text."""

    def __init__(self) -> None:
        super().__init__()
        self.summaries: dict[str, Moments | Order | None] = {}

    def values_for(self, call: str) -> Values:
        summary = self.summaries[call]
        return Values(np.empty(0)) if summary is None else summary.values
