"""CSV and its relatives, read as text and then typed column by column."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from betahat.core.errors import FileError, abbreviate

_SEPARATORS = ",;\t|"
# Among numbers these can only mean missing; among labels they may be Namibia or "no treatment".
_MISSING_SPELLINGS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", ".")
_FLAGS = {"true": True, "false": False}
_PROBE_ROWS = 200


def read_delimited(
    path: Path, missing: Sequence[str] | None, encoding: str | None
) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table, and a note for each column in which a spelling of missing stayed a label."""
    cells = _read_cells(path, encoding)
    spellings = _MISSING_SPELLINGS if missing is None else (*_MISSING_SPELLINGS, *missing)
    typed = {column.name: _typed(column, spellings) for column in cells}
    # A file that writes NA among its numbers means the same by it among its labels.
    in_use = set(missing or ())
    for name, column in typed.items():
        if missing is None and column is not None and 0 < column.null_count() < len(column):
            in_use.update(cells[name].filter(column.is_null()).drop_nulls().unique())
    columns, notes = [], {}
    for name, column in typed.items():
        if column is None:
            column = _without(cells[name], tuple(in_use))
            if missing is None and (note := _kept_as_label(column)):
                notes[name] = note
        columns.append(column)
    return pl.DataFrame(columns), notes


def _decode(path: Path, encoding: str | None) -> str:
    from charset_normalizer import from_bytes

    allowed = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(path.read_bytes(), cp_isolation=allowed, threshold=1.0).best()
    if match is None:
        raise FileError(
            f"{path} is not text in {' or '.join(allowed)}. Save it as a UTF-8 CSV file, "
            "or name its encoding with encoding= (--encoding on the command line)."
        )
    return str(match)


def _read_cells(path: Path, encoding: str | None) -> pl.DataFrame:
    text = _decode(path, encoding).lstrip("\ufeff\r\n")
    if not text or text.isspace():
        raise FileError(f"{path} is empty. It needs a header row and some rows of data.")
    opening = text[:1_000_000]
    try:
        samples = {
            separator: list(
                islice(
                    filter(None, csv.reader(io.StringIO(opening, newline=""), delimiter=separator)),
                    20,
                )
            )
            for separator in _SEPARATORS
        }
        separator = max(samples, key=lambda candidate: min(map(len, samples[candidate])))
        cells = pl.read_csv(
            text.encode(),
            separator=separator,
            infer_schema=False,
            eol_char="\n" if "\n" in opening else "\r",
        )
    except (pl.exceptions.PolarsError, csv.Error) as error:
        raise FileError(
            f"Cannot read {path} as a table: {str(error).splitlines()[0]}. The first line must "
            "name the columns, and no row may have more fields than it; put quotes around "
            "values that contain the separator."
        ) from error
    names = [name.strip() for name in samples[separator][0]]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise FileError(f"{path} has several columns named {abbreviate(repeated)}. Rename them.")
    # A column without a name is a row index or the trace of a trailing separator.
    cells = cells.select(
        pl.nth(position).str.strip_chars().replace("", None).alias(name)
        for position, name in enumerate(names)
        if name
    )
    return cells.filter(pl.any_horizontal(pl.all().is_not_null())) if cells.width else cells


def _without(cells: pl.Series, spellings: Sequence[str]) -> pl.Series:
    return cells.set(cells.is_in(spellings).fill_null(False), None) if spellings else cells


def _typed(cells: pl.Series, spellings: Sequence[str]) -> pl.Series | None:
    """The column as numbers, flags or dates, or None if it is text."""
    cells = _without(cells, spellings)
    probe = cells.drop_nulls().head(_PROBE_ROWS)
    if probe.is_empty():
        return cells.cast(pl.Float64)
    if probe.str.contains(r"^\d{19,}$").all():  # identifiers, which floats would merge
        return None
    conversions: tuple[Callable[[pl.Series], pl.Series], ...] = (
        lambda text: text.cast(pl.Int64, strict=False),
        lambda text: text.cast(pl.Float64, strict=False),
        lambda text: text.str.to_lowercase().replace_strict(_FLAGS, default=None),
        lambda text: text.set(text.str.len_bytes() != 10, None).str.to_date("%F", strict=False),
    )
    for convert in conversions:
        if not convert(probe).null_count():
            converted = convert(cells)
            if converted.null_count() == cells.null_count():
                return converted
    return None


def _kept_as_label(column: pl.Series) -> str:
    found = column.filter(column.is_in(_MISSING_SPELLINGS)).unique().sort().to_list()
    if not found:
        return ""
    return (
        f"In column {column.name!r}, {abbreviate(found)} is kept as a label, because no numeric "
        f"column uses it for missing. To read it as missing, pass missing={found!r} to read() "
        "(--missing on the command line)."
    )
