"""The names of the columns in which a table gives several values for a row."""

from collections.abc import Mapping, Sequence
from typing import Any


def membership_names(classes: Sequence[Any]) -> list[str]:
    """For whether each class is in a row's set."""
    return [f"in_{label}" for label in classes]


def line_names(lines: Mapping[str, Sequence[Any]]) -> list[str]:
    """For a model's `_lines`: the probability of each class, or each quantile."""
    probabilities = [f"p_{label}" for label in lines.get("class", ())]
    return probabilities or [f"q_{level:g}" for level in lines.get("quantile", ())]
