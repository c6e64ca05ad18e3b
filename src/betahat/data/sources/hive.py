"""The columns that subfolders such as year=2024 stand for."""

import itertools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from betahat.core.errors import FileError

_MISSING = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
# Only spellings that lose nothing: 007 is a label.
_INTEGER = r"-?(0|[1-9]\d*)"
_NUMBER = rf"{_INTEGER}(\.\d+)?([eE][-+]?\d+)?"


def _root(place: Path) -> Path:
    """The folder that was named, or that in which a pattern starts."""
    if place.exists():
        return place
    return Path(*itertools.takewhile(lambda part: not re.search(r"[*?\[]", part), place.parts))


def _written_keys(file: Path, root: Path) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in Path(os.path.relpath(file, root)).parts[:-1])
    return {
        unquote(name): None if value in _MISSING else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


def _typed(text: pl.Series) -> pl.Series:
    def are_all(pattern: str) -> bool:
        return all(re.fullmatch(pattern, value) for value in text.drop_nulls())

    if are_all(_INTEGER):
        typed = text.cast(pl.Int64, strict=False)
    elif are_all(_NUMBER):
        typed = text.cast(pl.Float64)
    elif are_all(r"\d{4}-\d\d-\d\d"):
        typed = text.str.to_date("%F", strict=False)
    elif are_all("(?i)true|false"):
        return text.str.to_lowercase() == "true"
    else:
        return text
    is_faithful = typed.null_count() == text.null_count() and typed.n_unique() == text.n_unique()
    return typed if is_faithful else text


def folder_keys(place: Path, files: Sequence[Path], stored: Collection[str]) -> pl.DataFrame:
    """A row for each file, with its keys typed over all the files.

    Folders above `place` are no keys, and a column that the files store keeps its own values.
    """
    root = _root(place)
    written = [_written_keys(file, root) for file in files]
    names = [name for name in dict.fromkeys(itertools.chain(*written)) if name not in stored]
    for file, keys in zip(files, written, strict=True):
        if lacking := [name for name in names if name not in keys]:
            raise FileError(
                f"{file} is in no folder for the key {lacking[0]!r}, as the other files are. Move"
                " it, or choose the files with a pattern."
            )
    return pl.DataFrame(
        [_typed(pl.Series(name, [keys[name] for keys in written], pl.String)) for name in names]
    )


def constants(keys: pl.DataFrame, file: int) -> list[pl.Expr]:
    """One file's keys, as columns of its query."""
    return [pl.lit(key[file], key.dtype).alias(key.name) for key in keys]
