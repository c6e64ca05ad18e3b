"""How the records of each format version become those of the next.

Adding, removing or retyping a field of a saved class needs a step in a migration; renaming does not
(see `core/tags.py`). The tests compare the classes with each version's recorded layout.
"""

from typing import Any

from betahat.core.arrays import Array
from betahat.storage.migrations import v2
from betahat.storage.migrations.records import Migration, Record

MIGRATIONS: list[Migration] = [v2.STEPS]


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
