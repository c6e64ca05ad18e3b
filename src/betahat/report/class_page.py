"""The page of an analysis of several classes."""

import functools
from typing import TYPE_CHECKING

from betahat.analysis.class_verdict import clear_steps, trust_in
from betahat.analysis.classes import ClassAnalysis
from betahat.core.errors import counted
from betahat.core.files import FilePath
from betahat.report.document import Block, Folded, Heading, Opening, Paragraph, Picture
from betahat.report.page import write_page
from betahat.report.sections import PARTS, prediction_section
from betahat.report.views import blocks_of
from betahat.report.views.core import notes
from betahat.report.views.diagnostics import finding_card
from betahat.report.wording.classes import effect_blocks
from betahat.report.wording.verdict import SIGNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _opening(analysis: ClassAnalysis, title: str) -> Opening:
    model, steps = analysis.model, clear_steps(analysis)
    picture = None
    if leading := next(iter(steps), None):
        description = f"The chance of each class, by {leading}"
        picture = Picture(functools.partial(_curves, analysis, leading), description)
    parts = [(heading, [text]) for heading, text in zip(PARTS, analysis.verdict, strict=True)]
    subtitle = f"{model.formula}, on {counted(model._sample.n_used, 'row')}"
    return Opening(title, subtitle, *SIGNS[trust_in(analysis)], parts, picture)


def _curves(analysis: ClassAnalysis, column: str) -> "Figure":
    return analysis.model.predictions(column).plot()


def save_class_page(analysis: ClassAnalysis, path: FilePath) -> None:
    title = f"What goes with {analysis._question.label(analysis.model._blueprint.response)}"
    blocks: list[Block] = [
        _opening(analysis, title),
        Heading("Effects"),
        *effect_blocks(analysis),
        Heading("Checks"),
        *map(finding_card, analysis.checks.findings),
        *prediction_section(analysis),
        Heading("Appendix"),
        *notes([analysis.why_these_errors]),
        Folded("The model", blocks_of(analysis.model)),
        Folded("How to reproduce this", [Paragraph(analysis.command, "code")]),
    ]
    write_page(title, analysis.verdict, blocks, path)
