"""Factor models and risk premia."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import abbreviate, counted
from betahat.finance.factors import FactorModel
from betahat.finance.premia import Premia
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, tabulates
from betahat.report.publishing.layout import MOST_COLUMNS, number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import notes, test_phrase


@describes
def _(result: FactorModel) -> list[Block]:
    alphas, returns = result._alpha_columns(), result._returns
    keys = ["asset", "alpha", "alpha_annual", "statistic", "p_value", "p_holm"]
    if not (returns.frequency and returns.frequency.per_year):
        keys.remove("alpha_annual")
    assets = f"{counted(len(result.models), 'asset')}, {returns.frequency or 'undated'}"
    columns = (
        {key: alphas[key] for key in keys}
        | result._beta_columns()
        | {key: alphas[key] for key in ("r2", "nobs")}
    )
    facts = [
        ("Returns", f"{assets}, less {returns.rf}" if returns.rf else assets),
        ("Errors", result._fits.first._covariance.label),
        ("All alphas zero", test_phrase(result.joint_test)),
        ("GRS test", test_phrase(result.grs)),
    ]
    remarks = [
        "p_holm allows for testing every alpha.",
        "The GRS test assumes independent normal errors, and the test above it does not.",
        *returns.notes,
        *(
            f"{name}: {result[name]._sample.dropped_summary()}."
            for name in np.array(alphas["asset"])[alphas["nobs"] < returns.table.n_rows][
                :5
            ].tolist()
        ),
        *(f"{name} was left out. {why}" for name, why in list(result.skipped.items())[:10]),
    ]
    return [
        Heading(f"Factor model: {', '.join(result.factors)}"),
        Facts(facts),
        Grid.of(columns, 60),
        *notes(remarks),
    ]


@exports
def _(result: FactorModel) -> dict[str, Any]:
    return {
        "alphas": records(result._alpha_columns()),
        "betas": records(result._beta_columns()),
        "joint_test": result.joint_test,
        "grs": result.grs,
        "skipped": result.skipped,
    }


@describes
def _(premia: Premia) -> list[Block]:
    facts = [
        ("Periods", f"{premia.n_periods:,} used, {premia.n_skipped:,} with too few assets"),
        ("Rows", premia._sample),
        *([("Weights", premia._weights)] if premia._weights else []),
        ("Errors", premia.errors),
    ]
    remarks = list(premia._notes)
    if reversed_terms := premia._robust_reversals:
        remarks.append(
            f"Errors robust to autocorrelation would change the conclusion on"
            f" {abbreviate(reversed_terms)}; see them with {option('errors', 'HAC')}."
        )
    return [
        Heading(f"Fama-MacBeth: {premia.formula}"),
        Facts(facts),
        Grid.of(premia._coefficient_columns()),
        *notes(remarks),
    ]


@exports
def _(premia: Premia) -> dict[str, Any]:
    return {
        "n_periods": premia.n_periods,
        "errors": premia.errors,
        "coefficients": records(premia._coefficient_columns()),
    }


@tabulates
def _(result: FactorModel) -> list[Estimates]:
    remarks = [f"That all alphas are zero: {test_phrase(result.joint_test)}."]
    if result.skipped:
        remarks.append(f"No fit for {abbreviate(list(result.skipped))}.")
    found = []
    for asset, model in islice(result.models.items(), MOST_COLUMNS + 1):
        own = estimates_of_fit(model, "r2", "sigma").adding(remarks=remarks)
        columns = {**own.columns, "term": ("Alpha", *model.terms[1:])}
        found.append(replace(own, columns=columns, outcome="", part=asset))
    return found


@tabulates
def _(premia: Premia) -> list[Estimates]:
    setup, fit = {("Method", ""): "Fama-MacBeth"}, {("Periods", ""): number_cell(premia.n_periods)}
    columns, blueprint = premia._coefficient_columns(), premia._blueprint
    outcome = blueprint.response if blueprint else ""
    return [Estimates(columns, outcome, blueprint, errors=premia.errors, setup=setup, fit=fit)]
