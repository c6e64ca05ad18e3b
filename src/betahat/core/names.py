"""Options that take one name or several."""

from collections.abc import Sequence
from typing import Any

from betahat.core.errors import OptionError, suggest


def names_in(option: str, value: object, choices: Sequence[str] | None = None) -> tuple[str, ...]:
    """The distinct names given, each one of `choices` if there are any; none for None."""
    names: Sequence[Any] = (
        value if isinstance(value, list | tuple) else [] if value is None else [value]
    )
    for name in names:
        if not isinstance(name, str):
            raise OptionError(
                f"{option} takes a name or a list of names, not a {type(name).__name__}. "
                "Make the values a column of the data, and name it."
            )
        if choices is not None and name not in choices:
            raise OptionError(f"The model has no {name!r} for {option}. {suggest(name, choices)}")
    return tuple(dict.fromkeys(names))
