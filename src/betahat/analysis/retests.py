"""Each conclusion again, under the cure of each finding. It holds only if it survives them all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from betahat.analysis.calls import call_text, with_changes
from betahat.analysis.claims import Claim
from betahat.analysis.fixes import Fixes
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.refits import Estimate, Refit
from betahat.diagnostics.robustness import Adjustment, Retest, Robustness, TermRobustness
from betahat.explain.contrasts import Scenarios
from betahat.explain.scenarios import Population
from betahat.explain.steps import ROWS_FOR_A_LINK, on_link_scale, stated_link
from betahat.families.links import Identity
from betahat.inference.inference import Contrast
from betahat.inference.linear_predictor import LinearPredictorModel
from betahat.inference.parametric_model import ParametricModel


def _stand_in(everyone: Scenarios, claim: Claim) -> Contrast | None:
    # An average of log odds over groups leans on the rarest outcome, and one of chances does not.
    if claim.across or claim.effect.where or claim.is_average:
        return None
    return on_link_scale(everyone, claim.effect)


def adjustments_of(model: LinearPredictorModel, claims: Sequence[Claim]) -> dict[str, Adjustment]:
    """For Tukey's pairs, and for differences in a probability."""
    found = {
        tested.name: Adjustment(tested.level, tested.adjusted)
        for tested in claims
        if tested.n_means > 2
    }
    if claims and not isinstance(stated_link(model), Identity):
        everyone = Scenarios(model, Population.of(model, None, ROWS_FOR_A_LINK), Identity())
        for claim in claims:
            plain = found.get(claim.name, Adjustment(model.level))
            stand_in = _stand_in(everyone, claim)
            found[claim.name] = replace(plain, stand_in=stand_in, can_search=stand_in is not None)
    return found


def _estimates(
    of_contrasts: Callable[[Sequence[Contrast], float], list[Estimate]],
    contrasts: Sequence[Contrast],
    adjustments: Sequence[Adjustment],
) -> list[Estimate]:
    found = {}
    for level in {adjustment.level for adjustment in adjustments}:
        places = [
            place for place, adjustment in enumerate(adjustments) if adjustment.level == level
        ]
        estimates = of_contrasts([contrasts[place] for place in places], level)
        for place, plain in zip(places, estimates, strict=True):
            found[place] = replace(plain, p_value=adjustments[place].p_value(plain.p_value))
    return [found[place] for place in range(len(contrasts))]


def _call(refit: Refit, options: Mapping[str, object]) -> str:
    if not refit.formula:
        return ""
    return call_text("analyze", refit.formula, with_changes(options, refit.options))


def _is_void(finding: Finding, contrast: Contrast) -> bool:
    is_touched = finding.is_spurious or bool(contrast.gradient[list(finding.voided)].any())
    return finding.status == "serious" and is_touched


def retested(
    robustness: Robustness,
    model: ParametricModel,
    findings: Sequence[Finding],
    contrasts: Mapping[str, Contrast],
    adjustments: Mapping[str, Adjustment],
    options: Mapping[str, object],
) -> Robustness:
    """A minor finding is named only beside a conclusion that it overturns."""
    if not contrasts or not any(finding.is_failed for finding in findings):
        return robustness
    listed, alpha = list(contrasts.values()), 1 - model.level
    adjusted = [adjustments.get(name, Adjustment(model.level)) for name in contrasts]
    fitted = _estimates(
        lambda some, level: Estimate.each(model._infer(some, level)), listed, adjusted
    )

    def under(finding: Finding) -> Iterator[tuple[int, Retest]]:
        is_void = [
            before.p_value < alpha and _is_void(finding, contrast)
            for before, contrast in zip(fitted, listed, strict=True)
        ]
        for refit in finding.refits:
            call = _call(refit, options)
            for place, after in enumerate(_estimates(refit.estimates, listed, adjusted)):
                overturns = is_void[place] or refit.undoes(fitted[place], after, alpha)
                if overturns or finding.status == "serious":
                    yield (
                        place,
                        Retest(finding, refit.condition, call, **vars(after), overturns=overturns),
                    )
        for place in range(len(listed)):
            if is_void[place] and not finding.refits:
                yield place, Retest(finding, "", "", **vars(Estimate()), overturns=True)

    retests: dict[str, list[Retest]] = {name: [] for name in contrasts}
    names = list(contrasts)
    for finding in findings:
        for place, retest in under(finding):
            retests[names[place]].append(retest)
    terms = (replace(term, retests=tuple(retests[term.term])) for term in robustness.terms)
    return replace(robustness, terms=tuple(terms))


def under_best_curve(
    robustness: Robustness, findings: Sequence[Finding], fixes: Fixes
) -> Robustness:
    """An effect does not hold if it falls under the curve that the analysis itself advises."""
    best = remedy.best if (remedy := fixes.get(Linearity.name)) else None
    if best is None or best.new_question:
        return robustness
    finding = next(finding for finding in findings if finding.check == Linearity.name)
    undone = best.undone

    def again(term: TermRobustness) -> TermRobustness:
        if term.term not in undone or term.undermined_by:
            return term
        retest = Retest(
            finding, f"with {best.name}", best.call, **vars(undone[term.term]), overturns=True
        )
        return replace(term, retests=(retest, *term.retests))

    return replace(robustness, terms=tuple(map(again, robustness.terms)))
