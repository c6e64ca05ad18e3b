"""Labels such as 2024Q1 as the first days of their periods. Only a time column is read so."""

import datetime
import re

import numpy as np

from betahat.data.column import Column

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR, _GAP = r"(?P<year>[12]\d{3})", "[-/:_ .]?"
_PARTS = (
    r"(?P<kind>[qhsmw])(?P<count>\d\d?)",
    r"(?P<count>[1-4])(?P<kind>q)",
    r"(?P<name>[a-z]{3,9})",
)
_FORMS = [
    re.compile(form)
    for form in (
        *(f"{_YEAR}{_GAP}{part}" for part in _PARTS),
        *(f"{part}{_GAP}{_YEAR}" for part in _PARTS),
        rf"{_YEAR}[-/](?P<count>\d\d?)",
        rf"(?P<count>\d\d?)[-/]{_YEAR}",
        rf"{_YEAR}(?P<count>\d\d)",
        _YEAR,
    )
]
_MONTHS_IN = {"m": 1, "q": 3, "h": 6, "s": 6}


def _start(label: str) -> datetime.date:
    found = next(filter(None, (form.fullmatch(label.strip().lower()) for form in _FORMS)), None)
    if found is None:
        raise ValueError(label)
    parts = found.groupdict()
    year, kind = int(parts["year"]), parts.get("kind", "m")
    count = MONTHS.index(parts["name"][:3]) + 1 if "name" in parts else int(parts.get("count", 1))
    if kind == "w":
        return datetime.date.fromisocalendar(year, count, 1)
    return datetime.date(year, (count - 1) * _MONTHS_IN[kind] + 1, 1)


def period_starts(column: Column) -> Column | None:
    """None unless every label names a period."""
    try:
        starts = np.array([*map(_start, column.levels), None], "datetime64[D]")
    except ValueError:
        return None
    return Column(starts[column.values], "date")
