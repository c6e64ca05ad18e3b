"""The report as one self-contained HTML file."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from betahat.analysis.analyze import Analysis
from betahat.core.files import FilePath, atomic_write
from betahat.report.document import Block
from betahat.report.html import render_html
from betahat.report.sections import page_blocks, title_of

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="description" content="{verdict}">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>
{body}
</main>
</body>
</html>
"""


def write_page(title: str, verdict: Sequence[str], blocks: Sequence[Block], path: FilePath) -> None:
    page = _PAGE.format(
        title=escape(title),
        verdict=escape(" ".join(verdict), quote=False).replace('"', "&quot;"),
        style=Path(__file__).with_suffix(".css").read_text(encoding="utf-8"),
        body=render_html(blocks),
    )
    with atomic_write(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def save_page(analysis: Analysis, path: FilePath) -> None:
    write_page(title_of(analysis), analysis.verdict, page_blocks(analysis), path)
