"""Cells that are numbers already, in a column whose other cells are text in some local style."""

import re
from decimal import Decimal

import polars as pl

from betahat.data.reader.cells import MAY_BE_GROUPED

_MAY_HAVE_DECIMAL_COMMA = r"^\W*\d[\d .']*,\d+\W*[A-Z]{0,3}$"


def may_be_misread(text: pl.Series) -> bool:
    """Whether a point in this column could be taken to mark thousands."""
    numbers = text.filter(text.cast(pl.Float64, strict=False).is_not_null())
    if not numbers.str.contains(".", literal=True).any():
        return False
    return numbers.str.contains(MAY_BE_GROUPED).all() or (
        text.str.contains(_MAY_HAVE_DECIMAL_COMMA).any()
    )


def without_points(text: pl.Series, is_number: pl.Series) -> tuple[pl.Series, dict[str, str]]:
    """The number 1.234 as 1234e-3, which no style can change; and the way back to its usual text."""
    usual = {}
    for cell in text.filter(is_number).drop_nulls().unique():
        if re.fullmatch(r"-?\d+\.\d+(e[-+]?\d+)?", cell):
            sign, digits, exponent = Decimal(cell).as_tuple()
            usual[f"{'-' if sign else ''}{''.join(map(str, digits))}e{exponent}"] = cell
    return text.replace(list(usual.values()), list(usual)).zip_with(is_number, text), usual
