"""Where a number's bins end. That depends on ranks alone, so units and offsets cannot matter."""

import functools
import inspect
from dataclasses import dataclass
from typing import Literal

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.trees.engine.kernels.coding import code_bytes, code_in_order
from betahat.trees.engine.kernels.finishing import midpoint

Resolution = Literal["bytes", "fine", "exact"]
BYTE_BINS, FINE_BINS = 255, 65_535


@functools.cache
def _bin_quantiles(count: int) -> FloatArray:
    """Where `count` bins end. They narrow toward the tails, in which values lie far apart."""
    angles = np.linspace(0, 1, 4 * count)
    quantiles = (1 - np.cos(np.pi * angles)) / 2
    return np.interp(np.arange(1, count) / count, 0.7 * quantiles + 0.3 * angles, quantiles)


def _bin_ends(counts: IntArray, most: int) -> IntArray:
    """Which distinct values end a bin."""
    if counts.size <= most:
        return np.arange(counts.size)
    if counts.max() == 1:  # the same ends, without a search
        ends = np.ceil(_bin_quantiles(most) * counts.size).astype(np.int64) - 1
        return _distinct(np.append(ends, counts.size - 1))
    shares = counts
    for _ in range(3):  # a common value fills one bin, and must not use up the others
        shares = np.minimum(shares, -(-shares.sum() // most))
    running = np.cumsum(shares)
    ends = np.append(
        np.searchsorted(running, np.ceil(_bin_quantiles(most) * running[-1]).astype(np.int64)),
        counts.size - 1,
    )
    return _distinct(ends)


def _distinct(ends: IntArray) -> IntArray:
    return ends[np.diff(ends, prepend=-1) > 0]


def _runs(ordered: FloatArray) -> tuple[FloatArray, IntArray]:
    """The distinct values of a sorted array, leaving out NaN, and how often each occurs."""
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    is_edge = np.ones(ordered.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_edge[1:-1])
    (edges,) = is_edge.nonzero()
    return ordered[edges[:-1]], edges[1:] - edges[:-1]


def byte_table(cuts: FloatArray) -> FloatArray:
    return np.concatenate([[-np.inf], cuts, np.full(BYTE_BINS - 1 - cuts.size, np.inf)])


def plain(values: FloatArray) -> FloatArray:
    """Contiguous and typed as kernels expect, which would otherwise compile a second time."""
    values = np.ascontiguousarray(values)
    if values.flags.writeable:
        values = values.view()
        values.flags.writeable = False
    return values


@dataclass(frozen=True, eq=False)
class BinEdges:
    """Each code's least and greatest value: first for missing values, and last for none."""

    lows: FloatArray
    highs: FloatArray

    @classmethod
    def of(cls, values: FloatArray, resolution: Resolution) -> "BinEdges":
        distinct, counts = _runs(np.sort(values))
        ends = _bin_ends(
            counts, {"bytes": BYTE_BINS, "fine": FINE_BINS}.get(resolution, values.size)
        )
        firsts = np.concatenate([[0], ends + 1])[:-1]
        return cls(
            *(np.concatenate([[0], distinct[bounds], [np.inf]]) for bounds in (firsts, ends))
        )

    @classmethod
    def of_levels(cls, count: int) -> "BinEdges":
        codes = np.arange(count + 2.0)
        return cls(codes, codes)

    @property
    def n_bins(self) -> int:
        return self.lows.size - 2

    def code(self, values: FloatArray, out: Array) -> None:
        if out.dtype == np.uint8:
            cuts = inspect.unwrap(midpoint)(self.highs[1:-2], self.lows[2:-1])  # as plain NumPy
            code_bytes(plain(values), byte_table(cuts), out)
        else:
            order = np.argsort(values)
            code_in_order(values[order], order, plain(self.lows), plain(self.highs), out)
