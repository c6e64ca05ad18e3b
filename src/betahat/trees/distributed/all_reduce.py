"""The network of several workers, each with some of the rows, which reduce their sums together."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.trees.engine.kernels.all_reduce import FLOAT_MAX, INTEGER_SUM, listeners
from betahat.trees.network import Network

AllReduce = Callable[[Array, np.ufunc], Array]
"""From this process's array to that of all the processes, reduced by `np.add` or `np.maximum`."""


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkerNetwork(Network):
    all_reduce: AllReduce

    is_alone = False

    def sum(self, values: Any) -> Any:
        return self.all_reduce(np.asarray(values), np.add)

    def max(self, values: Any) -> Any:
        return self.all_reduce(np.asarray(values), np.maximum)

    def places(self, numbers: IntArray) -> IntArray:
        places = np.minimum(np.searchsorted(self.row_numbers, numbers), self.row_numbers.size - 1)
        return np.where(self.row_numbers[places] == numbers, places, -1)

    def quantile(
        self, values: FloatArray, weights: IntArray | None, where: BoolArray, level: float
    ) -> float:
        """By bisection, for values from -1 to 1."""
        wanted, low, high = level * self.sum_weights(weights, where), -1.0, 1.0
        while low < high:
            is_below = values <= min((low + high) / 2, np.nextafter(high, low))
            if self.sum_weights(weights, where & is_below) >= wanted:
                high = float(self.max(values.max(initial=-1, where=where & is_below)))
            else:
                low = -float(self.max(-values.min(initial=1, where=where & ~is_below)))
        return high

    @contextmanager
    def channel(self) -> Iterator[int]:
        errors: list[Exception] = []

        def listen(words: IntArray, reduction: int) -> None:
            values = words if reduction == INTEGER_SUM else words.view(np.float64)
            try:
                values[:] = self.all_reduce(
                    values, np.maximum if reduction == FLOAT_MAX else np.add
                )
            except Exception as error:  # a kernel cannot be stopped, but on empty sums it soon ends
                values[:] = 0
                errors.append(error)

        listeners[id(listen)] = listen
        try:
            yield id(listen)
        finally:
            del listeners[id(listen)]
        if errors:
            raise errors[0]
