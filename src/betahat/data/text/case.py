"""Labels that differ only in case, or in how they are typed."""

import unicodedata
from typing import Literal

import numpy as np

from betahat.core.errors import name_rows
from betahat.data.column import Column
from betahat.data.read_advice import with_option

# Labels such as "a" and "A" are a likely slip in a file, and may be meant in a frame.
MixedCase = Literal["refuse", "note", "keep"]


def label_key(label: str) -> str:
    """The same for labels that differ only in case, width, spacing or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def case_clash(column: Column, name: str) -> str:
    """A message on the first two labels that differ only in case, if there are any."""
    seen: dict[str, int] = {}
    for code, level in enumerate(column.levels):
        if (other := seen.setdefault(label_key(level), code)) != code:
            rows = {found: np.flatnonzero(column.values == found) for found in (other, code)}
            rare, usual = sorted(rows, key=lambda found: rows[found].size)
            is_case = level.lower() == column.levels[other].lower()
            return (
                f"Column {name!r} has {column.levels[rare]!r} in {name_rows(rows[rare])} and "
                f"{column.levels[usual]!r} elsewhere, which differ only in "
                f"{'case' if is_case else 'how they are typed'}. If they are one "
                f"label, use {with_option('case', 'merge')}; if not, {with_option('case', 'keep')}."
            )
    return ""
