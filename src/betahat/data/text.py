"""Deciding whether a text column holds labels, dates or numbers gone wrong."""

import re
import warnings

import numpy as np

from betahat.core.errors import DataError, name_rows
from betahat.data.column import Column

_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_INTEGER = re.compile(r"-?\d+")
_WRITTEN_NUMBER = re.compile(
    r"\s*[-+\u2212(]?[$€£¥]?\s?-?\d[\d.,'\s]*\)?\s?[%$€£¥]?\s*|-?\d+\.\d+\s?[^\W\d]{1,4}"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?)?")
_WRITTEN_DATE = re.compile(r"\s*\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3})\1\d{1,4}([T ].*)?")


def interpret_text(column: Column, name: str) -> Column:
    """Dates or a category. Numbers held as text are refused: they would become dummies."""
    if not column.levels:
        return Column(column.numbers())
    if all(map(_is_span_of_years, column.levels)):
        return column.categorical()
    if all(map(_ISO_DATE.fullmatch, column.levels)):
        return _as_dates(column, name)
    if all(map(_INTEGER.fullmatch, column.levels)) and _are_codes(column):
        return column.categorical()
    counts = np.bincount(column.values[column.values >= 0], minlength=len(column.levels))
    for noun, clean, written, cure in (
        ("dates", _ISO_DATE, _WRITTEN_DATE, "Write dates as 2024-03-31"),
        ("numbers", _PLAIN_NUMBER, _WRITTEN_NUMBER, "Write numbers as 1234.5"),
    ):
        is_clean = np.array([bool(clean.fullmatch(level)) for level in column.levels])
        is_like = is_clean | [bool(written.fullmatch(level)) for level in column.levels]
        # Counting distinct values too catches a column of which most cells say "n/a".
        if 2 * counts[is_like].sum() > counts.sum() or (is_like.mean() > 0.8):
            faulty = np.append(~is_clean if is_like.all() else ~is_like, False)
            raise _not_labels(column, name, np.flatnonzero(faulty[column.values]), noun, cure)
    return column.categorical()


def _is_span_of_years(label: str) -> bool:
    """Such as the season 2008-09, or 1960-64."""
    match = re.fullmatch(r"\d\d(\d\d)-(\d\d)", label)
    return bool(match and ((int(match[2]) - int(match[1])) % 100 == 1 or int(match[2]) > 12))


def _are_codes(column: Column) -> bool:
    """Codes recur, or have one width, or fill their range. Measurements seldom do any of these."""
    count, numbers = len(column.levels), [int(level) for level in column.levels]
    has_one_width = len(set(map(len, column.levels))) == 1 and len(column.levels[0]) > 4
    return (
        count < 10
        or column.values.size >= 5 * count
        or has_one_width
        or count > 0.6 * (max(numbers) - min(numbers))
    )


def _as_dates(column: Column, name: str) -> Column:
    try:
        with warnings.catch_warnings(action="ignore"):  # that offsets are turned into UTC
            dates = np.array([*column.levels, "NaT"], "datetime64[us]")
    except ValueError as error:
        raise DataError(f"Column {name!r} has an impossible date ({error}). Correct it.") from error
    return Column(dates[column.values], "date")


def _not_labels(column: Column, name: str, rows: np.ndarray, noun: str, cure: str) -> DataError:
    if_labels = f"If the values are labels, write factor({name}) in the formula."
    if not rows.size:
        return DataError(f"Column {name!r} holds {noun} as text. Convert it to {noun}. {if_labels}")
    value = column.levels[column.values[rows[0]]]
    others = f", and {rows.size - 1:,} more like it" if rows.size > 1 else ""
    return DataError(
        f"Column {name!r} looks like {noun}, but has {value!r} in {name_rows(rows[:1])}{others}. "
        f"{cure}; if {value!r} means missing, empty the cell or read the file with "
        f"missing=[{value!r}] (--missing on the command line). {if_labels}"
    )
