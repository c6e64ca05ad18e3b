"""The value of an expression on a table."""

import inspect
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, FormulaError, OptionError, name_rows, suggest
from betahat.data.column import Column, flags
from betahat.data.table import Table
from betahat.formula import bases
from betahat.formula.functions import (
    FUNCTIONS,
    TAKES_LABELS,
    Site,
    Value,
    label_of,
    listed,
    numeric,
    wrap,
)
from betahat.formula.syntax import Call, Constant, Name, Node, Operation, Sum

_ARITHMETIC: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": bases.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_LOGIC: dict[str, Any] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_OUT_OF_DOMAIN = {
    **dict.fromkeys(("log", "log2", "log10"), "is not positive"),
    "log1p": "is -1 or less",
    "sqrt": "is negative",
    "exp": "is too large",
}


class Evaluator:
    """While fitting, `training` picks the rows that transforms learn from; later it is None."""

    def __init__(
        self, table: Table, learned: dict[str, FloatArray], training: BoolArray | slice | None
    ) -> None:
        self.table = table
        self.learned = learned
        self.training = training

    def column(self, node: Node) -> Column:
        if isinstance(node, Name):
            return self.table.column(node.name)
        with np.errstate(all="ignore"):  # undefined values matter only in rows that are used
            value = self._value(node)
        if not isinstance(value, Column):
            raise FormulaError(f"{node.text} is not a column of values. Remove it.")
        return value

    def labels(self, node: Node) -> Column:
        """As a category, whatever the text looks like."""
        return (
            self.table.raw(node.name) if isinstance(node, Name) else self.column(node)
        ).categorical()

    def numbers(self, node: Node) -> FloatArray:
        return np.asarray(numeric(self.column(node), node.text))

    def _value(self, node: Node) -> Value:
        match node:
            case Name():
                return self.table.column(node.name)
            case Constant():
                return node.value
            case Call():
                return self._call(node)
            case Sum():
                total = numeric(self._value(node.children[0]), node.text)
                for sign, child in zip(node.signs[1:], node.children[1:], strict=True):
                    total = _ARITHMETIC[sign](total, numeric(self._value(child), node.text))
                return wrap(total)
            case Operation(operator="(", children=(inner,)):
                return self._value(inner)
            case Operation(operator="+" | "-", children=(inner,)):
                return wrap(_ARITHMETIC[node.operator](0.0, numeric(self._value(inner), node.text)))
            case Operation(operator="!", children=(inner,)):
                return self._logic(node, "==", self._value(inner), 0.0)
            case Operation(operator="%in%", children=(left, right)):
                return self._among(node, self.labels(left), listed(self._value(right)))
            case Operation(operator=operator, children=(left, right)) if operator in _ARITHMETIC:
                operands = (numeric(self._value(side), node.text) for side in (left, right))
                return wrap(_ARITHMETIC[operator](*operands))
            case Operation(operator=operator, children=(left, right)) if operator in _LOGIC:
                return self._logic(node, operator, self._value(left), self._value(right))
        raise FormulaError(f"{node.text} has no meaning inside a function. To multiply, use *.")

    def _logic(self, node: Node, operator: str, left: Value, right: Value) -> Value:
        sides = [left, right]
        for side, other in ((0, 1), (1, 0)):
            column, constant = sides[side], sides[other]
            if not isinstance(column, Column) or isinstance(constant, Column):
                continue
            if column.kind == "date" and isinstance(constant, str):
                sides[other] = _days(constant, node)
            elif operator in ("==", "!=") and (
                isinstance(constant, str) or column.kind == "category"
            ):
                return self._among(node, column.categorical(), (constant,), operator == "!=")
        match left, right, operator:
            case Column(kind="category") as first, Column(kind="category") as second, "==" | "!=":
                same = first.values == second.recoded(first.levels)
                return flags(same == (operator == "=="), first.missing() | second.missing())
        a, b = (numeric(side, node.text) for side in sides)
        truth = _LOGIC[operator](a, b)
        return flags(truth, np.isnan(a) | np.isnan(b)) if np.ndim(truth) else bool(truth)

    def _among(
        self, node: Node, column: Column, wanted: tuple[Value, ...], invert: bool = False
    ) -> Value:
        labels = list(map(label_of, wanted))
        for label in labels if self.training is not None else ():
            if label not in column.levels:
                raise DataError(
                    f"In {node.text}, no row has {label!r}. {suggest(label, column.levels)}"
                )
        return flags((column.recoded(labels) >= 0) != invert, column.missing())

    def _call(self, node: Call) -> Value:
        if node.function == "c":
            items = tuple(map(self._value, node.children))
            if not items or not all(isinstance(item, float | str | bool) for item in items):
                raise FormulaError(f"{node.text} must list constants, as in c(10, 20).")
            return items
        if node.function not in FUNCTIONS:
            hint = suggest(node.function.rpartition(".")[2], FUNCTIONS)
            raise FormulaError(f"Unknown function {node.function}() in the formula. {hint}")
        function = FUNCTIONS[node.function]
        signature = inspect.signature(function)
        known = list(signature.parameters)[1:]
        positional, named = [], {}
        for keyword, child in zip(node.keywords, node.children, strict=True):
            key = keyword.lower().replace(".", "_")
            if key and key not in known:
                raise FormulaError(
                    f"{node.function}() has no argument {keyword!r}. {suggest(key, known)}"
                )
            if key in named:
                raise FormulaError(f"{node.text} gives {keyword} twice. Remove one.")
            if node.function in TAKES_LABELS and isinstance(child, Name):
                value: Value = self.labels(child)
            else:
                value = self._value(child)
            if key:
                named[key] = value
            else:
                positional.append(value)
        try:
            bound = signature.bind(Site(node, self.learned, self.training), *positional, **named)
        except TypeError as error:
            usage = f"{node.function}({', '.join(known)})"
            raise FormulaError(f"In {node.text}: {error}. Write {usage}.") from None
        try:
            return function(*bound.args, **bound.kwargs)
        except OptionError as error:
            raise FormulaError(f"In {node.text}: {error}") from None

    def require_defined(self, node: Node, column: Column, rows: BoolArray | None) -> None:
        """Raise if `column`, the value of `node`, is infinite or undefined in any of `rows`."""
        if not (undefined := _undefined(column, rows)).size:
            return
        for child in node.children:  # blame the innermost part that fails in those rows
            if child.column_names() and not (
                isinstance(node, Call) and node.function in TAKES_LABELS
            ):
                with np.errstate(all="ignore"):
                    inner = self._value(child)
                if isinstance(inner, Column):
                    self.require_defined(
                        child, inner, np.isin(np.arange(self.table.n_rows), undefined)
                    )
        where = name_rows(undefined)
        if isinstance(node, Name):
            raise DataError(
                f"Column {node.name!r} is infinite in {where}. Correct those values, or make "
                "them missing to leave the rows out."
            )
        cause = ""
        if isinstance(node, Call) and node.function in _OUT_OF_DOMAIN:
            cause = f", where {node.children[0].text} {_OUT_OF_DOMAIN[node.function]}"
        raise DataError(
            f"{node.text} is undefined or infinite in {where}{cause}. Remove those rows, or "
            "use a transform that is defined for them."
        )


def _undefined(column: Column, rows: BoolArray | None) -> Any:
    if column.is_labelled or column.kind == "date":
        faulty = column.missing()
    else:
        faulty = ~np.isfinite(np.atleast_2d(column.values)).all(axis=0)
    return np.flatnonzero(faulty if rows is None else faulty & rows)


def _days(text: str, node: Node) -> float:
    try:
        return float(Column(np.array([text], "datetime64[us]"), "date").numbers()[0])
    except ValueError:
        raise FormulaError(f"In {node.text}, write the date as '2024-03-31'.") from None
