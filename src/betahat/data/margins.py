"""A last row that sums up the others, as pandas' pivot tables and crosstabs add."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from betahat.core.arrays import Array
from betahat.core.errors import DataError

if TYPE_CHECKING:
    from betahat.data.table import Table

TOTAL = r"(?i)^((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|gesamt)( ?\(.*\))?:?$"
MARGIN = "All"  # as pandas calls it
_FEWEST_PARTS = 3
MOST_SUMMED = 100_000  # nobody pivots more, and a longer table should not pay for the sum


def is_sum(total: float, parts: Array) -> bool:
    """But for the rounding of a printed table."""
    if not total or not np.isfinite(total):
        return False
    present = parts[np.isfinite(parts)]
    return present.size > 1 and bool(abs(total - present.sum(dtype=float)) <= 1e-4 * abs(total))


def ends_in_sums(columns: Sequence[Array]) -> bool:
    """Whether the values alone show it: in every column, and in too many to be chance."""
    measured = [values for values in columns if np.unique(values).size > _FEWEST_PARTS]
    return len(measured) > 1 and all(is_sum(values[-1], values[:-1]) for values in measured)


def _is_summary(label: object) -> bool:
    first = label[0] if isinstance(label, tuple) else label
    return isinstance(first, str) and (first == MARGIN or re.match(TOTAL, first) is not None)


def check_margin(table: "Table", names: Sequence[str]) -> None:
    """Refuse a pandas frame whose last row is a margin. Where that is only likely, leave a note."""
    if not _FEWEST_PARTS < table.n_rows <= MOST_SUMMED:
        return
    is_pandas = table.frames == "pandas"
    used = [table.raw(name).values for name in names if table.raw(name).kind == "number"]
    label = table.index[-1] if is_pandas else ""
    if not used or not (_is_summary(label) or is_sum(used[0][-1], used[0][:-1])):
        return
    if _is_summary(label):
        is_named = not table.index[:-1].isin([label]).any()
    else:
        label = _label_in_columns(table) or label
        is_named = _is_summary(label)
    row = (
        f"The last row, {label!r}," if isinstance(label, str | tuple) and label else "The last row"
    )
    cure = "Leave it out, with data.iloc[:-1]." if is_pandas else "Leave it out, if it is one."
    if is_pandas and is_named and any(is_sum(values[-1], values[:-1]) for values in used):
        raise DataError(f"{row} holds the sums of the other rows, and is no observation. {cure}")
    if is_named or ends_in_sums(used):
        table.notes[names[0]] = f"{row} looks like a summary of the others, but is fitted. {cure}"


def _label_in_columns(table: "Table") -> str:
    """After `reset_index`, the first column has the labels."""
    try:
        column = table.raw(table.names[0])
    except DataError:  # such as years and then a word
        return ""
    if not column.is_labelled or (code := column.values[-1]) < 0 or code in column.values[:-1]:
        return ""
    return column.levels[code]
