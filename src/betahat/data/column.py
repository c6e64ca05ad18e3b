"""One typed column, whatever library it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.data.zones import instants_of, wall_times

Kind = Literal["number", "date", "flag", "text", "category", "basis"]
MISSING_CODE = -1
LARGEST_EXACT = 2**53  # float64 skips integers beyond it
FLAG_LEVELS = ("FALSE", "TRUE")
_FEWEST_TO_COUNT = 2_000  # dates; fewer are sorted as quickly
_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")


@dataclass(frozen=True, slots=True, eq=False)
class Column:
    """Values in the form that their kind calls for; numbers are the caller's array, not a copy.

    | kind                 | values                                                       |
    | number               | any numeric type; NaN is missing                             |
    | date                 | datetime64; NaT is missing; in UTC if `levels` names a zone  |
    | flag, text, category | positions in `levels`; -1 is missing                         |
    | basis                | one row per name in `levels`, as `poly()` and splines give   |

    A category was declared as such. Text may yet turn out to be dates or mistyped numbers.
    """

    values: Array
    kind: Kind = "number"
    levels: tuple[str, ...] = ()
    dtype: Any = None  # of pandas or polars, in which a result hands the values back
    integers: Array | None = None  # exact, where gaps have made floats of them; 0 in the gaps

    @classmethod
    def of_integers(cls, integers: Array, missing: BoolArray, dtype: Any = None) -> "Column":
        floats = np.where(missing, np.nan, integers.astype(np.float64))
        return cls(floats, dtype=dtype, integers=integers)

    @property
    def zone(self) -> str:
        return self.levels[0] if self.kind == "date" and self.levels else ""

    def wall_times(self) -> Array:
        """Dates as the local clock shows them."""
        return wall_times(self.values, self.zone)

    def at_wall_times(self, wall: Array) -> "Column":
        """Other dates, read off the local clock, with this column's zone and type."""
        return replace(self, values=instants_of(wall, self.zone))

    @property
    def ids(self) -> Array:
        """Values that tell the present rows apart. float64 would merge integers beyond 2**53."""
        return self.values if self.integers is None else self.integers

    @property
    def is_labelled(self) -> bool:
        return self.kind in ("flag", "text", "category")

    def numbers(self) -> FloatArray:
        """As float64: dates count days since 1970, and labels give their positions."""
        if self.kind == "date":
            return _days(self.values)
        if self.is_labelled:
            return np.where(self.values < 0, np.nan, self.values.astype(np.float64))
        return self.values.astype(np.float64, copy=False)

    def take(self, rows: IntArray) -> "Column":
        integers = None if self.integers is None else self.integers[rows]
        return Column(self.values[..., rows], self.kind, self.levels, self.dtype, integers)

    def each(self) -> list["Column"]:
        """A column for each single value."""
        return [self.take(np.array([row])) for row in range(self.values.size)]

    def missing(self) -> BoolArray:
        missing = self.values < 0 if self.is_labelled else np.isnan(self.values)
        return missing[0] if self.kind == "basis" else missing

    def categorical(self) -> "Column":
        """The same values as a category, with numbers and dates in increasing order."""
        if self.is_labelled:
            return Column(self.values, "category", self.levels)
        if (present := ~self.missing()).all():
            distinct, positions = rank_values(self.ids)
            return Column(positions.astype(np.int32), "category", _labels(distinct))
        distinct, positions = rank_values(self.ids[present])
        codes = np.full(present.size, MISSING_CODE, np.int32)
        codes[present] = positions
        return Column(codes, "category", _labels(distinct))

    def recoded(self, levels: Sequence[str], absent: int = MISSING_CODE) -> Array:
        """Positions in `levels`, with `absent` for labels that are not among them."""
        if levels == self.levels:
            return self.values
        position = {level: code for code, level in enumerate(levels)}
        lookup = [*(position.get(level, absent) for level in self.levels), MISSING_CODE]
        recoded: Array = np.array(lookup, np.int32)[self.values]
        return recoded


def _days(dates: Array) -> FloatArray:
    """NumPy's own arithmetic on dates gives the same, but slowly."""
    since = dates.astype(np.promote_types(dates.dtype, _EPOCH.dtype), copy=False)
    ticks_per_day = (_EPOCH + _DAY).astype(since.dtype).astype(np.int64)
    days: FloatArray = since.view(np.int64) / ticks_per_day
    days[np.isnat(since)] = np.nan
    return days


