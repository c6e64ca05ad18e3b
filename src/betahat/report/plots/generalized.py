"""Generalised linear models."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.linear.generalized.model import GLMModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import literal
from betahat.report.plots.linear import plot_slopes


@draws
def plot_glm(model: GLMModel, *, ax: Axes | None = None) -> Figure:
    figure, ax = plot_slopes(ax, model._coefficient_columns(), model.level)
    ax.set_xlabel(literal(f"{model._blueprint.response}, on the {model.link} scale"))
    return figure
