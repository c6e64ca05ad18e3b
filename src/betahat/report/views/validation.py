"""Cross-validation, comparisons and curves."""

import math
from typing import Any

from betahat.core.caller import option
from betahat.core.errors import abbreviate, counted
from betahat.families.metrics import AUC, SQUARED_ERROR
from betahat.report.document import Block, Facts, Grid, Heading, Paragraph
from betahat.report.numbers import number
from betahat.report.views import describes, exports, records
from betahat.report.views.core import flexible_facts, notes, rows_data, sample_facts
from betahat.validation.comparison import BASELINE, Comparison
from betahat.validation.cross_validation import CrossValidation
from betahat.validation.curves import Curve
from betahat.validation.fitted_curves import FittedCurves
from betahat.validation.forecasts import ForecastTiming
from betahat.validation.foreign import ForeignModel
from betahat.validation.target import Target

_MOST_CLASSES_SHOWN = 8


def _confusion_blocks(result: CrossValidation) -> list[Block]:
    if not 0 < len(result.classes) <= _MOST_CLASSES_SHOWN:
        return []
    columns = result._confusion() | {"actual": list(map(str, result.classes))}
    return [
        Paragraph(f"The class that {result.name} finds likeliest, out of sample:"),
        Grid.of(columns),
    ]


def _cells_remark(result: CrossValidation) -> str:
    if not result._may_hold_out_cells:
        return ""
    return (
        "If the weights count observations, as in a table of frequencies, do not trust these"
        " scores: a fold holds out all of a row's observations at once. Repeat each row as often as"
        f" it occurs, and leave out {option('weights')}."
    )


def _unseen(count: int) -> list[str]:
    text = (
        f"{counted(count, 'test row')} had a level that their fold did not train on, and got the"
        " average level's effect."
    )
    return [text] if count else []


@describes
def _(result: CrossValidation) -> list[Block]:
    design = result._design
    facts = Facts(
        [
            *sample_facts(design.sample),
            ("Validation", f"{result.scheme}, {counted(result._trial.tested.size, 'test')}"),
        ]
    )
    timing = [] if design.selection.periods is None else [str(ForecastTiming.of([design.timing]))]
    grid = Grid.of({name: [value] for name, value in result.scores().items()})
    return [
        Heading(f"Cross-validation of {result.name}: {design.blueprint.formula}"),
        facts,
        grid,
        *_confusion_blocks(result),
        *notes([_cells_remark(result), *timing, *_unseen(result.n_unseen)]),
    ]


@exports
def _(result: CrossValidation) -> dict[str, Any]:
    return {
        "model": result.name,
        "rows": rows_data(result._design.sample),
        "validation": str(result.scheme),
        **result.scores(),
        "metric": result.metric,
        "n_unseen": result.n_unseen,
    } | _confusion_data(result)


def _confusion_data(result: CrossValidation) -> dict[str, Any]:
    return {"confusion": records(result._confusion())} if result.classes else {}


def baseline_phrase(name: str) -> str:
    return "the mean" if name == BASELINE else name


def recommendation(comparison: Comparison) -> str:
    return f"{_cells_remark(comparison[comparison.leader])} {_advice(comparison)}".strip()


def _advice(comparison: Comparison) -> str:
    name, leader, benchmark = comparison.recommended, comparison.leader, comparison.benchmark
    result = comparison[name]
    metric = result._trial.metric
    if comparison.failures and all(entry.learner.is_baseline for entry in comparison._entries):
        return f"No model could be tested against {baseline_phrase(name)}."
    if comparison.recommends_baseline:
        verdict = f"No model predicts clearly better than {baseline_phrase(name)}"
        if name != BASELINE:
            verdict += f", whose {metric.label} is {number(result.score)}"
        return f"{verdict}." if leader == name else f"{verdict}, though {leader} comes first."
    reason = (
        f"it has the best {metric.label}" if metric.more_is_better else "it has the least error"
    )
    if name != leader:
        reason = f"the simplest model that is nearly as good as the leader, {leader}"
    score = f" and its R-squared {result.r2:.2f}"
    # Beating the mean is no feat for a persistent outcome.
    if benchmark != BASELINE or metric != SQUARED_ERROR:
        score = f", against {number(comparison[benchmark].score)} for {baseline_phrase(benchmark)}"
    if result.classes and metric != AUC and not math.isnan(result.auc):
        score += f", and its AUC is {result.auc:.2f}"
    advice = (
        f"For prediction, use {name}: {reason}. Out of sample its {metric.label} is"
        f" {number(result.score)}{score}."
    )
    if benchmark in comparison.tied:
        advice += f" Its gain on {baseline_phrase(benchmark)} may yet be chance."
    return advice


