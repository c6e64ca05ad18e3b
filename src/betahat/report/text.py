"""Blocks as plain text."""

import re
import textwrap
from collections.abc import Iterable

from rich.cells import cell_len

from betahat.report.document import Block, Card, Facts, Grid, Heading, Paragraph

WIDTH = 100
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters spelt out, so that a label cannot steer the terminal."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def _wrap(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _grid(grid: Grid) -> str:
    rows = [list(map(printable, row)) for row in (grid.headers, *grid.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def line(row: list[str]) -> str:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        cells = (
            t + gap if i in grid.text_columns else gap + t
            for i, (t, gap) in enumerate(zip(row, gaps, strict=True))
        )
        return "  ".join(cells).rstrip()

    return "\n".join(
        [line(rows[0]), "-" * (sum(widths) + 2 * len(widths) - 2), *map(line, rows[1:])]
    )


def _block(block: Block) -> str:
    match block:
        case Heading() | Paragraph(style="code"):
            return "\n".join(map(printable, block.text.split("\n")))
        case Paragraph():
            return _wrap(block.text)
        case Facts():
            width = max(len(label) for label, _ in block.items) + 2
            return "\n".join(
                _wrap(value, printable(label).ljust(width), " " * width)
                for label, value in block.items
            )
        case Grid():
            return _grid(block)
        case Card():
            sentences = " ".join(part.text for part in block.blocks if isinstance(part, Paragraph))
            return _wrap(f"{block.title}: {sentences}", block.status.upper().ljust(10), " " * 10)
    return ""


def render_text(blocks: Iterable[Block]) -> str:
    parts, previous = [], None
    for block in blocks:
        if text := _block(block):
            in_a_run = isinstance(block, Card) and isinstance(previous, Card)
            parts += ["\n" if in_a_run else "\n\n", text]
            previous = block
    return "".join(parts[1:])
