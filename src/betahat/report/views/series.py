"""Rolling fits, stationarity and ARIMA."""

from typing import Any

import numpy as np

from betahat.core.results import HypothesisTest
from betahat.report.document import Block, Facts, Grid, Heading
from betahat.report.numbers import number, p_value
from betahat.report.views import describes, exports, records
from betahat.report.views.core import (
    flexible_facts,
    likelihood_fact,
    notes,
    rows_data,
    sample_facts,
    test_grid,
    test_phrase,
)
from betahat.series.arima.model import ArimaModel
from betahat.series.autocorrelation import Correlogram
from betahat.series.no_change import NoChangeModel
from betahat.series.rolling.fit import Rolling
from betahat.series.stationarity.verdict import SeriesVerdict, Stationarity


@describes
def _(correlogram: Correlogram) -> list[Block]:
    band = f"For white noise, 95% fall within {number(1.96 / correlogram.nobs**0.5, 2)} of zero."
    return [
        Heading(f"Autocorrelations of {correlogram.name}"),
        Grid.of(correlogram._columns(), 40),
        *notes([band, f"Ljung-Box: {test_phrase(correlogram.ljung_box)}"]),
    ]


def verdict_grid(verdicts: tuple[SeriesVerdict, ...] | list[SeriesVerdict]) -> Grid:
    rows = [
        [
            judged.series,
            judged.verdict,
            judged.variance,
            judged.autocovariance,
            *(
                p_value(judged.tests[key].p_value, judged.tests[key].p_bound)
                for key in ("adf", "kpss")
            ),
        ]
        for judged in verdicts
    ]
    return Grid(
        ["series", "verdict", "variance", "autocovariance", "ADF p", "KPSS p"], rows, (0, 1, 2, 3)
    )


@describes
def _(result: Stationarity) -> list[Block]:
    remarks = [
        (
            "A small ADF p speaks against a unit root, and a small KPSS p against stationarity."
            " Variance and autocovariance are judged after any differencing."
        ),
        *(f"{name} was left out: {reason}" for name, reason in result.skipped.items()),
    ]
    return [Heading("Stationarity"), verdict_grid(result.verdicts), *notes(remarks)]


@exports
def _(result: Stationarity) -> dict[str, Any]:
    rows = [
        row | {"tests": judged.tests}
        for row, judged in zip(records(result._columns()), result.verdicts, strict=True)
    ]
    return {"series": rows, "skipped": result.skipped}


def _rolling_summary(result: Rolling) -> dict[str, list[Any]]:
    rows = []
    for outcome, rolled in result._outcomes.items():
        for term, values in zip(
            result.terms, rolled.results[:, result._layout.order], strict=False
        ):
            known = values[np.isfinite(values)]
            figures = (*np.quantile(known, [0, 0.5, 1]), known[-1]) if known.size else (np.nan,) * 4
            rows.append((outcome, term, known.size, *figures))
    return dict(
        zip(
            ("outcome", "term", "windows", "least", "median", "greatest", "last"),
            map(list, zip(*rows, strict=True)),
            strict=True,
        )
    )


@describes
def _(result: Rolling) -> list[Block]:
    facts = [
        *sample_facts(next(iter(result._outcomes.values())).design.sample)[:1],
        ("Windows", result._layout.description),
        ("Errors", result.errors),
    ]
    return [
        Heading(f"Rolling least squares: {result.formula}"),
        Facts(facts),
        Grid.of(_rolling_summary(result), 60),
    ]


@exports
def _(result: Rolling) -> dict[str, Any]:
    width = len(result.terms)
    return {
        "formula": result.formula,
        "errors": result.errors,
        "summary": records(_rolling_summary(result)),
        "estimates": result._columns(result.terms, 0),
        "std_errors": result._columns(result.terms, width),
        "stats": result._columns(("sigma", "r2", "nobs"), 2 * width),
    }


def residual_remarks(tests: dict[str, HypothesisTest], cure: str) -> list[str]:
    """`cure` is for autocorrelation."""
    warnings = {
        "ljung_box": f"The residuals are still autocorrelated: {cure}.",
        "arch_lm": "The residuals' variance clusters, so intervals are too narrow in rough spells.",
        "jarque_bera": "The residuals are not normal, so intervals at high levels may be off.",
    }
    return [warnings[key] for key, test in tests.items() if test.p_value < 0.01]


@describes
def _(model: ArimaModel) -> list[Block]:
    stats, missing = model.stats, model._n_periods - model._sample.n_used
    order = "chosen by AICc" if model._settings.order is None else "as given"
    if missing:
        order += f"; {missing:,} missing periods allowed for"
    facts = [
        *sample_facts(model._sample),
        ("Order", order),
        ("Variance", number(stats.sigma2)),
        likelihood_fact(stats),
    ]
    remarks = residual_remarks(model.tests, "try another order")
    if np.isnan(model.vcov).any():
        remarks.append(
            "Some standard errors are undefined: the maximum is on a boundary or a ridge, so a"
            " lower order may do."
        )
    table = [Grid.of(model._coefficient_columns())] if model.terms else []
    return [
        Heading(f"{model.order}: {model.formula}"),
        Facts(facts),
        *table,
        test_grid(model.tests.values()),
        *notes(remarks),
    ]


@exports
def _(model: ArimaModel) -> dict[str, Any]:
    return {
        "model": str(model.order),
        "formula": model.formula,
        "rows": rows_data(model._sample),
        "order": model.order,
        "coefficients": records(model._coefficient_columns()),
        "stats": model.stats,
        "tests": model.tests,
    }


@describes
def _(model: NoChangeModel) -> list[Block]:
    return [
        Heading(f"No change: {model.formula}"),
        Facts([*sample_facts(model._sample), *flexible_facts(model)]),
        *notes([f"The prediction is {model._blueprint.variables[0].name} itself."]),
    ]


@exports
def _(model: NoChangeModel) -> dict[str, Any]:
    return {"model": model.kind, "formula": model.formula, "stats": model.stats}
