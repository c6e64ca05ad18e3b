"""An analysis is drawn as its checks; its page also shows the data with the fit, and the effects."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from betahat.analysis.analyze import Analysis
from betahat.analysis.claims import Claim
from betahat.analysis.pictures import View
from betahat.explain.effects import SLOPE
from betahat.families.links import Log
from betahat.report.numbers import rounded
from betahat.report.plots import draws
from betahat.report.plots.canvas import AMBER, BLUE, GREY, intervals, label, single
from betahat.report.plots.predictions import draw_predictions
from betahat.report.wording.amounts import axis_words, outcome_words
from betahat.report.wording.verdict import name_of, verdict_word


@draws
def plot_analysis(analysis: Analysis) -> Figure:
    return analysis.checks.plot()


def plot_view(analysis: Analysis, view: View, size: tuple[float, float]) -> Figure:
    figure: Figure
    figure, ax = single(None, size)
    result = analysis.model.predictions(view.column, by=view.by)
    draw_predictions(ax, result, analysis._question.label, axis_words(analysis))
    return figure


def plot_typical_effects(analysis: Analysis, claims: Sequence[Claim]) -> Figure:
    """Each straight slope is taken over its column's interquartile range, to be like the steps."""
    names, figures, colors = [], [], []
    for claim in claims:
        span = float(f"{claim.effect.span:.3g}")  # as it is written
        step = f", per {rounded(span)}" if claim.effect.comparison == SLOPE else ""
        names.append(name_of(analysis, claim) + step)
        figures.append([span * claim.estimate, span * claim.ci_low, span * claim.ci_high])
        verdict = verdict_word(analysis, claim)
        colors.append({"holds": BLUE, "fragile": AMBER}.get(verdict, GREY))
    middle, low, high = np.array(figures).T
    figure, ax = intervals(None, names, middle, low, high, colors)
    outcome = outcome_words(analysis)
    if isinstance(analysis.model._family.link, Log):
        outcome = f"the log of {outcome}"
    label(ax, "", f"difference in {outcome}")
    return figure
