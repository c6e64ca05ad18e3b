"""How the records of each format version become those of the next.

Renaming a saved class, or adding, removing, renaming or retyping one of its fields, needs a new
entry at the end of `MIGRATIONS`. The tests compare the classes with each version's recorded layout.
"""

from typing import Any

from betahat.core.arrays import Array
from betahat.storage.migrations import v2_calendar, v2_inference, v2_intervals, v2_series
from betahat.storage.migrations.records import Migration, Record

MIGRATIONS: list[Migration] = [  # the first leads from version 1 to version 2
    {**v2_calendar.STEPS, **v2_inference.STEPS, **v2_intervals.STEPS, **v2_series.STEPS}
]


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
