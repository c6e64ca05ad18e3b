"""What fastexcel does not tell of an .xlsx file, or cannot take."""

import io
import re
import zipfile
from pathlib import PurePosixPath
from xml.etree import ElementTree as ET

_MERGE = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)\d+"[^>/]*><(?!/)')
_ERROR_VALUE = re.compile(rb'(\bt="e"[^>/]*>(?:<f[^>]*/>|<f[^<]*</f>)?<v>)[^<]*')


def is_xlsx(raw: bytes) -> bool:
    stream = io.BytesIO(raw)
    return zipfile.is_zipfile(stream) and "xl/workbook.xml" in zipfile.ZipFile(stream).namelist()


def with_plain_errors(raw: bytes) -> bytes:
    """The workbook with #N/A for every error, since newer ones such as #SPILL! stop the reader."""
    mended = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as book, zipfile.ZipFile(mended, "w") as copy:
        for name in book.namelist():
            copy.writestr(name, _ERROR_VALUE.sub(rb"\1#N/A", book.read(name)))
    return mended.getvalue()


def _sheet_xml(raw: bytes, sheet: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(raw)) as book:
        sheets = ET.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        entry = next(element for element in sheets if element.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        links = ET.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        target = next(
            relationship.attrib["Target"]
            for relationship in links
            if relationship.get("Id") == link
        )
        return book.read(str(PurePosixPath("xl") / target).lstrip("/"))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def merged_rows(raw: bytes, sheet: str) -> list[tuple[int, range]]:
    """The cells that are merged downwards: the column, from the first in use, and the rows from 0."""
    xml = _sheet_xml(raw, sheet)
    merges = [(at, range(int(top) - 1, int(end))) for at, top, end in _MERGE.findall(xml)]
    if not (merges := [(letters, rows) for letters, rows in merges if len(rows) > 1]):
        return []
    first = min(map(_column_number, set(_FILLED_CELL.findall(xml))), default=1)
    return [(_column_number(letters) - first, rows) for letters, rows in merges]