def concatenated(columns: Sequence[Column]) -> Column:
    """Parts of one column. Labels keep the order that one part declares for all, or else are sorted."""
    first = next((part for part in columns if not part.missing().all()), columns[0])
    if first.is_labelled:
        labelled = [part.categorical() for part in columns]
        levels = _joint_levels([part.levels for part in labelled if part.levels])
        codes = np.concatenate([part.recoded(levels) for part in labelled])
        return Column(codes, first.kind, levels)
    filled = [part for part in columns if not part.missing().all()]
    if filled and all(part.kind == "number" and part.ids.dtype.kind in "iuO" for part in filled):
        missing = np.concatenate([part.missing() for part in columns])
        integers = np.concatenate(
            [
                part.ids if part in filled else np.zeros(part.ids.size, first.ids.dtype)
                for part in columns
            ]
        )
        if missing.any() or integers.dtype.kind == "O":
            return Column.of_integers(integers, missing, first.dtype)
        return Column(integers)
    is_number = first.kind == "number"
    blank = np.array(
        [None], np.result_type(first.values, np.float32) if is_number else first.values.dtype
    )
    parts = [
        part.values if part.kind == first.kind else blank.repeat(part.values.size)
        for part in columns
    ]
    return Column(np.concatenate(parts), first.kind, first.levels)


def _joint_levels(parts: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    longest, every = max(parts, key=len, default=()), set[str]().union(*parts)
    return longest if len(every) == len(longest) else tuple(sorted(every))


def joined_labels(columns: Sequence[Column]) -> Column:
    """Each row's labels with hyphens between them; missing where any is."""
    parts = [column.categorical() for column in columns]
    codes = np.column_stack([part.values for part in parts])
    present = (codes >= 0).all(axis=1)
    distinct, positions = np.unique(codes[present], axis=0, return_inverse=True)
    levels = tuple(
        "-".join(part.levels[code] for part, code in zip(parts, row, strict=True))
        for row in distinct
    )
    joined = np.full(present.size, MISSING_CODE, np.int32)
    joined[present] = positions.ravel()
    return Column(joined, "text", levels)


def flags(truth: Array, missing: BoolArray | None = None) -> Column:
    codes = truth.astype(np.int8)
    if missing is not None:
        codes[missing] = MISSING_CODE
    return Column(codes, "flag", FLAG_LEVELS)


def _rank_ticks(ticks: IntArray) -> tuple[IntArray, IntArray]:
    """Dates in microseconds are mostly whole days apart, and as days they can be counted."""
    if ticks.size > _FEWEST_TO_COUNT:
        step = int(np.gcd.reduce(np.append(ticks[:100], ticks[:: ticks.size // 100]) - ticks[0]))
        if step > 1 and ((steps := ticks // step) * step + ticks[0] % step == ticks).all():
            distinct, positions = rank_values(steps)
            return distinct * step + ticks[0] % step, positions
    return rank_values(ticks)


def rank_values(values: Array) -> tuple[Array, IntArray]:
    """The distinct values in order, and each value's position among them."""
    if values.dtype.kind == "M":
        ticks, positions = _rank_ticks(values.view(np.int64))
        return ticks.view(values.dtype), positions
    if values.size > 1 and (values[1:] > values[:-1]).all():
        return values, np.arange(values.size)
    if values.dtype.kind == "i" and values.size:
        low = int(values.min())
        if int(values.max()) - low <= 4 * values.size:  # counting beats sorting
            offsets = np.subtract(values, low, dtype=np.int64)
            seen = np.bincount(offsets) > 0
            return np.flatnonzero(seen) + low, (
                offsets if seen.all() else (np.cumsum(seen) - 1)[offsets]
            )
    return np.unique(values, return_inverse=True)


def number_label(number: float) -> str:
    """The shortest text that reads back as `number`; 4 and 4.0 are the same label."""
    return str(int(number)) if abs(number) < 2**63 and number == int(number) else str(number)


def label_of(value: object) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return number_label(value) if isinstance(value, float) else str(value)


def _labels(distinct: Array) -> tuple[str, ...]:
    if distinct.dtype.kind == "M":
        return tuple(np.datetime_as_string(distinct, unit="auto").tolist())
    if distinct.dtype.kind in "iu":
        return tuple(map(str, distinct.tolist()))
    return tuple(map(number_label, distinct))


def shown_values(column: Column) -> Any:
    """A column's values as they go into a result table."""
    if column.is_labelled:
        return [column.levels[code] for code in column.values]
    if column.kind == "date":
        return column.wall_times().astype("datetime64[us]")
    return (column.values if column.missing().any() else column.ids).copy()


def value_text(value: Any) -> str:
    if isinstance(value, np.datetime64):
        return show_time(value)
    if isinstance(value, str):
        return value
    return number_label(float(f"{value:.7g}") if value % 1 else value)


def show_time(time: np.generic) -> str:
    """A date only as precisely as it needs, or a numbered period."""
    return str(
        np.datetime_as_string(time, unit="auto") if isinstance(time, np.datetime64) else time
    )
