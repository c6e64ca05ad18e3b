"""Robust fits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.options import one_of
from betahat.linear.robust.model import RobustModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import RED, baseline, label, literal, points, single, thinned
from betahat.report.plots.linear import plot_model_slopes

_MOST_NAMED, _MOST_MARKED = 6, 1_000


@draws
def plot_robust(model: RobustModel, *, kind: str | None = None, ax: Axes | None = None) -> Figure:
    """The "residuals", with the discounted rows marked; without its rows, the "coefficients"."""
    usual = "coefficients" if model._design is None else "residuals"
    if one_of("kind", kind or usual, ("residuals", "coefficients")) == "coefficients":
        return plot_model_slopes(model, ax)
    design = model._given_design()
    residuals, far = model._residuals_of(design), model._discounted_on(design)
    fitted, marked = design.observed() - residuals, far[:_MOST_MARKED]
    shown = np.setdiff1d(thinned(design.n_rows), far)
    figure, ax = single(ax)
    baseline(ax)
    points(ax, fitted[shown], residuals[shown])
    points(ax, fitted[marked], residuals[marked], color=RED)
    named = far[:_MOST_NAMED]
    names = design.row_names.of(design.row_numbers(design.selection.positions[named]))
    for place, name in zip(named, names, strict=True):
        at = (fitted[place], residuals[place])
        ax.annotate(literal(str(name), 20), at, (3, 2), textcoords="offset points", fontsize=7.5)
    label(ax, "Residuals, with the discounted rows in red", "fitted value", "residual")
    return figure
