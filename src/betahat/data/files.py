"""Table files as frames for the user, and as tables for a fit."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import polars as pl

from betahat.core.errors import DataError, abbreviate
from betahat.core.files import FilePath, as_path
from betahat.core.options import one_of, strict_options
from betahat.core.rows import naming_rows
from betahat.core.warning import warn
from betahat.data.column import Column
from betahat.data.convert import to_column
from betahat.data.read_advice import with_option
from betahat.data.reader.contents import Contents, text_doubt
from betahat.data.reader.formats import read_contents
from betahat.data.reader.layout import is_value
from betahat.data.reader.matching import match_names, names_in_call
from betahat.data.reader.options import ReadOptions
from betahat.data.sources.opening import files_at, source_at
from betahat.data.sources.scan import Scan
from betahat.data.table import Table
from betahat.data.text.case import case_clash
from betahat.data.text.interpret import is_iso_date
from betahat.data.variable_labels import remember_labels

EXAMPLES = ("election", "grunfeld", "macro", "nile", "penguins", "treasury")


def _repeat_doubt(name: str, places: dict[str, int]) -> str:
    return (
        f"The file has several columns named {name!r} (columns "
        f"{abbreviate(list(places.values()))} of the header row). Rename them, or use "
        f"{with_option('repeated', 'number')} and call them {abbreviate(list(places))}."
    )


class FileTable(Table):
    """A doubt about a column is an error only once that column is used."""

    def __init__(self, contents: Contents, options: ReadOptions) -> None:
        frame = contents.frame
        for name, (first, *others) in contents.repeats.items():
            frame = frame.drop(others).rename({first: name})
        super().__init__(frame, frame.columns, frame.height, notes=contents.notes)
        self.faults = {name: _repeat_doubt(name, at) for name, at in contents.repeats.items()}
        self.mixed_case = options.mixed_case
        self.row_names = contents.row_names
        self.variable_labels = contents.variable_labels
        self.labelled = contents.labelled
        self._doubts = contents.doubts
        self._contents, self._options = contents, options

    def answering_to(self, wanted: Sequence[str]) -> Table:
        if all(name in self for name in wanted):
            return self
        contents = replace(copy.deepcopy(self._contents), remarks=[])
        match_names(contents, tuple(wanted))
        for remark in contents.remarks:
            warn(remark)
        return FileTable(contents, self._options)

    def column(self, name: str) -> Column:
        """A column of doubtful numbers can still tell clusters or levels apart."""
        if name in self._doubts:
            raise DataError(self._doubts[name])
        return super().column(name)

    def settled(self, name: str) -> Column:
        column = super().settled(name)
        if name in self._doubts and column.kind == "text":
            raise DataError(self._doubts[name])
        return column


def advice_on_labels(table: Table, name: str) -> str:
    """For a column that was needed as numbers, if its file has it so."""
    if isinstance(table, FileTable) and name in table.labelled:
        return f" For the numbers behind the labels, use {with_option('value_labels', False)}."
    return ""


def table_from_file(
    path: FilePath, options: ReadOptions | None = None, wanted: Sequence[str] = ()
) -> Table:
    """The columns that are `wanted`, or that the call names, choose among sheets and spellings."""
    wanted = tuple(wanted) or names_in_call(path)
    options = replace(options or ReadOptions(), wanted=wanted)
    contents = read_contents(path, options)
    for remark in contents.remarks:
        warn(remark)
    return FileTable(contents, options)


def _doubts(contents: Contents, options: ReadOptions) -> Iterator[str]:
    """What a fit would refuse, said now because a frame cannot carry it along; "" for no doubt."""
    yield from (_repeat_doubt(name, places) for name, places in contents.repeats.items())
    yield from contents.doubts.values()
    for column in contents.frame:
        if column.dtype != pl.String or column.name in (*options.text, *contents.doubts):
            continue
        opening = column.head(200).drop_nulls().to_list()
        values = [cell for cell in opening if is_value(cell)]
        if 2 * len(values) > len(opening):
            if len(values) < len(opening) or not all(
                cell.isdecimal() or is_iso_date(cell) for cell in values
            ):
                yield text_doubt(column, contents)
        elif options.case is None and column.name in contents.mixed_case:
            with naming_rows(contents.row_names):
                clash = case_clash(to_column(column, column.name), column.name)
            yield clash


@strict_options
def read(
    path: FilePath,
    *,
    missing: str | float | Sequence[str | float] | Mapping[str, object] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    separator: str | None = None,
    header: int | None = None,
    table: int | None = None,
    names: str | Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    dates: Literal["dmy", "mdy", "ymd", "stored"] | None = None,
    first_year: int | None = None,
    flags: Literal["drop"] | None = None,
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

    - `missing`: cells that mean a missing value in every column, or as `{"age": 99}` in one; `[]`
      keeps all labels and numbers.
    - `encoding`: needed only beyond UTF-8, UTF-16 and Windows-1252.
    - `sheet`: a workbook's sheet, by name or by number from 1.
    - `separator`, `header`: the mark between fields, and the line of the names, from 1.
    - `table`: which of several tables, one below the other, from 1.
    - `names`: the columns' names, for a file that has none.
    - `first_year`: the earliest that a year of two digits can be.
    - `flags`: "drop" reads "55 b" as 55.
    - `decimal`, `dates`: the decimal mark, and the order of day, month and year.
    - `totals`: whether to drop or keep rows such as "Total".
    - `case`: whether to merge labels that differ only in case.
    - `repeated`: "number" calls two columns named x "x.1" and "x.2".
    - `text`: columns to keep exactly as written, such as ids.
    - `value_labels`: False gives the codes of a Stata, SPSS or SAS file.

    Examples:
        >>> import betahat as bh
        >>> from pathlib import Path
        >>> _ = Path("sales.csv").write_text("day;amount\\n03/04/2024;1.234,5\\n")
        >>> bh.read("sales.csv", dates="dmy").row(0)
        (datetime.date(2024, 4, 3), 1234.5)
    """
    options = ReadOptions.checked(**{name: v for name, v in locals().items() if name != "path"})
    if files_at(path) != [as_path(path)] and isinstance(source := source_at(path, options), Scan):
        return source.collect(source.names)
    contents = read_contents(path, options)
    doubts = filter(None, _doubts(contents, options))
    for message in (*contents.remarks, *contents.notes.values(), *doubts):
        warn(message)
    remember_labels(contents.frame, contents.variable_labels)
    return contents.frame


def example_path(name: str) -> Path:
    return Path(__file__).with_name("examples") / f"{one_of('name', name, EXAMPLES)}.csv"


def example(name: str) -> pl.DataFrame:
    """A bundled data set: "penguins", "election", "grunfeld", "macro", "treasury" or "nile".

    Examples:
        >>> import betahat as bh
        >>> bh.example("grunfeld").columns
        ['firm', 'year', 'invest', 'value', 'capital']
    """
    return read(example_path(name))
