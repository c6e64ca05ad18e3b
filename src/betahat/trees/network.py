"""Sums over all the rows of a fit. Here one process has them all; `distributed` shares them out.

Every process runs the same code and reaches the same decisions, since those rest on such sums.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.threads import spans

_BLOCK = 65_536


class Checkpoints(NamedTuple):
    """Finished steps, kept where they outlive this process, so that a new attempt can skip them."""

    earlier: Iterator[Any] = iter(())
    keep: Callable[[Any], object] = lambda _: None


@dataclass(frozen=True, eq=False)
class Network:
    """The processes that hold the rows. Rows are known by their numbers among all of them."""

    n_rows: int
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    # This process's, rising. A lone process needs none.
    row_numbers: IntArray = field(default_factory=lambda: np.empty(0, np.int64))

    is_alone: ClassVar[bool] = True

    def sum(self, values: Any) -> Any:
        """Element by element, over the processes."""
        return values

    def max(self, values: Any) -> Any:
        return values

    def places(self, numbers: IntArray) -> IntArray:
        """Where this process has each of these rows; -1 for another's."""
        return numbers

    def channel(self) -> AbstractContextManager[int]:
        """The number by which a kernel reaches the other processes; 0 if there are none."""
        return nullcontext(0)

    def spaced(self, most: int) -> IntArray:
        """The numbers of evenly spaced rows."""
        return np.arange(0, self.n_rows, self.n_rows // most + 1)

    def gathered(self, values: FloatArray, numbers: IntArray) -> FloatArray:
        """The values of these rows, whoever has them."""
        places = self.places(numbers)
        return self.sum(np.where(places >= 0, values[places], 0.0))

    def sum_weights(self, weights: IntArray | None, where: BoolArray) -> int:
        return int(self.sum(np.count_nonzero(where) if weights is None else weights @ where))

    def largest_size(self, values: FloatArray) -> float:
        return float(self.max(max(values.max(), -values.min())))

    def mean(self, values: FloatArray, weights: IntArray | None, where: BoolArray) -> float:
        """The sum is in fixed point, so its order changes no digit."""
        sum_weights, total = self.sum_weights(weights, where), 0
        scale = 2.0 ** (62 - sum_weights.bit_length()) / max(self.largest_size(values), 1.0)
        for span in spans(values.size, _BLOCK):
            factors = scale if weights is None else scale * weights[span]
            total += np.rint(values[span] * where[span] * factors).astype(np.int64).sum()
        return int(self.sum(total)) / scale / sum_weights

    def quantile(
        self, values: FloatArray, weights: IntArray | None, where: BoolArray, level: float
    ) -> float:
        """The least of the values with that share of the weight at or below it."""
        chosen = None if weights is None else weights[where]
        return float(np.quantile(values[where], level, weights=chosen, method="inverted_cdf"))
