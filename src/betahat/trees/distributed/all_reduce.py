"""The processes that share out the rows of one fit. Usually there is only this one.

All run the same code and reach the same decisions, since those rest on sums over all of them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.threads import spans
from betahat.trees.engine.kernels import cluster

Exchange = Callable[[Array, np.ufunc], Array]
"""From this process's array to that of all the processes, reduced by `np.add` or `np.maximum`."""
_BLOCK = 65_536


class Journal(NamedTuple):
    """Finished steps, kept where they outlive the workers, so that a new attempt can skip them."""

    earlier: Iterator[Any] = iter(())
    keep: Callable[[Any], object] = lambda _: None


@dataclass(frozen=True, eq=False)
class Peers:
    n_rows: int  # of them all
    numbers: IntArray | None = None  # this process's rows among those, rising; None if it is alone
    exchange: Exchange | None = None
    journal: Journal = field(default_factory=Journal)

    def sum(self, values: Any) -> Any:
        return values if self.exchange is None else self.exchange(np.asarray(values), np.add)

    def max(self, values: Any) -> Any:
        return values if self.exchange is None else self.exchange(np.asarray(values), np.maximum)

    def places(self, chosen: IntArray) -> IntArray:
        """Where this process has each of the rows with these numbers; -1 for another's."""
        if self.numbers is None:
            return chosen
        places = np.minimum(np.searchsorted(self.numbers, chosen), self.numbers.size - 1)
        return np.where(self.numbers[places] == chosen, places, -1)

    def spaced(self, most: int) -> IntArray:
        """The numbers of evenly spaced rows."""
        return np.arange(0, self.n_rows, self.n_rows // most + 1)

    def gathered(self, values: FloatArray, chosen: IntArray) -> FloatArray:
        """The values of the rows with these numbers, whoever has them."""
        places = self.places(chosen)
        return self.sum(np.where(places >= 0, values[places], 0.0))

    def mass(self, masses: IntArray | None, where: BoolArray) -> int:
        return int(self.sum(np.count_nonzero(where) if masses is None else masses @ where))

    def mean(self, values: FloatArray, masses: IntArray | None, where: BoolArray) -> float:
        """Of values from -1 to 1. The sum is in fixed point, so its order changes no digit."""
        mass, total = self.mass(masses, where), 0
        scale = 2.0 ** (62 - mass.bit_length())
        for span in spans(values.size, _BLOCK):
            terms = values[span] * where[span] * (scale if masses is None else scale * masses[span])
            total += np.rint(terms).astype(np.int64).sum()
        return int(self.sum(total)) / scale / mass

    def quantile(
        self, values: FloatArray, masses: IntArray | None, where: BoolArray, level: float
    ) -> float:
        """The least of the values, from -1 to 1, with that share of the mass at or below it."""
        if self.exchange is None:
            weights = None if masses is None else masses[where]
            return float(np.quantile(values[where], level, weights=weights, method="inverted_cdf"))
        wanted, low, high = level * self.mass(masses, where), -1.0, 1.0
        while low < high:
            is_below = values <= min((low + high) / 2, np.nextafter(high, low))
            if self.mass(masses, where & is_below) >= wanted:
                high = float(self.max(values.max(initial=-1, where=where & is_below)))
            else:
                low = -float(self.max(-values.min(initial=1, where=where & ~is_below)))
        return high

    @contextmanager
    def channel(self) -> Iterator[int]:
        """The number by which a kernel reaches the others; 0 if there are none."""
        if (exchange := self.exchange) is None:
            yield 0
            return
        errors: list[Exception] = []

        def listen(words: IntArray, how: int) -> None:
            values = words if how == cluster.INTEGER_SUM else words.view(np.float64)
            try:
                values[:] = exchange(values, np.maximum if how == cluster.FLOAT_MAX else np.add)
            except Exception as error:  # a kernel cannot be stopped, but on empty sums it soon ends
                values[:] = 0
                errors.append(error)

        cluster.listeners[id(listen)] = listen
        try:
            yield id(listen)
        finally:
            del cluster.listeners[id(listen)]
        if errors:
            raise errors[0]
