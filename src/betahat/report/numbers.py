"""How numbers are written."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from betahat.data.column import show_time

UNDEFINED = "n/a"
_SMALLEST_P = 1e-16


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return UNDEFINED
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".") if value else "0"


def rounded(value: float) -> str:
    """Three significant digits, as prose would have them."""
    short = float(f"{value:.3g}")
    return f"{short:,.0f}" if 100 <= abs(short) < 1e12 else f"{short:g}"


def _to_place(value: float, place: int) -> str:
    """Rounded to a power of ten; but a value that is not zero is never written as zero."""
    if not math.isfinite(value):
        return UNDEFINED if math.isnan(value) else f"{'-' if value < 0 else ''}infinity"
    if value and not round(value, -place):
        if abs(value) < 10.0 ** (place - 3):
            return "0"
        place = math.floor(math.log10(abs(value)))
    if value and not (place > -8 and abs(value) < 1e13):
        return f"{value:.{max(math.floor(math.log10(abs(value))) - place, 0)}e}"
    return f"{round(value, -place) + 0.0:,.{max(-place, 0)}f}"


def supported(estimate: float, low: float, high: float) -> tuple[str, str, str]:
    """An estimate and its interval, to the second digit of the margin of error."""
    margins = [side for side in (estimate - low, high - estimate) if 0 < side < math.inf]
    margin = max(min(margins, default=abs(estimate) / 10), abs(estimate) * 1e-6)
    place = math.floor(math.log10(margin)) - 1 if 0 < margin < math.inf else 0
    if abs(estimate) >= 10.0 ** (place + 3) and margin >= 3 * 10.0 ** (place + 1):
        place += 1  # three digits are left, and the fourth is noise
    return _to_place(estimate, place), _to_place(low, place), _to_place(high, place)


def short_p(value: float) -> str:
    """As a paper gives it. One near 0.05 keeps the digit that says on which side it is."""
    if math.isnan(value):
        return UNDEFINED
    if value < 0.001:
        return "< 0.001"
    if 0.0495 <= value < 0.0505:
        return f"{value:.4f}"
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def p_in_prose(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {short_p(value)}"


def p_value(value: float, bound: str = "") -> str:
    if math.isnan(value):
        return UNDEFINED
    if bound:
        value = min(value, 0.99)  # or it would round to "> 1.00"
        return f"{bound} {value:.2f}" if value >= 0.01 else f"{bound} {value:.2g}"
    if value < _SMALLEST_P:
        return f"< {_SMALLEST_P:g}"
    return f"{value:.4f}" if value >= 1e-4 else f"{value:.1e}"


def p_clause(value: float, bound: str = "") -> str:
    text = p_value(value, bound)
    return f"p {text}" if text[0] in "<>" else f"p = {text}"


def degrees(value: float) -> str:
    return UNDEFINED if math.isnan(value) else f"{value:,.1f}".removesuffix(".0")


def cell(value: Any, column: str) -> str:
    """A table cell; the column's name says whether it is a p-value or degrees of freedom."""
    if isinstance(value, str):
        return value
    if isinstance(value, np.datetime64):
        return show_time(value)
    if isinstance(value, Integral):
        return str(value) if column in ("row", "time") else f"{value:,}"
    if column == "df":
        return degrees(value)
    return p_value(value) if column.startswith("p_") else number(value)
