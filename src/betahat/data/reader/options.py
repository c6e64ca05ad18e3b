"""What the caller says about a file, where the file cannot say it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.core.errors import OptionError
from betahat.core.options import flag, one_of, whole_number
from betahat.data.text.case import MixedCase

STORED = "stored"  # keeps what a spreadsheet has stored: dates that look swapped, or serials
_CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd", STORED),
    "flags": ("drop",),
    "totals": ("drop", "keep"),
    "case": ("merge", "keep"),
    "repeated": ("number",),
}
_COUNTS = ("header", "table", "first_year")


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read`, which explains them. None leaves the matter to the file."""

    missing: tuple[str, ...] | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    separator: str | None = None
    header: int | None = None
    table: int | None = None
    names: tuple[str, ...] | None = None
    decimal: str | None = None
    dates: str | None = None
    first_year: int | None = None
    flags: str | None = None
    totals: str | None = None
    case: str | None = None
    repeated: str | None = None
    text: tuple[str, ...] = ()
    value_labels: bool = True
    wanted: tuple[str, ...] = field(default=(), compare=False)  # the columns that a fit may use

    @property
    def changes_layout(self) -> bool:
        """Whether the file must be seen whole and as text, however plain its opening is."""
        is_by_column = any("=" in cell for cell in self.missing or ())
        layout = self.encoding, self.header, self.table, self.names, self.flags
        return any(layout) or is_by_column

    @property
    def keeps_every_label(self) -> bool:
        return self.missing is not None and not any(self.missing)

    @property
    def mixed_case(self) -> MixedCase:
        return "keep" if self.case else "refuse"

    def missing_in(self, name: str) -> tuple[str, ...]:
        """What the caller says is missing in every column, or as name=cell in this one."""
        return tuple(cell.removeprefix(f"{name}=") for cell in self.missing or ())

    @classmethod
    def checked(cls, **options: Any) -> "ReadOptions":
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            if name in _CHOICES:
                given[name] = one_of(name, value, _CHOICES[name])
            elif name == "missing" and isinstance(value, Mapping):
                given[name] = tuple(f"{key}={cell}" for key in value for cell in _texts(value[key]))
            elif name in ("missing", "text"):
                given[name] = _texts(value)
            elif name == "names":
                given[name] = _texts(value.split(",") if isinstance(value, str) else value)
            elif name in _COUNTS or (name == "sheet" and not isinstance(value, str)):
                given[name] = whole_number(name, value, 1)
            elif name == "separator":
                given[name] = _separator(value)
            elif name == "value_labels":
                given[name] = flag(name, value)
            else:
                given[name] = str(value)
        return cls(**given)


def _texts(values: object) -> tuple[str, ...]:
    return tuple(map(str, np.ravel(np.array(values, object))))


def _separator(value: object) -> str:
    mark = {"tab": "\t", r"\t": "\t", "space": " ", r"\s+": " "}.get(str(value), str(value))
    if len(mark.encode()) != 1 or mark in '"\r\n':
        raise OptionError(f"separator must be one character, such as ';', or 'tab', not {value!r}.")
    return mark
