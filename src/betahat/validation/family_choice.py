"""Which family an outcome calls for, and why."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import abbreviate
from betahat.data.column import value_text
from betahat.design.rows import Rows
from betahat.diagnostics.columns import words_in
from betahat.formula.syntax import Name, Node, Operation
from betahat.linear.generalized.outcome import OutcomeSummary
from betahat.model.exposure import has_exposure

LEAST_SQUARES = "gaussian"
CLASS_FAMILIES = ("multinomial", "ordinal")
_SMALL_MEDIAN, _SMALL_MEAN = 10, 20  # of counts; larger ones are as good as continuous
_AT_CEILING = 0.05  # the share of rows at the largest value that marks a rating scale
_SHARE_WORDS = {"prop", "proportion", "share", "frac", "fraction", "prob", "probability"}


@dataclass(frozen=True)
class FamilyChoice:
    """`reason` is a sentence, and empty where nothing speaks against least squares."""

    family: str
    reason: str = ""
    as_labels: bool = False  # whether numbers stand for the classes


def _unwrapped(node: Node) -> Node:
    """Without I(), brackets and shifts in time, which leave the kind of a value as it is."""
    while getattr(node, "function", getattr(node, "operator", "")) in ("I", "(", "lead", "lag"):
        node = node.children[0]
    return node


def _are_shares(node: Node, outcome: OutcomeSummary) -> bool:
    """A measurement may lie between 0 and 1 by its units alone, so something more must say so."""
    is_ratio = isinstance(node, Operation) and node.operator == "/"
    if outcome.least < 0 or outcome.most > 1 or not (is_ratio or isinstance(node, Name)):
        return False
    is_named_so = not _SHARE_WORDS.isdisjoint(words_in(node.text))
    return is_ratio or is_named_so or outcome.most == 1 or outcome.most - outcome.least >= 0.5


def _are_small_counts(values: FloatArray) -> bool:
    """Counts thin out to the right. Ratings and years of school pile up, or stop at a ceiling."""
    if np.median(values) > _SMALL_MEDIAN or values.mean() > _SMALL_MEAN:
        return False
    at_ceiling = np.count_nonzero(values == values.max())
    leans_right = np.mean((values - values.mean()) ** 3) > 0
    if not leans_right or at_ceiling > max(_AT_CEILING * values.size, 2):
        return False
    if values.min() == 0:
        return bool(values.var() >= 0.5 * values.mean())
    return bool(values.min() <= 2 and values.max() > 10 and values.var() >= 0.8 * values.mean())


def _for_labels(rows: Rows) -> FamilyChoice:
    name, held = rows.blueprint.response, rows.blueprint.outcome
    if len(held.classes) <= 2:
        labels = " and ".join(held.classes)
        return FamilyChoice(
            "binomial", f"{name} has two values, {labels}, so the model is logistic."
        )
    labels = abbreviate(held.classes, 5)
    if held.is_ordered:
        return FamilyChoice(
            "ordinal", f"{name} has ordered labels ({labels}), so the model is ordinal."
        )
    reason = f"{name} has labels in no order ({labels}), so the model is multinomial."
    return FamilyChoice("multinomial", reason)


def _two_values(rows: Rows, outcome: OutcomeSummary) -> bool:
    ends = outcome.least, outcome.most
    if not np.isin(rows.sampled.observed(), ends).all():
        return False
    return not rows.summed(lambda part: int((~np.isin(part.observed(), ends)).sum()))


def choose_family(rows: Rows, asked: str | None) -> FamilyChoice:
    plan, name = rows.blueprint, rows.blueprint.response
    if asked is not None:
        is_number = plan.outcome.kind == "number"
        as_labels = is_number and asked in CLASS_FAMILIES
        if is_number and asked == "binomial":
            outcome = OutcomeSummary.of(rows)
            as_labels = not outcome.is_binary and _two_values(rows, outcome)
        reason = "" if asked == LEAST_SQUARES else "The family is the one that was asked for."
        return FamilyChoice(asked, reason, as_labels)
    if plan.outcome.kind == "successes":
        reason = f"{name} counts successes and failures, so the model is logistic."
        return FamilyChoice("binomial", reason)
    if plan.outcome.classes:
        return _for_labels(rows)
    values = rows.sampled.observed()
    is_whole = bool((values % 1 == 0).all())
    # Most outcomes are settled by a sample, without another pass over large data.
    if not (is_whole or 0 <= values.min() <= values.max() <= 1):
        return FamilyChoice(LEAST_SQUARES)
    return _for_numbers(rows, OutcomeSummary.of(rows), values)


def _for_numbers(rows: Rows, outcome: OutcomeSummary, sample: FloatArray) -> FamilyChoice:
    name, node, offsets = (
        rows.blueprint.response,
        _unwrapped(rows.terms.response),
        rows.terms.offsets,
    )
    could_count = outcome.is_whole and outcome.least >= 0
    if outcome.least == outcome.most:
        return FamilyChoice(LEAST_SQUARES)
    if offsets:
        if could_count and has_exposure(rows.terms):
            reason = (
                f"{name} holds counts with an exposure, so the model is Poisson, for their rate."
            )
            return FamilyChoice("poisson", reason)
        if not outcome.is_binary:  # an offset in the outcome's own units
            return FamilyChoice(LEAST_SQUARES)
    if outcome.is_whole and _two_values(rows, outcome):
        ends = f"{value_text(outcome.least)} and {value_text(outcome.most)}"
        reason = f"{name} has two values, {ends}, so the model is logistic."
        return FamilyChoice("binomial", reason, as_labels=not outcome.is_binary)
    if _are_shares(node, outcome):
        reason = f"{name} holds proportions, so the model is a fractional logit, which stays within 0 and 1."
        return FamilyChoice("binomial", reason)
    if could_count and _are_small_counts(sample):
        reason = f"{name} holds small counts, so the model is Poisson, with robust errors."
        return FamilyChoice("poisson", reason)
    return FamilyChoice(LEAST_SQUARES)
