"""The labels of a file's variables, kept beside the frame that `read` gave, which cannot hold them."""

import weakref
from collections.abc import Mapping
from typing import Any

_BY_FRAME: dict[int, list[tuple[Any, str]]] = {}  # by id: each column as it was read, and its label


def remember_labels(frame: Any, labels: Mapping[str, str]) -> None:
    if labels:
        _BY_FRAME[id(frame)] = [(frame[name], labels[name]) for name in labels if name in frame]
        weakref.finalize(frame, _BY_FRAME.pop, id(frame), None)


def labels_of(frame: Any) -> dict[str, str]:
    """Only for columns that are unchanged: "Pay in dollars" would be wrong for its logarithm."""
    return {
        column.name: label
        for column, label in _BY_FRAME.get(id(frame), ())
        if column.name in frame and frame[column.name].equals(column)
    }
