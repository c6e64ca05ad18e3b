"""A layout as a Word document with a native table."""

import io
from typing import Any

import docx
from docx.enum.section import WD_ORIENT
from docx.enum.text import WD_ALIGN_PARAGRAPH, WD_TAB_ALIGNMENT
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Inches, Pt

from betahat.report.publishing.layout import Cell, Layout, Number, placed
from betahat.report.publishing.markup import one_line

_FONT_POINTS, _SMALLEST_POINTS = 10.0, 6.0
_CHARACTER = 0.53  # ems; a little over the width of a digit
_PADDING = 2.5  # characters, on both sides of a cell together
_LONGEST_NAME, _LONGEST_TEXT = 34, 18  # characters, past which a cell wraps
_THICK, _THIN = 10, 4  # eighths of a point


def _shown(cell: Cell) -> str:
    text = one_line(str(cell))
    return text.replace("-", "\N{MINUS SIGN}") if isinstance(cell, Number) else text


def _widths(layout: Layout) -> list[float]:
    """In characters."""
    names, *columns = zip(*layout.rows, strict=True)
    widths = [min(max(len(str(name)) for name in names), _LONGEST_NAME)]
    for column, room, heading in zip(
        columns, layout.rooms()[1:], layout.flat_headers()[1:], strict=True
    ):
        texts = [*heading.split(), *(cell for cell in column if isinstance(cell, str))]
        longest = min(max(map(len, texts), default=0), _LONGEST_TEXT)
        widths.append(max(room.before + room.after, longest))
    return [width + _PADDING for width in widths]


def _rule(cell: Any, side: str, thickness: int) -> None:
    properties = cell._tc.get_or_add_tcPr()
    if (borders := properties.first_child_found_in("w:tcBorders")) is None:
        properties.append(borders := parse_xml(f"<w:tcBorders {nsdecls('w')}/>"))
    borders.append(parse_xml(f'<w:{side} {nsdecls("w")} w:val="single" w:sz="{thickness}"/>'))


def _write(target: Any, cell: Cell, point_at: Pt) -> None:
    paragraph = target.paragraphs[0]
    if isinstance(cell, Number):  # in a table, Word moves to a decimal tab by itself
        paragraph.paragraph_format.tab_stops.add_tab_stop(point_at, WD_TAB_ALIGNMENT.DECIMAL)
    else:
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
    paragraph.add_run(_shown(cell))


def _fitted_font(document: Any, characters: float) -> float:
    """Turn the page if the table needs it, and give the size of type at which it fits."""
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(1)

    def largest() -> float:
        return float(page.page_width.pt - Inches(2).pt) / (characters * _CHARACTER)

    if largest() < _FONT_POINTS - 2:
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    points = max(min(int(largest() * 2) / 2, _FONT_POINTS), _SMALLEST_POINTS)
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(points)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1)
    style.paragraph_format.line_spacing = 1
    return points


def _add_headers(table: Any, layout: Layout) -> None:
    for index, spans in enumerate(layout.headers):
        row = table.add_row()
        row._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))
        for start, span in placed(spans):
            target = row.cells[start].merge(row.cells[start + span.width - 1])
            _write(target, span.text, Pt(0))
            if index == 0:
                _rule(target, "top", _THICK)
            if index == len(layout.headers) - 1 or (span.width > 1 and span.text):
                _rule(target, "bottom", _THIN)


def render(layout: Layout) -> bytes:
    document, widths = docx.Document(), _widths(layout)
    document.core_properties.author = document.core_properties.comments = ""
    character = _CHARACTER * _fitted_font(document, sum(widths))
    if layout.title:
        document.add_paragraph().add_run(one_line(layout.title)).bold = True
    table = document.add_table(0, layout.n_columns)
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width * character)

    # Where the decimal points stand when each column's numbers are centred.
    points = [
        Pt(character * (width - _PADDING + room.before - room.after) / 2)
        for room, width in zip(layout.rooms(), widths, strict=True)
    ]
    _add_headers(table, layout)
    for section in layout.sections:
        for row in section:
            targets = table.add_row().cells
            targets[0].text = _shown(row[0])
            for target, cell, point in zip(targets[1:], row[1:], points[1:], strict=True):
                _write(target, cell, point)
        for target in targets:
            _rule(target, "bottom", _THICK if section is layout.sections[-1] else _THIN)
    notes = document.add_paragraph().add_run(" ".join(map(one_line, layout.notes)))
    notes.font.size = Pt(_FONT_POINTS - 2)
    document.save(stream := io.BytesIO())
    return stream.getvalue()
