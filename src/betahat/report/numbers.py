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
