"""The verdict of an analysis of several classes."""

from collections.abc import Iterator

from betahat.analysis.class_verdict import clear_steps, serious_findings
from betahat.analysis.classes import ClassAnalysis
from betahat.analysis.next_step import prediction_advice
from betahat.core.errors import counted
from betahat.report.document import Block, Grid
from betahat.report.numbers import p_value, supported
from betahat.report.wording.dot import left_out_sentences
from betahat.report.wording.phrases import listed
from betahat.report.wording.verdict import prediction_step

_MOST_TOLD, _MOST_LISTED = 3, 60


def _points(analysis: ClassAnalysis, index: int, sign: float = 1.0) -> tuple[str, str, str]:
    columns = analysis.steps.inference
    estimate, *ends = (
        100 * sign * columns[key][index] for key in ("estimate", "ci_low", "ci_high")
    )
    return supported(estimate, max(min(ends), -100.0), min(max(ends), 100.0))


def _class_of(analysis: ClassAnalysis, index: int) -> str:
    return str(list(analysis.steps.effects[index].where.values())[-1])


def _told(analysis: ClassAnalysis, name: str, indices: list[int]) -> str:
    terms, clauses = analysis.conclusions.terms, list[str]()
    for sign, word in ((1, "higher"), (-1, "lower")):
        if with_sign := [index for index in indices if sign * terms[index].estimate > 0]:
            index = max(with_sign, key=lambda index: abs(terms[index].estimate))
            size, low, high = _points(analysis, index, sign)
            unit = "points" if clauses else "percentage points"
            subject = "that" if clauses else "the chance"
            clauses.append(
                f"{subject} of {_class_of(analysis, index)} is {size} {unit} {word} ({low} to {high})"
            )
    step = analysis.steps.effects[indices[0]].comparison
    return f"With {analysis._question.label(name)} at {step}, {', and '.join(clauses)}."


def _found(analysis: ClassAnalysis) -> Iterator[str]:
    steps, label = clear_steps(analysis), analysis._question.label
    yield analysis.why_this_family
    is_related = analysis.model.overall_test.p_value < 1 - analysis.model.level
    if not steps or not (is_related or analysis._question.focus):
        outcome = label(analysis.model._blueprint.response)
        if is_related and not analysis._question.focus:
            yield f"The predictors go with {outcome} jointly, but none has a clear effect of its own."
        else:
            yield f"No clear association with {outcome} shows."
        return
    for name in list(steps)[:_MOST_TOLD]:
        yield _told(analysis, name, steps[name])
    if others := list(steps)[_MOST_TOLD:]:
        yield f"There is also a clear association for {listed(list(map(label, others)))}."
    yield f"Ranges are {analysis.model.level * 100:g}% intervals, other things being equal."


def class_verdict_of(analysis: ClassAnalysis) -> tuple[str, str, str]:
    found = " ".join([*_found(analysis), *left_out_sentences(analysis.left_out)])
    if serious := serious_findings(analysis):
        trust = f"Treat this with caution. {serious[0].size} {serious[0].consequence}"
        if fragile := analysis.conclusions.fragile:
            trust += f" That leaves {counted(len(fragile), 'effect')} in doubt."
        return found, trust, serious[0].cure
    if assigned := list(map(analysis._question.label, analysis._question.randomized)):
        trust = f"As {listed(assigned)} was assigned at random, its effect is one of cause."
    else:
        trust = "None of this shows cause."
    advice = "Report the effects on each class with their intervals."
    if (step := prediction_advice(analysis)) is not None:
        advice = prediction_step(step)
    return found, f"No check found a serious problem. {trust}", advice


def effect_blocks(analysis: ClassAnalysis) -> list[Block]:
    rows = []
    for index in analysis.steps.clearest(_MOST_LISTED):
        effect, term = analysis.steps.effects[index], analysis.conclusions.terms[index]
        size, low, high = _points(analysis, index)
        step = f"{analysis._question.label(effect.column)}: {effect.comparison}"
        cells = [f"{size} ({low} to {high})", p_value(term.p_value), term.verdict]
        rows.append([step, _class_of(analysis, index), *cells])
    headers = ["Step", "Class", "Change in percentage points", "p-value", "Verdict"]
    return [Grid(headers, rows, (0, 1, 4))] if rows else []
