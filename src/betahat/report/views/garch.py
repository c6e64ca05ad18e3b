"""GARCH fits, and backtests of their value at risk."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.report.document import Block, Facts, Grid, Heading, Paragraph
from betahat.report.numbers import number, rounded
from betahat.report.publishing.estimates import Estimates, estimates_of_fit, tabulates
from betahat.report.publishing.layout import number_cell
from betahat.report.views import describes, exports, records
from betahat.report.views.core import likelihood_fact, notes, rows_data, sample_facts, test_grid
from betahat.series.garch.backtest import RiskBacktest
from betahat.series.garch.model import GarchModel

_NEARLY_INTEGRATED, _OUTLYING, _FEW_EXCEEDANCES = 0.995, 8.0, 5


def _errors(model: GarchModel) -> str:
    label = "robust (Bollerslev-Wooldridge)"
    return f"{label}; mu's test and interval allow for skewness" if model._skew_bias else label


def _clusters(model: GarchModel) -> bool:
    return model.tests["clustering"].p_value < 0.05


def _remarks_on_the_variance(model: GarchModel) -> Iterator[str]:
    if not _clusters(model):
        yield (
            "There is no clear volatility clustering, so omega, alpha and beta mean little, and a"
            " constant variance would do about as well."
        )
        return
    if model.stats.persistence > _NEARLY_INTEGRATED:
        yield (
            "The variance is integrated, or nearly: its shocks hardly fade, so its long-run level is"
            " unknown and distant forecasts are unreliable. A lasting change in the variance looks"
            " like this too."
        )
    if np.isnan(model.vcov).any():
        yield "Some standard errors are undefined, since the maximum is on a boundary or a ridge."


def _remarks_on_the_residuals(model: GarchModel) -> Iterator[str]:
    diagnosis, settings = model._diagnosis, model._settings
    failed = {name for name, test in diagnosis.tests.items() if test.p_value < 0.01}
    use_t = f" {option('distribution', 't')} is less swayed by such returns."
    if diagnosis.largest > _OUTLYING:
        yield (
            f"The return at {diagnosis.largest_at} is an outlier, {diagnosis.largest:,.0f} times its"
            " volatility. Check it: it raises the volatility after it, and the expected shortfall."
            + ("" if settings.has_t_errors else use_t)
        )
    elif "jarque_bera" in failed and settings.tails == "parametric":
        yield (
            "The residuals are not normal, so the value at risk may be too low. Use"
            f" {option('tails', 'empirical')}."
        )
    if "arch_lm" in failed:
        yield "Some clustering is left in the residuals, so the volatility misses part of it."
    if "ljung_box" in failed:
        yield (
            "The residuals are autocorrelated, which the standard errors do not allow for. Add lags"
            " of the outcome to the right side."
        )
    if "sign_bias" in failed and not settings.is_asymmetric:
        yield f"Falls and rises move the volatility differently. Try {option('model', 'gjr')}."
    if settings.has_t_errors and model._blueprint.intercept and abs(diagnosis.mean_z) > 1.5:
        yield (
            "The residuals are skewed, so mu is a typical return rather than the mean. For the mean,"
            f" use {option('distribution', 'normal')}."
        )


def _persistence(model: GarchModel) -> str:
    stats = model.stats
    if math.isinf(stats.half_life) or not _clusters(model):
        return number(stats.persistence)
    return f"{number(stats.persistence)}; a shock halves in {rounded(stats.half_life)} periods"


@describes
def _(model: GarchModel) -> list[Block]:
    stats, skipped = model.stats, model._n_periods - model._sample.n_used
    volatility = f"{number(math.sqrt(model._outlook.next_variance))} next period"
    if stats.persistence <= _NEARLY_INTEGRATED:
        volatility += f", {number(stats.long_run_volatility)} in the long run"
    facts = [
        *sample_facts(model._sample),
        *([("Gaps", f"{skipped:,} missing periods skipped")] if skipped else []),
        ("Errors", _errors(model)),
        ("Volatility", volatility),
        ("Persistence", _persistence(model)),
        likelihood_fact(stats),
    ]
    return [
        Heading(f"{model._settings}: {model.formula}"),
        Facts(facts),
        Grid.of(model._coefficient_columns()),
        test_grid(model.tests.values()),
        *notes(_remarks(model)),
    ]


def _remarks(model: GarchModel) -> list[str]:
    return [*model._cautions, *_remarks_on_the_variance(model), *_remarks_on_the_residuals(model)]


@exports
def _(model: GarchModel) -> dict[str, Any]:
    return {
        "model": str(model._settings),
        "formula": model.formula,
        "rows": rows_data(model._sample),
        "coefficients": records(model._coefficient_columns()),
        "stats": model.stats,
        "tests": model.tests,
        "notes": _remarks(model),
    }


@tabulates
def _(model: GarchModel) -> list[Estimates]:
    return [
        replace(estimates_of_fit(model, "loglik", "aic"), errors=_errors(model)).adding(
            {("Distribution", ""): model._settings.distribution},
            {("Persistence", ""): number_cell(model.stats.persistence, 3)},
            model._cautions,
        )
    ]


def _verdict(result: RiskBacktest) -> str:
    expected = (1 - result.level) * result.nobs
    if result.tests["rate"].p_value < 0.05:
        if result.exceedances > expected:
            return "The value at risk was too low: losses exceeded it too often."
        return "The value at risk was too high: losses exceeded it too seldom."
    if result.tests["independence"].p_value < 0.05:
        return "The number of exceedances is as it should be, but they depend on each other."
    if expected < _FEW_EXCEEDANCES:
        return "There are too few periods to judge so rare a loss. Use more, or a lower level."
    return "The exceedances are consistent with the level, in number and in timing."


@describes
def _(result: RiskBacktest) -> list[Block]:
    expected = rounded((1 - result.level) * result.nobs)
    facts = [
        ("Model", str(result._settings)),
        ("Fits", f"on the first {result.start:,} periods, then again every {result.refit:,}"),
        (
            "Exceeded",
            f"in {result.exceedances:,} of {result.nobs:,} periods ({result.hit_rate:.2%}), where"
            f" {expected} were expected",
        ),
    ]
    if result.exceedances:
        facts.append(("Those losses", f"{result.shortfall_ratio:.2f} times the expected shortfall"))
    known = "Each period's regressors are taken as known. Lag any that are not known in advance."
    return [
        Heading(f"Backtest of the {100 * result.level:g}% value at risk: {result.formula}"),
        Paragraph(_verdict(result)),
        Facts(facts),
        test_grid(result.tests.values()),
        *notes([known] if result._has_regressors else []),
    ]


@exports
def _(result: RiskBacktest) -> dict[str, Any]:
    names = ("formula", "level", "start", "refit", "nobs", "exceedances", "hit_rate")
    return {name: getattr(result, name) for name in (*names, "shortfall_ratio", "tests")}
