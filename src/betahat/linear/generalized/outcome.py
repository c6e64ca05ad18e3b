"""What the outcome's values say: the family that they call for, and whether a given one suits them."""

import functools
from typing import NamedTuple

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, abbreviate, name_rows
from betahat.data.sources.base import add
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.linear.generalized.chunks import prior_weights


class OutcomeSummary(NamedTuple):
    total: float
    weight: float
    least: float
    most: float
    is_whole: bool

    @classmethod
    def of(cls, rows: Rows) -> "OutcomeSummary":
        return rows.summed(_summary, _merged)

    @property
    def mean(self) -> float:
        return self.total / self.weight

    @property
    def is_binary(self) -> bool:
        return self.is_whole and self.least >= 0 and self.most <= 1

    def is_one_class_each(self, rows: Rows, family: Family) -> bool:
        has_trials = rows.blueprint.outcome.kind == "successes"
        return family.outcome_kind == "binary" and self.is_binary and not has_trials


def _summary(part: Design) -> OutcomeSummary:
    y, weights = part.observed(), prior_weights(part)
    total, weight = (y.sum(), y.size) if weights is None else ((weights * y).sum(), weights.sum())
    is_whole = bool((y == np.rint(y)).all())
    return OutcomeSummary(float(total), float(weight), float(y.min()), float(y.max()), is_whole)


def _merged(one: OutcomeSummary, other: OutcomeSummary) -> OutcomeSummary:
    return OutcomeSummary(
        one.total + other.total,
        one.weight + other.weight,
        min(one.least, other.least),
        max(one.most, other.most),
        one.is_whole and other.is_whole,
    )


def evident_family(rows: Rows, outcome: OutcomeSummary) -> str:
    """Two classes need no family to be named. Numbers could be meant in several ways."""
    if rows.blueprint.outcome.kind != "number" or outcome.is_binary:
        return "binomial"
    if outcome.least < 0:
        likely, reason = "gaussian", "has negative values"
    elif outcome.most <= 1:
        likely, reason = "binomial", "holds shares"
    elif outcome.is_whole:
        likely, reason = "poisson", "holds counts"
    elif outcome.least > 0:
        likely, reason = "gamma", "holds positive amounts"
    else:
        likely, reason = "tweedie", "holds amounts and zeros"
    raise OptionError(
        f"A numeric outcome needs {option('family')}. {rows.blueprint.response} {reason}, which"
        f" suggests {option('family', likely)}."
    )


def _refused_rows(family: Family, part: Design) -> list[np.ndarray]:
    return [part.row_numbers(part.selection.positions[~family.allows(part.observed())])]


def require_suitable(rows: Rows, family: Family, outcome: OutcomeSummary) -> None:
    name, held = rows.blueprint.response, rows.blueprint.outcome
    if held.kind != "number" and family.outcome_kind != "binary":
        what = "successes and failures" if held.kind == "successes" else "labels"
        raise DataError(
            f"{name} holds {what}, and the {family.name} family needs numbers. Remove"
            f" {option('family')}."
        )
    if len(held.classes) > 2:
        raise DataError(
            f"The binomial family needs two classes, and {name} has {abbreviate(held.classes)}."
            f" To model one against the rest, write {name} == {held.classes[0]!r}."
        )
    extremes = np.array([outcome.least, outcome.most])
    if (refused := extremes[~family.allows(extremes)]).size:
        places = np.concatenate(rows.summed(functools.partial(_refused_rows, family), add))
        raise DataError(
            f"The {family.name} family needs {name} to be {family.support}, but it is not in"
            f" {name_rows(np.sort(places), rows.row_names)}, where it reaches {refused[0]:g}."
            " Correct those rows, or choose another family."
        )
    low, high = family.link.mean_range
    if not low < outcome.mean < high:
        if outcome.least < outcome.most:
            raise DataError(
                f"The {family.link.name} link needs a positive mean, and that of {name} is"
                f" {outcome.mean:g}. Choose another link."
            )
        value = repr(held.classes[int(outcome.least)]) if held.classes else f"{outcome.least:g}"
        raise DataError(
            f"{name} is {value} in all {rows.n_rows:,} rows used, with"
            f" {rows.sample.dropped_summary()}, so there is nothing to explain. Check the outcome."
        )
