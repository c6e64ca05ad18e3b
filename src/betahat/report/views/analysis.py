"""The summary and the page of an analysis."""

import functools
from typing import Any

from betahat import __version__
from betahat.analysis.analyze import Analysis
from betahat.report.document import Block, Facts, Folded, Grid, Heading, Paragraph, Picture
from betahat.report.glossary import GLOSSARY
from betahat.report.views import blocks_of, describes, exports
from betahat.report.views.core import notes
from betahat.report.views.diagnostics import finding_card, influential_rows, test_blocks, vif_blocks
from betahat.report.views.linear import coefficient_grid, fit_facts, model_facts, model_notes
from betahat.report.views.validation import leaderboard_blocks


def _headline(analysis: Analysis) -> str:
    found = {
        status: ", ".join(
            finding.check for finding in analysis.checks.findings if finding.status == status
        )
        for status in ("serious", "minor")
    }
    problems = [
        f"{status.capitalize()} findings: {names}." for status, names in found.items() if names
    ]
    return " ".join(problems) or "None of the checks found a problem."


def _comparison_blocks(analysis: Analysis) -> list[Block]:
    heading = Heading("Prediction out of sample")
    if analysis.comparison is not None:
        return [heading, *leaderboard_blocks(analysis.comparison)]
    return [heading, Paragraph(analysis.why_not_compared)] if analysis.why_not_compared else []


@describes
def _(analysis: Analysis) -> list[Block]:
    return [
        *blocks_of(analysis.model),
        Heading("Checks"),
        *map(finding_card, analysis.checks.findings),
        *_comparison_blocks(analysis),
    ]


@exports
def _(analysis: Analysis) -> dict[str, Any]:
    return {"model": analysis.model, "checks": analysis.checks, "comparison": analysis.comparison}


def page_blocks(analysis: Analysis) -> list[Block]:
    from betahat.report.plots.diagnostics import panels_of

    model, checks = analysis.model, analysis.checks
    panels = panels_of(checks)
    cards = [
        finding_card(
            finding,
            Picture(
                functools.partial(checks.plot, check=finding.check),
                f"Plot for the check of {finding.check}",
            )
            if finding.check in panels
            else None,
        )
        for finding in checks.findings
    ]
    return [
        Heading(model.formula, 1),
        Paragraph(_headline(analysis), "lead"),
        Heading("The fit"),
        Facts([*model_facts(model).items, *fit_facts(model).items]),
        coefficient_grid(model, None),
        *notes(model_notes(model)),
        Heading("Checks"),
        *cards,
        Heading("The most influential rows"),
        Grid.of(influential_rows(checks)),
        *notes(["Rows count from 0, in the order of the data."]),
        *_comparison_blocks(analysis),
        Heading("Appendix"),
        Folded("Tests and variance inflation", [*test_blocks(checks), *vif_blocks(checks, None)]),
        Folded("What the statistics mean", [Facts(list(GLOSSARY.items()))]),
        *notes([f"Made with betahat {__version__}."]),
    ]
