"""Which data comes in parts, and from what source."""

import glob
import os
import re
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from betahat.core.errors import FileError, OptionError
from betahat.core.files import STANDARD_STREAM, FilePath, as_path, format_suffix, note_inputs
from betahat.data.convert import is_instance
from betahat.data.forks import require_polars_threads
from betahat.data.library_errors import cause_of
from betahat.data.reader.options import ReadOptions
from betahat.data.sources.base import Source
from betahat.data.table import Data

if TYPE_CHECKING:
    from betahat.data.sources.large_csv import CsvPlan
    from betahat.data.sources.parquet import ParquetFiles

LARGE_FILE = 64 * 2**20  # bytes
PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt")


def _natural_order(file: Path) -> list[tuple[int, str]]:
    """part.2 before part.10."""
    return [(len(run) if run.isdecimal() else 0, run) for run in re.split(r"(\d+)", str(file))]


def files_at(path: FilePath) -> list[Path]:
    """A file, the tables in a folder and its subfolders, or the files that a pattern matches."""
    require_polars_threads("Reading a file")
    note_inputs(path)
    place = as_path(path)
    if place.is_dir():
        found = (file for file in place.rglob("*") if format_suffix(file) in (*PARQUET, *TEXT[:2]))
        files = [
            f
            for f in found
            if not any(re.match(r"[._]", part) for part in f.relative_to(place).parts)
        ]
    elif not place.exists() and re.search(r"[*?\[]", str(place)):
        files = list(map(Path, glob.glob(str(place), recursive=True)))  # noqa: PTH207
    else:
        return [place]
    if not (files := sorted((file for file in files if file.is_file()), key=_natural_order)):
        raise FileError(f"Cannot read {path}: no CSV or Parquet file is there. Check the path.")
    if len({format_suffix(file) in PARQUET for file in files}) > 1:
        raise FileError(
            f"{path} holds both Parquet and other files. Choose one kind, as in '*.parquet'."
        )
    note_inputs(*files)
    return files


def _parquet_files(place: Path, files: list[Path]) -> "ParquetFiles":
    import polars as pl

    from betahat.data.sources.parquet import ParquetFiles

    try:
        return ParquetFiles.at(place, files)
    except (pl.exceptions.PolarsError, OSError) as error:
        cause = cause_of(error)
        raise FileError(f"Cannot read {place}: {cause}. Check the files.") from error


def _is_plain_parquet(files: list[Path], options: ReadOptions) -> bool:
    is_plain = options in (ReadOptions(), ReadOptions(case="keep"))
    return is_plain and format_suffix(files[0]) in PARQUET


def _csv_plan(files: list[Path], options: ReadOptions) -> "CsvPlan | None":
    from betahat.data.sources.large_csv import plan_csv

    return plan_csv(files, options) if all(f.suffix.lower() in TEXT for f in files) else None


def source_at(path: FilePath, options: ReadOptions, wanted: Sequence[str] = ()) -> Source | None:
    """None for one file that is small, or that only the full reader can take.

    The columns that are `wanted`, or that the call names, choose among spellings.
    """
    if (source := _scan_at(path, options)) is None:
        return None
    from betahat.data.reader.matching import names_in_call

    return source.answering_to(wanted or names_in_call(path))


def _scan_at(path: FilePath, options: ReadOptions) -> Source | None:
    if str(path) == STANDARD_STREAM:
        return None
    place, files = as_path(path), files_at(path)
    is_one = files == [place]
    is_large = sum(file.stat().st_size for file in files if file.is_file()) >= LARGE_FILE
    if is_one and not is_large:
        return None
    import polars as pl

    from betahat.data.sources.hive import constants, folder_keys
    from betahat.data.sources.large_csv import advice_on_cells
    from betahat.data.sources.large_lines import line_names
    from betahat.data.sources.scan import Scan
    from betahat.data.sources.stacking import stacked

    mixed_case = options.mixed_case
    if _is_plain_parquet(files, options):
        parts = _parquet_files(place, files)
        return Scan(parts.query(), files, mixed_case=mixed_case, declared=parts.declared)
    if is_large and (plan := _csv_plan(files, options)):
        keys = folder_keys(place, files, plan.types)
        query, quick_query = (
            pl.concat(scan(file).with_columns(constants(keys, i)) for i, file in enumerate(files))
            for scan in (plan.scan, plan.quick_scan)
        )
        row_names = line_names(plan, files)
        return Scan(
            query,
            files,
            advice_on_cells(),
            mixed_case,
            plan.likely_rows,
            row_names=row_names,
            code_check=plan.code_check,
            quick_query=quick_query,
        )
    if is_one:
        return None
    scan = stacked(place, files, options)
    scan.mixed_case = mixed_case
    return scan


def source_of(data: Data, wanted: Sequence[str] = ()) -> Source | None:
    """None for data that is already in memory, or will be read whole."""
    if isinstance(data, str | os.PathLike):
        return source_at(data, ReadOptions(), wanted)
    if is_instance(data, "polars", "LazyFrame"):
        from betahat.data.sources.scan import Scan

        return Scan(data)
    if is_instance(data, "dask.dataframe", "DataFrame"):
        from betahat.data.sources.dask_frame import DaskSource

        return DaskSource(data)
    return data.answering_to(wanted) if isinstance(data, Source) else None


def connected(scheduler: str) -> Any:
    """A Dask client, which is the default until it is closed."""
    if not find_spec("distributed"):
        raise OptionError("--scheduler needs Dask. Run: pip install 'betahat[dask]'")
    try:
        return import_module("distributed").Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
        ) from error


def dask_source_at(path: FilePath, options: ReadOptions) -> Source:
    """Files that every worker can read under the same path."""
    from betahat.data.sources.dask_files import csv_on_dask, parquet_on_dask
    from betahat.data.sources.hive import folder_keys

    place, files = as_path(path).absolute(), [file.absolute() for file in files_at(path)]
    if not files[0].is_file():
        raise FileError(f"Cannot read {path}: there is no such file. Check the path.")
    if _is_plain_parquet(files, options):
        source = parquet_on_dask(_parquet_files(place, files))
    elif plan := _csv_plan(files, options):
        source = csv_on_dask(plan, files, folder_keys(place, files, plan.types))
    else:
        raise FileError(
            f"Dask workers read Parquet and plain CSV files, and {path} is neither. Convert it, or"
            " leave --scheduler out."
        )
    source.mixed_case = options.mixed_case
    return source
