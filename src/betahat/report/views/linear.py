"""Least-squares fits, ANOVA tables and correlations."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import abbreviate, counted
from betahat.data.column import value_text
from betahat.formula.outcomes import sides_of
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.linear.anova import Anova
from betahat.linear.correlation import Correlations
from betahat.linear.grouped import GroupedFits
from betahat.linear.iv import IVModel
from betahat.linear.linear_model import LinearModel
from betahat.linear.wald_tests import WaldTable
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import degrees, number
from betahat.report.publishing.estimates import (
    ROWS,
    Estimates,
    estimates_of_fit,
    stat_facts,
    statistic,
    tabulates,
)
from betahat.report.publishing.layout import MOST_COLUMNS, number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import (
    likelihood_fact,
    notes,
    sample_data,
    sample_facts,
    sample_notes,
    test_grid,
    test_phrase,
)

if TYPE_CHECKING:
    from betahat.linear.generalized.model import GLMModel
    from betahat.linear.quantile.model import QuantileModel
    from betahat.linear.robust.model import RobustModel

MOST_ROWS = 60


def _has_one_df(model: LinearPredictorModel) -> bool:
    return model._covariance.is_known or bool(np.ptp(model._covariance.of_coefficients.df) < 0.05)


def model_facts(model: LinearPredictorModel) -> Facts:
    first = model._covariance.of_coefficients.df[0]
    df = f"t on {degrees(first)} df" if _has_one_df(model) else "df for each term"
    if model._covariance.is_known:
        df = "z tests"
    facts = sample_facts(model._sample)
    if model.absorbed:
        facts.append(("Absorbed", level_counts(model.absorbed)))
    facts.append(("Errors", f"{model._covariance.label}; {df}; {model.level * 100:g}% intervals"))
    return Facts(facts)


def coefficient_grid(model: LinearPredictorModel, most: int | None = MOST_ROWS) -> Grid:
    columns = model._coefficient_columns()
    if not _has_one_df(model):
        columns["df"] = model.degrees_of_freedom
    grid = Grid.of(columns, most)
    aliased = model.aliased
    rows = [
        [row[0], "not estimable", *[""] * (len(row) - 2)] if row[0] in aliased else row
        for row in grid.rows
    ]
    return Grid(grid.headers, rows)


def fit_facts(model: LinearModel) -> Facts:
    stats = model.stats
    r2 = f"{number(stats.r2)} (adjusted {number(stats.adj_r2)})"
    if model._blueprint.absorbed:
        r2 += f"; within the effects, {number(vars(stats)['within_r2'])}"
    elif not model._blueprint.intercept:
        r2 += "; about zero, as there is no intercept"
    spread = f"{number(stats.sigma)} on {stats.df_resid:,} df (RMSE {number(stats.rmse)})"
    if model._sample.roles.weights:
        spread += ", for a row of weight 1"
    facts = [
        ("R-squared", r2),
        ("Residual SD", spread),
        ("F test", test_phrase(model.overall_test)),
    ]
    if not math.isnan(stats.loglik):
        facts.append(likelihood_fact(stats))
    return Facts(facts)


def level_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,} levels)" for name, count in counts.items())


def model_notes(model: LinearPredictorModel) -> list[str]:
    empty = "is fixed by the absorbed effects." if model.absorbed else "is zero in every row."
    texts = [
        f"{term} is not estimable: it " + (f"repeats {abbreviate(others)}." if others else empty)
        for term, others in model.aliased.items()
    ]
    if len(texts) > 6:
        texts[5:] = [f"{len(texts) - 5:,} more terms are not estimable; model.aliased lists them."]
    if model._absorbed_effects and (singletons := model._absorbed_effects.n_singletons):
        texts.append(
            f"{counted(singletons, 'absorbed level')} with a single row each tell nothing about the"
            " slopes; they stay in the counts."
        )
    if model.is_exact:
        texts.append("The model fits every row exactly, so there is no noise to test against.")
    if isinstance(model, LinearModel) and (reversed_terms := model._robust_reversals):
        robust = f"{option('errors', 'HC3')} and {option('adjust', True)}"
        texts.append(
            f"Robust errors would change the conclusion on {abbreviate(reversed_terms)}; see them"
            f" with {robust}."
        )
    if model.errors != "classical" and (model._covariance.of_coefficients.scale != 1).any():
        texts.append(
            "P-values and intervals use Hansen's scale and degrees of freedom for each term."
        )
    return [*texts, *model._covariance.notes, *sample_notes(model)]


@describes
def _(model: LinearModel) -> list[Block]:
    title = "Weighted least squares" if model._sample.roles.weights else "Least squares"
    heading = Heading(f"{title}: {model.formula}")
    return [
        heading,
        model_facts(model),
        coefficient_grid(model),
        fit_facts(model),
        *notes(model_notes(model)),
    ]


@describes
def _(model: IVModel) -> list[Block]:
    conditional = list(model.sanderson_windmeijer.values()) if len(model.endogenous) > 1 else []
    tests = [*model.first_stage.values(), *conditional, model.wu_hausman, model.sargan]
    roles = [
        ("Endogenous", ", ".join(model.endogenous)),
        ("Instruments", ", ".join(model.excluded)),
    ]
    if strengths := [f"{name} {number(f)}" for name, f in model.effective_f.items()]:
        roles.append(("Effective F", ", ".join(strengths)))
    return [
        Heading(f"Two-stage least squares: {model.formula}"),
        Facts([*model_facts(model).items, *roles]),
        coefficient_grid(model),
        fit_facts(model),
        test_grid(tests),
        *notes([*_weakness_notes(model), *model_notes(model)]),
    ]


def _weakness_notes(model: IVModel) -> list[str]:
    if model._weak is None:
        if not model.has_weak_instruments:
            return []
        return ["The instruments are weak, so these t intervals may be far too narrow."]
    method = (
        "the conditional likelihood ratio" if model._weak.n_spare else "Anderson and Rubin's test"
    )
    texts = [f"P-values and intervals come from {method}, which holds at any strength, not from t."]
    if model.has_weak_instruments:
        texts.insert(0, "The instruments are weak, so the estimates lean toward least squares.")
    for term in model.endogenous:
        shape, bounds = model.accepted_values(term)
        if shape == "two_rays":
            low, high = map(number, bounds)
            texts.append(f"For {term}, only the values from {low} to {high} are ruled out.")
        elif shape == "whole_line":
            texts.append(f"For {term}, the data rule out no value.")
    return texts


@exports
def _(model: IVModel) -> dict[str, Any]:
    return {**linear_data(model), "instruments": model.excluded, **vars(model.tests)}


@exports(LinearModel)
def linear_data(model: "LinearModel | GLMModel | RobustModel | QuantileModel") -> dict[str, Any]:
    return {
        "model": model.kind,
        **sample_data(model),
        "errors": model.errors,
        "errors_description": model._covariance.label,
        "level": model.level,
        "coefficients": records(model._coefficient_columns() | {"df": model.degrees_of_freedom}),
        "absorbed": model.absorbed,
        "aliased": model.aliased,
        "stats": model.stats,
        "notes": model_notes(model),
    }


@describes
def _(anova: Anova) -> list[Block]:
    grid = Grid.of(anova._columns())
    rows = [*grid.rows[:-1], [*grid.rows[-1][:-2], "", ""]]
    return [
        Heading(anova.title),
        Grid(grid.headers, rows),
        *notes([f"F tests with {anova.errors} errors. Rows: {anova._sample}.", *anova.notes]),
    ]


@describes
def _(tests: WaldTable) -> list[Block]:
    columns = tests._columns | {"df_error": list(map(degrees, tests._columns["df_error"]))}
    if "quantile" in columns:
        columns["quantile"] = [f"{level:g}" for level in columns["quantile"]]
    grid = Grid.of(columns)
    remark = f"Wald tests with {tests.errors} errors. Rows: {tests._sample}."
    return [Heading(tests.title), Grid(grid.headers, grid.rows), *notes([remark, *tests.notes])]


@exports
def _(tests: WaldTable) -> dict[str, Any]:
    return {"title": tests.title, "errors": tests.errors, "table": records(tests._columns)}


@exports
def _(anova: Anova) -> dict[str, Any]:
    return {"title": anova.title, "errors": anova.errors, "table": records(anova._columns())}


@describes
def _(correlations: Correlations) -> list[Block]:
    title = (
        f"{correlations.method.title()} correlations, with {correlations.level * 100:g}% intervals"
    )
    return [Heading(title), Grid.of(correlations._columns(), MOST_ROWS)]


@exports
def _(correlations: Correlations) -> dict[str, Any]:
    return {
        "method": correlations.method,
        "level": correlations.level,
        "pairs": records(correlations._columns()),
    }


def _spread_of_estimates(fits: GroupedFits) -> dict[str, Any]:
    columns = fits._coefficient_columns()
    terms, estimates = np.array(columns["term"]), columns["estimate"]
    by_term = {
        term: estimates[(terms == term) & ~np.isnan(estimates)]
        for term in list(dict.fromkeys(columns["term"]))[:MOST_ROWS]
    }
    quantiles = np.array(
        [
            np.quantile(term_estimates, [0.1, 0.5, 0.9]) if term_estimates.size else [np.nan] * 3
            for term_estimates in by_term.values()
        ]
    )
    counts = {
        "term": list(by_term),
        "groups": [term_estimates.size for term_estimates in by_term.values()],
    }
    return counts | dict(zip(("10%", "median", "90%"), quantiles.T, strict=True))


@describes
def _(fits: GroupedFits) -> list[Block]:
    columns, failures = fits._coefficient_columns(), fits.failures
    used = int(np.nansum(fits._stat_columns()["nobs"]))
    gaps = ", ".join(f"{count:,} missing {name}" for name, count in fits.missing.items())
    rows = f"{used:,} used, {fits.n_rows - used:,} dropped or in failed groups"
    count = len(next(iter(fits._keys.values())))
    facts = [
        ("Groups", f"{count - len(failures):,} fitted, {len(failures):,} failed"),
        ("Rows", f"{rows} ({gaps})" if gaps else rows),
        ("Errors", fits.errors),
    ]
    labels = (
        {
            name: list(map(value_text, values))
            for name, values in list(columns.items())[: len(fits._keys)]
        }
        if len(columns["term"]) <= MOST_ROWS
        else {}
    )
    remarks = [f"{key} could not be fitted: {why}" for key, why in list(failures.items())[:3]]
    if len(failures) > 3:
        remarks.append(f"{len(failures) - 3:,} more failed; failures lists them.")
    remarks += [
        f"{counted(count, 'group')}: {text}"
        for text, count in Counter(fits._remarks.values()).items()
    ]
    return [
        Heading(f"{fits._title} by {', '.join(fits._keys)}: {fits.formula}"),
        Facts(facts),
        Grid.of(columns | labels if labels else _spread_of_estimates(fits)),
        *notes(remarks),
    ]


@exports
def _(fits: GroupedFits) -> dict[str, Any]:
    return {
        "formula": fits.formula,
        "errors": fits.errors,
        "coefficients": records(fits._coefficient_columns()),
        "groups": records(fits._stat_columns()),
    }


@tabulates(LinearModel)
def _linear_columns(model: LinearModel) -> list[Estimates]:
    return [estimates_of_fit(model, "r2", "adj_r2", "within_r2", "sigma")]


@tabulates
def _(model: IVModel) -> list[Estimates]:
    # With several regressors, a plain first stage can be strong though they are not identified.
    tests = model.first_stage if len(model.endogenous) == 1 else model.sanderson_windmeijer
    kind = "First-stage F" if len(model.endogenous) == 1 else "Conditional first-stage F"
    strengths = {(kind, name): statistic(test.statistic) for name, test in tests.items()}
    instruments = f"Instruments: {', '.join(model.excluded)}."
    return [
        _linear_columns(model)[0].adding(
            fit=strengths, remarks=[instruments, *_weakness_notes(model)]
        )
    ]


@tabulates
def _(fits: GroupedFits) -> list[Estimates]:
    groups, columns = fits._coefficients
    every = Estimates(columns, sides_of(fits.formula)[0].text, errors=fits.errors, level=fits.level)
    stats, found = fits._stats()[1], []
    for group in np.unique(groups)[: MOST_COLUMNS + 1]:
        own = {name: values[group] for name, values in stats.items()}
        name = ", ".join(value_text(values[group]) for values in fits._keys.values())
        facts = {
            (ROWS, ""): number_cell(own["nobs"]),
            **stat_facts(own, "r2", "pseudo_r2", "sigma"),
        }
        remarks = [f"{name}: {own['remark']}"] if own.get("remark") else []
        blueprint = next(batch.blueprint for batch in fits._batches if group in batch.groups)
        own_columns = replace(every.at(groups == group, name), blueprint=blueprint)
        found.append(own_columns.adding(fit=facts, remarks=remarks))
    if fits.failures:
        found[0] = found[0].adding(remarks=[f"No fit for {abbreviate(list(fits.failures))}."])
    return found
