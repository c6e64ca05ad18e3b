"""Generalised linear models."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.linear.generalized.model import GLMModel
from betahat.report.plots import draws
from betahat.report.plots.linear import plot_model_slopes


@draws
def plot_glm(model: GLMModel, *, ax: Axes | None = None) -> Figure:
    return plot_model_slopes(model, ax, f"{model._blueprint.response}, on the {model.link} scale")
