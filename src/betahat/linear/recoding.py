"""The coefficients that a model would have with its variables centred or scaled in another way."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.blueprint import INTERCEPT, Blueprint, Term


def terms_with_intercept(plan: Blueprint) -> tuple[Term, ...]:
    return (Term(INTERCEPT, (), (), range(1)), *plan.terms) if plan.intercept else plan.terms


def recoding(
    plan: Blueprint, origins: Sequence[FloatArray], units: Sequence[FloatArray]
) -> FloatArray:
    """A row for each new coefficient, which gives it as a combination of the model's own.

    A term's new coefficients are its effects where each other variable is at its origin, per unit
    of its own variables. Both have a value for each column of a number, or each level of a factor.
    """

    def reading(index: int, term: Term) -> FloatArray:
        """What the term's new coefficients make of a constant, and of the variable's columns."""
        if index not in term.variables:
            return np.append(1.0, origins[index])[None]
        steps = np.diag(units[index])
        if plan.variables[index].kind != "factor":
            return np.column_stack([np.zeros(len(steps)), steps])
        levels = np.column_stack([np.ones(len(steps)), steps])
        return levels[1:] - levels[0] if _first_level(term, index) else levels

    def part(index: int, new: Term, old: Term) -> FloatArray:
        if index not in old.variables:
            return reading(index, new)[:, :1]
        return reading(index, new)[:, 1 + _first_level(old, index) :]

    matrix, terms = np.zeros((plan.width, plan.width)), terms_with_intercept(plan)
    for new in terms:
        varied = {
            index
            for index, first in zip(new.variables, new.first_levels, strict=True)
            if first or plan.variables[index].kind != "factor"
        }
        for old in terms:
            if varied.issubset(old.variables):
                # The first variable's levels change fastest.
                indices = sorted({*new.variables, *old.variables}, reverse=True)
                parts = (part(index, new, old) for index in indices)
                product: Any = np.ones((1, 1))
                matrix[np.ix_(new.columns, old.columns)] = functools.reduce(np.kron, parts, product)
    return matrix


def _first_level(term: Term, index: int) -> int:
    return term.first_levels[term.variables.index(index)]


def to_sum_coding(plan: Blueprint) -> FloatArray:
    """The recoding under which each factor's effects sum to zero. Numbers stay as they are."""
    units = [np.ones(len(variable.levels) or 1) for variable in plan.variables]
    origins = [
        ones / ones.size if variable.kind == "factor" else 0 * ones
        for variable, ones in zip(plan.variables, units, strict=True)
    ]
    return recoding(plan, origins, units)
