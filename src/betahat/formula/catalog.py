"""The functions that a formula may call. There are no others: a formula never runs Python."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from betahat.data.column import flags
from betahat.formula import basis_functions, events, functions, smooth, within
from betahat.formula.calendar_terms import CALENDAR_FUNCTIONS
from betahat.formula.functions import elementwise, pairwise, summary
from betahat.formula.logic import LOGIC
from betahat.formula.summaries import Values
from betahat.formula.syntax import Call, Node, Operation, by_of
from betahat.formula.time_functions import TIME_FUNCTIONS
from betahat.formula.traits import Function, Traits

_NOT_BY_GROUP = "It does not work by group: for that, use demean(x, by = g) or scale(x, by = g)."
_NAME_BY = "To work within its groups, write by = before it."
_ARITHMETIC = Traits()


def _logarithm(compute: Callable[..., Any]) -> Function:
    return Function(compute, is_log=True, undefined_where="is not positive")


def _factor(compute: Callable[..., Any]) -> Function:
    return Function(compute, takes_text=True, makes_factor=True)


def _statistic(statistic: Callable[[Values], Any], learns: Literal["moments", "order"]) -> Function:
    return Function(
        summary(statistic), learns=learns, is_summary=True, on_second_column=_NOT_BY_GROUP
    )


FUNCTIONS: dict[str, Function] = {
    "I": Function(lambda site, x: x),
    "log": _logarithm(functions.log),
    "log1p": Function(elementwise(np.log1p), undefined_where="is -1 or less"),
    "log2": _logarithm(elementwise(np.log2)),
    "log10": _logarithm(elementwise(np.log10)),
    "sqrt": Function(elementwise(np.sqrt), undefined_where="is negative"),
    "exp": Function(elementwise(np.exp), undefined_where="is too large"),
    "expm1": Function(elementwise(np.expm1)),
    "abs": Function(elementwise(np.abs)),
    "sign": Function(elementwise(np.sign)),
    "floor": Function(elementwise(np.floor)),
    "sin": Function(elementwise(np.sin)),
    "cos": Function(elementwise(np.cos)),
    "tan": Function(elementwise(np.tan)),
    "asinh": Function(elementwise(np.asinh)),
    "ceiling": Function(elementwise(np.ceil)),
    "round": Function(functions.rounded),
    "pmin": Function(pairwise(np.minimum)),
    "pmax": Function(pairwise(np.maximum)),
    "ifelse": Function(functions.if_else, may_give_labels=True),
    "as.numeric": Function(functions.as_numeric, takes_text=True),
    "as.integer": Function(functions.as_integer, takes_text=True),
    "as.logical": Function(functions.as_flag, may_give_labels=True),
    "is.na": Function(lambda site, x: flags(site.column(x).missing()), takes_text=True),
    "years": Function(functions.years, takes_text=True),
    "factor": _factor(functions.factor),
    "as.factor": _factor(functions.factor),
    "C": _factor(functions.factor),
    "interaction": _factor(functions.interaction),
    "relevel": _factor(functions.relevel),
    "addNA": _factor(functions.add_na),
    "cut": Function(functions.cut, may_give_labels=True),
    "event": Function(events.event, learns="order", may_give_labels=True),
    "impute": Function(functions.impute, learns="order"),
    "poly": Function(basis_functions.poly, learns="moments", is_polynomial=True, is_trend=True),
    "ns": Function(basis_functions.ns, learns="order", is_spline=True, is_trend=True),
    "bs": Function(basis_functions.bs, learns="order", is_spline=True, is_trend=True),
    "s": Function(
        smooth.s,
        learns="order",
        is_spline=True,
        is_smooth=True,
        is_trend=True,
        on_second_column="A smooth is of one column: write s(x) + s(z), or s(x, by = z).",
    ),
    "scale": Function(within.scale, learns="moments", is_trend=True, on_second_column=_NAME_BY),
    "demean": Function(within.demean, learns="moments", is_trend=True),
    "rank": Function(within.rank, learns="order"),
    "winsorize": Function(within.winsorize, learns="order", on_second_column=_NAME_BY),
    "mean": _statistic(Values.mean, "moments"),
    "sd": _statistic(lambda known: known.spread(known.mean()), "moments"),
    "median": _statistic(lambda known: np.median(known.points), "order"),
    "min": Function(
        summary(lambda known: known.points.min()),
        learns="extremes",
        is_summary=True,
        on_second_column="For the smaller of two in each row, use pmin().",
    ),
    "max": Function(
        summary(lambda known: known.points.max()),
        learns="extremes",
        is_summary=True,
        on_second_column="For the larger of two in each row, use pmax().",
    ),
    **TIME_FUNCTIONS,
    **CALENDAR_FUNCTIONS,
}


def traits_of(node: Node) -> Traits:
    """Those of the function that the node calls; anything else has the defaults."""
    traits = FUNCTIONS.get(node.function, _ARITHMETIC) if isinstance(node, Call) else _ARITHMETIC
    # A group's constants move the fit, as knots do and one centre or scale for all does not.
    return traits if by_of(node) is None else replace(traits, learns="order", is_trend=False)


def may_give_labels(node: Node) -> bool:
    """Whether the node's own operator or function can make a factor or a flag."""
    if isinstance(node, Operation):
        return node.operator in (*LOGIC, "!", "%in%")
    traits = traits_of(node)
    return traits.may_give_labels or traits.takes_text
