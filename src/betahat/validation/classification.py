"""What out-of-fold probabilities show beyond their scores: errors by class, and three curves.

A curve is for one class against the rest: `is_member` marks its rows, and `chances` are its probabilities.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray

_MOST_BINS = 10


def confusion_columns(
    actual: IntArray, predicted: IntArray, classes: Sequence[Any]
) -> dict[str, Any]:
    count = len(classes)
    cells = np.bincount(actual * count + predicted, minlength=count**2).reshape(count, count)
    with np.errstate(invalid="ignore"):  # a class may never be tested, or never predicted
        recall, precision = (cells.diagonal() / cells.sum(axis=axis) for axis in (1, 0))
    return {
        "actual": list(classes),
        **{f"as_{label}": column for label, column in zip(classes, cells.T, strict=True)},
        "recall": recall,
        "precision": precision,
    }


def _flagged(
    is_member: BoolArray, chances: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The weight of the members, and of the others, at or above each threshold from the highest."""
    ranks = np.unique(-chances, return_inverse=True)[1]
    members, others = (np.bincount(ranks, weights * side) for side in (is_member, ~is_member))
    return members.cumsum(), others.cumsum()


def roc(
    is_member: BoolArray, chances: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The rates of false and of true positives."""
    members, others = _flagged(is_member, chances, weights)
    return np.append(0, others / others[-1]), np.append(0, members / members[-1])


def precision_recall(
    is_member: BoolArray, chances: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Recall, and precision. At a recall of 0, the precision is that of the first threshold."""
    members, others = _flagged(is_member, chances, weights)
    precision = members / (members + others)
    return np.append(0, members / members[-1]), np.append(precision[0], precision)


def calibration(
    is_member: BoolArray, chances: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The mean probability and the share of members, in bins.

    The bins share out p (1 - p) and not the rows, so that they lie where the members are in doubt.
    """
    ranks = np.unique(chances, return_inverse=True)[1]
    doubt = np.bincount(ranks, weights * (chances * (1 - chances) + 1e-9))
    count = int(np.clip(np.sqrt(doubt.sum()), 3, _MOST_BINS))
    bins = ((doubt.cumsum() - doubt / 2) / doubt.sum() * count).astype(np.int64)[ranks]
    sizes, predicted, observed = (np.bincount(bins, weights * v) for v in (1, chances, is_member))
    is_filled = sizes > 0
    return predicted[is_filled] / sizes[is_filled], observed[is_filled] / sizes[is_filled]
