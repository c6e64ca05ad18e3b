"""Robust fits."""

from typing import Any

from betahat.linear.robust.model import RobustModel
from betahat.report.document import Block, Facts, Heading
from betahat.report.numbers import number
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, statistic, tabulates
from betahat.report.publishing.layout import number_cell
from betahat.report.views import describes, exports
from betahat.report.views.core import notes, sample_notes, test_phrase
from betahat.report.views.linear import coefficient_grid, linear_data, model_facts, model_notes

_NAMES = {"MM": "MM", "huber": "Huber"}
_MANY_DISCOUNTED = 0.2


def _discounted_phrase(model: RobustModel) -> str:
    if not model.stats.n_discounted:
        return "none; every row counts for half or more"
    return f"{model._named_rows}, with a weight under 0.5"


def _remarks(model: RobustModel) -> list[str]:
    stats = model.stats
    if model.is_exact and stats.n_discounted:
        return [
            f"{stats.nobs - stats.n_discounted:,} of the {stats.nobs:,} rows lie exactly on the fit."
            " It ignores the others, and has no noise to test against."
        ]
    if stats.n_discounted >= _MANY_DISCOUNTED * stats.nobs:
        return [
            f"The fit discounts {stats.n_discounted / stats.nobs:.0%} of the rows, and describes"
            " only the rest."
        ]
    return []


def _notes(model: RobustModel) -> list[str]:
    is_partly_exact = model.is_exact and model.stats.n_discounted
    return [*_remarks(model), *(sample_notes(model) if is_partly_exact else model_notes(model))]


@describes
def _(model: RobustModel) -> list[Block]:
    stats = model.stats
    scale = f"{number(stats.scale)} (RMSE of all the rows {number(stats.rmse)})"
    if model._sample.roles.weights:
        scale += ", for a row of weight 1"
    facts = [
        ("Robust SD", scale),
        ("R-squared", f"{number(stats.robust_r2)}, with each row at its weight"),
        ("F test", test_phrase(model.overall_test)),
        ("Discounted", _discounted_phrase(model)),
    ]
    return [
        Heading(f"Robust regression ({_NAMES[model.method]}): {model.formula}"),
        model_facts(model),
        coefficient_grid(model),
        Facts(facts),
        *notes(_notes(model)),
    ]


@exports
def _(model: RobustModel) -> dict[str, Any]:
    return dict(linear_data(model)) | {
        "method": model.method,
        "tuning": model.tuning,
        "most_discounted": model._farthest,
        "notes": _notes(model),
    }


@tabulates
def _(model: RobustModel) -> list[Estimates]:
    fit = {
        ("Robust SD", ""): statistic(model.stats.scale),
        ("Rows discounted", ""): number_cell(model.stats.n_discounted),
    }
    setup = {("Robust method", ""): _NAMES[model.method]}
    return [estimates_of_fit(model).adding(setup, fit, _remarks(model))]
