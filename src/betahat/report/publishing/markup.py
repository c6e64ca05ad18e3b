"""A layout as plain text, Markdown, LaTeX or HTML. Each escapes its text here, and nowhere else."""

import re
from collections.abc import Sequence
from html import escape

from rich.cells import cell_len

from betahat.report.document import Paragraph
from betahat.report.publishing.layout import Cell, Layout, Number, Room, Row, Span, placed
from betahat.report.text import printable, render_text

_GAP = "  "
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
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{LESS-THAN OR EQUAL TO}": r"$\le$",
        "\N{GREATER-THAN OR EQUAL TO}": r"$\ge$",
    }
)
_RULES = ("toprule", "midrule", "bottomrule")
_STYLE = """.paper table{border-collapse:collapse;border-block:2px solid;font-variant-numeric:tabular-nums}
.paper caption{text-align:left;font-weight:bold;padding-bottom:.4em}
.paper tbody{border-top:1px solid}
.paper th,.paper td{padding:.1em .6em;font-weight:normal;text-align:center;white-space:nowrap}
.paper th[colspan]{border-bottom:1px solid}
.paper tbody th{text-align:left;white-space:normal}
.paper span{display:inline-block;text-align:right}
.paper span span{text-align:left}
.paper p{font-size:.85em;margin:.3em 0;max-width:50em}"""


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _padded(cell: Cell, room: Room) -> str:
    if isinstance(cell, str):
        return one_line(cell)
    return (" " * (room.before - cell.before) + str(cell)).ljust(room.before + room.after)


