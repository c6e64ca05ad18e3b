"""A relation that rises and falls, where the formula has only a slope for it."""

import contextlib
from dataclasses import replace

from betahat.analysis.answers.curves import CurveAnswer
from betahat.analysis.answers.formula import answers_of
from betahat.analysis.question import Question
from betahat.core.errors import BetahatError
from betahat.diagnostics import candidates
from betahat.diagnostics.checks import Checks
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.trials import Trial
from betahat.explain.effects import effects
from betahat.explain.steps import in_steps
from betahat.formula.grammar import parse

_LEAST_LEG = 0.15  # of the largest


def _main_turns(curve: CurveAnswer) -> CurveAnswer | None:
    """A spline overshoots beside a steep rise, so a small leg at either end is no turn."""
    sizes = [abs(leg.estimate) for leg in curve.claims]
    large = [place for place, size in enumerate(sizes) if size >= _LEAST_LEG * max(sizes)]
    if curve.bend != "turns" or len(large) < 2:
        return None
    return replace(curve, claims=curve.claims[large[0] : large[-1] + 1])


def missed_turn(checks: Checks, question: Question) -> CurveAnswer | None:
    """The shape of a spline in the variable that a serious curve was found in, if that turns."""
    for finding in checks.findings:
        if finding.check != Linearity.name or finding.status != "serious" or finding.is_deferred:
            continue
        base = Trial(checks.model, checks._design)
        for spline in list(candidates.curves(base, finding.subject, is_thorough=True))[-1:]:
            columns = tuple(parse(finding.subject).column_names())
            with contextlib.suppress(BetahatError):  # the data cannot bear a spline
                model = base.vary(spline).model
                for answer in answers_of(model, in_steps(model, effects(model)), question):
                    if isinstance(answer, CurveAnswer) and answer.columns == columns:
                        return _main_turns(answer)
    return None
