"""The groups that `by =` makes in a formula, and whether each is the cross-section of one time."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, counted
from betahat.core.warning import warn
from betahat.data.calendar.spelling import spelt_periods
from betahat.data.column import Column, rank_values
from betahat.data.names import YEAR_NAMES, names_a_time
from betahat.formula.syntax import Call, Name, Node, Operation

_PERIOD_NAMES = (*YEAR_NAMES, "t", "dt", "ym", "yyyymm", "qtr")
_KEY_BYTES = 6  # which a float holds exactly


class Extent(IntEnum):
    """How a group lies in time. Saved models hold these numbers."""

    ONE_TIME = 0
    SEVERAL_TIMES = 1
    UNKNOWN = 2  # the fit has no time


def parts_of(by: Node) -> list[Node]:
    """c(date, sector), date:sector and interaction(date, sector) each have two."""
    is_list = isinstance(by, Call) and by.function in ("c", "interaction")
    if is_list or (isinstance(by, Operation) and by.operator == ":"):
        return [part for child in by.children for part in parts_of(child)]
    return [by]


def record_name(by: Node) -> str:
    """Under which a model keeps what it saw of the groups: their extent, least and median size."""
    return f"by({by.text})"


def _numbered(columns: Sequence[Column]) -> tuple[IntArray, int]:
    """Rows that lack a group get one more, at the end."""
    lacking = np.logical_or.reduce([column.missing() for column in columns])
    rows = np.flatnonzero(~lacking) if lacking.any() else slice(None)
    distinct, codes = rank_values(columns[0].ids[rows])
    for column in columns[1:]:
        others, positions = rank_values(column.ids[rows])
        distinct, codes = rank_values(codes * others.size + positions)
    if isinstance(rows, slice):
        return codes, distinct.size
    every = np.full(lacking.size, distinct.size)
    every[rows] = codes
    return every, distinct.size


def _is_time(part: Node, column: Column) -> bool:
    name = part.name if isinstance(part, Name) else ""
    if column.kind == "date" or names_a_time(name) or name.lower() in _PERIOD_NAMES:
        return True
    return column.kind == "number" and spelt_periods(column) is not None


def _extent(
    by: Node, columns: Sequence[Column], codes: IntArray, count: int, time: Column | None
) -> Extent:
    if time is None:
        is_dated = any(map(_is_time, parts_of(by), columns))
        return Extent.ONE_TIME if is_dated else Extent.UNKNOWN
    if any(column.values is time.values for column in columns):
        return Extent.ONE_TIME
    is_placed = (codes < count) & ~time.missing()
    codes, times = codes[is_placed], time.values[is_placed]
    examples = np.empty(count, times.dtype)
    examples[codes] = times
    return Extent.ONE_TIME if (examples[codes] == times).all() else Extent.SEVERAL_TIMES


def _require_cross_sections(by: Node, sizes: IntArray, least: float, usual: float) -> None:
    """A few of a date's rows give other ranks and means than all of them, and nothing shows it."""
    if sizes.max() == 1 < least or (sizes.max() == 1 and usual > 2):
        raise DataError(
            f"The model compares each row with the others of its {by.text}, usually {usual:,.0f},"
            " and the new data has one row for each. Add the others, or a column with the term's"
            " own name."
        )
    if 2 * sizes.min() < least or 2 * sizes.max() < least + (usual - least) / 2:
        warn(
            f"The model compares each row with the others of its {by.text}, usually {usual:,.0f},"
            f" and the new data has as few as {counted(int(sizes.min()), 'row')}. If that is not"
            " all of them, add the others."
        )


@dataclass(frozen=True, eq=False)
class Grouping:
    """`codes` number each row's group from 0, and are `count` for a row that has none."""

    by: Node
    columns: Sequence[Column]
    codes: IntArray
    count: int
    extent: Extent

    @classmethod
    def of(
        cls,
        by: Node,
        columns: Sequence[Column],
        learned: dict[str, FloatArray],
        time: Column | None,
        is_fitting: bool,
    ) -> "Grouping":
        """`columns` are those of the parts of `by`, and `time` is that of a fit."""
        codes, count = _numbered(columns)
        sizes = np.bincount(codes)[:count] if count else np.zeros(1, np.int64)
        if (name := record_name(by)) not in learned:
            extent = _extent(by, columns, codes, count, time)
            learned[name] = np.array([extent, sizes.min(), np.median(sizes)])
        extent, least, usual = learned[name]
        if extent == Extent.ONE_TIME and count and not is_fitting:
            _require_cross_sections(by, sizes, least, usual)
        return cls(by, columns, codes, count, Extent(int(extent)))

    def keys(self) -> FloatArray:
        """For each group, a number made from its labels, by which another table's can be matched."""
        examples = np.empty(self.count + 1, np.int64)
        examples[self.codes] = np.arange(self.codes.size)
        parts = [column.take(examples[:-1]).categorical() for column in self.columns]
        labels = zip(*([part.levels[code] for code in part.values] for part in parts), strict=True)
        digests = (
            hashlib.blake2b(ascii(label).encode(), digest_size=_KEY_BYTES).digest()
            for label in labels
        )
        return np.array([int.from_bytes(digest, "big") for digest in digests], np.float64)
