"""Deciding whether a text column holds labels, dates or numbers gone wrong."""

import re

import numpy as np

from betahat.core.arrays import BoolArray
from betahat.core.errors import DataError
from betahat.data.column import Column
from betahat.data.convert import to_column
from betahat.data.names import in_formula

PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_PLAIN_NUMBER = re.compile(rf"\s*{PLAIN_NUMBER}\s*")
SECTION = r"^\d+\.(0|[1-9]\d*)$"  # an id such as 1.10, which is not 1.1
_INTEGER = re.compile(r"-?\d+")
_WRITTEN_NUMBER = re.compile(
    r"\s*[-+\u2212(]?[$€£¥]?\s?-?\d[\d.,'\s]*\)?\s?[%$€£¥]?\s*|-?\d+\.\d+\s?[^\W\d]{1,4}"
)
_MARKED_NUMBER = re.compile(
    r"[<>≤≥~]=? ?-?[\d.,]+|(-?[\d.,]+|:)( [a-z]{1,3}|[A-Za-z]| ?\*+| ?[(\[]\w{1,3}[)\]])"
)
_ISO_DATE = re.compile(
    r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?( ?(Z|UTC|[-+]\d\d(:?\d\d)?))?)?)?"
)
_WRITTEN_DATE = re.compile(r"\s*\d{1,4}([-/. ])(\d\d?|[A-Za-z]{3})\1\d{1,4}([T ].*)?")
_MOST_STAGES = 12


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
    if all(re.match(SECTION, level) for level in column.levels):
        numbers = np.array([*column.levels, "nan"], np.float64)
        if np.unique(numbers).size < numbers.size:  # a file keeps these as text, in case of ids
            return Column(numbers[column.values])
    counts = np.bincount(column.values[column.values >= 0], minlength=len(column.levels))
    for noun, clean, written in (
        ("dates", _ISO_DATE, _WRITTEN_DATE),
        ("numbers", _PLAIN_NUMBER, _WRITTEN_NUMBER),
    ):
        is_like = np.array(
            [bool(clean.fullmatch(level) or written.fullmatch(level)) for level in column.levels]
        )
        if noun == "numbers":
            is_like |= _marked_numbers(column.levels, is_like)
        # Counting distinct values too catches a column of which most cells say "n/a".
        if 2 * counts[is_like].sum() > counts.sum() or (is_like.mean() > 0.8):
            from betahat.data.text.doubts import why_text

            raise DataError(
                f"{why_text(column, name, noun)} If the values are labels, write"
                f" factor({in_formula(name)}) in the formula."
            )
    return column.categorical()


def _marked_numbers(levels: tuple[str, ...], is_number: BoolArray) -> BoolArray:
    """Such as "55 b" and "<5" among numbers. On their own, or as 1, 2a, 2b and 3, they are labels."""
    is_marked = np.array([bool(_MARKED_NUMBER.fullmatch(level)) for level in levels])
    are_many = len(levels) > _MOST_STAGES
    is_set_apart = any(
        " " in level or "*" in level for level in np.array(levels, object)[is_marked]
    )
    if (is_number.sum() > 2 and (are_many or is_set_apart)) or (are_many and is_set_apart):
        return is_marked
    return np.zeros_like(is_marked)


def is_iso_date(label: str) -> bool:
    return _ISO_DATE.fullmatch(label) is not None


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
    import polars as pl

    from betahat.data.stamps import parse_stamps, parse_wall_times

    text = pl.Series([*column.levels, None], dtype=pl.String)
    times = stamps if (stamps := parse_stamps(text)) is not None else parse_wall_times(text)
    if times.null_count() > 1:
        impossible = text.filter(times.is_null())[0]
        raise DataError(f"Column {name!r} has an impossible date ({impossible!r}). Correct it.")
    distinct = to_column(times, name)
    return Column(distinct.values[column.values], "date", distinct.levels)
