"""An analysis is drawn as its checks; its page also compares the effects."""

import numpy as np
from matplotlib.figure import Figure

from betahat.analysis.analyze import Analysis
from betahat.explain.effects import SLOPE
from betahat.report.numbers import rounded
from betahat.report.plots import draws
from betahat.report.plots.canvas import AMBER, BLUE, GREY, intervals, label


@draws
def plot_analysis(analysis: Analysis) -> Figure:
    return analysis.checks.plot()


def plot_typical_effects(analysis: Analysis, most: int) -> Figure:
    """Each straight slope is taken over its column's interquartile range, to be like the steps."""
    shown = analysis.steps.clearest(most)
    effects = [analysis.steps.effects[index] for index in shown]
    verdicts = [analysis.robustness[analysis.effect_terms[index]].verdict for index in shown]
    spans = np.array([float(f"{effect.span:.3g}") for effect in effects])  # as they are written
    middle, low, high = (
        analysis.steps.inference[key][shown] * spans for key in ("estimate", "ci_low", "ci_high")
    )
    names = [
        f"{own.column} + {rounded(own.span)}" if own.comparison == SLOPE else own.label
        for own in effects
    ]
    colors = [{"holds": BLUE, "fragile": AMBER}.get(verdict, GREY) for verdict in verdicts]
    figure, ax = intervals(None, names, middle, low, high, colors)
    title = "For a typical difference" + "; fragile in amber" * ("fragile" in verdicts)
    label(ax, title, f"difference in {analysis.steps.response}")
    return figure
