"""Column names that stand for no name, or that come in several levels."""

import re
from collections.abc import Sequence

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+|_level_\d+)?|\.\.\.\d+|__index_level_\d+__")


def is_unnamed(name: str) -> bool:
    """As pandas, R's readr and Parquet files call an index or a column without a header."""
    return _UNNAMED.fullmatch(name) is not None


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
