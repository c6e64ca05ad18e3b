"""A small random share of the rows, kept by the pass that counts them, to start an iteration from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import IntArray
from betahat.data.column import Column
from betahat.design.design import Design

_FIRST_SHARE = 1 / 128
_MOST_CELLS = 2_500_000


class Piece(NamedTuple):
    """Some rows of one part, in random order."""

    part: int
    positions: IntArray
    columns: dict[str, Column]

    def halved(self) -> "Piece":
        kept = np.arange(self.positions.size // 2)
        columns = {name: column.take(kept) for name, column in self.columns.items()}
        return Piece(self.part, self.positions[kept], columns)


@dataclass(frozen=True, eq=False)
class Pilot:
    """Whenever it grows too large, every part's share is halved."""

    pieces: tuple[Piece, ...]
    n_halvings: int = 0

    @classmethod
    def of(cls, part: Design, names: tuple[str, ...]) -> "Pilot":
        rng, count = np.random.default_rng(part.place.index), round(part.n_rows * _FIRST_SHARE)
        if not count:
            return cls(())
        rows = part.selection.rows(rng.choice(part.n_rows, count, replace=False))
        assert not isinstance(rows, slice)
        columns = {name: part.table.raw(name).take(rows) for name in names}
        return cls((Piece(part.place.index, rows, columns),))

    def _halved(self) -> "Pilot":
        pieces = (piece.halved() for piece in self.pieces if piece.positions.size > 1)
        return Pilot(tuple(pieces), self.n_halvings + 1)

    def __add__(self, later: "Pilot") -> "Pilot":
        if self.n_halvings < later.n_halvings:
            return self._halved() + later
        if later.n_halvings < self.n_halvings:
            return self + later._halved()
        both = Pilot(self.pieces + later.pieces, self.n_halvings)
        cells = sum(piece.positions.size * len(piece.columns) for piece in both.pieces)
        return both._halved() if cells > _MOST_CELLS else both
