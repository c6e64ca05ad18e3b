"""Table files as frames for the user, and as tables for a fit."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from betahat.core.errors import BetahatWarning, DataError, abbreviate
from betahat.core.files import FilePath, as_path
from betahat.core.options import one_of, strict_options
from betahat.data.convert import to_column
from betahat.data.reader.contents import Contents
from betahat.data.reader.formats import read_contents
from betahat.data.reader.layout import is_value
from betahat.data.reader.options import ReadOptions, with_option
from betahat.data.sources.opening import files_at, source_at
from betahat.data.sources.scan import Scan
from betahat.data.table import Table
from betahat.data.text import case_clash, interpret_text, is_iso_date

EXAMPLES = ("grunfeld", "macro", "nile", "penguins", "treasury")


def _repeat_doubt(name: str, places: dict[str, int]) -> str:
    return (
        f"The file has several columns named {name!r} (columns "
        f"{abbreviate(list(places.values()))} of the header row). Rename them, or use "
        f"{with_option('repeated', 'number')} and call them {abbreviate(list(places))}."
    )


def table_from_file(path: FilePath, options: ReadOptions | None = None) -> Table:
    """A doubt about a column is an error only once that column is used."""
    options = options or ReadOptions()
    contents = read_contents(path, options)
    for remark in contents.remarks:
        warnings.warn(remark, BetahatWarning, stacklevel=2)
    frame = contents.frame
    for name, (first, *others) in contents.repeats.items():
        frame = frame.drop(others).rename({first: name})
    table = Table(frame, frame.columns, frame.height, notes=contents.notes)
    table.faults = {name: _repeat_doubt(name, places) for name, places in contents.repeats.items()}
    table.mixed_case = "keep" if options.case else "refuse"
    return table


def settled_frame(path: FilePath, options: ReadOptions) -> pl.DataFrame:
    """One of several files, which can carry no notes along, so they are said now."""
    contents = read_contents(path, options)
    for message in (*contents.remarks, *contents.notes.values()):
        warnings.warn(f"{path}: {message}", BetahatWarning, stacklevel=2)
    return contents.frame


def _doubts(contents: Contents, options: ReadOptions) -> Iterator[str]:
    """What a fit would refuse, said now because a frame cannot carry it along."""
    yield from (_repeat_doubt(name, places) for name, places in contents.repeats.items())
    for column in contents.frame:
        if column.dtype != pl.String or column.name in options.text:
            continue
        opening = column.head(200).drop_nulls().to_list()
        values = [cell for cell in opening if is_value(cell)]
        if 2 * len(values) > len(opening):
            if len(values) < len(opening) or not all(
                cell.isdecimal() or is_iso_date(cell) for cell in values
            ):
                try:
                    interpret_text(to_column(column, column.name), column.name)
                except DataError as error:
                    yield str(error)
        elif options.case is None and column.name in contents.mixed_case:
            yield from filter(None, [case_clash(to_column(column, column.name), column.name)])


@strict_options
def read(
    path: FilePath,
    *,
    missing: str | float | Sequence[str | float] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    header: int | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    totals: Literal["drop", "keep"] | None = None,
    case: Literal["merge", "keep"] | None = None,
    repeated: Literal["number"] | None = None,
    text: str | Sequence[str] | None = None,
    value_labels: bool = True,
) -> pl.DataFrame:
    """Read a CSV, Excel, Parquet, Arrow, JSON Lines, Stata, SPSS or SAS file as a polars frame.

    A folder or a pattern gives its files end to end, and "-" is standard input.
    A column that the file leaves in doubt stays text, with a
    warning that names the option to settle it:

    - `missing`: cells that mean a missing value in every column; `[]` keeps all labels.
    - `encoding`: needed only beyond UTF-8, UTF-16 and Windows-1252.
    - `sheet`: a workbook's sheet, by name or by number from 1.
    - `separator`, `header`: the mark between fields, and the line of the names, from 1.
    - `decimal`, `dates`: the decimal mark, and the order of day, month and year.
    - `totals`: whether to drop or keep rows such as "Total".
    - `case`: whether to merge labels that differ only in case.
    - `repeated`: "number" calls two columns named x "x.1" and "x.2".
    - `text`: columns to keep exactly as written, such as ids.
    - `value_labels`: False gives the codes of a Stata, SPSS or SAS file.
    """
    options = ReadOptions.checked(**{name: v for name, v in locals().items() if name != "path"})
    if files_at(path) != [as_path(path)] and isinstance(source := source_at(path, options), Scan):
        return source.collect(source.names)
    contents = read_contents(path, options)
    for message in (*contents.remarks, *contents.notes.values(), *_doubts(contents, options)):
        warnings.warn(message, BetahatWarning, stacklevel=3)
    return contents.frame


def example_path(name: str) -> Path:
    return Path(__file__).with_name("examples") / f"{one_of('name', name, EXAMPLES)}.csv"


def example(name: str) -> pl.DataFrame:
    """A bundled data set: "penguins", "grunfeld", "macro", "treasury" or "nile"."""
    return read(example_path(name))
