"""A file's table, with what its reader has to say about it."""

from dataclasses import dataclass, field

import polars as pl


@dataclass
class Contents:
    frame: pl.DataFrame
    remarks: list[str] = field(default_factory=list)  # on the whole table
    notes: dict[str, str] = field(default_factory=dict)  # on one column, for the fits that use it
    mixed_case: set[str] = field(default_factory=set)  # columns with labels such as "a" and "A"
    repeats: dict[str, dict[str, int]] = field(default_factory=dict)
    """For a name that several columns have: what each is now called, and its place from 1."""
