"""Exponential smoothing."""

from typing import Any

from betahat.report.document import Block, Facts, Heading
from betahat.report.numbers import number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import likelihood_fact, notes, rows_data, sample_facts, test_grid
from betahat.report.views.series import residual_remarks
from betahat.series.ets.model import EtsModel

_RUNNERS_UP = 2


@describes
def _(model: EtsModel) -> list[Block]:
    form, stats, state = model.form, model.stats, model.state
    last = f"level {number(state['level'])}"
    if form.trend != "none":
        last += f", slope {number(state['slope'])}"
    facts = [
        *sample_facts(model._sample),
        ("Form", f"error {form.error}, trend {form.trend}, season {form.seasonal}"),
        ("Weights", ", ".join(f"{name} {value:.4f}" for name, value in model.parameters.items())),
        ("Last state", last),
        ("Errors' SD", f"{stats.sigma:.2%}" if form.error != "additive" else number(stats.sigma)),
        likelihood_fact(stats),
    ]
    if len(model._forms) > 1:
        rivals = list(zip(model._forms, model._aiccs - stats.aicc, strict=True))[1:]
        behind = ", ".join(f"{rival} +{gap:.1f}" for rival, gap in rivals[:_RUNNERS_UP])
        facts.append(("Chosen", f"by AICc among {len(model._forms)}; next are {behind}"))
    return [
        Heading(f"{form}: {model.formula}"),
        Facts(facts),
        *([test_grid(model.tests.values())] if model.tests else []),
        *notes(residual_remarks(model.tests, "try arima or forecast")),
    ]


@exports
def _(model: EtsModel) -> dict[str, Any]:
    return {
        "model": str(model.form),
        "formula": model.formula,
        "rows": rows_data(model._sample),
        "form": model.form,
        "parameters": model.parameters,
        "state": model.state,
        "stats": model.stats,
        "tests": model.tests,
        "candidates": records(model._candidate_columns()),
    }
