"""A long CSV file as a polars query, if both its ends show it to be plain."""

import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from betahat.core.errors import DataError, FileError
from betahat.data.column import LARGEST_EXACT
from betahat.data.read_advice import with_option
from betahat.data.reader.body import table_in
from betahat.data.reader.cells import tidied, type_columns, without
from betahat.data.reader.delimited import find_layout, needs_decoding, opening_lines, split_cells
from betahat.data.reader.headers import clean_names
from betahat.data.reader.layout import BadLineError
from betahat.data.reader.options import ReadOptions
from betahat.data.reader.tidy import interpret_cells
from betahat.data.sources.large_codes import CodeCheck
from betahat.data.table import Table, table_in_memory
from betahat.data.text.interpret import PLAIN_NUMBER
from betahat.data.text.missing import MISSING_SPELLINGS

_END_BYTES = 100_000  # shared among the files
_FEWEST_END_BYTES = 5_000
_FEW_LABELS = 1_000
_TIDY = re.compile(r"[!-~]([ -~]*[!-~])?")


def advice_on_cells() -> str:
    return (
        "In a file this large, a column must keep to the type that it starts with. Correct the"
        f" cell, or if it means missing, use {with_option('missing', 'CELL')}."
    )


def _require_exact(cells: pl.Series, numbers: pl.Series) -> pl.Series:
    """Long ids may first come far from the ends of the file, from which the types were chosen."""
    if numbers.dtype == pl.Float64 and (is_large := numbers.abs() >= LARGEST_EXACT).any():
        large = cells.filter(is_large)
        if (is_whole := large.str.contains(r"^\s*-?\d+\s*$")).any():
            raise DataError(
                f"Column {cells.name!r} has {large.filter(is_whole)[0]}, which is too long to keep"
                f" exactly among its other numbers. If it is an id, use {with_option('text', cells.name)};"
                " if not, write it with an exponent."
            )
    return numbers


@dataclass(frozen=True)
class CsvPlan:
    """How to read the file as text, and then to give each column its type."""

    separator: str
    skipped: int  # lines, the header's among them
    types: dict[str, Any]
    missing: tuple[str, ...]  # among values
    missing_labels: tuple[str, ...]
    doubtful_labels: tuple[str, ...]
    likely_rows: int = field(compare=False)  # from the length of the lines at its ends
    code_check: CodeCheck | None = field(compare=False)  # None once the caller says what is missing

    def _typed(self, name: str) -> pl.Expr:
        cells, kind = pl.selectors.by_name(name).as_expr(), self.types[name]
        if kind.is_numeric():
            return cells.map_batches(self._numbers, kind, is_elementwise=True)
        if kind == pl.String:
            return cells.map_batches(self._labels, pl.String, is_elementwise=True)
        text = tidied(cells)
        text = pl.when(~text.is_in(self.missing)).then(text)
        if kind == pl.Boolean:
            return text.str.to_lowercase().replace_strict({"true": True, "false": False})
        return text.str.to_date("%F")

    def _numbers(self, cells: pl.Series) -> pl.Series:
        """Most blocks hold nothing but numbers, and need no tidying."""
        kind = self.types[cells.name]
        numbers = cells.cast(kind, strict=False)
        if numbers.null_count() == cells.null_count() and self.missing == MISSING_SPELLINGS:
            return _require_exact(cells, numbers)
        text = cells.to_frame().select(tidied(pl.first())).to_series()
        return _require_exact(cells, without(text, self.missing).cast(kind))

    def _labels(self, cells: pl.Series) -> pl.Series:
        """Most blocks hold a few labels many times, and those need no tidying."""
        distinct = cells.unique().drop_nulls()
        if len(distinct) <= _FEW_LABELS:
            special = {*self.missing_labels, *self.doubtful_labels}
            if all(_TIDY.fullmatch(label) and label not in special for label in distinct.to_list()):
                return cells
        labels = without(
            cells.to_frame().select(tidied(pl.first())).to_series(), self.missing_labels
        )
        if found := labels.filter(labels.is_in(self.doubtful_labels)).head(1).to_list():
            raise DataError(
                f"Column {labels.name!r} has {found[0]!r}, which may be a label or mean missing."
                f" If it means missing, use {with_option('missing', found[0])}; if not,"
                f" {with_option('missing', '')}."
            )
        return labels.str.normalize("NFC")

    def typed(self, cells: pl.LazyFrame) -> pl.LazyFrame:
        return cells.select(map(self._typed, cells.collect_schema()))

    def cells(self, file: Path) -> pl.LazyFrame:
        return self._parsed(file, {})

    def _parsed(
        self, file: Path, types: Mapping[str, Any], missing: Sequence[str] = ()
    ) -> pl.LazyFrame:
        return pl.scan_csv(
            file,
            separator=self.separator,
            skip_lines=self.skipped,
            has_header=False,
            schema={name: types.get(name, pl.String) for name in self.types},
            null_values=list(missing) or None,
            glob=False,
        )

    def scan(self, file: Path) -> pl.LazyFrame:
        return self.typed(self.cells(file))

    def quick_scan(self, file: Path) -> pl.LazyFrame:
        """As `scan`, in half the time, but polars raises at an untidy number, and rounds a long id."""
        if self.missing != MISSING_SPELLINGS:
            return self.scan(file)
        numbers = {name: kind for name, kind in self.types.items() if kind.is_numeric()}
        parsed = self._parsed(file, numbers, self.missing_labels)
        return parsed.with_columns(self._typed(name) for name in self.types if name not in numbers)

    def from_pandas(self, cells: Any, key_types: Mapping[str, Any]) -> Table:
        """Some of the file's columns and of its folders' keys, all as text."""
        text = pl.from_pandas(cells).cast(pl.String)
        keys = [_typed_key(text[name], kind) for name, kind in key_types.items() if name in text]
        stored = text.drop(key.name for key in keys)
        table = table_in_memory(pl.DataFrame([*self.typed(stored.lazy()).collect(), *keys]))
        table.check_numbers = self.code_check
        return table


