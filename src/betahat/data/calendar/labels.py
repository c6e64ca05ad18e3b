"""Periods written as labels, such as 2024Q1, Jan-15 and 1990-91, as their first days."""

import re

import numpy as np

from betahat.core.arrays import IntArray
from betahat.data.calendar import dates
from betahat.data.calendar.frequency import Frequency
from betahat.data.calendar.numbered import (
    days_of_numbers,
    month_starts,
    periods_per_year,
    starts_in_years,
    week_starts,
)
from betahat.data.column import Column
from betahat.data.text.months import MONTH_NAME, MONTHS

_YEAR, _SHORT_YEAR = r"(?:fy ?)?(?P<year>[12]\d{3})", r"(?:fy ?)?(?P<year>\d\d)"
_GAP = "[-/:_ .,']{0,2}"
_PARTS = (
    r"(?P<kind>[qhsmw])(?P<count>\d\d?)",
    r"(?P<count>[1-4])(?P<kind>[qh])",
    rf"(?P<name>{MONTH_NAME})",
)
_FORMS = [
    re.compile(form)
    for form in (
        *(f"{_YEAR}{_GAP}{part}" for part in _PARTS),
        *(f"{part}{_GAP}{_YEAR}" for part in _PARTS),
        rf"{_YEAR}[-/.:_](?P<count>\d\d?)",
        rf"(?P<count>\d\d?)[-/.]{_YEAR}",
        _YEAR,
        rf"{_SHORT_YEAR}{_GAP}{_PARTS[0]}",
        rf"{_SHORT_YEAR}{_GAP}{_PARTS[2]}",
        rf"(?P<kind>q)(?P<count>[1-4]){_GAP}{_SHORT_YEAR}",
        *(f"{part}{_GAP}{_SHORT_YEAR}" for part in _PARTS[1:]),
    )
]
_ROMAN = {"i": "q1", "ii": "q2", "iii": "q3", "iv": "q4"}
# Each pattern, and the shorter spelling that `_FORMS` knows.
_RESPELLINGS = [
    (re.compile(pattern), short)
    for pattern, short in (
        (r"\b([1-4])(?:st|nd|rd|th|\.)? ?(?:quarter|quartal|qtr)\b", r"q\1"),
        (r"(?<![a-z])(?:quarter|quartal|qtr\.?|trimestre|t|k) ?([1-4])(?!\d)", r"q\1"),
        (r"(?<![a-z])(?:week|wk|kw) ?(\d)", r"w\1"),
        (r"^(\d{4})[年년] ?(\d\d?)[月월]$", r"\1m\2"),
    )
]
_SPAN = re.compile(rf"{_YEAR} ?[-/\u2013] ?(?P<end>\d\d|\d{{4}})")
_NUMBER = re.compile(r"\d{4,8}(\.\d+)?")
_PER_YEAR = {"m": 12, "q": 4, "h": 2, "s": 2}
_LATEST_YEAR = 2049  # that two digits can mean


def _respelt(label: str) -> str:
    label = " ".join(label.lower().split())
    for pattern, short in _RESPELLINGS:
        label = pattern.sub(short, label)
    return label


def _with_roman_quarters(labels: list[str]) -> list[str]:
    """As in 1991:IV. Months in Roman numerals go beyond IV, and so match no form."""
    return [re.sub(r"\b(i{1,3}|iv)\b", lambda found: _ROMAN[found[0]], label) for label in labels]


def _spans_of_years(labels: list[str], like: Frequency | None) -> IntArray | None:
    """Such as the season 2008-09, or 1960-64."""
    found = [match for label in labels if (match := _SPAN.fullmatch(label))]
    if len(found) < len(labels) or periods_per_year(like):
        return None
    years = np.array([int(match["year"]) for match in found])
    lengths = (np.array([int(match["end"]) for match in found]) - years) % 100
    if np.ptp(lengths) or not 1 <= lengths[0] <= 10:
        return None
    return dates.first_day_of(dates.january_of(years))


def _numerals(labels: list[str], like: Frequency | None) -> IntArray | None:
    if not all(map(_NUMBER.fullmatch, labels)):
        return None
    distinct, positions = np.unique(np.array(labels, np.float64), return_inverse=True)
    if distinct.size < len(labels) or (days := days_of_numbers(distinct, like)) is None:
        return None
    return days[positions]


def _with_centuries(short: IntArray) -> IntArray:
    """The years that lie closest together, and end by `_LATEST_YEAR`."""
    distinct = np.unique(short)
    last = distinct[np.diff(distinct, append=distinct[0] + 100).argmax()]
    latest = _LATEST_YEAR - (_LATEST_YEAR - last) % 100
    return np.asarray(latest - (last - short) % 100)


def _are_days_of_months(numbers: IntArray, months: IntArray, codes: IntArray) -> bool:
    """Whether the 15 of Jan-15 is a day: down the rows, it then changes more often than the month."""
    if numbers.min() < 1 or numbers.max() > 31:
        return False
    rows = codes[codes >= 0]
    changes = [np.count_nonzero(np.diff(part[rows])) for part in (numbers, months)]
    return bool(changes[0] > 2 * changes[1])


def _named_periods(labels: list[str], codes: IntArray, like: Frequency | None) -> IntArray | None:
    parts = []
    for label in labels:
        if not (found := next(filter(None, (form.fullmatch(label) for form in _FORMS)), None)):
            return None
        parts.append(found.groupdict())
    kinds = {"m" if "name" in part else part.get("kind", "") for part in parts}
    years = np.array([int(part["year"]) for part in parts])
    counts = np.array(
        [
            MONTHS.index(part["name"][:3]) + 1 if "name" in part else int(part.get("count", 1))
            for part in parts
        ]
    )
    if len(kinds) > 1:
        return None
    if years.max() < 100:
        if "name" in parts[0] and like is None and _are_days_of_months(years, counts, codes):
            return None
        years = _with_centuries(years)
    elif years.min() < 100:
        return None
    if (kind := kinds.pop()) == "w":
        return week_starts(years, counts)
    if kind:
        return month_starts(years, counts, _PER_YEAR[kind])
    digits = max(len(part.get("count", "01")) for part in parts)
    per_year = periods_per_year(like)
    may_be_quarters = digits == 1 and per_year != 12 and counts.max() <= 4
    if may_be_quarters and (days := starts_in_years(years, counts, 1, per_year)) is not None:
        return days
    if per_year == 52 or counts.max() > 12:
        return starts_in_years(years, counts, 2, per_year)
    return month_starts(years, counts, 12)


def dates_of_labels(column: Column, like: Frequency | None = None) -> Column | None:
    """None unless every label names a period. `like` is their frequency, if it is known."""
    if not column.levels or not any(map(str.isdigit, column.levels[0])):
        return None
    labels = _with_roman_quarters(list(map(_respelt, column.levels)))
    days = _spans_of_years(labels, like)
    if days is None:
        days = _numerals(labels, like)
    if days is None:
        days = _named_periods(labels, column.values, like)
    if days is None:
        return None
    return Column(np.append(dates.as_dates(days), np.datetime64("NaT", "D"))[column.values], "date")
