"""Comparisons and logic in formulas. As in R, a result is missing only if it cannot be known."""

import datetime
import math
import zoneinfo
from collections.abc import Iterable
from typing import Any, TypeGuard

import numpy as np

from betahat.core.errors import DataError, FormulaError, suggest
from betahat.data.column import LARGEST_EXACT, Column, flags, label_of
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


def _require_exact(node: Node, constants: Iterable[Value]) -> None:
    """A formula's numbers are floats, so a long id would match its neighbours."""
    if any(
        isinstance(constant, float) and LARGEST_EXACT <= abs(constant) < math.inf
        for constant in constants
    ):
        raise FormulaError(
            f"In {node.text}, a number is too long to be matched exactly. Compare it as text, as"
            " in factor(id) == '123'."
        )


def _are_integers(value: Value) -> TypeGuard[Column]:
    return isinstance(value, Column) and value.kind == "number" and value.ids.dtype.kind in "iuO"


def among(node: Node, column: Column, wanted: tuple[Value, ...], is_fitting: bool) -> Any:
    _require_exact(node, wanted)
    labels = list(map(label_of, wanted))
    for label in labels if is_fitting else ():
        if label not in column.levels and not isinstance(wanted[0], float):
            raise DataError(
                f"In {node.text}, no row has {label!r}. {suggest(label, column.levels)}"
            )
    return column.recoded(labels) >= 0


def apply_logic(node: Node, operator: str, left: Value, right: Value, is_fitting: bool) -> Value:
    if operator in ("==", "!="):
        if _are_integers(left) and _are_integers(right):
            return flags(LOGIC[operator](left.ids, right.ids), left.missing() | right.missing())
        if _are_integers(left) or _are_integers(right):
            _require_exact(node, (left, right))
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
