"""That the outcome is a return, and comes after all that the signal knows."""

from collections.abc import Mapping, Sequence

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError, FormulaError
from betahat.data.names import words_of
from betahat.design.horizon import timing_of
from betahat.design.roles import RoleNames
from betahat.finance.signals.panel import Panel
from betahat.finance.units import known, looks_like_percent
from betahat.formula.catalog import traits_of
from betahat.formula.grouping import Extent
from betahat.formula.syntax import Call, Name, Node, by_of
from betahat.formula.terms import Terms
from betahat.formula.time_functions import Window, reach_of

_LATER_WORDS = {"fwd", "forward", "next", "future", "lead", "ahead", "outcome", "target"}
_MOST_JUDGED_UNITS, _FEWEST_TO_JUDGE = 200, 30
_LEAST_LOG_RETURN = -8  # a lower value is a code, such as CRSP's -66 or -99
_AS_PRICES = 0.95  # the correlation of a unit's successive values
_MOST_PERSISTENCE = 0.4  # returns over two periods that overlap by one have 0.5


def outcome_window(
    terms: Terms, roles: RoleNames, reaches: Mapping[str, int]
) -> tuple[Window, list[str]]:
    """The periods that the outcome spans, and any doubt about them.

    `reaches` has the last period that each signal reads.
    """
    outcome, doubts = terms.response, []
    if roles.horizon and reach_of(outcome) > 0:
        raise FormulaError(
            f"{outcome.text} already looks ahead, and {option('horizon')} is for a return that was"
            " shifted elsewhere. Remove one."
        )
    window, latest = timing_of(terms, roles).outcome, max(reaches.values())
    is_named_later = isinstance(outcome, Name) and _LATER_WORDS & {*words_of(outcome.name)}
    if is_named_later and not roles.horizon and latest == 0:
        window = Window(1, 1)
        doubts.append(
            f"Only its name says that {outcome.text} comes after the signal. It is taken to be the"
            f" next period's return; confirm that with {option('horizon', 1)}."
        )
    for name, reach in reaches.items():
        if reach < window.first:
            continue
        cure = "Take the lead out of the signal."
        if reach <= 0:
            ahead = reach + 1 - window.first
            cure = f"Write lead({outcome.text}{f', {ahead}' if ahead > 1 else ''}) on the left."
        if isinstance(outcome, Name) and not roles.horizon:
            cure += f" If it already holds later returns, give their span with {option('horizon')}."
        raise FormulaError(
            f"{outcome.text} does not start after {name} is known, so the test would look ahead."
            f" {cure}"
        )
    return window, doubts


def hindsight(signal: Node, panel: Panel, time: str) -> list[str]:
    """A doubt for each part of a signal that learns from other dates than its own."""
    doubts = []
    for node in signal.walk():
        if not isinstance(node, Call):
            continue
        if (by := by_of(node)) is not None:
            looks_ahead = panel.evaluator().grouping(by).extent != Extent.ONE_TIME
        else:
            traits = traits_of(node)
            changes_ranks = node != signal or node.function == "impute"
            looks_ahead = bool(traits.learns) and not traits.is_calendar and changes_ranks
        if looks_ahead:
            doubts.append(
                f"{node.text} learns from all the dates, later ones too, so the signal looks ahead."
                f" Work within each date, as by = {time} does, or with trailing windows."
            )
    return doubts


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


def require_returns(outcome: Node, returns: FloatArray, length: int, percent: bool) -> list[str]:
    """Refuse prices and codes, and give any doubt about a longer span than is stated."""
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
    if least < (100 if percent else 1) * _LEAST_LOG_RETURN:
        raise DataError(
            f"{outcome.text} falls to {least:g}, which no return in"
            f" {'percent' if percent else 'decimals'} can. If that is a code, make it missing; if"
            f" the returns are in percent, pass {option('percent', True)}. {escape}"
        )
    if persistence < _MOST_PERSISTENCE:
        return []
    return [
        f"A unit's {outcome.text} has a correlation of {persistence:.2f} with its next, as returns"
        " that overlap do. If each spans more periods, the Sharpe ratio and the yearly figures are"
        f" too high: state the span in the formula, or with {option('horizon')}."
    ]


def reaches_of(signals: Sequence[Node], known_at: Mapping[str, int]) -> dict[str, int]:
    """The last period that each signal reads. A column in `known_at` is as old as that says."""
    return {
        node.text: reach_of(node) + max(known_at.get(name, 0) for name in node.column_names())
        for node in signals
    }
