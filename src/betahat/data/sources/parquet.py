"""Parquet files as one table, with one type for each column wherever they are read."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from betahat.core.errors import FileError
from betahat.data.column import LARGEST_EXACT, label_of
from betahat.data.reader.categories import as_category, number_categories, with_declared_levels
from betahat.data.sources.base import require_same_columns
from betahat.data.sources.hive import constants, folder_keys

_PATH = "(path of the file)"
# A scan for each folder has constant keys, but takes milliseconds to start. With more folders than
# this, one scan looks each row's keys up by its path.
_MOST_SCANS = 64
Levels = Mapping[str, Sequence[str]]


def with_levels(frame: pl.DataFrame, declared: Levels) -> pl.DataFrame:
    return frame.with_columns(
        as_category(frame[name], levels) for name, levels in declared.items() if name in frame
    )


def _declared_in(file: Path, names: list[str]) -> dict[str, list[str]]:
    """The order of levels, which polars forgets."""
    if not names or not find_spec("pyarrow"):
        return {}
    opened = import_module("pyarrow.parquet").ParquetFile(file)
    if not opened.num_row_groups:
        return {}
    opening = opened.read_row_group(0, names)
    schema = with_declared_levels(pl.DataFrame(opening), opening).schema
    return {
        name: kind.categories.to_list()
        for name, kind in schema.items()
        if isinstance(kind, pl.Enum)
    }


def _is_beyond_floats(files: list[Path], name: str) -> bool:
    size = pl.selectors.by_name(name).cast(pl.Float64).abs().max()
    sizes = (pl.scan_parquet(file, glob=False).select(size).collect().item() for file in files)
    return any((largest or 0) >= LARGEST_EXACT for largest in sizes)


def _common_type(name: str, files: Sequence[Path], kinds: list[Any]) -> Any:
    distinct = list(dict.fromkeys(kinds))
    if len(distinct) == 1:
        return distinct[0]
    if any(kind in (pl.Enum, pl.Categorical) for kind in distinct):
        return pl.String
    empty = (pl.DataFrame(schema={name: kind}) for kind in distinct)
    common = pl.concat(empty, how="vertical_relaxed").dtypes[0]
    if not common.is_float():
        return common
    whole = [file for file, kind in zip(files, kinds, strict=True) if kind.is_integer()]
    if not _is_beyond_floats(whole, name):
        return common
    for file, kind in zip(files, kinds, strict=True):
        if kind.is_float() and _is_beyond_floats([file], name):
            raise FileError(
                f"{file} stores {name!r} as floats, which cannot tell apart integers as large as"
                f" those in {whole[0]}. Write that file again, with the column as integers."
            )
    return pl.Int128


@dataclass(frozen=True, eq=False)
class ParquetFiles:
    files: Sequence[Path]
    stored: list[dict[str, Any]]  # each file's own types
    types: dict[str, Any]
    keys: pl.DataFrame  # a row for each file
    declared: dict[str, list[str]]

    @classmethod
    def at(cls, place: Path, files: Sequence[Path]) -> "ParquetFiles":
        stored = [
            dict(pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema())
            for file in files
        ]
        require_same_columns(files, stored)
        types = {
            name: _common_type(name, files, [schema[name] for schema in stored])
            for name in stored[0]
        }
        parts = cls(files, stored, types, folder_keys(place, files, types), {})
        parts.declared.update(parts._levels())
        return parts

    def _levels(self) -> dict[str, list[str]]:
        first = self.stored[0]
        levels = _declared_in(self.files[0], [n for n in first if first[n] == pl.Categorical])
        for schema in self.stored:
            for name, kind in schema.items():
                if kind in (pl.Enum, pl.Categorical) and self.types[name] == pl.String:
                    more = kind.categories.to_list() if kind == pl.Enum else []
                    levels[name] = list(dict.fromkeys([*levels.get(name, ()), *more]))
        for name in number_categories(self.files[0]):
            distinct = self.query().select(pl.selectors.by_name(name).unique()).collect()
            levels[name] = list(map(label_of, distinct.to_series().drop_nulls().sort()))
        return levels

    def scan(self, places: Sequence[int]) -> pl.LazyFrame:
        """Some of the files, which store the same types."""
        paths = [self.files[place].absolute().as_posix() for place in places]
        scan = functools.partial(pl.scan_parquet, paths, glob=False, hive_partitioning=False)
        typed = [pl.selectors.by_name(name).cast(kind) for name, kind in self.types.items()]
        if not self.keys.width or len({self.files[place].parent for place in places}) == 1:
            return scan().select(typed).with_columns(constants(self.keys, places[0]))
        keys = [
            pl.col(_PATH).replace_strict(paths, key, return_dtype=key.dtype).alias(key.name)
            for key in self.keys[list(places)]
        ]
        return scan(include_file_paths=_PATH).select(*typed, *keys)

    def query(self) -> pl.LazyFrame:
        folders = [file.parent for file in self.files]
        is_by_folder = len(set(folders)) <= _MOST_SCANS
        kinds = list(zip(self.stored, folders, strict=True)) if is_by_folder else self.stored
        runs = itertools.groupby(range(len(self.files)), kinds.__getitem__)
        return pl.concat([self.scan(list(places)) for _, places in runs])
