"""Why a column that looks like numbers or dates is still text, and what would settle it."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from betahat.core.errors import abbreviate, name_rows
from betahat.data.column import Column
from betahat.data.read_advice import with_option
from betahat.data.text.dates import DateStyle, date_styles
from betahat.data.text.missing import MISSING_SPELLINGS
from betahat.data.text.numerals import NumberStyle, number_styles, without_flags

_MOST_CODES = 5  # with more kinds of odd cell, they are not codes for missing
_KINDS: dict[str, tuple[Callable[[pl.Series], Mapping[str, NumberStyle | DateStyle]], str, str]] = {
    "numbers": (number_styles, "decimal", "1234.5"),
    "dates": (date_styles, "dates", "2024-03-31"),
}


def _cure(odd: list[str], labels: pl.Series, noun: str) -> str:
    """The option that gives the whole column its values, if there is one."""
    bare = without_flags(labels)
    readings = [style.parse(bare) for style in number_styles(bare).values()]
    is_cured = any(
        (bare.is_in(MISSING_SPELLINGS) | numbers.is_not_null()).all() for numbers in readings
    )
    if noun == "numbers" and is_cured and (bare != labels).any():
        return f"; if the marks are flags and not units, use {with_option('flags', 'drop')}"
    if len(odd) > _MOST_CODES or any(re.search(r"[^\D09]", cell) for cell in odd):
        return ""
    verb = "means" if len(odd) == 1 else "mean"
    return f"; if {abbreviate(odd)} {verb} missing, use {with_option('missing', odd)}"


def why_text(column: Column, name: str, noun: str) -> str:
    def rows_of(is_level: pl.Series) -> np.ndarray:
        return np.flatnonzero(np.append(is_level.fill_null(False).to_numpy(), False)[column.values])

    styles_of, option, example = _KINDS[noun]
    labels = pl.Series(column.levels, dtype=pl.String)
    readings = {key: style.parse(labels) for key, style in styles_of(labels).items()}
    faulty = min((rows_of(values.is_null()) for values in readings.values()), key=len)
    if faulty.size:
        # A usual spelling of missing is only the cause if there is no other.
        odd = np.setdiff1d(faulty, rows_of(labels.is_in(MISSING_SPELLINGS)))
        faulty = odd if odd.size else faulty
        value = column.levels[column.values[faulty[0]]]
        others = f", and {faulty.size - 1:,} more like it" if faulty.size > 1 else ""
        kinds = [column.levels[code] for code in np.unique(column.values[faulty])]
        return (
            f"Column {name!r} looks like {noun}, but has {value!r} in {name_rows(faulty[:1])}"
            f"{others}. Write {noun} as {example}{_cure(kinds, labels, noun)}."
        )
    first, second = readings.values()
    if first.has_nulls() or second.has_nulls() or not (rows := rows_of(first != second)).size:
        return f"Column {name!r} holds {noun} as text. Convert it to {noun}."
    code = int(column.values[rows[0]])
    choices = "; ".join(
        f"for {str(values[code]).removesuffix(' 00:00:00').removesuffix('.0')}, use "
        f"{with_option(option, key)}"
        for key, values in readings.items()
    )
    return (
        f"Column {name!r} has {column.levels[code]!r} in {name_rows(rows[:1])}, and none of its "
        f"cells shows how such {noun} are meant: {choices}."
    )
