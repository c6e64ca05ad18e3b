"""Mergeable summaries of a long series, which give its default errors in two passes.

Rows are the columns of a block: the orthonormal regressors, and last the residuals.
"""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class LagProducts:
    """The products of each row with the next, over a run of rows."""

    products: FloatArray
    first: FloatArray
    last: FloatArray

    @classmethod
    def of(cls, rows: FloatArray, _start: int = 0) -> "LagProducts":
        return cls(rows[:, :-1] @ rows[:, 1:].T, rows[:, 0].copy(), rows[:, -1].copy())

    def __add__(self, later: "LagProducts") -> "LagProducts":
        seam = np.outer(self.last, later.first)
        return LagProducts(self.products + seam + later.products, self.first, later.last)


@dataclass(frozen=True, eq=False)
class BinSums:
    """For each bin of consecutive rows."""

    scores: FloatArray  # q'e
    totals: FloatArray  # q'1
    moments: FloatArray  # q'q
    covariances: FloatArray  # q' Omega q, under the reference

    @classmethod
    def joined(cls, runs: list["BinSums"]) -> "BinSums":
        return cls(*(np.concatenate([vars(run)[name] for run in runs]) for name in vars(runs[0])))


@dataclass(frozen=True, eq=False)
class Binning:
    """Bins of `size` rows; the last may hold fewer."""

    n_rows: int
    size: int
    autocorrelations: FloatArray  # for lags within a bin

    def sums(self, rows: FloatArray) -> BinSums:
        """Of rows that fill whole bins."""
        if spare := -rows.shape[1] % self.size:
            rows = np.pad(rows, ((0, 0), (0, spare)))
        bins = rows.reshape(len(rows), -1, self.size).swapaxes(0, 1)
        q = bins[:, :-1]
        products = bins @ bins.mT
        moments = products[:, :-1, :-1]
        covariances = moments if self.size == 1 else self._covariances(q)
        return BinSums(products[:, :-1, -1], q.sum(axis=2), moments, covariances)

    def _covariances(self, q: FloatArray) -> FloatArray:
        """By Parseval's identity, with enough padding that nothing wraps around."""
        from scipy import fft

        length = fft.next_fast_len(self.size + self.autocorrelations.size - 1, real=True)
        spectrum = 2 * fft.rfft(self.autocorrelations, length).real - 1
        spectrum[1 : (length + 1) // 2] *= 2  # these stand for their mirror images too
        waves = fft.rfft(q, length).view(np.float64)
        return (waves * np.repeat(spectrum / length, 2)) @ waves.mT

    def of(self, rows: FloatArray, start: int) -> "Bins":
        stop = start + rows.shape[1]
        begin = min(-(-start // self.size) * self.size, stop)
        end = stop if stop == self.n_rows else max(stop // self.size * self.size, begin)
        whole = [self.sums(rows[:, begin - start : end - start])] if end > begin else []
        head, tail = rows[:, : begin - start].copy(), rows[:, end - start :].copy()
        return Bins(self, start, stop, head, whole, tail)


@dataclass(frozen=True, eq=False)
class Bins:
    """A run of rows: its whole bins, and the rows at either end whose bins reach beyond it."""

    binning: Binning
    start: int
    stop: int
    head: FloatArray
    whole: list[BinSums]
    tail: FloatArray

    def __add__(self, later: "Bins") -> "Bins":
        is_all_head = self.head.shape[1] == self.stop - self.start
        if is_all_head:
            head = np.hstack([self.head, later.head])
            return Bins(self.binning, self.start, later.stop, head, later.whole, later.tail)
        seam = self.binning.of(np.hstack([self.tail, later.head]), self.stop - self.tail.shape[1])
        whole = self.whole + seam.whole + later.whole
        tail = np.hstack([seam.tail, later.tail])
        return Bins(self.binning, self.start, later.stop, self.head, whole, tail)
