"""From probabilities to classes: the likeliest, by a threshold, or at the least expected cost."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import OptionError, abbreviate
from betahat.core.options import number_in
from betahat.data.column import label_of
from betahat.families.metrics import class_lines

Costs = Mapping[Any, float] | Sequence[Sequence[float]] | FloatArray | None
"""By class, the cost of missing it; by (actual, predicted), that of one error; or a whole matrix."""


def _position(label: object, classes: Sequence[Any]) -> int:
    """A command gives every label as text."""
    for position, known in enumerate(classes):
        if label == known or str(label) in (str(known), label_of(known)):
            return position
    raise OptionError(
        f"{option('costs')} names {label!r}, which is no class. The classes are"
        f" {abbreviate(list(map(str, classes)))}."
    )


def _cost_matrix(costs: Costs, classes: Sequence[Any]) -> FloatArray:
    """A row for each actual class, and a column for each predicted one."""
    matrix = 1 - np.eye(len(classes))
    if isinstance(costs, Mapping):
        # A cost of one error is more specific than that of its class, and so is set later.
        for key in sorted(costs, key=lambda key: isinstance(key, tuple)):
            cost = number_in("costs", costs[key], -np.inf)
            if isinstance(key, tuple) and len(key) == 2:
                matrix[_position(key[0], classes), _position(key[1], classes)] = cost
            else:
                matrix[_position(key, classes)] *= cost
        return matrix
    if hasattr(costs, "reindex") and hasattr(costs, "columns"):  # a pandas table goes by its labels
        return _cost_matrix(costs.stack().to_dict(), classes)  # type: ignore[union-attr]
    try:
        given = np.asarray(costs, np.float64)
    except (TypeError, ValueError):
        given = np.empty(0)
    if given.shape != matrix.shape or not np.isfinite(given).all():
        raise OptionError(
            f"{option('costs')} takes the cost of missing each class, as in {{{classes[-1]!r}: 5}},"
            f" or a {len(classes)} by {len(classes)} matrix with a row for each actual class."
        )
    return given


def decide(
    probabilities: FloatArray, classes: Sequence[Any], threshold: float | None, costs: Costs
) -> IntArray:
    """The position of each row's class, or -1 where its probabilities are NaN."""
    lines = class_lines(probabilities)
    if threshold is None:
        merits = lines if costs is None else -_cost_matrix(costs, classes).T @ lines
        places = merits.argmax(axis=0)
    elif costs is not None:
        raise OptionError(
            f"The costs set the threshold. Give {option('threshold')} or {option('costs')}, not both."
        )
    elif len(classes) > 2:
        raise OptionError(
            f"{option('threshold')} divides two classes, and there are more. Use {option('costs')}."
        )
    else:
        places = lines[1] > number_in("threshold", threshold, 0, 1)
    return np.where(np.isnan(lines[0]), -1, places)
