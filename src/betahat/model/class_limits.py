"""The labels that no model should take as classes."""

from betahat.core.errors import DataError, abbreviate
from betahat.design.rows import Rows

MOST_CLASSES, MOST_LINEAR_CLASSES = 1_000, 100
_FEW_CLASSES = 30  # more than these, with under two rows each, are ids or free text


def _is_number(label: str) -> bool:
    try:
        float(label)
    except ValueError:
        return False
    return True


def require_plausible_classes(rows: Rows, most: int = MOST_CLASSES) -> None:
    """Refuse labels that are all the same, too many, or not meant as classes."""
    name, classes = rows.blueprint.response, rows.blueprint.outcome.classes
    if len(classes) == 1:
        raise DataError(
            f"{name} is {classes[0]!r} in all {rows.n_rows:,} rows used, so there is nothing to"
            " explain. Check the outcome."
        )
    if len(classes) <= _FEW_CLASSES:
        return
    words = [label for label in classes if not _is_number(label)]
    if 0 < 10 * len(words) < len(classes):
        raise DataError(
            f"The outcome {name} looks like numbers, but it also holds {abbreviate(words)}. Make"
            " those missing, and the column numeric."
        )
    # A fold has fewer rows than the table that was accepted.
    if len(classes) > most or (2 * len(classes) > rows.n_obs and not rows.is_training_fold):
        raise DataError(
            f"The outcome {name} has {len(classes):,} different labels in {rows.n_obs:,} rows, too"
            f" many to be classes: the limit is {most:,}, with two rows each on average. Merge some"
            " or, if it is an amount, make the column numeric."
        )
