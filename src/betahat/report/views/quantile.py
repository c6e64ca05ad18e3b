"""The fits of one quantile, or of several."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from betahat.core.errors import abbreviate
from betahat.linear.quantile.model import QuantileModel
from betahat.linear.quantile.several import QuantileModels
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, tabulates
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, sample_facts, test_phrase
from betahat.report.views.linear import (
    MOST_ROWS,
    coefficient_grid,
    linear_data,
    model_facts,
    model_notes,
)


def _remarks(fits: Sequence[QuantileModel]) -> list[str]:
    causes = {
        "too few rows lie beyond the fit for its intervals to be trusted.": [
            fit for fit in fits if fit._has_thin_tail and not fit.is_exact
        ],
        "the fit rests on tied outcomes, so it moves in steps. Intervals reach the next step where"
        " the data cannot rule it out.": [fit for fit in fits if fit._is_stepped],
        "other coefficients nearby fit exactly as well.": [
            fit for fit in fits if not fit.is_unique
        ],
    }
    return [
        f"At {abbreviate([fit.quantile for fit in found])}, {text}"
        for text, found in causes.items()
        if found
    ]


@describes
def _(model: QuantileModel) -> list[Block]:
    stats = model.stats
    facts = [
        (
            "Pinball loss",
            f"{number(stats.objective)} in all; pseudo R-squared {number(stats.pseudo_r2)}",
        ),
        ("F test", test_phrase(model.overall_test)),
    ]
    return [
        Heading(f"Quantile regression at {model.quantile:g}: {model.formula}"),
        model_facts(model),
        coefficient_grid(model),
        Facts(facts),
        *notes([*_remarks([model]), *model_notes(model)]),
    ]


@describes
def _(model: QuantileModels) -> list[Block]:
    columns = model._coefficient_columns()
    columns["quantile"] = [f"{quantile:g}" for quantile in columns["quantile"]]
    errors = f"{model._covariance.label}; {model.level * 100:g}% intervals"
    fits = ", ".join(f"{fit.stats.pseudo_r2:.3f} at {fit.quantile:g}" for fit in model._fits)
    return [
        Heading(f"Quantile regression: {model.formula}"),
        Facts([*sample_facts(model._sample), ("Errors", errors)]),
        Grid.of(columns, MOST_ROWS),
        Facts(
            [("Pseudo R-squared", fits), ("Equal slopes", test_phrase(model.test_equal_slopes()))]
        ),
        *notes([*_remarks(model._fits), *model_notes(model._central_fit)]),
    ]


@exports
def _(model: QuantileModel) -> dict[str, Any]:
    remarks = [*_remarks([model]), *model_notes(model)]
    return dict(linear_data(model)) | {"quantile": model.quantile, "notes": remarks}


@exports
def _(model: QuantileModels) -> dict[str, Any]:
    return dict(linear_data(model._central_fit)) | {
        "quantiles": model.quantiles,
        "coefficients": records(model._coefficient_columns() | {"df": model.degrees_of_freedom}),
        "stats": model.stats,
        "equal_slopes": model.test_equal_slopes(),
        "notes": [*_remarks(model._fits), *model_notes(model._central_fit)],
    }


def _estimates(model: QuantileModel) -> Estimates:
    found = replace(estimates_of_fit(model, "pseudo_r2"), part=f"Quantile {model.quantile:g}")
    return found.adding(remarks=_remarks([model]))


@tabulates
def _(model: QuantileModel) -> list[Estimates]:
    return [_estimates(model)]


@tabulates
def _(model: QuantileModels) -> list[Estimates]:
    return list(map(_estimates, model._fits))
