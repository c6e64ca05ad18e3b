"""The verdict's three parts: what was found, how far to trust it, and what to do next."""

import math
from collections.abc import Iterator

from betahat.analysis.analyze import Analysis
from betahat.analysis.answers.answer import Answer
from betahat.analysis.claims import Claim
from betahat.analysis.next_step import (
    DeclareExperiment,
    DoNotPredict,
    InspectRows,
    Mend,
    PredictWith,
)
from betahat.analysis.verdict import Retold, Silence, Trust
from betahat.core.caller import option
from betahat.core.errors import counted, name_rows
from betahat.diagnostics.findings import Stage, sentence
from betahat.explain.effects import SLOPE
from betahat.linear.linear_model import LinearModel
from betahat.linear.mixed.model import MixedModel
from betahat.report.numbers import p_in_prose, supported
from betahat.report.views.validation import baseline_phrase
from betahat.report.wording.amounts import in_prose, outcome_words, sized
from betahat.report.wording.answers import Narrator
from betahat.report.wording.dot import left_out_sentences
from betahat.report.wording.phrases import listed

_MOST_NAMED_ROWS = 3
SIGNS = {
    Trust.HOLDS: ("Holds up", "ok"),
    Trust.INCONCLUSIVE: ("Inconclusive", "untested"),
    Trust.NARROW: ("Holds, but only just", "minor"),
    Trust.FRAGILE: ("Fragile", "minor"),
    Trust.CAUTION: ("Use with caution", "minor"),
    Trust.UNDERMINED: ("Do not rely on this yet", "serious"),
}
"""The words of each degree of trust, and the status whose colour it takes."""


def name_of(analysis: Analysis, claim: Claim) -> str:
    return claim.named(analysis._question.label)


def _the_effect(analysis: Analysis, claim: Claim) -> str:
    """In words, without its article."""
    label, effect = analysis._question.label, claim.effect
    column = label(effect.column)
    if effect.comparison == SLOPE or effect.is_indicator:
        words = f"effect of {column}"
    elif effect.is_between_levels:
        low, high = map(in_prose, effect.ends)
        words = f"difference between {column} = {high} and {low}"
    else:
        words = f"effect of {Narrator(analysis).step(claim)}"
    if across := claim.across:
        if claim.n_means == 2:
            return f"interaction between {column} and {label(across.column)}"
        groups = f"{label(across.column)} = {in_prose(across.high)} against {in_prose(across.low)}"
        return f"gap in the {words}, for {groups},"
    for other, value in effect.where.items():
        words += f" where {label(other)} is {in_prose(value)}"
    return f"average {words}" if claim.is_average else words


def verdict_word(analysis: Analysis, claim: Claim) -> str:
    """An effect that only other errors find is first of all unclear; a sentence says the rest."""
    evidence = analysis.conclusions[claim.name]
    return "unclear" if evidence.is_fragile and not evidence.is_significant else evidence.verdict


def answer_name(analysis: Analysis, answer: Answer) -> str:
    return ":".join(map(analysis._question.label, answer.columns))


def _mean(analysis: Analysis) -> str:
    model = analysis.model
    if not model._blueprint.intercept:
        return "The model has no predictors."
    columns, link = model._coefficient_columns(), model._family.link
    figures = (link.inverse(columns[key][0]) for key in ("estimate", "ci_low", "ci_high"))
    middle, low, high = supported(*map(float, figures))
    outcome = outcome_words(analysis)
    return f"With no predictors, the average of {outcome} is {middle} ({low} to {high})."


def _nothing_stated(analysis: Analysis, silence: Silence) -> str:
    outcome, overall = Narrator(analysis).outcome, analysis.model.overall_test
    match silence:
        case Silence.NO_PREDICTORS:
            return _mean(analysis)
        case Silence.NONE_TESTABLE:
            opening = f"No association with {outcome} can be tested on its own."
            if math.isnan(overall.p_value) or analysis._question.focus:
                return f"{opening} There is no evidence either way."
            return f"{opening} Jointly, {p_in_prose(overall.p_value)}."
        case Silence.JOINT_ONLY:
            return (
                f"Together, the predictors go with {outcome} ({p_in_prose(overall.p_value)})."
                " No one of them stands out."
            )
        case Silence.JOINT_UNTESTABLE:
            return (
                f"The predictors cannot be tested together, as {overall.note}. One at a time none"
                f" stands out, which does not show that they are unrelated to {outcome}."
            )
    if analysis._decision.untested:
        return f"Of the effects that can be tested, none shows a clear association with {outcome}."
    if analysis._decision.serious:
        return f"As fitted, no predictor shows a clear association with {outcome}."
    return f"No predictor shows a clear association with {outcome}, beyond what chance gives."


