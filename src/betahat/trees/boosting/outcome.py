"""The loss that suits an outcome, and the outcomes that a loss can take."""

import functools
from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate, name_rows
from betahat.core.options import number_in, one_of
from betahat.design.blueprint import Blueprint
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.families.losses import LOSSES, LogLoss, Loss


def loss_for(blueprint: Blueprint, loss: str | None, has_quantile: bool) -> str:
    """The name of the one that the caller gave, or that the outcome calls for."""
    outcome, name = blueprint.outcome, blueprint.response
    if loss is None:
        loss = "quantile" if has_quantile else "log" if outcome.classes else "squared"
    loss = one_of("loss", loss, list(LOSSES))
    if (loss == "quantile") != has_quantile:
        raise OptionError(
            f"{option('quantile')} and {option('loss', 'quantile')} go together, as in"
            f" {option('quantile', 0.9)}. Give both or neither."
        )
    if outcome.kind == "labels" and loss != "log":
        raise DataError(
            f"{name} holds labels such as {outcome.classes[0]!r}, and {loss} loss needs numbers."
            f" Remove {option('quantile' if has_quantile else 'loss')} to classify them."
        )
    if len(outcome.classes) > 2 and blueprint.offsets:
        raise OptionError(
            f"An offset shifts one prediction, and {name} has one for each of"
            f" {abbreviate(outcome.classes)}. Make it an ordinary predictor."
        )
    return loss


def checked_quantiles(quantiles: Sequence[float]) -> tuple[float, ...]:
    levels = tuple(number_in("quantile", level, 0, 1) for level in quantiles)
    if not levels or len(set(levels)) < len(levels):
        raise OptionError(
            f"{option('quantile')} takes one quantile or several different ones, not {list(levels)}."
        )
    return levels


def _survey(family: Family, part: Design) -> tuple[list[IntArray], list[float], int]:
    """The rows that the family refuses, the extremes, and the count of fractions."""
    observed = part.observed()
    refused = part.row_numbers(part.selection.positions[~family.allows(observed)])
    return (
        [refused],
        [observed.min(), observed.max()],
        int((observed != np.rint(observed)).sum()),
    )


def require_suitable(rows: Rows, loss: Loss) -> bool:
    """Refuse numbers that a loss with a link cannot fit. Gives whether they are shares."""
    name, outcome, family = rows.blueprint.response, rows.blueprint.outcome, loss.family
    if outcome.kind == "labels" or not loss.has_link:
        return False
    refused, extremes, n_fractions = rows.summed(functools.partial(_survey, family))
    if (places := np.sort(np.concatenate(refused))).size:
        need, cure = f"to be {family.support}", "Correct those rows, or choose another loss."
        if isinstance(loss, LogLoss):
            need = "to be labels, or from 0 to 1"
            cure = f"If its numbers stand for classes, write factor({name})."
        raise DataError(
            f"{loss.name.capitalize()} loss needs {name} {need}, but it is not in"
            f" {name_rows(places, rows.row_names)}. {cure}"
        )
    is_constant = min(extremes) == max(extremes) and not rows.is_training_fold
    if is_constant and family.is_at_limit(np.array(extremes)).all():
        only = outcome.classes[int(extremes[0])] if outcome.classes else f"{extremes[0]:g}"
        raise DataError(
            f"{name} is {only} in all {rows.n_rows:,} rows used, so there is nothing to explain."
            " Check the outcome."
        )
    return isinstance(loss, LogLoss) and bool(n_fractions)