def _centred(text: str, width: int) -> str:
    spare = width - cell_len(text)
    return " " * (spare - spare // 2) + text + " " * (spare // 2)


def render_plain(layout: Layout) -> str:
    rooms = layout.rooms()
    sections = [[list(map(_padded, row, rooms)) for row in section] for section in layout.sections]
    every_row = (row for section in sections for row in section)
    widths = [max(map(cell_len, column)) for column in zip(*every_row, strict=True)]

    def covered(start: int, span: Span) -> int:
        return sum(widths[start : start + span.width]) + len(_GAP) * (span.width - 1)

    for spans in reversed(layout.headers):
        for start, span in placed(spans):
            widths[start] += max(cell_len(one_line(span.text)) - covered(start, span), 0)

    def heading(spans: Sequence[Span]) -> str:
        return _GAP.join(
            _centred(one_line(span.text), covered(start, span)) for start, span in placed(spans)
        )

    def line(cells: Sequence[str]) -> str:
        name = cells[0] + " " * (widths[0] - cell_len(cells[0]))
        return _GAP.join([name, *map(_centred, cells[1:], widths[1:])])

    lines, rule = list(map(heading, layout.headers)), "-" * covered(0, Span("", len(widths)))
    for section in sections:
        lines += [rule, *map(line, section)]
    notes = (render_text([Paragraph(note)]) for note in layout.notes)
    title = [one_line(layout.title), ""] if layout.title else []
    return "\n".join(line.rstrip() for line in (*title, *lines, rule, *notes))


def _markdown(cell: Cell) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", one_line(str(cell)))


def _markdown_paragraph(text: str) -> str:
    """At the start of a line, these would begin a list."""
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", _markdown(text))


def render_markdown(layout: Layout) -> str:
    rooms = layout.rooms()

    def padded(cell: Cell, room: Room) -> str:
        """Markdown can only align right, so spaces as wide as a digit fill the room."""
        lacking = room.after - cell.places - len(cell.suffix) if isinstance(cell, Number) else 0
        return _markdown(cell) + "\N{FIGURE SPACE}" * lacking

    rows = [
        list(map(_markdown, layout.flat_headers())),
        [":--", *["--:"] * (layout.n_columns - 1)],
        *(list(map(padded, row, rooms)) for row in layout.rows),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    parts = [_markdown_paragraph(layout.title), table, *map(_markdown_paragraph, layout.notes)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))
    return re.sub(r"(?<![\w}-])-(?=\d)", "$-$", escaped)


def _latex_stars(count: int) -> str:
    return f"$^{{{'*' * count}}}$" if count else ""


def _latex_blank(digits: int, has_point: bool = False) -> str:
    filler = ("." + "0" * (digits - 1)) if has_point else "0" * digits
    return rf"\hphantom{{{filler}}}" if digits else ""


def _latex_cell(cell: Cell, room: Room) -> str:
    """A column's numbers are all as wide as each other, so that centring lines them up."""
    if isinstance(cell, str):
        return _latex(cell)
    text = _latex(cell.opening + cell.digits)
    if cell.suffix:
        text += rf"\rlap{{{_latex(cell.closing)}{_latex_stars(cell.stars)}}}"
    blank = _latex_blank(room.places - cell.places, has_point=not cell.places)
    return rf"\makebox[{(room.before + room.places) / 2:g}em][r]{{{text}{blank}}}"


def _latex_header(spans: Sequence[Span]) -> list[str]:
    cells = (
        rf"\multicolumn{{{width}}}{{c}}{{{_latex(text)}}}" if width > 1 else _latex(text)
        for text, width in spans
    )
    rules = "".join(
        rf"\cmidrule(lr){{{start + 1}-{start + span.width}}}"
        for start, span in placed(spans)
        if span.width > 1 and span.text
    )
    return [" & ".join(cells) + r" \\", *filter(None, [rules])]


def render_latex(layout: Layout) -> str:
    rooms = layout.rooms()
    columns = "".join("c@{\\hspace{2em}}" if room.stars else "c" for room in rooms[1:])
    lines = [
        r"% Best with \usepackage{booktabs}. Without it, the next two lines give plain rules.",
        "".join(rf"\providecommand{{\{rule}}}{{\hline}}" for rule in _RULES),
        r"\ifdefined\cmidrule\else\def\cmidrule(lr){\cline}\fi",
        rf"\begin{{tabular}}{{l{columns}}}",
        r"\toprule",
        *(line for spans in layout.headers for line in _latex_header(spans)),
    ]
    for section in layout.sections:
        lines += [
            r"\midrule",
            *(" & ".join(map(_latex_cell, row, rooms)) + r" \\" for row in section),
        ]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if layout.notes:
        notes = " ".join(map(_latex, layout.notes))
        lines += ["", rf"\smallskip{{\footnotesize\raggedright\noindent {notes}\par}}"]
    if layout.title:
        caption = rf"\caption{{{_latex(layout.title)}}}\smallskip"
        lines = [r"\begin{table}[htbp]\centering", caption, *lines, r"\end{table}"]
    return "\n".join(lines) + "\n"


def _html_cell(cell: Cell, room: Room) -> str:
    if isinstance(cell, str):
        return f"<td>{escape(cell)}</td>"
    # A decimal point is half as wide as a digit.
    after = room.after - cell.places - (0.5 if room.places and not cell.places else 0)
    return (
        f'<td><span style="width:{room.before + room.after}ch">{cell.opening}{cell.digits}'
        f'<span style="width:{after:g}ch">{cell.suffix}</span></span></td>'
    )


def _html_heading(span: Span) -> str:
    width = f' colspan="{span.width}"' if span.width > 1 else ""
    return f'<th scope="col"{width}>{escape(span.text)}</th>' if span.text else f"<td{width}></td>"


def render_html(layout: Layout) -> str:
    rooms = layout.rooms()

    def line(row: Row) -> str:
        cells = "".join(map(_html_cell, row[1:], rooms[1:]))
        return f'<tr><th scope="row">{escape(str(row[0]))}</th>{cells}</tr>\n'

    caption = f"<caption>{escape(layout.title)}</caption>" if layout.title else ""
    head = "".join(f"<tr>{''.join(map(_html_heading, spans))}</tr>\n" for spans in layout.headers)
    bodies = "".join(f"<tbody>{''.join(map(line, section))}</tbody>" for section in layout.sections)
    notes = "".join(f"<p>{escape(note)}</p>" for note in layout.notes)
    # The last two classes stop notebooks from reading dollar signs as mathematics.
    return (
        f'<div class="paper tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>\n'
        f"<table>{caption}<thead>{head}</thead>{bodies}</table>{notes}</div>"
    )


def render_page(layout: Layout) -> str:
    title = escape(layout.title or "Table")
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title></head>\n'
        f"<body>{render_html(layout)}</body></html>\n"
    )
