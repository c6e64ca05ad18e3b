"""Which data comes in parts, and from what source."""

import glob
import os
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from betahat.core.errors import FileError, OptionError, abbreviate
from betahat.core.files import STANDARD_STREAM, FilePath, as_path, format_suffix
from betahat.data.convert import is_instance, with_declared_levels
from betahat.data.reader.options import ReadOptions
from betahat.data.sources.base import Source
from betahat.data.table import Data

if TYPE_CHECKING:
    import polars as pl

    from betahat.data.sources.large_csv import CsvPlan

LARGE_FILE = 64 * 2**20  # bytes
PARQUET, TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt")


def _natural_order(file: Path) -> list[tuple[int, str]]:
    """part.2 before part.10."""
    return [(len(run) * run.isdecimal(), run) for run in re.split(r"(\d+)", str(file))]


def files_at(path: FilePath) -> list[Path]:
    """A file, the tables in a folder and its subfolders, or the files that a pattern matches."""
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
    return files


def _scan_parquet(files: list[Path], mixed_case: str) -> Source:
    import polars as pl

    from betahat.data.sources.scan import Scan

    has_keys = len(files) > 1 and any("=" in part for part in files[0].parts[:-1])
    scan = Scan(
        pl.scan_parquet(files, glob=False, hive_partitioning=has_keys), files, mixed_case=mixed_case
    )
    names = [name for name, kind in scan.query.collect_schema().items() if kind == pl.Categorical]
    if (
        names
        and find_spec("pyarrow")
        and (file := import_module("pyarrow.parquet").ParquetFile(files[0])).num_row_groups
    ):
        opening = file.read_row_group(0, names)
        declared = with_declared_levels(pl.DataFrame(opening), opening).schema
        scan.declared = {
            name: kind.categories.to_list() for name, kind in declared.items() if kind == pl.Enum
        }
    return scan


def csv_plans(files: list[Path], options: ReadOptions) -> "list[CsvPlan] | None":
    """One for each file, if all are plain and alike."""
    from betahat.data.sources.large_csv import plan_csv

    plans = [plan_csv(file, options) if file.suffix.lower() in TEXT else None for file in files]
    sound = [
        plan
        for plan in plans
        if plan is not None and plans[0] is not None and plan.types == plans[0].types
    ]
    return sound if len(sound) == len(files) else None


def _stacked(files: list[Path], options: ReadOptions) -> "pl.LazyFrame":
    """Files that need the full reader, each read whole."""
    import polars as pl

    from betahat.data.files import settled_frame

    frames = [settled_frame(file, options) for file in files]
    for file, frame in zip(files, frames, strict=True):
        if differing := sorted(set(frame.columns) ^ set(frames[0].columns)):
            raise FileError(
                f"{file} and {files[0]} differ in the columns {abbreviate(differing)}. Give all the"
                " files the same ones."
            )
    return pl.concat(frames, how="diagonal_relaxed").lazy()


def source_at(path: FilePath, options: ReadOptions) -> Source | None:
    """None for one file that is small, or that only the full reader can take."""
    if str(path) == STANDARD_STREAM:
        return None
    files = files_at(path)
    is_one = files == [as_path(path)]
    is_large = sum(file.stat().st_size for file in files if file.is_file()) >= LARGE_FILE
    if is_one and not is_large:
        return None
    import polars as pl

    from betahat.data.sources.large_csv import ADVICE
    from betahat.data.sources.scan import Scan

    mixed_case = "keep" if options.case else "refuse"
    if format_suffix(files[0]) in PARQUET and options in (ReadOptions(), ReadOptions(case="keep")):
        return _scan_parquet(files, mixed_case)
    if is_large and (plans := csv_plans(files, options)):
        return Scan(
            pl.concat([plan.scan(file) for plan, file in zip(plans, files, strict=True)]),
            files,
            ADVICE,
            mixed_case,
            sum(plan.likely_rows for plan in plans),
        )
    return None if is_one else Scan(_stacked(files, options), files, mixed_case=mixed_case)


def source_of(data: Data) -> Source | None:
    """None for data that is already in memory, or will be read whole."""
    if isinstance(data, str | os.PathLike):
        return source_at(data, ReadOptions())
    if is_instance(data, "polars", "LazyFrame"):
        from betahat.data.sources.scan import Scan

        return Scan(data)
    if is_instance(data, "dask.dataframe", "DataFrame"):
        from betahat.data.sources.dask_frame import DaskSource

        return DaskSource(data)
    return data if isinstance(data, Source) else None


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
    import dask.dataframe as dd

    from betahat.data.sources.dask_frame import DaskSource

    files: Any = [file.resolve() for file in files_at(path)]
    if not files[0].is_file():
        raise FileError(f"Cannot read {path}: there is no such file. Check the path.")
    if format_suffix(files[0]) in PARQUET and options == ReadOptions():
        return DaskSource(dd.read_parquet(list(map(str, files))))
    plans = csv_plans(files, options)
    if not plans or any(plan != plans[0] for plan in plans):
        raise FileError(
            f"Dask workers read Parquet and plain CSV files, and {path} is neither. Convert it, or"
            " leave --scheduler out."
        )
    plan = plans[0]
    cells = dd.read_csv(
        list(map(str, files)),
        sep=plan.separator,
        skiprows=plan.skipped,
        header=None,
        names=list(plan.types),
        dtype=str,
        na_filter=False,
    )
    return DaskSource(cells, plan.from_pandas)
