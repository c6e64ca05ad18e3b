"""The errors that bad input causes, and the phrases that they share."""

import difflib
from collections.abc import Iterable, Sequence

import numpy as np

from betahat.core.rows import RowNames, row_names_in_use


class BetahatError(ValueError):
    """The base of every error that bad input causes."""


class FormulaError(BetahatError):
    """A formula cannot be read, or does not fit the table."""


class DataError(BetahatError):
    """The data cannot be read, or cannot support the request."""


class TooFewRowsError(DataError):
    """There are not enough rows or periods for the request."""


class LabelsError(DataError):
    """The outcome is labels, and the model needs numbers."""


class OptionError(BetahatError):
    """An option is unknown, out of range or at odds with another."""


class FileError(BetahatError):
    """A file cannot be opened or written, or is not what it should be."""


class BetahatWarning(UserWarning):
    """Something that the caller should know, where the result has no place to say it."""


def abbreviate(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(repr(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def name_rows(rows: Iterable[int], names: RowNames | None = None) -> str:
    """Positions as the user knows them: by `names`, or those of the enclosing `naming_rows`."""
    positions = np.asarray(rows if isinstance(rows, np.ndarray) else list(rows), np.int64)
    return (names or row_names_in_use()).phrase(positions)


def nearest(wrong: str, choices: Iterable[str]) -> str | None:
    """The choice that `wrong` may be a slip for."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(wrong).lower(), by_lowercase, n=1, cutoff=0.5)
    return by_lowercase[matches[0]] if matches else None


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to `wrong`, or lists them if none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if (match := nearest(wrong, by_lowercase.values())) is not None:
        return f"Did you mean {match!r}?"
    return f"Choose from {abbreviate(list(by_lowercase.values()), 12) or 'nothing'}."
