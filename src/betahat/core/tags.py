"""The tags under which records and their fields are saved, so that either can be renamed freely."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

TAGS: dict[type, str] = {}
"""The tag of each saved class that has been imported."""


def tagged(tag: str) -> Callable[[T], T]:
    """Let a model file hold this dataclass. The tag is part of the format, and never changes."""

    def register(record: T) -> T:
        TAGS[record] = tag
        return record

    return register


def saved_as(tag: str) -> dict[str, str]:
    """Metadata for a field whose tag is not its name, as after a renaming."""
    return {"tag": tag}


def tag_of(record: type) -> str:
    if record not in TAGS:
        raise TypeError(f"{record.__name__} cannot be saved until it is marked with @tagged")
    return TAGS[record]


@functools.cache
def saved_fields(record: Any) -> dict[str, str]:
    """The name of each saved field, by its tag. Making a field private does not change its tag."""
    return {
        field.metadata.get("tag", field.name.lstrip("_")): field.name
        for field in dataclasses.fields(record)
        if field.metadata.get("saved", True)
    }