def _the_rest(analysis: Analysis) -> Iterator[str]:
    decision, question = analysis._decision, analysis._question
    clear = [answer_name(analysis, answer) for answer in decision.also_clear]
    unclear = [answer_name(analysis, answer) for answer in decision.unclear]
    controls = [
        answer_name(analysis, answer)
        for answer in analysis._answers
        if len(answer.columns) == 1 and question.is_control(*answer.columns)
    ]
    if clear:
        yield f"There is also a clear association for {listed(clear, 4)}."
    if unclear:
        yield f"Nothing clear shows for {listed(unclear, 4)}."
    if chance := [answer_name(analysis, answer) for answer in decision.by_chance]:
        yield (
            f"On its own, the test for {listed(chance)} is significant, but among so many tests that"
            " is to be expected."
        )
    if decision.untested and decision.silence is not Silence.NONE_TESTABLE:
        untested = [question.label(claim.effect.column) for claim in decision.untested]
        effects = "effect" if len(untested) == 1 else "effects"
        yield f"The {effects} of {listed(untested)} could not be tested."
    if controls:
        yield f"This controls for {listed(controls, 4)}."


def _fit(analysis: Analysis) -> Iterator[str]:
    """R-squared about zero would mislead, and with a focus it is beside the point."""
    model = analysis.model
    if not analysis._answers or analysis._question.focus or not model._blueprint.has_constant:
        return
    if isinstance(model, MixedModel):
        yield (
            f"The predictors account for {model.stats.r2_marginal:.0%} of the variance, and"
            f" differences by {listed(list(model.n_groups))} for {model.icc:.0%} of the rest."
        )
    if isinstance(model, LinearModel):
        r2, within = model.stats.r2, ""
        if model.absorbed:
            r2, within = vars(model.stats)["within_r2"], f" within {listed(list(model.absorbed))}"
        share = f"{r2:.0%}" if 0.01 <= r2 < 0.99 else f"{r2:.1%}"
        yield f"The model accounts for {share} of the variance{within}."


def _warning(analysis: Analysis) -> Iterator[str]:
    decision = analysis._decision
    if any(finding.is_spurious for finding in decision.serious):
        yield "These figures may be spurious."
    elif decision.trust is Trust.UNDERMINED:
        yield "These figures are in doubt."
    elif decision.serious:
        yield "These figures are provisional."


def found_paragraphs(analysis: Analysis) -> list[str]:
    """The first part of the verdict, with a paragraph for each answer."""
    decision, narrator = analysis._decision, Narrator(analysis)
    opening = list(_warning(analysis))
    if decision.silence is not None:
        opening.append(_nothing_stated(analysis, decision.silence))
    closing = [*_the_rest(analysis), *_fit(analysis)]
    if analysis.why_this_family:
        closing.append(analysis.why_this_family)
    closing += left_out_sentences(analysis.left_out)
    told = decision.told
    if turn := decision.turn:
        opening += [narrator.turns(turn), "A spline shows that, and the formula misses it."]
        # Across a turn, a slope that is unclear or undone would only mislead.
        told = tuple(
            telling
            for telling in told
            if telling.answer.columns != turn.columns
            or (telling.is_clear and not set(telling.claims) & set(decision.fragile))
        )
    if any(telling.claims for telling in told):
        closing.append(f"Ranges are {analysis.model.level * 100:g}% intervals.")
    paragraphs = [opening, *(list(narrator.tell(telling)) for telling in told), closing]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def _weakness(analysis: Analysis, claim: Claim) -> str:
    """Why a fragile claim is so."""
    evidence = analysis.conclusions[claim.name]
    if retest := evidence.undermined_by:
        if retest.p_value >= 1 - analysis.model.level:
            return f"is not clear {retest.condition}"
        if retest.finding.is_spurious:
            return "may be spurious"
        if retest.finding.stage is Stage.FORM and retest.condition:
            if claim.contrast.gradient[list(retest.finding.voided)].any():
                return "is one slope for a relation that turns"
            return f"is very different {retest.condition}"
        return f"is in doubt, as {retest.finding.fault}"
    if evidence.rests_on_few and evidence.removal:
        rows, conclusions = evidence.removal.rows, analysis.conclusions
        if conclusions.unit == "row" and rows.size <= _MOST_NAMED_ROWS:
            return f"rests on {name_rows(rows, conclusions._row_names)}"
        return f"rests on {counted(evidence.removal.count, conclusions.unit)}"
    errors = listed(evidence.dissenting)
    if evidence.is_significant:
        return f"is not significant with {errors} errors"
    return f"is significant only with {errors} errors"


def why_fragile(analysis: Analysis, claim: Claim) -> str:
    return f"The {_the_effect(analysis, claim)} {_weakness(analysis, claim)}."


def _retelling(analysis: Analysis, retold: Retold) -> str:
    claim, retest = retold.claim, retold.retest
    first = analysis._decision.retold[0]
    is_same_fit = retold is not first and retest.condition == first.retest.condition
    condition = "in that fit" if is_same_fit else retest.condition
    is_row_named = retest.finding.is_about_one_row and retest.finding is analysis.checks.urgent[0]
    if is_row_named and not is_same_fit:
        condition = "without that row"
    clause = f"{condition}, the {_the_effect(analysis, claim)} is"
    clause += f" {sized(analysis, claim, retest)}"
    if retold.is_clear != claim.is_clear and not math.isnan(retest.p_value):
        clause += ", and becomes clear" if retold.is_clear else ", and no longer clear"
    elif retold.is_clear and not retest.overturns:
        clause += ", and still clear"
    return sentence(clause)


