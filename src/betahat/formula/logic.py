"""Comparisons and logic in formulas. As in R, a result is missing only if it cannot be known."""

import datetime
import zoneinfo
from typing import Any

import numpy as np

from betahat.core.errors import DataError, FormulaError, suggest
from betahat.data.column import Column, flags, label_of
from betahat.data.zones import zone_info
from betahat.formula.functions import Value, numeric
from betahat.formula.syntax import Node

LOGIC: dict[str, Any] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def among(node: Node, column: Column, wanted: tuple[Value, ...], is_fitting: bool) -> Any:
    labels = list(map(label_of, wanted))
    for label in labels if is_fitting else ():
        if label not in column.levels and not isinstance(wanted[0], float):
            raise DataError(
                f"In {node.text}, no row has {label!r}. {suggest(label, column.levels)}"
            )
    return column.recoded(labels) >= 0


def apply_logic(node: Node, operator: str, left: Value, right: Value, is_fitting: bool) -> Value:
    if operator in ("==", "!="):
        match (
            (right, left)
            if isinstance(right, Column) and right.kind == "category"
            else (left, right)
        ):
            case Column(kind="category") as first, Column(kind="category") as second:
                same = first.values == second.recoded(first.levels)
                return flags(same == (operator == "=="), first.missing() | second.missing())
            case Column(kind="category") as column, str() | float() | bool() as constant:
                return flags(
                    among(node, column, (constant,), is_fitting) == (operator == "=="),
                    column.missing(),
                )
    a, b = (
        np.asarray(numeric(_in_terms_of(side, other, node), node.text))
        for side, other in ((left, right), (right, left))
    )
    truth, unknown = LOGIC[operator](a, b), np.isnan(a) | np.isnan(b)
    if operator in ("&", "|"):
        unknown &= ~((a == 0) | (b == 0)) if operator == "&" else ~((abs(a) > 0) | (abs(b) > 0))
    return flags(truth, unknown) if np.ndim(truth) else bool(truth)


def _in_terms_of(constant: Value, column: Value, node: Node) -> Value:
    """A constant as the column that it is compared with would hold it."""
    if not isinstance(column, Column):
        return constant
    if isinstance(constant, float) and column.values.dtype == np.float32:
        return float(np.float32(constant))
    if not (isinstance(constant, str) and column.kind == "date"):
        return constant
    try:
        moment = datetime.datetime.fromisoformat(constant)
        zone = zone_info(column.zone) if column.levels and not moment.tzinfo else datetime.UTC
    except (ValueError, zoneinfo.ZoneInfoNotFoundError):
        raise FormulaError(
            f"In {node.text}, write the date as '2024-03-31' or '2024-03-31T09:30+02:00'."
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or zone).timestamp() / 86_400
