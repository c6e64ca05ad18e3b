"""Values such as -99.99 and 9999, which stand for missing ones and would be fitted as numbers."""

import math
import re
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array
from betahat.core.errors import counted
from betahat.data.column import LARGEST_EXACT, value_text

_NINES = re.compile(r"-9|-0\.9{3,}|-?9[9.]+")
_BESIDE_NINES = re.compile(
    r"-?(9+[678]|77+|88+)|-[78]|-66"
)  # as surveys code "refused" and the like
# The limits of short integers, and the fill values of the US census, netCDF and raster files.
_FILL_INTEGERS = (-32_768, -32_767, 32_767, 65_535, -2_147_483_648, -666_666_666, -888_888_888)
_FILL_FLOATS = (9.96921e36, -9.96921e36, 3.402823e38, -3.402823e38)
_MOST_CODES = 4
_PROBE_ROWS = 1_000


@dataclass(frozen=True)
class Spike:
    values: tuple[float, ...]
    count: int
    rest: tuple[float, ...]  # the least and the greatest of the other values, if there are any

    def described(self) -> str:
        values = " or ".join(map(value_text, self.values))
        seen = f"{values} in {counted(self.count, 'row')}"
        if not self.rest:
            return f"{seen}, and nothing else"
        return f"{seen}, far from its other values ({' to '.join(map(value_text, self.rest))})"


def as_written(code: float) -> float:
    """-999, and not -999.0."""
    return int(code) if code.is_integer() and abs(code) < LARGEST_EXACT else code


def _is_fill_value(value: float) -> bool:
    if abs(float(value)) < 1e30:
        return float(value) in _FILL_INTEGERS
    return any(math.isclose(value, fill, rel_tol=1e-6) for fill in _FILL_FLOATS)


def _nines(value: float) -> int:
    """How many, if it has no other digit. A fill value is as sure a sign as 999."""
    if _is_fill_value(value):
        return 3
    text = value_text(value) if math.isfinite(value) else ""
    return text.count("9") if _NINES.fullmatch(text) else 0


def is_code(value: float) -> bool:
    """Whether it is written as codes for missing are."""
    if not math.isfinite(value):
        return False
    text = value_text(value)
    return bool(_NINES.fullmatch(text) or _BESIDE_NINES.fullmatch(text) or _is_fill_value(value))


def _stands_apart(codes: Array, count: int, rest: Array) -> bool:
    """The likelier that the codes are chance or a top code, the wider the gap that it takes."""
    nines, nearest = max(map(_nines, codes)), codes[np.abs(codes).argmin()]
    is_unmistakable = nines >= 3 and nearest <= -99
    if not rest.size:
        return bool(is_unmistakable)
    gap = rest[0] - nearest if nearest < 0 else nearest - rest[-1]
    is_wide = gap > 2 * (rest[-1] - rest[0]) and gap > abs(nearest) / 2
    if is_unmistakable:
        return bool(gap > abs(nearest) / 5 or (nines >= 4 and count >= 3))
    if not nines:
        return bool(is_wide and count >= 3 and 2 < rest.size <= 12 and (rest % 1 == 0).all())
    if nearest < 0 and count > 1 and rest.size > 1:
        return bool(is_wide or rest[0] >= 0 or (nines >= 4 and gap > abs(nearest) / 5))
    return bool(is_wide and (rest.size > 1 if count > 1 else nines >= 3 and rest.size > 4))


def _outer_codes(outermost: Array, sign: int) -> int:
    """How many of these values in a row are codes of that sign."""
    count = 0
    for value in outermost[:_MOST_CODES]:
        if value * sign <= 0 or not is_code(value):
            break
        count += 1
    return count


def may_hold_codes(opening: Array, least: float, greatest: float) -> bool:
    """A cheap test, from a column's extremes and first values, that most columns fail."""
    if least < 0 and is_code(least):
        return True
    if greatest <= 0 or not is_code(greatest):
        return False
    opening = opening[:_PROBE_ROWS]
    return all(map(is_code, np.unique(opening[opening > greatest / 2])))


def find_codes(values: Array) -> Spike | None:
    """Values that are written as codes, and lie apart from the others."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    distinct = distinct.astype(np.float64)
    most_low, most_high = _outer_codes(distinct, -1), _outer_codes(distinct[::-1], 1)
    low, high = 0, distinct.size
    for end in range(most_low, 0, -1):
        rest = distinct[end : distinct.size - most_high]
        if _stands_apart(distinct[:end], counts[:end].sum(), rest):
            low = end
            break
    for start in range(distinct.size - most_high, distinct.size):
        if _stands_apart(distinct[start:], counts[start:].sum(), distinct[low:start]):
            high = start
            break
    return _spike(distinct, counts, low, high)


def _spike(distinct: Array, counts: Array, low: int, high: int) -> Spike | None:
    """The values outside `distinct[low:high]`."""
    rest = distinct[low:high]
    if rest.size == distinct.size:
        return None
    return Spike(
        tuple(float(value_text(value)) for value in (*distinct[:low], *distinct[high:])),
        int(counts.sum() - counts[low:high].sum()),
        (rest[0], rest[-1]) if rest.size else (),
    )


def find_spike(values: Array) -> Spike | None:
    """Codes, or any round value that recurs far from the others. Zero and top codes are data."""
    if spike := find_codes(values):
        return spike
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    distinct = distinct.astype(np.float64)
    if distinct.size <= 10:  # the levels of an experiment may lie anywhere
        return None
    for end, low, high in ((0, 1, distinct.size), (-1, 0, distinct.size - 1)):
        value, rest = distinct[end], distinct[low:high]
        # In a panel every value of a unit recurs, and so does that of a giant among them.
        recurs = counts[end] >= 3 * np.median(counts)
        is_far = np.abs(rest - value).min() > 5 * (rest[-1] - rest[0])
        # Zero's logarithm, taken with a small constant added, is far but never round.
        if recurs and is_far and value != 0 and np.isclose(value, round(value, 2), 1e-7, 0):
            return _spike(distinct, counts, low, high)
    return None
