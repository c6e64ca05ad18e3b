"""Rows such as "Unit, percent" between the names and the data, as statistical offices write them."""

import re
from collections.abc import Sequence

from betahat.data.margins import TOTAL
from betahat.data.names import names_a_time, words_of
from betahat.data.text.months import MONTH_NAME

# A date, or a year with its month or quarter. A bare year may have "Other" beside it as a label.
_PERIOD = re.compile(
    r"(1[6-9]|2[01])\d\d(\d\d|\d{4}|[-/. :]?[A-Za-z]{1,9}\d{0,2}|[-/]\d\d?([-/]\d\d?)?([T ].*)?)"
    r"|\d\d?[-/.]\d\d?[-/.]\d{2,4}([T ].*)?"
    rf"|(\d\d?[- ])?{MONTH_NAME}[- ](\d\d?, )?\d{{2,4}}",
    re.IGNORECASE,
)
_FEWEST_PERIODS = 3


def first_dated_row(firsts: Sequence[str]) -> int | None:
    """Where the periods begin, if the first cells are words up to there and periods after."""
    start = next((place for place, cell in enumerate(firsts) if _PERIOD.fullmatch(cell)), None)
    if start is None:
        return None
    run = firsts[start : start + _FEWEST_PERIODS]
    return start if len(run) == _FEWEST_PERIODS and all(map(_PERIOD.fullmatch, run)) else None


def is_detail(first_cell: str) -> bool:
    """By its first cell, which says what the row holds."""
    has_word = re.match(r"[^\W\d_]{2}", first_cell) is not None
    return has_word and not re.search(r"\d", first_cell) and not re.match(TOTAL, first_cell)


def heads_times(first_cell: str) -> bool:
    """As "Time Period" does, and "Series ID" in the row of the series' short names."""
    return names_a_time(first_cell) or words_of(first_cell) == ["series", "id"]
