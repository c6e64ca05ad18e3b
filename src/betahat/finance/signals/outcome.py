"""That the outcome is a return, and in which units."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.data.names import words_of
from betahat.finance.units import known, looks_like_percent
from betahat.formula.syntax import Call, Name, Node

_MOST_JUDGED_UNITS, _FEWEST_TO_JUDGE = 200, 30
_LEAST_LOG_RETURN = -8  # a lower value is a code, such as CRSP's -66 or -99
_RUINS = 0.01  # the share of returns below -100% that errors, or a rate taken off, could explain
_AS_PRICES = 0.95  # the correlation of a unit's successive values
_MOST_PERSISTENCE = 0.4  # returns over two periods that overlap by one have 0.5


def is_log_return(outcome: Node) -> bool:
    def takes_log(node: Node) -> bool:
        if isinstance(node, Call) and node.function == "returns":
            return any(child.text == "TRUE" for child in node.children)
        if isinstance(node, Name):
            return words_of(node.name)[:1] in (["log"], ["logret"])
        return isinstance(node, Call) and node.function in ("log", "log1p")

    return any(map(takes_log, outcome.walk()))


def _persistence(returns: FloatArray, lag: int) -> float:
    """The share of successive pairs on one side of their periods' medians, less that of the others.

    Its sine is the correlation of normal values, and it is not moved by outliers.
    """
    held = returns[~np.isnan(returns).all(axis=1)]
    sides = np.sign(held - np.nanmedian(held, axis=1, keepdims=True))
    products = known(sides[lag:] * sides[:-lag])
    return float(np.sin(products.mean() * np.pi / 2)) if products.size >= 200 else 0.0


def _some_units(returns: FloatArray) -> FloatArray:
    return returns[:, :: returns.shape[1] // _MOST_JUDGED_UNITS + 1]


def is_in_percent(outcome: Node, returns: FloatArray) -> bool:
    """A formula that makes returns from prices gives decimals, unless it scales them."""
    functions = {node.function for node in outcome.walk() if isinstance(node, Call)}
    is_scaled = any(node.text == "100" for node in outcome.walk())
    if functions & {"returns", "log"} and not is_scaled:
        return False
    sample = known(_some_units(returns))
    return bool(sample.size) and looks_like_percent(sample)


def _is_plain_change(outcome: Node) -> bool:
    """As lead(diff(price)) is."""
    calls = [getattr(node, "function", "") for node in outcome.walk() if node.children]
    return "diff" in calls and {"diff", "lead"}.issuperset(calls)


def require_returns(outcome: Node, returns: FloatArray, length: int, percent: bool) -> list[str]:
    """Refuse prices and codes, and give any doubt about the units or the span."""
    sample, column = _some_units(returns), outcome.column_names()[0]
    escape = f"If it is right as it is, pass {option('check_units', False)}."
    least, persistence = np.fmin.reduce(returns, axis=None), _persistence(sample, length)
    if (least >= 0 and known(sample).size >= _FEWEST_TO_JUDGE) or persistence > _AS_PRICES:
        raise DataError(
            f"{outcome.text} {'is never negative' if least >= 0 else 'hardly changes'}, so it looks"
            f" like prices, not returns. For prices, write lead(returns({column})); from gross"
            f" returns, subtract 1; for long returns that overlap, give {option('horizon')}."
            f" {escape}"
        )
    whole, units = (100, "percent") if percent else (1, "decimals")
    if least < whole * _LEAST_LOG_RETURN:
        raise DataError(
            f"{outcome.text} falls to {least:g}, which no return in {units} can. If that is a"
            " code, make it missing; if the returns are in percent, pass"
            f" {option('percent', True)}. {escape}"
        )
    if not is_log_return(outcome) and np.mean(known(sample) < -whole) > _RUINS:
        raise DataError(
            f"Read in {units}, {outcome.text} often loses more than"
            " everything, so turnover and costs would be wrong. Give returns in decimals or"
            f" percent: divide basis points by 100. {escape}"
        )
    if percent and _is_plain_change(outcome):
        return [
            f"{outcome.text} is a change in the column's own units, and is taken for a return in"
            f" percent. For prices, write returns({column}) in place of the difference."
        ]
    if persistence < _MOST_PERSISTENCE:
        return []
    return [
        f"A unit's {outcome.text} has a correlation of {persistence:.2f} with its next, as returns"
        " that overlap do. If each spans more periods, the Sharpe ratio and the yearly figures are"
        f" too high: state the span in the formula, or with {option('horizon')}."
    ]
