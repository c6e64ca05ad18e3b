"""A grid and its notes as Markdown or LaTeX. This is the one place where text is escaped for them."""

import re
from collections.abc import Sequence

from betahat.report.document import Grid

_LATEX = str.maketrans(
    {
        **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
        # Bare, these would be read as options of the line break before them, or form ligatures.
        **{symbol: f"{{{symbol}}}" for symbol in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))


def render_markdown(grid: Grid, notes: Sequence[str]) -> str:
    rule = [":--" if index in grid.text_columns else "--:" for index in range(len(grid.headers))]
    head, *body = ([_markdown(cell) for cell in row] for row in (grid.headers, *grid.rows))
    table = "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
    return "\n\n".join([table, *map(_markdown, notes)]) + "\n"


def render_latex(grid: Grid, notes: Sequence[str]) -> str:
    sides = "".join(
        "l" if index in grid.text_columns else "r" for index in range(len(grid.headers))
    )
    head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in (grid.headers, *grid.rows))
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\hline",
        head,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n\n".join(["\n".join(lines), *map(_latex, notes)]) + "\n"