def _typed_key(text: pl.Series, kind: Any) -> pl.Series:
    text = text.replace("", None)
    if kind == pl.Date:
        return text.str.to_date("%F")
    return text == "true" if kind == pl.Boolean else text.cast(kind)


def _type_of(text: pl.Series, typed: pl.Series) -> Any:
    """None if the cells need the full reader. Whole numbers may turn out to have decimals later."""
    values = text.filter(typed.is_not_null())
    if typed.dtype == pl.Date:
        return pl.Date if values.str.contains(r"^\d{4}-\d\d-\d\d$").all() else None
    if typed.dtype.is_numeric():
        is_long = typed.dtype == pl.Int64 and values.str.contains(r"\d{15}").any()
        is_plain = len(values) and values.str.contains(f"^{PLAIN_NUMBER}$").all()
        return None if not is_plain else pl.Int64 if is_long else pl.Float64
    return pl.Boolean if typed.dtype == pl.Boolean else pl.String


def _ends(file: Path, size: int) -> tuple[list[str], list[str]]:
    with file.open("rb") as stream:
        head = stream.readlines(size)
        stream.seek(max(stream.tell(), stream.seek(0, io.SEEK_END) - size))
        tail = stream.readlines()[1:]
    return [line.decode("utf-8-sig") for line in head], [line.decode() for line in tail]


def plan_csv(files: Sequence[Path], options: ReadOptions) -> CsvPlan | None:
    """One plan from the ends of all the files, which must open alike.

    None if one has a footer, totals, local number formats or the like, and must be read whole.
    """
    if (
        options.changes_layout
        or options.decimal == ","
        or options.case == "merge"
        or options.totals == "drop"
    ):
        return None
    try:
        size = max(_END_BYTES // len(files), _FEWEST_END_BYTES)
        head = _ends(files[0], _END_BYTES)[0]
        if needs_decoding(head):
            return None
        layout = find_layout(opening_lines(head), options, str(files[0]))
        lines = head[layout.skipped : layout.skipped + 1]
        for file in files:
            opening, closing = _ends(file, size + sum(map(len, head[: layout.skipped + 1])))
            if opening[layout.skipped : layout.skipped + 1] != lines[:1]:
                return None
            body = (*opening[layout.skipped + 1 :], *closing)
            lines += [line if line.endswith("\n") else f"{line}\n" for line in body]
        grid = split_cells("".join(lines), layout)
        ends, names = table_in(grid), clean_names(grid.row(0))
        cells = ends.frame
        in_use = type_columns(ends, options, layout.separator)
        interpret_cells(ends, options, layout.separator, in_use)
    except (pl.exceptions.PolarsError, UnicodeError, BadLineError, FileError):
        return None
    is_even = cells.shape == (len(lines) - 1, len(names)) and not (ends.remarks or ends.repeats)
    if not is_even or not layout.is_plain or ends.doubts:
        return None
    types = {
        text.name: _type_of(text, typed) for text, typed in zip(cells, ends.frame, strict=True)
    }
    if any(kind is None for kind in types.values()):
        return None
    given = options.missing
    numbers = {column.name: column.to_numpy() for column in ends.frame if column.dtype.is_numeric()}
    missing_labels = () if options.keeps_every_label else (*in_use, *(given or ()))
    return CsvPlan(
        layout.separator,
        layout.skipped + 1,
        types,
        (*MISSING_SPELLINGS, *(given or ())),
        missing_labels,
        tuple(set(MISSING_SPELLINGS) - in_use - {"None", ".", ".."}) if given is None else (),
        sum(file.stat().st_size for file in files) * len(lines) // sum(map(len, lines)),
        CodeCheck(numbers) if given is None else None,
    )
