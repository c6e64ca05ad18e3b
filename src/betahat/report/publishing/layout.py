"""A table as every format receives it. Its numbers are still numbers, and its strings plain text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from betahat.report.numbers import UNDEFINED

MOST_COLUMNS = 60  # Word allows 63
_USUAL_DECIMALS, _MOST_DECIMALS = 3, 8


@dataclass(frozen=True)
class Number:
    """Written between `opening` and `closing`, and then its stars."""

    value: float
    decimals: int = 0
    opening: str = ""
    closing: str = ""
    stars: int = 0

    @property
    def is_scientific(self) -> bool:
        return self.decimals > _MOST_DECIMALS or abs(self.value) >= 1e13

    @property
    def digits(self) -> str:
        return f"{self.value:.2e}" if self.is_scientific else f"{self.value:z,.{self.decimals}f}"

    @property
    def places(self) -> int:
        """How many characters of `digits` follow the units, the decimal point among them."""
        return len(self.digits.lstrip("-0123456789,"))

    @property
    def before(self) -> int:
        return len(self.opening + self.digits) - self.places

    @property
    def suffix(self) -> str:
        return self.closing + "*" * self.stars

    def __str__(self) -> str:
        return self.opening + self.digits + self.suffix


Cell = Number | str
Row = Sequence[Cell]


def number_cell(
    value: float, decimals: int = 0, opening: str = "", closing: str = "", stars: int = 0
) -> Cell:
    if math.isfinite(value):
        return Number(float(value), decimals, opening, closing, stars)
    return opening + (UNDEFINED if math.isnan(value) else f"{value}inity") + closing


def decimals_for(scales: Iterable[float]) -> int:
    """Three, but fewer where the least scale then has over three digits, and more for under two."""
    least = min((abs(scale) for scale in scales if 0 < abs(scale) < math.inf), default=0.1)
    leading = math.floor(math.log10(least))
    return max(min(2 - leading, _USUAL_DECIMALS), 1 - leading, 0)


class Span(NamedTuple):
    """A heading over `width` columns."""

    text: str
    width: int = 1


class Room(NamedTuple):
    """The most that any number of a column has up to its units, and to the right of them."""

    before: int
    places: int
    closing: str
    stars: int

    @property
    def after(self) -> int:
        return self.places + len(self.closing) + self.stars


@dataclass(frozen=True)
class Layout:
    """The first column holds the rows' names. Rules divide the sections."""

    title: str
    headers: Sequence[Sequence[Span]]
    sections: Sequence[Sequence[Row]]
    notes: tuple[str, ...]

    @property
    def rows(self) -> list[Row]:
        return [row for section in self.sections for row in section]

    @property
    def n_columns(self) -> int:
        return sum(span.width for span in self.headers[0])

    def rooms(self) -> list[Room]:
        """For each column, so that its decimal points can line up."""
        columns = (
            [cell for cell in column if isinstance(cell, Number)]
            for column in zip(*self.rows, strict=True)
        )
        return [
            Room(
                max((number.before for number in numbers), default=0),
                max((number.places for number in numbers), default=0),
                max((number.closing for number in numbers), key=len, default=""),
                max((number.stars for number in numbers), default=0),
            )
            for numbers in columns
        ]

    def flat_headers(self) -> list[str]:
        """One heading for each column, for a format that has one row of them."""
        rows = ([span.text for span in row for _ in range(span.width)] for row in self.headers)
        return [" ".join(filter(None, column)) for column in zip(*rows, strict=True)]


def placed(spans: Sequence[Span]) -> list[tuple[int, Span]]:
    """Each heading with the position of its first column."""
    return [(sum(span.width for span in spans[:index]), span) for index, span in enumerate(spans)]
