"""The summary of an analysis, and the fixes that it tried."""

import math
from typing import Any

from betahat.analysis.analyze import Analysis
from betahat.analysis.classes import ClassAnalysis
from betahat.analysis.fixes import Fix, Fixes, Remedy
from betahat.analysis.next_step import Mend
from betahat.report.document import Block, Grid, Heading, Paragraph
from betahat.report.numbers import supported
from betahat.report.tables import effect_blocks, joint_test_blocks
from betahat.report.versions import versions
from betahat.report.views import describes, exports
from betahat.report.views.core import notes
from betahat.report.views.diagnostics import finding_card
from betahat.report.views.linear import model_facts
from betahat.report.views.validation import recommendation, sample_remark
from betahat.report.wording import classes
from betahat.report.wording.phrases import listed
from betahat.report.wording.verdict import SIGNS

_BRIEF_EFFECTS = 15


def _outcome(fix: Fix) -> str:
    if fix.harm:
        return f"breaks {fix.harm}"
    return (listed(fix.changed, 2) or "the same") if fix.has_p_values else "no p-values"


def remedy_blocks(remedy: Remedy) -> list[Block]:
    def row(fix: Fix) -> list[str]:
        size, low, high = supported(fix.estimate, fix.ci_low, fix.ci_high)
        reading = f"{fix.reading:.1%}" if remedy.is_share else f"{fix.reading:,.2f}"
        if math.isnan(fix.reading):
            reading = "not assumed"
        name = f"{fix.name}*" if fix.new_question else fix.name
        return [
            name,
            reading,
            size if math.isnan(fix.ci_low) else f"{size} ({low} to {high})",
            "" if fix is remedy.before else _outcome(fix),
        ]

    rows, best = [row(fix) for fix in (remedy.before, *remedy.fixes)], remedy.best
    grid = Grid(
        ["fix tried", remedy.gauge, f"Average effect of {remedy.watched}", "conclusions"],
        rows,
        (0, 3),
    )
    starred: list[Block] = []
    if any(fix.new_question for fix in remedy.fixes):
        starred = notes(["* This changes the question, so its effect is not comparable."])
    if remedy.untried:
        starred += notes(
            [f"On a table of this size, only check().fixes() tries {listed(remedy.untried)}."]
        )
    if best is None:
        return [grid, *starred, Paragraph("No fix that was tried removes enough of the fault.")]
    return [
        grid,
        *starred,
        Paragraph(f"Best: {best.name}. {best.new_question}".strip()),
        Paragraph(best.call, "code"),
    ]


@describes
def _(fixes: Fixes) -> list[Block]:
    blocks = [
        block
        for remedy in fixes.remedies
        for block in (Heading(remedy.check.capitalize(), 3), *remedy_blocks(remedy))
    ]
    return [
        Heading(f"Fixes tried for {fixes.formula}"),
        *(blocks or [Paragraph("No failed check has a fix to try.")]),
    ]


def n_settled_blocks(analysis: Analysis | ClassAnalysis) -> int:
    """How many of its first blocks no comparison can change.

    They are the heading and the verdict, less a next step that may yet become advice on prediction.
    """
    has_step = isinstance(analysis, Analysis) and analysis._decision.next_step is not None
    return 4 if has_step else 3


def _prediction_remarks(analysis: Analysis | ClassAnalysis) -> list[str]:
    if (comparison := analysis.comparison) is None:
        return [analysis.why_not_compared or ""]
    advice = f"{recommendation(comparison)} {sample_remark(comparison)}"
    return [advice, str(comparison.timing or "")]


@describes
def _(analysis: Analysis) -> list[Block]:
    failed = [finding for finding in analysis.checks.findings if finding.is_failed]
    step = analysis._decision.next_step
    calls = [step.call] if isinstance(step, Mend) and step.call else []
    if isinstance(step, Mend) and (remedy := analysis.fixes.get(step.finding.check)):
        calls += [fix.call for fix in [remedy.best] if fix and fix.model and fix.call not in calls]
    calls += analysis._offered_calls.values()
    return [
        Heading(f"{SIGNS[analysis._decision.trust][0]}: {analysis.model.formula}"),
        *map(Paragraph, analysis.verdict),
        model_facts(analysis.model),
        *effect_blocks(analysis, _BRIEF_EFFECTS),
        *joint_test_blocks(analysis),
        *(finding_card(finding, is_brief=True) for finding in failed),
        *(Paragraph(f"Try: {call}", "code") for call in calls),
        *notes([*_prediction_remarks(analysis), analysis.sampling]),
    ]


@exports
def _(analysis: Analysis) -> dict[str, Any]:
    parts = (
        "model",
        "why_this_family",
        "why_these_errors",
        "effects",
        "steps",
        "conclusions",
        "robustness",
        "checks",
        "fixes",
        "comparison",
        "why_not_compared",
    )
    return {
        "verdict": dict(zip(("found", "trust", "next"), analysis.verdict, strict=True)),
        "trust": analysis._decision.trust.name.lower(),
        **{
            name: getattr(analysis, name)
            for name in (*parts, "rolling", "sampling", "random_state", "command")
        },
        "left_out": {name: reason.value for name, reason in analysis.left_out.items()},
        "versions": versions(),
    }


@describes
def _(analysis: ClassAnalysis) -> list[Block]:
    failed = (finding for finding in analysis.checks.findings if finding.is_failed)
    return [
        Heading(analysis.model.formula),
        *map(Paragraph, analysis.verdict),
        *classes.effect_blocks(analysis),
        *(finding_card(finding, is_brief=True) for finding in failed),
        *notes(_prediction_remarks(analysis)),
    ]


@exports
def _(analysis: ClassAnalysis) -> dict[str, Any]:
    parts = ("model", "why_this_family", "why_these_errors", "effects", "steps", "conclusions")
    rest = ("checks", "comparison", "why_not_compared", "command")
    return {
        "verdict": dict(zip(("found", "trust", "next"), analysis.verdict, strict=True)),
        **{name: getattr(analysis, name) for name in (*parts, *rest)},
        "left_out": {name: reason.value for name, reason in analysis.left_out.items()},
        "versions": versions(),
    }
