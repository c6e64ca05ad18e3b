"""Blocks as HTML. This is the one place where text is escaped for it."""

import base64
from collections.abc import Iterable
from html import escape

from betahat.report.document import (
    Block,
    Card,
    Facts,
    Folded,
    Gallery,
    Grid,
    Heading,
    Paragraph,
    Picture,
)
from betahat.report.glossary import GLOSSARY


def _label(text: str) -> str:
    """A label, with its explanation at hand if the glossary has one."""
    meaning = GLOSSARY.get(text)
    if not meaning:
        return escape(text)
    return f'<abbr tabindex="0" title="{escape(meaning)}">{escape(text)}</abbr>'


def _cell(text: str, header: str) -> str:
    if header == "verdict" and text == "fragile":
        return '<span class="badge minor">fragile</span>'
    return _label(text) if header == "test" else escape(text)


def _grid(grid: Grid) -> str:
    def row(tag: str, cells: Iterable[str]) -> str:
        kinds = (
            ' class="text"' if index in grid.text_columns else ""
            for index in range(len(grid.headers))
        )
        return (
            "<tr>"
            + "".join(
                f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in zip(kinds, cells, strict=True)
            )
            + "</tr>"
        )

    body = "\n".join(row("td", map(_cell, cells, grid.headers)) for cells in grid.rows)
    head = row("th", map(_label, grid.headers))
    # The classes stop notebooks from reading dollar signs as mathematics.
    return (
        '<div class="grid tex2jax_ignore'
        f' mathjax_ignore"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'
    )


def _picture(picture: Picture) -> str:
    from betahat.report.plots.svg import as_svg

    # As an image, each drawing's ids stay its own and nothing in it can run.
    source = base64.b64encode(as_svg(picture.draw)).decode()
    return f'<img alt="{escape(picture.description)}" src="data:image/svg+xml;base64,{source}">'


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"<h{block.level}>{escape(block.text)}</h{block.level}>"
        case Paragraph(style="code"):
            return f"<pre>{escape(block.text)}</pre>"
        case Paragraph():
            return f'<p class="{block.style}">{escape(block.text)}</p>'
        case Facts():
            items = "".join(
                f"<dt>{_label(label)}</dt><dd>{escape(value)}</dd>" for label, value in block.items
            )
            return f"<dl>{items}</dl>"
        case Grid():
            return _grid(block)
        case Picture():
            return f"<figure>{_picture(block)}</figure>"
        case Card():
            title = (
                f'<h3><span class="badge">{escape(block.status)}</span> {escape(block.title)}</h3>'
            )
            picture = _picture(block.picture) if block.picture else ""
            below = f'<div class="below">{render_html(block.below)}</div>' * bool(block.below)
            body = f"<div>{title}{render_html(block.blocks)}</div>{picture}{below}"
            return f'<section class="card {escape(block.status)}">{body}</section>'
        case Gallery():
            return f'<div class="gallery">{"".join(map(_picture, block.pictures))}</div>'
        case Folded():
            return f"<details><summary>{escape(block.title)}</summary>{render_html(block.blocks)}</details>"


def render_html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block, blocks))
