"""Linear hypotheses written as text, such as "x + 2*z = 1"."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import FormulaError, suggest
from betahat.design.blueprint import INTERCEPT
from betahat.formula.grammar import parse
from betahat.formula.syntax import Constant, Name, Node, Operation, Sum, quote
from betahat.lstsq.solve import Solution

_QUOTED = r"`(?:\\.|[^`\\])*`"


class Restriction(NamedTuple):
    """That the estimates' coordinates along the orthonormal rows of `basis` are `gap` too high."""

    basis: FloatArray
    gap: FloatArray
    involved: BoolArray  # the coefficients that it names


def linear_hypothesis(
    hypotheses: Sequence[str], names: Sequence[str], solution: Solution
) -> Restriction:
    if not hypotheses or not all(isinstance(text, str) for text in hypotheses):
        raise FormulaError("Write each hypothesis as text, such as 'x = 0' or 'x + 2*z = 1'.")
    equations = np.array([row for text in hypotheses for row in _equations(text, names)])
    for column in solution.aliased:
        if equations[:, column].any():
            raise FormulaError(
                f"{names[column]} is not estimable, so it cannot be tested. Leave it out."
            )
    weights, constants = equations[:, solution.kept], equations[:, -1]
    contrasts = weights @ solution.unshifted_r_inverse
    basis, triangle = np.linalg.qr(contrasts.T)
    independent = (
        np.abs(triangle.diagonal()) > 1e-12 * np.linalg.norm(contrasts, axis=1)[: len(triangle)]
    )
    if independent.sum() < len(equations):
        raise FormulaError(
            "A hypothesis has no term, or repeats or contradicts the others. Remove it."
        )
    gap = solve_triangular(triangle, weights @ solution.estimate + constants, trans="T")
    return Restriction(basis.T, gap, np.abs(weights).sum(axis=0) > 0)


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _pattern_of(name: str) -> str:
    """A call such as poly(x, 2) may be written with other spaces around its operators."""
    pieces = re.split(r"\s*([-+*/^,=<>]+)\s*", name) if "(" in name else [name]
    return r"\s*".join(map(re.escape, filter(None, pieces)))


def with_quoted_names(text: str, names: Sequence[str]) -> str:
    """Coefficients have names such as "poly(x, 2)1". Quoted, they parse as any other name does."""
    spellings = {"Intercept": INTERCEPT} | {name: name for name in names}
    packed = _without_spaces(text)
    present = [spelling for spelling in spellings if _without_spaces(spelling) in packed]
    present.sort(key=len, reverse=True)
    choices = "|".join(f"({_pattern_of(spelling)})" for spelling in present) or "(?!)"

    def quoted(match: re.Match[str]) -> str:
        return quote(spellings[present[match.lastindex - 1]]) if match.lastindex else match[0]

    return re.sub(rf"(?<![\w.])(?:{choices})(?![\w.(])|{_QUOTED}", quoted, text)


def coefficient_place(name: str, names: Sequence[str]) -> int:
    if name not in names:
        raise FormulaError(f"The model has no coefficient {name!r}. {suggest(name, names)}")
    return names.index(name)


def _equations(text: str, names: Sequence[str]) -> list[FloatArray]:
    """For each equation, weights on the coefficients and a constant that together sum to zero."""

    def marked(match: re.Match[str]) -> str:
        return "\0=" if match[1] else "\0," if match[2] else match[0]

    equations = []
    text = re.sub(rf"{_QUOTED}|(=+)|([,;])", marked, with_quoted_names(text, names))
    for equation in text.split("\0,"):
        sides = [_linear(parse(side), names) for side in equation.split("\0=")]
        equations += [side - sides[-1] for side in sides[:-1]] or sides
    return equations


def _linear(node: Node, names: Sequence[str]) -> FloatArray:
    combination = np.zeros(len(names) + 1)
    match node:
        case Constant(value=float(number)):
            combination[-1] = number
            return combination
        case Name():
            combination[coefficient_place(node.name, names)] = 1.0
            return combination
        case Sum():
            for sign, child in zip(node.signs, node.children, strict=True):
                combination += _linear(child, names) * (-1 if sign == "-" else 1)
            return combination
        case Operation(operator="(" | "+" | "-", children=(inner,)):
            return _linear(inner, names) * (-1 if node.operator == "-" else 1)
        case Operation(operator="*" | "/", children=children):
            left, right = (_linear(child, names) for child in children)
            if node.operator == "*" and not left[:-1].any():
                return np.asarray(left[-1] * right)
            if not right[:-1].any() and right[-1]:
                return np.asarray(left * right[-1] if node.operator == "*" else left / right[-1])
    raise FormulaError(
        f"{node.text} is not a sum of coefficients times numbers. Write a hypothesis such as "
        f"'{names[-1]} = 0', with the names that the coefficient table shows."
    )
