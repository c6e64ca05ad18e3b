"""A layout as a workbook. Numbers keep all their digits, and stars are part of their format."""

import datetime
import functools
import io
import zipfile
from pathlib import Path
from typing import Any

import xlsxwriter

from betahat.report.publishing.layout import Layout, Number, Room, placed

_PROPERTIES = "docProps/core.xml"
# Any program that saves the workbook again replaces this date, which tells ours from the user's.
_CREATED = datetime.datetime(2000, 1, 1)
_WIDEST = 45  # characters


def _number_format(number: Number, room: Room) -> str:
    """In Excel's formats, an underscore leaves a blank as wide as the character after it."""
    digits = "#,##0" + ("." + "0" * number.decimals if number.decimals else "")
    if number.is_scientific:
        digits = "0.00E+00"
    lacking = ("." + "0" * room.places)[number.places : room.places]
    lacking += ("" if number.closing else room.closing) + "*" * (room.stars - number.stars)
    before, after = (
        "".join(f"\\{mark}" for mark in text) for text in (number.opening, number.suffix)
    )
    after += "".join(f"_{mark}" for mark in lacking)
    return f"{before}{digits}{after};{before}-{digits}{after}"


def render(layout: Layout) -> bytes:
    book = xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True})
    book.set_properties({"created": _CREATED, "comments": "A table written by betahat"})
    sheet, rooms = book.add_worksheet("Table"), layout.rooms()
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)

    @functools.cache
    def style(**properties: Any) -> Any:
        return book.add_format(properties)

    line = 0
    if layout.title:
        sheet.write_string(line, 0, layout.title, style(bold=True))
        line += 1
    for index, spans in enumerate(layout.headers):
        for start, span in placed(spans):
            is_ruled = index == len(layout.headers) - 1 or (span.width > 1 and span.text != "")
            heading = style(align="center", top=2 if index == 0 else 0, bottom=int(is_ruled))
            if span.width > 1:
                sheet.merge_range(line, start, line, start + span.width - 1, "", heading)
            sheet.write_string(line, start, span.text, heading)
        line += 1
    for section in layout.sections:
        for index, row in enumerate(section):
            bottom = 0 if index < len(section) - 1 else 2 if section is layout.sections[-1] else 1
            for column, cell in enumerate(row):
                if isinstance(cell, Number):
                    shown = style(num_format=_number_format(cell, rooms[column]), bottom=bottom)
                    sheet.write_number(line, column, cell.value, shown)
                else:  # as text even when it is edited, so that "=..." never becomes a formula
                    side = "center" if column else "left"
                    shown = style(align=side, bottom=bottom, quote_prefix=True)
                    sheet.write_string(line, column, cell, shown)
            line += 1
    for index, note in enumerate(layout.notes):
        sheet.write_string(line + index, 0, note, style(font_size=9, quote_prefix=True))
    for column, (heading, *cells) in enumerate(
        zip(layout.flat_headers(), *layout.rows, strict=True)
    ):
        longest = max(len(heading), *(len(str(cell)) + rooms[column].after for cell in cells))
        sheet.set_column(column, column, min(longest + 2, _WIDEST))
    book.close()
    return stream.getvalue()


def is_untouched(path: Path, ours: bytes) -> bool:
    """Whether the file is a workbook of ours that nothing else has saved since."""
    try:
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(io.BytesIO(ours)) as new:
            return old.read(_PROPERTIES) == new.read(_PROPERTIES)
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
