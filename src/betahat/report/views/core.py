"""Tests, and the facts that every model reports about its rows."""

import math
from collections.abc import Iterable
from typing import Any

from betahat.core.errors import abbreviate
from betahat.core.results import HypothesisTest
from betahat.design.selection import SampleSummary
from betahat.model.base import FlexibleModel, Model
from betahat.model.fit_stats import ClassStats, FitStats
from betahat.report.document import Block, Grid, Paragraph
from betahat.report.numbers import degrees, number, p_clause, p_value
from betahat.report.views import describes


def test_phrase(test: HypothesisTest) -> str:
    if math.isnan(test.statistic):
        return f"not available: {test.note}"
    df = f" on {' and '.join(map(degrees, test.df))} df" if test.df else ""
    return f"{number(test.statistic)}{df}, {p_clause(test.p_value, test.p_bound)}"


def test_grid(tests: Iterable[HypothesisTest]) -> Grid:
    rows = [
        [
            t.name,
            number(t.statistic),
            ", ".join(map(degrees, t.df)),
            p_value(t.p_value, t.p_bound),
            t.note,
        ]
        for t in tests
    ]
    header = ["test", "statistic", "df", "p_value"]
    if any(row[-1] for row in rows):
        return Grid([*header, "note"], rows, (0, 4))
    return Grid(header, [row[:-1] for row in rows], (0, 4))


@describes
def _(test: HypothesisTest) -> list[Block]:
    note = f" ({test.note})" if test.note and not math.isnan(test.statistic) else ""
    return [Paragraph(f"{test.name}: {test_phrase(test)}{note}")]


def sample_facts(sample: SampleSummary) -> list[tuple[str, str]]:
    roles = sample.roles
    named = (
        ("Weights", roles.weights),
        ("Frequencies", roles.frequency_weights),
        ("Time", roles.time),
        ("Unit", roles.unit),
    )
    return [("Rows", sample.summary()), *((label, name) for label, name in named if name)]


def sample_notes(model: Model) -> list[str]:
    dates = [name for name in model._blueprint.date_columns if name in model._blueprint.inputs]
    return [
        *model._sample.notes,
        *(f"{name} is a date, and counts days since 1970-01-01." for name in dates),
    ]


def rows_data(sample: SampleSummary) -> dict[str, Any]:
    return {
        "used": sample.n_used,
        "dropped": sample.n_dropped,
        "missing": sample.missing,
        "zero_weight": sample.n_zero_weight,
    }


def sample_data(model: Model) -> dict[str, Any]:
    return {"formula": model.formula, "rows": rows_data(model._sample)}


def notes(texts: Iterable[str]) -> list[Block]:
    return [Paragraph(text, "note") for text in texts if text]


def likelihood_fact(stats: Any, kind: str = "log") -> tuple[str, str]:
    """With the AICc, for a model that has one."""
    corrected = f"AICc {stats.aicc:,.2f}, " if hasattr(stats, "aicc") else ""
    criteria = f"AIC {stats.aic:,.2f}, {corrected}BIC {stats.bic:,.2f}"
    return "Likelihood", f"{kind} {stats.loglik:,.2f}, {criteria}"


def fit_phrase(stats: FitStats) -> str:
    if isinstance(stats, ClassStats):
        return (
            f"log loss {number(stats.log_loss)}, Brier score {number(stats.brier)}, accuracy"
            f" {number(stats.accuracy)}"
        )
    return f"RMSE {number(stats.rmse)}, R-squared {number(stats.r2)}"


def class_data(model: Model) -> dict[str, Any]:
    return {"classes": model.classes} if model._classifies else {}  # type: ignore[attr-defined]


def class_facts(model: Model) -> list[tuple[str, str]]:
    if not (classes := class_data(model).get("classes")):
        return []
    predicted = "each" if len(classes) > 2 else repr(classes[1])
    return [("Classes", f"{abbreviate(classes)}; it predicts the probability of {predicted}")]


def flexible_facts(model: FlexibleModel) -> list[tuple[str, str]]:
    facts = [("In sample", fit_phrase(model.stats))]
    if model._sample.roles.time:
        facts.append(
            (
                "Intervals",
                (
                    "calibrated walking forward; the guarantee is weaker than for independent rows, as"
                    " the future may differ"
                ),
            )
        )
    return facts
