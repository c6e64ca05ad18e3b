"""How the records of each format version become those of the next.

Renaming a saved class, or adding, removing, renaming or retyping one of its fields, needs a new
entry at the end of `MIGRATIONS`. The tests compare the classes with each version's recorded layout.
"""

from collections.abc import Callable, Mapping
from typing import Any

from betahat.core.arrays import Array

Record = dict[str, Any]
"""A saved object: the name of its class under "type", and its fields as `codec.encode` gives them."""

Migration = Mapping[str, Callable[[Record, dict[str, Array]], Record]]
"""By the old name of a class, what its records become. A step may read and add to the arrays."""

MIGRATIONS: list[Migration] = []  # the first leads from version 1 to version 2


def format_version() -> int:
    return len(MIGRATIONS) + 1


def migrate(record: Record, arrays: dict[str, Array], version: int) -> Record:
    for migration in MIGRATIONS[version - 1 :]:
        record = _apply(migration, record, arrays)
    return record


def _apply(migration: Migration, data: Any, arrays: dict[str, Array]) -> Any:
    """From the inside out, so that a step sees its record's parts in their new form."""
    if isinstance(data, list):
        return [_apply(migration, item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    record = {name: _apply(migration, item, arrays) for name, item in data.items()}
    return migration[record["type"]](record, arrays) if record["type"] in migration else record
