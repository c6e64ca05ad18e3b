"""A file's column under the name by which the caller asks for it."""

import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from betahat.data.names import is_unnamed
from betahat.data.reader.contents import Contents

_NAME = re.compile(r"`([^`]+)`|\"[^\"]*\"|'[^']*'|(?<![\w.])([^\W\d][\w.]*+)(?!\s*(?:\(|=[^=]))")
_CONSTANTS = ("T", "F", "TRUE", "FALSE", "NA", "Inf", "pi")
_WORDS_FOR_TIME = ("date", "time", "day", "month", "year")


def names_in(arguments: Iterable[str]) -> tuple[str, ...]:
    """The columns that a call's formulas and options may name."""
    names = []
    for text in arguments:
        if "~" in text or "(" in text:
            words = _NAME.findall(text)
            names += [quoted or bare for quoted, bare in words if bare not in _CONSTANTS]
        elif not Path(text).parent.name:
            names.append(text)
    return tuple(dict.fromkeys(filter(None, names)))


def _may_be_times(column: pl.Series) -> bool:
    """Row numbers have been left out by now."""
    return is_unnamed(column.name) and (column.dtype.is_temporal() or column.dtype.is_integer())


def match_names(contents: Contents, wanted: tuple[str, ...]) -> None:
    """DATE answers to date, if no other column could; so does a first column of unnamed dates."""
    present = set(contents.frame.columns)
    for name in (name for name in wanted if name not in present and present):
        names = contents.frame.columns
        alike = [own for own in names if own.casefold() == name.casefold()]
        if not alike and name.lower() in _WORDS_FOR_TIME and _may_be_times(contents.frame[:, 0]):
            alike = names[:1]
        if len(alike) == 1 and alike[0] not in wanted:
            contents.rename(alike[0], name)
            column = "first column" if is_unnamed(alike[0]) else f"column {alike[0]!r}"
            contents.remarks.append(f"The file has no column {name!r}, so its {column} is used.")