def _timing_remarks(comparison: Comparison) -> list[str]:
    if comparison.timing is None:
        return []
    against = "R-squared and both tests are against the historical mean."
    if comparison.metric != SQUARED_ERROR.name:
        against = "The test is against the historical mean."
    if comparison.benchmark != BASELINE:
        against = (
            "R-squared is against the historical mean, which flatters every model here. The test is"
            f" against {comparison.benchmark}."
        )
    return [str(comparison.timing), against]


def _gap_remark(comparison: Comparison) -> str:
    gappy = [
        variable.name
        for variable in comparison._design.blueprint.variables
        if variable.allows_missing
    ]
    if not gappy:
        return ""
    return (
        f"Rows that lack {abbreviate(gappy)} were kept. Trees take the gaps as they are; the other"
        " models get the training median, or a level of its own."
    )


def _target_remark(target: Target) -> str:
    if target.quantiles:
        return (
            'The baseline, "mean", is the quantile of the training rows. The share of outcomes below'
            " a prediction should be near its quantile."
        )
    if target.has_classes or target.kind == "number":
        return ""
    return (
        f"The outcome has the {target.family} family, and R-squared is the share of the"
        f" deviance saved. For least squares, use {option('family', 'gaussian')}."
    )


def sample_remark(comparison: Comparison) -> str:
    used, whole = comparison._design, comparison._whole
    remarks = [] if used is whole else [f"This uses {used.n_rows:,} of the {whole.n_rows:,} rows."]
    if names := comparison.left_out:
        remarks.append(f"On a table of this size, only compare tries {', '.join(names)}.")
    return " ".join(remarks)


def leaderboard_blocks(comparison: Comparison) -> list[Block]:
    count, columns = len(comparison._entries), comparison._columns()
    best = comparison[comparison.recommended]
    hidden = {"mae", "correlation", "note", "tied", "gap", *(["r2"] if best.classes else [])}
    hidden.discard(comparison.metric)
    shown = {name: values[:count] for name, values in columns.items() if name not in hidden}
    shown = {
        name: values
        for name, values in shown.items()
        if name == "model" or not all(map(math.isnan, values))
    }
    if "r2" in shown:  # the baseline's is 0 but for rounding
        shown["r2"] = [round(value, 10) for value in shown["r2"]]
    shown["standing"] = [
        "leader",
        *("tied" if is_tied else "" for is_tied in columns["tied"][1:count]),
    ]
    remarks = [
        (
            f"Validation: {comparison.scheme}. The gap is in {best._trial.metric.label}, to the"
            f" leader; its lower ends hold together with {comparison.level * 100:g}% confidence."
        ),
        _target_remark(best._trial.target),
        sample_remark(comparison),
        *_timing_remarks(comparison),
        _gap_remark(comparison),
        *_unseen(max(entry.result.n_unseen for entry in comparison._entries)),
        *(f"{name} could not be fitted: {reason}" for name, reason in comparison.failures.items()),
    ]
    confusion = [] if comparison.recommends_baseline else _confusion_blocks(best)
    return [Grid.of(shown), Paragraph(recommendation(comparison)), *confusion, *notes(remarks)]


@describes
def _(comparison: Comparison) -> list[Block]:
    heading = Heading(f"Comparison out of sample: {comparison._design.blueprint.formula}")
    return [heading, Facts(sample_facts(comparison._whole.sample)), *leaderboard_blocks(comparison)]


@exports
def _(comparison: Comparison) -> dict[str, Any]:
    timing, facts = comparison.timing, ("horizon", "unlagged", "known_periods", "is_forecast")
    return {
        "formula": comparison._design.blueprint.formula,
        "rows": rows_data(comparison._whole.sample) | {"compared": comparison._design.n_rows},
        "validation": str(comparison.scheme),
        "metric": comparison.metric,
        "leaderboard": records(comparison._columns()),
        "tied": comparison.tied,
        "recommended": comparison.recommended,
        "benchmark": comparison.benchmark,
        "timing": None if timing is None else {name: getattr(timing, name) for name in facts},
    } | _confusion_data(comparison[comparison.recommended])


@describes
def _(curve: Curve) -> list[Block]:
    step = 40 if isinstance(curve, FittedCurves) else 1
    return [
        Heading(curve.title),
        Facts(sample_facts(curve._sample)),
        Grid.of({name: values[::step] for name, values in curve._columns.items()}),
        *notes([curve.note]),
    ]


@exports
def _(curve: Curve) -> dict[str, Any]:
    return {
        "title": curve.title,
        "rows": rows_data(curve._sample),
        "table": records(curve._columns),
        "note": curve.note,
    }


@describes
def _(model: ForeignModel) -> list[Block]:
    return [
        Heading(f"{type(model.estimator).__name__}: {model.formula}"),
        Facts([*sample_facts(model._sample), *flexible_facts(model)]),
    ]


@exports
def _(model: ForeignModel) -> dict[str, Any]:
    return {"model": type(model.estimator).__name__, "formula": model.formula, "stats": model.stats}
