"""The blocks from which every printout and page is built. All strings in them are plain text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from betahat.report.numbers import cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""  # "note", "lead" or "code"


@dataclass(frozen=True)
class Facts:
    """Labelled values."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Grid:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)  # the others hold numbers, and align right
    caption: str = ""  # for a screen reader

    @classmethod
    def of(cls, columns: Mapping[str, Any], most: int | None = None) -> "Grid":
        """Format columns of values; `most` limits the rows."""
        cells = [[cell(value, name) for value in values[:most]] for name, values in columns.items()]
        rows = [list(row) for row in zip(*cells, strict=True)]
        first = next(iter(columns.values()))
        if len(first) > len(rows):
            rows.append([f"... {len(first) - len(rows):,} more", *[""] * (len(columns) - 1)])
        is_text = [len(values) and isinstance(values[0], str) for values in columns.values()]
        return cls(list(columns), rows, [index for index, text in enumerate(is_text) if text])


@dataclass(frozen=True)
class Picture:
    """Drawn only if it is shown, so that text output never loads matplotlib."""

    draw: Callable[[], "Figure"]
    description: str  # for those who cannot see it
    caption: str = ""


@dataclass(frozen=True)
class Card:
    """A titled group with a status, such as one check."""

    title: str
    status: str
    blocks: Sequence["Block"]
    picture: Picture | None = None
    below: Sequence["Block"] = ()  # across the whole width


@dataclass(frozen=True)
class Gallery:
    """Small pictures, side by side where there is room."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Folded:
    """Detail that a page collapses and text leaves out."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Tiles:
    """Titles with a status each, as small as they can be."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Opening:
    """A page's first screen. `sign` says how far to trust it, in the colour of `status`."""

    title: str
    subtitle: str
    sign: str
    status: str
    parts: Sequence[tuple[str, Sequence[str]]]  # a heading and its paragraphs
    picture: Picture | None


Block = Heading | Paragraph | Facts | Grid | Picture | Card | Gallery | Folded | Tiles | Opening


def labels_in(blocks: Iterable[Block]) -> Iterator[str]:
    """The headers, row names and labels, any of which may name a statistic."""
    for block in blocks:
        match block:
            case Grid():
                yield from block.headers
                yield from (row[0] for row in block.rows if block.headers[0] == "test")
            case Facts():
                yield from (label for label, _ in block.items)
            case Card():
                yield from labels_in([*block.blocks, *block.below])
            case Folded():
                yield from labels_in(block.blocks)
