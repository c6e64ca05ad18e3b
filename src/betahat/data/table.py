"""Rows in memory, behind one interface of named columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from betahat.core.arrays import Array
from betahat.core.errors import DataError, abbreviate, suggest
from betahat.core.rows import BY_POSITION, RowLabels, RowNames, naming_rows
from betahat.core.warning import warn
from betahat.data.column import Column, joined_labels
from betahat.data.convert import is_instance, to_column
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.index_levels import ColumnNames, level_positions
from betahat.data.names import YEAR_NAMES, in_formula, joined_levels
from betahat.data.text.case import MixedCase, case_clash
from betahat.data.text.interpret import interpret_text
from betahat.data.variable_labels import labels_of

Data = Any
"""A path, folder or pattern; a pandas, polars, Arrow or Dask table; or a dict of arrays."""
NO_FIXED_ORDER = "the lazy frame's rows come in no fixed order, as after a join or a group_by."
JOINER = "+"  # "year+month" names the labels 2024-1, 2024-2 and so on, of those two columns
_MOST_NOTED_LEVELS = 1_000  # more are ids, in which case counts


class Table:
    """Columns are converted when first asked for, so only those in use can cause an error."""

    def __init__(
        self,
        source: Any,
        keys: list[Any],
        n_rows: int,
        frames: FrameKind = "polars",
        index: Any = None,
        notes: Mapping[str, str] | None = None,
    ) -> None:
        names = tuple(map(str, keys))
        self._levels = level_positions(index, names)
        self.index_names = tuple(self._levels)
        self.names: tuple[str, ...] = ColumnNames(names, self.index_names)
        self.n_rows = n_rows
        self.frames = frames
        self.index = index
        self.notes = dict(notes or {})
        self.variable_labels: dict[str, str] = {}  # by column, as Stata, SPSS and SAS have them
        self.faults: dict[str, str] = {}  # why a column of a file cannot be used
        self.mixed_case: MixedCase = "note"
        # Given a column's name and its numbers, it raises an error if they cannot be trusted.
        self.check_numbers: Callable[[str, Array], None] | None = None
        self.has_fixed_order = True  # so that the user can tell a row by its position
        self._row_names: RowNames | None = None
        self._settled: set[str] = set()
        self._source = source
        self._keys = dict(zip(self.names, keys, strict=True))
        self._columns: dict[str, Column] = {}
        self._interpreted: dict[str, Column] = {}

    @classmethod
    def of_columns(cls, columns: dict[str, Column], n_rows: int) -> "Table":
        table = cls(None, list(columns), n_rows)
        table._columns = columns
        return table

    @property
    def row_names(self) -> RowNames:
        """What messages call the rows. A reader sets this to its file's lines."""
        if self._row_names is not None:
            return self._row_names
        if self.index is None or _is_positional(self.index):
            return BY_POSITION
        return RowLabels(self.index)

    @row_names.setter
    def row_names(self, names: RowNames) -> None:
        self._row_names = names

    def warn_if_unordered(self) -> None:
        """For results that have a value for each row, and nothing that tells which row it is."""
        if not self.has_fixed_order:
            warn(
                f"These values cannot be matched with their rows by position: {NO_FIXED_ORDER} To"
                " match them, call collect() first."
            )

    def answering_to(self, wanted: Sequence[str]) -> "Table":
        """For a file, whose columns may be spelt otherwise than the caller's."""
        return self

    def __contains__(self, name: str) -> bool:
        return name in self._keys or name in self._levels or bool(self._parts_of(name))

    def _parts_of(self, name: str) -> list[str]:
        """The columns that a name such as "year+month" joins."""
        if not isinstance(name, str) or JOINER not in name or name in self._keys:
            return []
        parts = name.split(JOINER)
        starts_with_year = parts[0].lower() in YEAR_NAMES
        return parts if starts_with_year and all(part in self for part in parts) else []

    def preload(self, names: Sequence[str]) -> None:
        """Get the columns that a model needs, and refuse those that their file leaves in doubt."""
        self.load(names)
        if self.faults or self.mixed_case == "refuse":
            for name in names:
                if name in self._keys:
                    self.settled(name)
        # Many short pandas columns go in one call, as each costs more to ask for than to copy.
        if (
            self.frames == "pandas"
            and len(names) >= 30
            and self.n_rows <= 5_000
            and len(self._keys) == len(self.names)
        ):
            plain = {
                name
                for name, dtype in zip(self.names, self._source.dtypes.tolist(), strict=True)
                if dtype == np.float64
            }
            if wanted := [name for name in names if name in plain and name not in self._columns]:
                rows = np.ascontiguousarray(
                    self._source[[self._keys[name] for name in wanted]].to_numpy().T
                )
                self._columns.update(zip(wanted, map(Column, rows), strict=True))

    def raw(self, name: str) -> Column:
        """The column as stored; text stays text."""
        if name not in self._columns and name in self._levels:
            self._columns[name] = to_column(self.index.get_level_values(self._levels[name]), name)
        if name not in self._columns and (parts := self._parts_of(name)):
            self._columns[name] = joined_labels([self.raw(part) for part in parts])
        if name not in self._columns:
            if name not in self._keys:
                hint = suggest(name, (*self.names, *self.index_names))
                raise DataError(f"The data has no column {name!r}. {hint}")
            if len(self._keys) < len(self.names) and Counter(self.names)[name] > 1:
                raise DataError(f"The data has several columns named {name!r}. Rename them.")
            vector = self._source[self._keys[name]]
            from_dict = isinstance(self._source, dict)
            self._columns[name] = (
                self.aligned(vector, name) if from_dict else to_column(vector, name)
            )
        return self._columns[name]

    def settled(self, name: str) -> Column:
        """The column as stored, unless it is in doubt which column or which labels are meant."""
        if name in self.faults:
            raise DataError(self.faults[name])
        column = self.raw(name)
        is_checked = self.mixed_case == "refuse" or (
            self.mixed_case == "note" and len(column.levels) <= _MOST_NOTED_LEVELS
        )
        if column.kind == "text" and is_checked and name not in self._settled:
            with naming_rows(self.row_names):
                clash = case_clash(column, name)
            if clash:
                if self.mixed_case == "refuse":
                    raise DataError(clash)
                self.notes[name] = clash
            self._settled.add(name)
        return column

    def column(self, name: str) -> Column:
        """The column for use as a variable: text has become dates or a category."""
        column = self.settled(name)
        if self.check_numbers and column.kind == "number" and name not in self._settled:
            self.check_numbers(name, column.values)
            self._settled.add(name)
        if column.kind != "text":
            return column
        if name not in self._interpreted:
            with naming_rows(self.row_names):
                self._interpreted[name] = interpreted = interpret_text(column, name)
            if column.levels and interpreted.kind == "number":
                self.notes[name] = (
                    f"{name} is used as numbers, so cells such as 1.1 and 1.10 are equal. If they"
                    f" are ids, write factor({in_formula(name)})."
                )
            elif column.levels and all(level.isdecimal() for level in column.levels[:20]):
                self.notes[name] = (
                    f"{name} holds digits as text, so they are labels. For numbers, write"
                    f" as.numeric({in_formula(name)})."
                )
        return self._interpreted[name]

    def numeric_names(
        self, names: Iterable[str], kinds: tuple[str, ...] = ("number",)
    ) -> list[str]:
        """Those that hold numbers, with a warning for any whose numbers a stray cell has spoilt."""
        self.load(names := list(names))
        for name in names:
            try:
                if self.raw(name).kind == "text":
                    with naming_rows(self.row_names):
                        interpret_text(self.raw(name), name)
            except DataError as error:
                warn(f"{name} is left out. {error}")
        return [name for name in names if self.raw(name).kind in kinds]

    def load(self, names: Sequence[str]) -> None:
        """For a table whose columns are read on demand, to read several at once."""

    def in_use(self, name: str) -> Column:
        """A column that a formula has used, in the form in which it did."""
        return self._interpreted.get(name) or self.raw(name)

    def aligned(self, vector: Any, name: str) -> Column:
        """A vector from outside the table. One with row labels is matched by them."""
        if not self.has_fixed_order:
            raise DataError(
                f"{name!r} has a value for each row, but {NO_FIXED_ORDER} Make it a column of the"
                " query, or call collect() first."
            )
        if is_instance(vector, "pandas", "Series"):
            vector = self._by_label(vector, name)
        column = to_column(vector, name)
        if column.values.size != self.n_rows:
            raise DataError(
                f"{name!r} has {column.values.size:,} values, but the data has {self.n_rows:,} "
                "rows. Give one value per row."
            )
        return column

    def _by_label(self, series: Any, name: str) -> Any:
        import pandas as pd

        labels = series.index
        if labels.equals(pd.RangeIndex(len(labels)) if self.index is None else self.index):
            return series
        if self.index is not None and labels.is_unique and self.index.isin(labels).all():
            return series.reindex(self.index)
        raise DataError(
            f"The row labels of {name!r} ({abbreviate(labels[:4].tolist(), 4)}, ...) cannot be "
            "matched with the rows of the data. Make it a column of the data, or pass "
            ".to_numpy() to match by position."
        )

    def frame(self, columns: Mapping[str, Any], rows: Any = slice(None)) -> Frame:
        """A result with one row for each of this table's `rows`, under the same row labels."""
        if not any(isinstance(values, Column) for values in columns.values()):  # it has no keys
            self.warn_if_unordered()
        return make_frame(columns, self.frames, None if self.index is None else self.index[rows])


