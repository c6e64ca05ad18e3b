"""An analysis in three sentences. They speak of association, never of cause."""

import math
from collections.abc import Sequence

import numpy as np

from betahat.analysis.analyze import Analysis
from betahat.core.errors import BetahatError, counted
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.robustness import Robustness, TermRobustness
from betahat.explain.contrasts import partners_of
from betahat.explain.effects import SLOPE, Effect
from betahat.model.original_units import BackTransform
from betahat.report.numbers import p_clause, rounded
from betahat.report.views.validation import baseline_phrase

_NAMED_EFFECTS = 2
_HANDFUL = 2  # rows or clusters


def listed(items: Sequence[str], most: int = 3) -> str:
    shown = (
        [*items[: most - 1], f"{len(items) - most + 1:,} more"]
        if len(items) > most
        else list(items)
    )
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _log_outcome(response: str) -> BackTransform | None:
    try:
        inverse = BackTransform.of(response)
    except BetahatError:
        return None
    return inverse if inverse.log_rate else None


def _subject(analysis: Analysis, effect: Effect) -> tuple[str, float]:
    """The step in words, and how many times the effect it is worth."""
    if effect.ratio == 2:
        return f"doubling {effect.column}", 1.0
    if effect.comparison != SLOPE:
        return f"{effect.column} {effect.comparison}", 1.0
    step = 1.0 if 0.5 <= effect.span < 1 else 10.0 ** math.floor(math.log10(effect.span))
    days = " days" if effect.column in analysis.model._blueprint.date_columns else ""
    return f"{effect.column} higher by {rounded(step)}{days}", step


def in_words(analysis: Analysis, index: int) -> str:
    """One effect over a step in its column: in percent if the outcome is a log."""
    effect, columns = analysis.steps.effects[index], analysis.steps.inference
    response, unit, elasticity = analysis.steps.response, "", ""
    subject, step = _subject(analysis, effect)
    figures = np.array([columns[key][index] for key in ("estimate", "ci_low", "ci_high")]) * step
    if (inverse := _log_outcome(response)) and inverse.log_rate and np.abs(figures).max() < 10:
        logs = inverse.log_rate * figures
        figures, response, unit = 100 * np.expm1(logs), inverse.argument, "%"
        if effect.ratio is not None:
            middle, least, most = map(rounded, logs / math.log(effect.ratio))
            elasticity = f", an elasticity of {middle} ({least} to {most})"
    direction = "higher" if figures[0] > 0 else "lower"
    size, *ends = (rounded(value) + unit for value in figures * np.sign(figures[0]))
    low, high = ends if figures[0] > 0 else ends[::-1]
    average = " on average" if partners_of(analysis.model, effect.column) else ""
    return (
        f"{subject} goes with {response} {direction} by {size}{average}"
        f" ({analysis.model.level * 100:g}% interval {low} to {high}){elasticity}"
    )


def headline_effects(analysis: Analysis) -> list[int]:
    """The clearest significant effects, one for each column."""
    p_values, alpha = analysis.steps.inference["p_value"], 1 - analysis.model.level
    chosen: dict[str, int] = {}
    # Each effect has its own degrees of freedom, so t only breaks ties among p-values.
    for index in np.lexsort((-np.abs(analysis.steps.inference["statistic"]), p_values)):
        if p_values[index] < alpha:
            chosen.setdefault(analysis.steps.effects[index].column, int(index))
    return list(chosen.values())


def _nothing_clear(analysis: Analysis) -> str:
    """A test that is undefined is no evidence either way, and is never worded as if it were."""
    model, steps = analysis.model, analysis.steps
    response, overall = model._blueprint.response, model.overall_test
    is_untested = np.isnan(steps.inference["p_value"])
    untested = [steps.effects[index].label for index in np.flatnonzero(is_untested)]
    if is_untested.all():
        opening = f"No predictor's association with {response} can be tested on its own"
        if math.isnan(overall.p_value):
            return f"{opening}, nor jointly, so there is no evidence either way"
        return f"{opening}; jointly, {p_clause(overall.p_value)}"
    but = f", though {listed(untested)} could not be tested" if untested else ""
    if overall.p_value < 1 - model.level:
        return (
            f"The terms go with {response} jointly ({p_clause(overall.p_value)}), but no"
            f" predictor has a clear average effect{but}"
        )
    if math.isnan(overall.p_value):
        return (
            f"Whether the terms go with {response} jointly cannot be tested, as {overall.note}; one"
            f" at a time none stands out, which does not show that they are unrelated{but}"
        )
    if untested:
        return f"Of the effects that can be tested, none shows a clear association with {response}{but}"
    return f"No predictor shows a clear association with {response}, beyond what chance gives"


def _found(analysis: Analysis) -> str:
    model, clear = analysis.model, headline_effects(analysis)
    response = model._blueprint.response
    overall = model.overall_test
    alpha = 1 - model.level
    if not analysis.steps.effects:
        columns = model._coefficient_columns()
        middle, low, high = (rounded(columns[key][0]) for key in ("estimate", "ci_low", "ci_high"))
        return f"With no predictors, the mean of {response} is {middle} ({low} to {high})."
    fit = (
        f"the model accounts for {model.stats.r2:.{0 if 0.01 <= model.stats.r2 < 0.99 else 1}%} of"
        " the variance"
    )
    fit += "" if model._blueprint.intercept else " about zero"
    count = len(analysis.steps.effects)
    # Among many effects some are significant by chance, so one must stand out if the whole does not.
    stands_out = bool(clear) and analysis.steps.inference["p_value"][clear[0]] < alpha / count
    if not stands_out and not (clear and overall.p_value < alpha):
        return f"{_nothing_clear(analysis)}; {fit}."
    named = ", and ".join(in_words(analysis, index) for index in clear[:_NAMED_EFFECTS])
    others = [analysis.steps.effects[index].column for index in clear[_NAMED_EFFECTS:]]
    also = (
        f"{listed(others)} also {'shows' if len(others) == 1 else 'show'} an association, and "
        * bool(others)
    )
    opening = (
        "Other predictors being equal"
        if len({e.column for e in analysis.steps.effects}) > 1
        else "In these data"
    )
    return f"{opening}, {named}; {also}{fit}."


