"""The levels of a pandas index, which can be named like columns but are not among them."""

from collections.abc import Iterable
from typing import Any, Self

_TIMES = ("datetime64", "datetime", "date", "period")


class ColumnNames(tuple[str, ...]):
    """A table's columns. A formula may also name its `index_levels`, which `.` leaves out."""

    index_levels: tuple[str, ...]

    def __new__(cls, names: Iterable[str], index_levels: Iterable[str] = ()) -> Self:
        self = super().__new__(cls, names)
        self.index_levels = tuple(index_levels)
        return self


def index_levels_of(names: Iterable[str]) -> tuple[str, ...]:
    return names.index_levels if isinstance(names, ColumnNames) else ()


def level_positions(index: Any, columns: tuple[str, ...]) -> dict[str, int]:
    """By name. An unnamed level of times is called as `reset_index` would; a column hides a level."""
    if index is None:
        return {}
    positions = {}
    for position, name in enumerate(index.names):
        if name is not None:
            positions[str(name)] = position
        elif index.nlevels > 1:
            if index.levels[position].inferred_type in _TIMES:
                positions[f"level_{position}"] = position
        elif index.inferred_type in _TIMES:
            positions["level_0" if "index" in columns else "index"] = position
    return {name: position for name, position in positions.items() if name not in columns}