def _is_positional(index: Any) -> bool:
    return is_instance(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)


def table_in_memory(data: Data) -> Table:
    """From a pandas, polars or Arrow table, or a dict of arrays."""
    if is_instance(data, "pandas", "DataFrame"):
        if data.columns.nlevels > 1:
            data = data.set_axis(joined_levels(data.columns.tolist()), axis=1)
        # A shallow copy shares the values, but not later changes to the set of rows or columns.
        return Table(data.copy(deep=False), data.columns.tolist(), len(data), "pandas", data.index)
    if is_instance(data, "polars", "DataFrame"):
        table = Table(data.clone(), data.columns, data.height)
        table.variable_labels = labels_of(data)
        return table
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return _from_arrow_stream(data)
    raise DataError(
        f"Cannot use a {type(data).__name__} as data. Pass a file's path, a pandas, polars or "
        "Arrow table, or a dict of arrays."
    )


def _from_arrow_stream(data: Any) -> Table:
    """polars forgets the order of declared levels, so pyarrow reads the stream where it can."""
    if not find_spec("pyarrow"):
        import polars as pl

        return table_in_memory(pl.DataFrame(data))
    arrow = import_module("pyarrow").table(data)
    for position, field in enumerate(arrow.schema):
        # The dictionary of a polars Categorical is in no order that anyone chose.
        if any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
            labels = arrow.column(position).cast(field.type.value_type)
            arrow = arrow.set_column(position, field.name, labels)
    return Table(arrow, arrow.column_names, arrow.num_rows)


def _from_mapping(data: Mapping[Any, Any]) -> Table:
    def is_single(value: Any) -> bool:
        return isinstance(value, str) or not hasattr(value, "__len__")

    n_rows = next((len(value) for value in data.values() if not is_single(value)), 1)
    vectors = {key: [value] * n_rows if is_single(value) else value for key, value in data.items()}
    labelled = (value.index for value in data.values() if is_instance(value, "pandas", "Series"))
    return Table(vectors, list(vectors), n_rows, index=next(labelled, None))
