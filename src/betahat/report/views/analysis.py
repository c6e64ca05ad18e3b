"""The summary of an analysis, and the fixes that it tried."""

import math
from typing import Any

from betahat.analysis.analyze import Analysis
from betahat.analysis.fixes import Fix, Fixes, Remedy
from betahat.report.document import Block, Grid, Heading, Paragraph
from betahat.report.numbers import number
from betahat.report.verdict import listed
from betahat.report.versions import versions
from betahat.report.views import describes, exports
from betahat.report.views.core import notes
from betahat.report.views.diagnostics import finding_card
from betahat.report.views.linear import model_facts
from betahat.report.views.validation import recommendation, sample_remark

_BRIEF_EFFECTS = 15


def effect_grid(analysis: Analysis, most: int) -> list[Block]:
    """The clearest effects, in the formula's order, each with its verdict."""
    shown = analysis.steps.clearest(most)
    effects = analysis.steps.effects
    inference = analysis.steps.inference
    if not effects:
        return []
    columns = {
        "effect": [effects[index].label for index in shown],
        "verdict": [analysis.robustness[analysis.effect_terms[index]].verdict for index in shown],
        **{key: inference[key][shown] for key in ("estimate", "ci_low", "ci_high", "p_value")},
    }
    serious = [own.check for own in analysis.checks.findings if own.status == "serious"]
    caveat = f"These verdicts take the model as right, but it fails on {listed(serious)}."
    return [
        Grid.of(columns),
        *notes(
            [f"These are the {most} clearest of {len(effects):,} effects."] * (len(effects) > most)
            + [caveat] * bool(serious and "holds" in columns["verdict"])
        ),
    ]


def _outcome(fix: Fix) -> str:
    if fix.harm:
        return f"breaks {fix.harm}"
    return (listed(fix.changed, 2) or "the same") if fix.has_p_values else "no p-values"


def remedy_blocks(remedy: Remedy) -> list[Block]:
    def row(fix: Fix) -> list[str]:
        interval = (
            ""
            if math.isnan(fix.ci_low)
            else f" ({number(fix.ci_low, 3)} to {number(fix.ci_high, 3)})"
        )
        reading = f"{fix.reading:.1%}" if remedy.is_share else f"{fix.reading:,.2f}"
        name = fix.name + "*" * bool(fix.new_question)
        return [
            name,
            reading,
            number(fix.estimate, 3) + interval,
            "" if fix is remedy.before else _outcome(fix),
        ]

    rows, best = [row(fix) for fix in (remedy.before, *remedy.fixes)], remedy.best
    grid = Grid(
        ["fix tried", remedy.gauge, f"effect of {remedy.watched}", "conclusions"], rows, (0, 3)
    )
    starred = notes(
        ["* This changes the question, so its effect is not comparable."]
        * any(fix.new_question for fix in remedy.fixes)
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


@describes
def _(analysis: Analysis) -> list[Block]:
    failed = [
        finding for finding in analysis.checks.findings if finding.status in ("serious", "minor")
    ]
    # Bending a spurious fit, or one of wrong values, is no cure.
    urgent = [own for own in failed if own.is_about_the_data]
    urgent = urgent or [own for own in failed if own.is_spurious] or failed
    remedies = (analysis.fixes.get(own.check) for own in urgent if own.status == "serious")
    calls = dict.fromkeys(remedy.best.call for remedy in remedies if remedy and remedy.best)
    comparison = analysis.comparison
    prediction = (
        analysis.why_not_compared
        if comparison is None
        else f"{recommendation(comparison)} {sample_remark(comparison)}"
    )
    timing = str(comparison.timing or "") if comparison else ""
    return [
        Heading(analysis.model.formula),
        *map(Paragraph, analysis.verdict),
        model_facts(analysis.model),
        *effect_grid(analysis, _BRIEF_EFFECTS),
        *(finding_card(finding, is_brief=True) for finding in failed),
        *(Paragraph(f"Try: {call}", "code") for call in calls),
        *notes([prediction or "", timing, analysis.sampling]),
    ]


@exports
def _(analysis: Analysis) -> dict[str, Any]:
    parts = (
        "model",
        "why_these_errors",
        "effects",
        "steps",
        "robustness",
        "checks",
        "fixes",
        "comparison",
        "why_not_compared",
    )
    return {
        "verdict": dict(zip(("found", "trust", "next"), analysis.verdict, strict=True)),
        **{
            name: getattr(analysis, name)
            for name in (*parts, "rolling", "sampling", "random_state", "command")
        },
        "versions": versions(),
    }
