"""Column names that stand for no name, that speak of time, or that come in several levels."""

import re
from collections.abc import Sequence

YEAR_NAMES = ("year", "yr", "fyear")
_DATE_WORDS = ("date", "datetime", "datum", "fecha")
_TIME_WORDS = ("time", "timestamp", "period", "year", "quarter", "month", "week", "day")
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+|_level_\d+)?|\.\.\.\d+|__index_level_\d+__")


def is_unnamed(name: str) -> bool:
    """As pandas, R's readr and Parquet files call an index or a column without a header."""
    return _UNNAMED.fullmatch(name) is not None


def words_of(name: str) -> list[str]:
    """Those of trade_date, TradeDate and "Trade date" alike."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def names_a_date(name: str) -> bool:
    """By its last word, or as in "date of birth"; date_id and date_diff are something else."""
    words = words_of(name)
    return any(word in _DATE_WORDS for word in words[-1:]) or words[:2] == ["date", "of"]


def names_a_time(name: str) -> bool:
    return names_a_date(name) or any(word in _TIME_WORDS for word in words_of(name)[-1:])


def _has_every_level(parts: list[str]) -> bool:
    """Not a key, whose name is on one level, or in a cell that is merged over them all."""
    return all(parts) and len(set(parts)) > 1


def joined_levels(columns: Sequence[Sequence[object]]) -> list[str]:
    """One name for each column of a header with several levels, such as Close_AAA.

    A level that is the same for all the columns that have every level tells nothing, and is left out.
    """
    labels = [
        ["" if part is None or is_unnamed(str(part)) else str(part) for part in column]
        for column in columns
    ]
    levels = zip(*filter(_has_every_level, labels), strict=True)
    telling = [level for level, parts in enumerate(levels) if len(set(parts)) > 1] or [0]
    names = []
    for parts in labels:
        kept = [parts[level] for level in telling] if _has_every_level(parts) else parts
        names.append("_".join(dict.fromkeys(filter(None, kept))))
    return names


def in_formula(name: str) -> str:
    """As advice has to write it."""
    return name if name.isidentifier() else f"`{name}`"
