"""That the outcome comes after all that the signal knows."""

from collections.abc import Mapping, Sequence

from betahat.core.caller import option
from betahat.core.errors import FormulaError
from betahat.data.names import words_of
from betahat.design.horizon import timing_of
from betahat.design.roles import RoleNames
from betahat.finance.signals.panel import Panel
from betahat.formula.catalog import traits_of
from betahat.formula.grouping import Extent
from betahat.formula.syntax import Call, Name, Node, by_of
from betahat.formula.terms import Terms
from betahat.formula.time_functions import Window, reach_of

_LATER_WORDS = {"fwd", "forward", "next", "future", "lead", "ahead", "outcome", "target"}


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
            cure = f"Write {_led(outcome, reach + 1 - window.first)} on the left."
        if isinstance(outcome, Name) and not roles.horizon:
            cure += f" If it already holds later returns, give their span with {option('horizon')}."
        raise FormulaError(
            f"{outcome.text} does not start after {name} is known, so the test would look ahead."
            f" {cure}"
        )
    return window, doubts


def _led(outcome: Node, periods: int) -> str:
    """The outcome so much later, with a single lead()."""
    if isinstance(outcome, Call) and outcome.function == "lead":
        inner = outcome.children[0]
        outcome, periods = inner, periods + reach_of(outcome) - reach_of(inner)
    return f"lead({outcome.text}{f', {periods}' if periods > 1 else ''})"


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


def reaches_of(signals: Sequence[Node], known_at: Mapping[str, int]) -> dict[str, int]:
    """The last period that each signal reads. A column in `known_at` is as old as that says."""
    return {
        node.text: reach_of(node) + max(known_at.get(name, 0) for name in node.column_names())
        for node in signals
    }