def _fragility(analysis: Analysis) -> Iterator[str]:
    """Of the claims that are not retold."""
    retold = [retelling.claim for retelling in analysis._decision.retold]
    fragile = [claim for claim in analysis._decision.fragile if claim not in retold]
    for claim in fragile[:1]:
        yield why_fragile(analysis, claim)
    if (others := len(fragile) - 1) > 0:
        yield "One more effect is fragile." if others == 1 else f"Another {others:,} are fragile."


def _trust(analysis: Analysis) -> Iterator[str]:
    decision, unit = analysis._decision, analysis.conclusions.unit
    if decision.serious:
        first = analysis.checks.urgent[0]
        if first.is_about_the_data or first.is_about_one_row:
            yield f"Treat this with caution. {first.size}"
        else:
            yield f"Treat this with caution: {first.fault}."
            if not decision.retold:
                yield first.size
        yield from (_retelling(analysis, retold) for retold in decision.retold)
        yield from (f"Also, {finding.fault}." for finding in decision.other_faults)
        yield from _fragility(analysis)
        return
    yield "No check found a serious problem."
    if isinstance(analysis.model, MixedModel) and analysis.model.is_singular:
        yield "The fit is singular, so do not rely on its variances."
    yield from _fragility(analysis)
    if decision.narrow and (removal := analysis.conclusions[decision.narrow.name].removal):
        effect = _the_effect(analysis, decision.narrow)
        if unit == "row" and decision.narrow.p_value < (1 - analysis.model.level) / 10:
            rows = name_rows(removal.rows, analysis.conclusions._row_names)
            yield f"The {effect} is clear, but not without {rows}."
        else:
            yield (
                f"The {effect} is only narrowly significant:"
                f" leaving out {counted(removal.count, unit)} ends that."
            )
    elif decision.trust is Trust.HOLDS:
        if decision.is_searched and decision.stated and not decision.fragile:
            has_rivals = len(analysis.conclusions.terms[0].p_values) > 1
            errors = "other standard errors, and " if has_rivals else ""
            yield f"The clear effects survive {errors}the loss of a few {unit}s."
        yield _cause(analysis)
    elif decision.silence is Silence.NONE_TESTABLE:
        yield "But the effects have no intervals to trust."
    elif decision.trust is Trust.INCONCLUSIVE and decision.silence is not Silence.NO_PREDICTORS:
        yield "An unclear effect may still lie anywhere in its interval."


def _cause(analysis: Analysis) -> str:
    question = analysis._question
    if not question.randomized:
        return "None of this shows cause."
    assigned = listed(list(map(question.label, question.randomized)))
    return f"Cause rests on the random assignment of {assigned}, which the data cannot confirm."


def _mending(step: Mend) -> str:
    if step.fix is not None:
        advice = (
            f"Next, fit again with {step.fix.name}, which did best of the fixes tried for"
            f" {step.finding.check}."
        )
        return f"{advice} That changes the question." if step.fix.new_question else advice
    if step.has_resisted_curves:
        return (
            f"Next, look at the plot for {step.finding.check}. None of the curves that were tried"
            " mends it, so a predictor or an interaction may be missing."
        )
    if step.otherwise is not None:
        return f"Next, {step.finding.advice}. Failing that, fit {step.otherwise.name}."
    return f"Next, {step.finding.advice}."


def prediction_step(step: DoNotPredict | PredictWith) -> str:
    if isinstance(step, DoNotPredict):
        return (
            "Report the intervals, but do not predict with this model. Out of sample, it does not"
            f" clearly beat {baseline_phrase(step.baseline)}."
        )
    return (
        f"Report the effects as associations. To predict, use {step.model}, whose {step.loss} out of"
        f" sample is {step.gain:.0%} lower."
    )


def _next(analysis: Analysis) -> str:
    decision = analysis._decision
    match step := decision.next_step:
        case Mend():
            return _mending(step)
        case InspectRows(claim):
            return (
                f"Next, look at the {analysis.conclusions.unit}s on which the"
                f" {_the_effect(analysis, claim)} rests. Report it with and without them."
            )
        case DeclareExperiment():
            return (
                "Report the differences with their intervals. If the groups were assigned at random,"
                f" say so with {option('randomized')}, and they can be read as causes."
            )
        case DoNotPredict() | PredictWith() as step:
            return prediction_step(step)
    if decision.trust is Trust.INCONCLUSIVE:
        return "Report the intervals, which show how large an effect the data leave room for."
    if analysis._question.randomized:
        return "Report the effect with its interval, and say who or what was in the experiment."
    return (
        "Report the estimates with their intervals, as associations. Ask what omitted variable could"
        " explain them."
    )


def verdict_of(analysis: Analysis) -> tuple[str, str, str]:
    return " ".join(found_paragraphs(analysis)), " ".join(_trust(analysis)), _next(analysis)
