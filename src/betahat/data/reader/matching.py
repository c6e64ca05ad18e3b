"""A file's column under the name by which the caller asks for it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from betahat.core.caller import mentioned
from betahat.core.files import FilePath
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


def names_in_call(path: FilePath) -> tuple[str, ...]:
    """The columns that the user's call, which reads this file, may name."""
    return names_in(text for text in mentioned() if text != str(path))


def _may_be_times(column: pl.Series) -> bool:
    """Row numbers have been left out by now."""
    return is_unnamed(column.name) and (column.dtype.is_temporal() or column.dtype.is_integer())


def case_matches(names: Sequence[str], wanted: Sequence[str]) -> dict[str, str]:
    """The new name of each column that is the only one to match a wanted name but for case."""
    matches: dict[str, str] = {}
    for name in wanted:
        if name not in names:
            alike = [stored for stored in names if stored.casefold() == name.casefold()]
            if len(alike) == 1 and alike[0] not in wanted:
                matches.setdefault(alike[0], name)
    return matches


def remark_on_match(stored: str, name: str) -> str:
    column = "first column" if is_unnamed(stored) else f"column {stored!r}"
    return f"The file has no column {name!r}, so its {column} is used."


def match_names(contents: Contents, wanted: tuple[str, ...]) -> None:
    """DATE answers to date, if no other column could; so does a first column of unnamed dates."""
    names = contents.frame.columns
    matches = case_matches(names, wanted)
    if names and names[0] not in wanted and _may_be_times(contents.frame.to_series()):
        known = {name.casefold() for name in names}
        for name in wanted:
            if name.lower() in _WORDS_FOR_TIME and name.casefold() not in known:
                matches.setdefault(names[0], name)
    for stored, name in matches.items():
        contents.rename(stored, name)
        contents.remarks.append(remark_on_match(stored, name))
