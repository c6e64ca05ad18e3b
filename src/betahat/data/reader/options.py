"""What the caller says about a file, where the file cannot say it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.errors import OptionError
from betahat.core.options import flag, one_of, whole_number

_CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd"),
    "totals": ("drop", "keep"),
    "case": ("merge", "keep"),
    "repeated": ("number",),
}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read`, which explains them. None leaves the matter to the file."""

    missing: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    header: int | None = None
    decimal: str | None = None
    dates: str | None = None
    totals: str | None = None
    case: str | None = None
    repeated: str | None = None
    text: tuple[str, ...] = ()
    value_labels: bool = True

    @classmethod
    def checked(cls, **options: Any) -> "ReadOptions":
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if name in _CHOICES:
                given[name] = one_of(name, value, _CHOICES[name])
            elif name in ("missing", "text"):
                given[name] = tuple(map(str, np.ravel(np.array(value, object))))
            elif name == "header" or (name == "sheet" and not isinstance(value, str)):
                given[name] = whole_number(name, value, 1)
            elif name == "separator":
                given[name] = _separator(value)
            elif name == "value_labels":
                given[name] = flag(name, value)
            else:
                given[name] = str(value)
        return cls(**given)


def _separator(value: object) -> str:
    mark = "\t" if value in ("tab", r"\t") else str(value)
    if len(mark.encode()) != 1 or mark in '"\r\n':
        raise OptionError(f"separator must be one character, such as ';', or 'tab', not {value!r}.")
    return mark


def with_option(name: str, value: object) -> str:
    """An option as both kinds of user write it."""
    typed = " ".join(
        f"--{name} {item if str(item).isalnum() else repr(item)}"
        for item in (value if isinstance(value, list) else [value])
    )
    return f"bh.read(path, {name}={value!r}) or {typed}"
