"""Importance and partial dependence."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.explain.dependence import PartialDependence
from betahat.explain.importance import Importance
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, intervals, label, literal, single

_MOST_PREDICTORS = 25


@draws
def plot_importance(importance: Importance, *, ax: Axes | None = None) -> Figure:
    values, margins = (
        importance.values[:_MOST_PREDICTORS],
        2 * np.nan_to_num(importance.std_errors[:_MOST_PREDICTORS]),
    )
    figure, ax = intervals(
        ax, importance.names[:_MOST_PREDICTORS], values, values - margins, values + margins
    )
    label(ax, "Importance", importance.description.partition(",")[0].lower())
    return figure


@draws
def plot_dependence(dependence: PartialDependence, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    if isinstance(dependence.values, list):
        ax.plot(dependence.predictions, "o", color=BLUE)
        ax.set_xticks(
            range(len(dependence.values)),
            [literal(level, 16) for level in dependence.values],
            rotation=40,
            ha="right",
        )
    else:
        ax.plot(dependence.values, dependence.predictions, ".-", color=BLUE)
    label(ax, "Partial dependence", dependence.column, f"mean predicted {dependence.response}")
    return figure
