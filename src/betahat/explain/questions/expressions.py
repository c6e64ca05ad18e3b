"""A function of a model's coefficients, written as text, with its exact derivatives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import FloatArray
from betahat.core.errors import FormulaError, suggest
from betahat.formula.grammar import parse
from betahat.formula.syntax import Call, Constant, Name, Node, Operation, Sum, operation_node
from betahat.inference.hypothesis import coefficient_place, with_quoted_names

Elementwise = Callable[[Any], Any]


def _log(x: Any) -> Any:
    return np.log(np.maximum(x, 0))


# Each function and its derivative. Past the edge of its domain, it keeps its limit there.
_FUNCTIONS: dict[str, tuple[Elementwise, Elementwise]] = {
    "exp": (np.exp, np.exp),
    "expm1": (np.expm1, np.exp),
    "log": (_log, np.reciprocal),
    "log1p": (lambda x: np.log1p(np.maximum(x, -1)), lambda x: 1 / (1 + x)),
    "log2": (lambda x: _log(x) / math.log(2), lambda x: 1 / (x * math.log(2))),
    "log10": (lambda x: _log(x) / math.log(10), lambda x: 1 / (x * math.log(10))),
    "sqrt": (lambda x: np.sqrt(np.maximum(x, 0)), lambda x: 0.5 / np.sqrt(x)),
    "abs": (np.abs, np.sign),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "atan": (np.arctan, lambda x: 1 / (1 + x * x)),
    "tanh": (np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "plogis": (special.expit, lambda x: special.expit(x) * special.expit(-x)),
    "qlogis": (lambda x: special.logit(np.clip(x, 0, 1)), lambda x: 1 / (x * (1 - x))),
    "pnorm": (special.ndtr, lambda x: np.exp(-x * x / 2) / math.sqrt(2 * math.pi)),
}


@dataclass(frozen=True)
class Expression:
    """`names` are the coefficients that it uses, and `places` their positions in the model."""

    node: Node
    names: tuple[str, ...]
    places: tuple[int, ...]

    @classmethod
    def of(cls, text: str, terms: Sequence[str]) -> "Expression":
        node = parse(with_quoted_names(text, terms))
        if not (names := node.column_names()):
            raise FormulaError(f"{text!r} names no coefficient. {suggest(text, terms)}")
        return cls(node, names, tuple(coefficient_place(name, terms) for name in names))

    def values(self, points: FloatArray) -> FloatArray:
        """At each row of `points`, which has a column for each of `names`."""
        with np.errstate(all="ignore"):
            return np.asarray(self._evaluate(self.node, points.T[..., None])[0][:, 0])

    def at(self, point: FloatArray) -> tuple[float, FloatArray]:
        """Its value and its gradient."""
        with np.errstate(all="ignore"):
            value, gradient = self._evaluate(self.node, point)
        return float(value), gradient + np.zeros(point.size)

    @property
    def denominators(self) -> list["Expression"]:
        """The parts that make it infinite where they are zero."""
        found: dict[str, Node] = {}
        for node in self.node.walk():
            match node:
                case Operation(operator="/", children=(_, below)):
                    found[below.text] = below
                case Operation(operator="^", children=(base, power)):
                    if not power.column_names() and self._evaluate(power, np.empty(0))[0] < 0:
                        found[base.text] = base
        return [replace(self, node=node) for node in found.values() if node.column_names()]

    @property
    def cleared(self) -> "Expression":
        """Times its denominators, which leaves its zeros where they are."""
        node = self.node
        for denominator in self.denominators:
            node = operation_node("*", node, denominator.node)
        return replace(self, node=node)

    def _evaluate(self, node: Node, point: FloatArray) -> tuple[Any, Any]:
        match node:
            case Constant(value=float(number)):
                return np.float64(number), 0.0
            case Name():
                place = self.names.index(node.name)
                return point[place], np.eye(1, len(self.names), place)[0]
            case Sum():
                signs = [-1 if sign == "-" else 1 for sign in node.signs]
                parts = [self._evaluate(child, point) for child in node.children]
                value, slope = (
                    sum(sign * part for sign, part in zip(signs, side, strict=True))
                    for side in zip(*parts, strict=True)
                )
                return value, slope
            case Operation(operator="(" | "+" | "-", children=(inner,)):
                value, slope = self._evaluate(inner, point)
                return (-value, -slope) if node.operator == "-" else (value, slope)
            case Operation(operator="*" | "/" | "^", children=(left, right)):
                (a, da), (b, db) = self._evaluate(left, point), self._evaluate(right, point)
                if node.operator == "*":
                    return a * b, da * b + a * db
                if node.operator == "/":
                    return a / b, (da - a / b * db) / b
                by_power = a**b * np.log(a) * db if right.column_names() else 0.0
                return a**b, b * a ** (b - 1) * da + by_power
            case Call(children=(inner,), keywords=("",)) if node.function in _FUNCTIONS:
                function, derivative = _FUNCTIONS[node.function]
                value, slope = self._evaluate(inner, point)
                return function(value), derivative(value) * slope
        raise FormulaError(
            f"{node.text} is not a coefficient, or a smooth function of them. Use the names that"
            f" the coefficient table shows, + - * / ^, and {', '.join(_FUNCTIONS)}."
        )