def weakness(own: TermRobustness, robustness: Robustness) -> str:
    """Why a fragile estimate is so."""
    if own.rests_on_few and own.removal:
        return f"rests on {counted(own.removal.count, robustness.unit)}"
    return (
        f"is {'not significant' if own.is_significant else 'significant only'} with"
        f" {listed(own.dissenting)} errors"
    )


def _serious(analysis: Analysis) -> list[Finding]:
    return [finding for finding in analysis.checks.findings if finding.status == "serious"]


def _fragile(analysis: Analysis) -> list[TermRobustness]:
    """Those that the first sentence names come first, and then the others that look significant."""
    named = [analysis.effect_terms[index] for index in headline_effects(analysis)[:_NAMED_EFFECTS]]
    fragile = (own for own in analysis.conclusions.terms if own.is_fragile)
    return sorted(
        fragile, key=lambda own: (own.term not in named, not own.is_significant, own.p_value)
    )


def _trust(analysis: Analysis) -> str:
    serious, fragile = _serious(analysis), _fragile(analysis)
    if serious and serious[0].is_about_the_data:
        return f"Treat this with caution: {serious[0].size} {serious[0].consequence}"
    faults = [finding.fault for finding in serious]
    weak = [f"{own.term} {weakness(own, analysis.robustness)}" for own in fragile[:1]]
    if len(fragile) > 1:
        weak[0] += (
            f" ({counted(len(fragile) - 1, 'more estimate')} {'is' if len(fragile) == 2 else 'are'}"
            " fragile)"
        )
    if faults:
        return f"Treat this with caution: {'; '.join([*faults[:2], *weak])}."
    if weak:
        return f"No check found a serious problem, but {weak[0]}."
    # Clean data would do no better at such a p-value, so these are not fragile; nor are they firm.
    narrow = [
        (own.removal.count, own.term)
        for own in analysis.conclusions.terms
        if own.is_significant and own.removal and own.removal.count <= _HANDFUL
    ]
    if narrow and headline_effects(analysis):
        count, term = min(narrow)
        return (
            f"No check found a serious problem, but {term} is only narrowly significant: leaving"
            f" out {counted(count, analysis.robustness.unit)} ends that."
        )
    survives = (
        ", and the clear effects survive other standard errors and do not hinge on a few "
        + f"{analysis.robustness.unit}s"
    )
    is_searched = all(own.is_searched for own in analysis.conclusions.terms if own.is_significant)
    if headline_effects(analysis):
        return (
            f"No check found a serious problem{survives * is_searched}, though none of this shows"
            " cause."
        )
    if analysis.steps.effects and np.isnan(analysis.steps.inference["p_value"]).all():
        return "No check found a serious problem, but the effects have no intervals to trust."
    return (
        "No check found a serious problem, but an unclear effect may still lie anywhere in its"
        " interval."
    )


def _next(analysis: Analysis) -> str:
    serious = _serious(analysis)
    if serious and serious[0].is_about_the_data:
        return f"Next, if it is such a code: {serious[0].advice}."
    for finding in serious:
        if (
            (remedy := analysis.fixes.get(finding.check))
            and (best := remedy.best)
            and best.has_p_values
        ):
            caveat = ", though it changes the question" * bool(best.new_question)
            return (
                f"Next, fit again with {best.name}, which did best of the fixes tried for"
                f" {finding.check}{caveat}."
            )
    if serious and (remedy := analysis.fixes.get(serious[0].check)) and remedy.is_share:
        return (
            "Next, look at the plot for linearity: none of the curves that were tried mends it, so"
            " a predictor or an interaction may be missing."
        )
    if serious:
        return f"Next, for {serious[0].check}: {serious[0].advice}."
    for own in _fragile(analysis):
        if own.rests_on_few:
            return (
                f"Next, look at the {analysis.robustness.unit}s on which {own.term} rests, and"
                " report it with and without them."
            )
    comparison = analysis.comparison
    if comparison is not None and comparison.recommends_baseline:
        baseline = baseline_phrase(comparison.recommended)
        return (
            "Report the intervals, but do not predict with this model: out of sample, it does not"
            f" clearly beat {baseline}."
        )
    if comparison is not None and "ols" not in comparison.tied and "ols" not in comparison.failures:
        gain = 1 - comparison[comparison.recommended].rmse / comparison["ols"].rmse
        if gain >= 0.02:
            return (
                f"Report the effects as associations; to predict, use {comparison.recommended},"
                f" whose error out of sample is {gain:.0%} lower."
            )
    return (
        "Report the estimates with their intervals, as associations, and ask what omitted variable"
        " could explain them."
    )


def verdict_of(analysis: Analysis) -> tuple[str, str, str]:
    return _found(analysis), _trust(analysis), _next(analysis)
