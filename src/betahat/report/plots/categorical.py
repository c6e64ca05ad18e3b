"""Multinomial and ordinal models."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.linear.categorical.model import CategoricalModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import literal
from betahat.report.plots.linear import plot_slopes


@draws
def plot_categorical(model: CategoricalModel, *, ax: Axes | None = None) -> Figure:
    shown = model._is_slope if model._is_slope.any() else slice(None)
    columns = {
        key: np.asarray(values)[shown] for key, values in model._coefficient_columns().items()
    }
    figure, ax = plot_slopes(ax, columns, model.level)
    ax.set_xlabel(literal(f"{model._blueprint.response}, on the {model.link} scale"))
    return figure
