"""Codes for missing, such as -999, that lie too deep in a large file to be seen at its ends."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array
from betahat.core.errors import DataError
from betahat.data.read_advice import with_option
from betahat.data.spikes import as_written, find_codes, may_hold_codes

# In a sorted file, a block may have only a few of a scale's values, among which 9 stands out.
_SMALLEST_CODE = 99


@dataclass(frozen=True, eq=False)
class CodeCheck:
    """Refuses a block of numbers with such a code. It is judged together with the file's ends."""

    ends: Mapping[str, Array]

    def renamed(self, names: Mapping[str, str]) -> "CodeCheck":
        return CodeCheck({names.get(name, name): values for name, values in self.ends.items()})

    def __call__(self, name: str, block: Array) -> None:
        if name not in self.ends or not block.size:
            return
        if not may_hold_codes(self.ends[name], np.fmin.reduce(block), np.fmax.reduce(block)):
            return
        spike = find_codes(np.concatenate([block, self.ends[name]]))
        if spike and max(map(abs, spike.values)) >= _SMALLEST_CODE:
            codes = list(map(as_written, spike.values))
            raise DataError(
                f"Column {name!r} has {codes[0]}, far from its other values. If that means missing,"
                f" use {with_option('missing', codes)}. If the numbers are real, use"
                f" {with_option('missing', [])}."
            )
