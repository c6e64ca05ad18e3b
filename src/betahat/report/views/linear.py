"""Least-squares fits, ANOVA tables and correlations."""

from typing import Any

import numpy as np

from betahat.core.errors import abbreviate
from betahat.linear.anova import Anova
from betahat.linear.correlation import Correlations
from betahat.linear.ols_model import OLSModel
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import degrees, number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, sample_data, sample_facts, sample_notes, test_phrase

MOST_ROWS = 60


def _has_one_df(model: OLSModel) -> bool:
    return bool(np.ptp(model.covariance.df) < 0.05)


def model_facts(model: OLSModel) -> Facts:
    df = f"t on {degrees(model.covariance.df[0])} df" if _has_one_df(model) else "df for each term"
    return Facts(
        [
            *sample_facts(model),
            ("Errors", f"{model.covariance.label}; {df}; {model.level * 100:g}% intervals"),
        ]
    )


def coefficient_grid(model: OLSModel, most: int | None = MOST_ROWS) -> Grid:
    columns = model.coefficient_columns()
    if not _has_one_df(model):
        columns["df"] = model.degrees_of_freedom
    grid = Grid.of(columns, most)
    aliased = model.aliased
    rows = [
        [row[0], "not estimable", *[""] * (len(row) - 2)] if row[0] in aliased else row
        for row in grid.rows
    ]
    return Grid(grid.headers, rows)


def fit_facts(model: OLSModel) -> Facts:
    stats = model.stats
    about_zero = "" if model.blueprint.intercept else "; about zero, as there is no intercept"
    return Facts(
        [
            ("R-squared", f"{number(stats.r2)} (adjusted {number(stats.adj_r2)}){about_zero}"),
            (
                "Residual SD",
                f"{number(stats.sigma)} on {stats.df_resid:,} df (RMSE {number(stats.rmse)})",
            ),
            ("F test", test_phrase(model.overall_test)),
            ("Likelihood", f"log {stats.loglik:,.2f}, AIC {stats.aic:,.2f}, BIC {stats.bic:,.2f}"),
        ]
    )


def model_notes(model: OLSModel) -> list[str]:
    texts = [
        f"{term} is not estimable: it "
        + (f"repeats {abbreviate(others)}." if others else "is zero in every row.")
        for term, others in model.aliased.items()
    ]
    if len(texts) > 6:
        texts[5:] = [f"{len(texts) - 5:,} more terms are not estimable; model.aliased lists them."]
    if model.is_exact:
        texts.append("The model fits every row exactly, so there is no noise to test against.")
    if model.errors == "jackknife":
        texts.append(
            "P-values and intervals use Hansen's scale and degrees of freedom for each term."
        )
    return [*texts, *model.covariance.notes, *sample_notes(model)]


@describes
def _(model: OLSModel) -> list[Block]:
    title = "Weighted least squares" if model.sample.roles.weights else "Least squares"
    heading = Heading(f"{title}: {model.formula}")
    return [
        heading,
        model_facts(model),
        coefficient_grid(model),
        fit_facts(model),
        *notes(model_notes(model)),
    ]


@exports
def _(model: OLSModel) -> dict[str, Any]:
    return {
        "model": "ols",
        **sample_data(model),
        "errors": model.errors,
        "errors_description": model.covariance.label,
        "level": model.level,
        "coefficients": records(model.coefficient_columns() | {"df": model.degrees_of_freedom}),
        "aliased": model.aliased,
        "stats": model.stats,
        "notes": model_notes(model),
    }


@describes
def _(anova: Anova) -> list[Block]:
    grid = Grid.of(anova.columns())
    rows = [*grid.rows[:-1], [*grid.rows[-1][:-2], "", ""]]
    return [
        Heading(anova.title),
        Grid(grid.headers, rows),
        *notes([f"F tests with {anova.errors} errors."]),
    ]


@exports
def _(anova: Anova) -> dict[str, Any]:
    return {"title": anova.title, "errors": anova.errors, "table": records(anova.columns())}


@describes
def _(correlations: Correlations) -> list[Block]:
    title = (
        f"{correlations.method.title()} correlations, with {correlations.level * 100:g}% intervals"
    )
    return [Heading(title), Grid.of(correlations.columns(), MOST_ROWS)]


@exports
def _(correlations: Correlations) -> dict[str, Any]:
    return {
        "method": correlations.method,
        "level": correlations.level,
        "pairs": records(correlations.columns()),
    }
