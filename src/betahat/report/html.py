"""Blocks as HTML. This is the one place where text is escaped for it."""

import base64
from collections.abc import Iterable, Sequence
from html import escape

from betahat.report.document import (
    Block,
    Card,
    Facts,
    Folded,
    Gallery,
    Grid,
    Heading,
    Opening,
    Paragraph,
    Picture,
    Tiles,
)
from betahat.report.glossary import GLOSSARY, HEADINGS

_VERDICT_STATUSES = {"holds": "ok", "fragile": "minor"}
_STATUS_WORDS = {"ok": "passed", "untested": "not tested"}


def _label(text: str) -> str:
    """A label in words, with its explanation at hand if the glossary has one."""
    words, meaning = escape(HEADINGS.get(text, text)), GLOSSARY.get(text)
    return f'<abbr tabindex="0" title="{escape(meaning)}">{words}</abbr>' if meaning else words


def _cell(text: str, header: str) -> str:
    if header == "verdict" and text in _VERDICT_STATUSES:
        return f'<span class="badge {_VERDICT_STATUSES[text]}">{text}</span>'
    return _label(text) if header == "test" else escape(text)


def _grid(grid: Grid) -> str:
    count = len(grid.headers)
    kinds = [' class="text"' if index in grid.text_columns else "" for index in range(count)]

    def row(cells: Sequence[str]) -> str:
        first, *others = map(_cell, cells, grid.headers)
        rest = "".join(
            f"<td{kind}>{text}</td>" for kind, text in zip(kinds[1:], others, strict=True)
        )
        return f'<tr><th scope="row"{kinds[0]}>{first}</th>{rest}</tr>'

    head = "".join(
        f'<th scope="col"{kind}>{_label(header)}</th>'
        for kind, header in zip(kinds, grid.headers, strict=True)
    )
    body = "\n".join(map(row, grid.rows))
    name = escape(grid.caption or f"A table by {HEADINGS.get(grid.headers[0], grid.headers[0])}")
    # The classes stop notebooks from reading dollar signs as mathematics. A table that scrolls
    # sideways needs the focus, for those who have no mouse.
    return (
        '<div class="grid tex2jax_ignore mathjax_ignore" tabindex="0">'
        f'<table aria-label="{name}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
    )


def _picture(picture: Picture) -> str:
    from betahat.report.plots.svg import as_svg

    # As an image, each drawing's ids stay its own and nothing in it can run.
    source = base64.b64encode(as_svg(picture.draw)).decode()
    return f'<img alt="{escape(picture.description)}" src="data:image/svg+xml;base64,{source}">'


def _figure(picture: Picture) -> str:
    caption = f"<figcaption>{escape(picture.caption)}</figcaption>" if picture.caption else ""
    return f"<figure>{_picture(picture)}{caption}</figure>"


def _opening(opening: Opening) -> str:
    parts = "\n".join(
        f'<h2 class="part">{escape(heading)}</h2>\n'
        + render_html(Paragraph(text, "lead") for text in paragraphs)
        for heading, paragraphs in opening.parts
    )
    return (
        f'<header class="{opening.status}"><h1>{escape(opening.title)}</h1>'
        f'<p class="formula">{escape(opening.subtitle)}</p>'
        f'<p class="sign"><strong>{escape(opening.sign)}</strong></p><div class="opening">'
        f"<div>{parts}</div>{_figure(opening.picture) if opening.picture else ''}</div></header>"
    )


def _tile(title: str, status: str) -> str:
    return f'<li class="{status}">{escape(title)} <span>{_STATUS_WORDS[status]}</span></li>'


def _block(block: Block) -> str:
    match block:
        case Heading():
            return f"<h{block.level}>{escape(block.text)}</h{block.level}>"
        case Paragraph(style="code"):
            return f"<pre>{escape(block.text)}</pre>"
        case Paragraph():
            return f'<p class="{block.style}">{escape(block.text, quote=False)}</p>'
        case Facts():
            items = "".join(
                f"<dt>{_label(label)}</dt><dd>{escape(value)}</dd>" for label, value in block.items
            )
            return f"<dl>{items}</dl>"
        case Grid():
            return _grid(block)
        case Picture():
            return _figure(block)
        case Opening():
            return _opening(block)
        case Tiles():
            return f'<ul class="tiles">{"".join(_tile(*item) for item in block.items)}</ul>'
        case Card():
            title = (
                f'<h3><span class="badge">{escape(block.status)}</span> {escape(block.title)}</h3>'
            )
            picture = _picture(block.picture) if block.picture else ""
            below = f'<div class="below">{render_html(block.below)}</div>' if block.below else ""
            body = f"<div>{title}{render_html(block.blocks)}</div>{picture}{below}"
            return f'<section class="card {escape(block.status)}">{body}</section>'
        case Gallery():
            return f'<div class="gallery">{"".join(map(_picture, block.pictures))}</div>'
        case Folded():
            return f"<details><summary>{escape(block.title)}</summary>{render_html(block.blocks)}</details>"


def render_html(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block, blocks))
