"""Coefficients and correlations."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.linear.correlation import Correlations
from betahat.linear.ols_model import OLSModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import intervals, label, literal, single

_MOST_TERMS = 40


@draws
def plot_coefficients(model: OLSModel, *, ax: Axes | None = None) -> Figure:
    columns = model.coefficient_columns()
    slopes = np.arange(model.blueprint.intercept and len(model.terms) > 1, len(model.terms))
    strength = np.nan_to_num(np.abs(columns["statistic"][slopes]))
    shown = np.sort(slopes[np.argsort(-strength, kind="stable")[:_MOST_TERMS]])
    names = [model.terms[index] for index in shown]
    figure, ax = intervals(
        ax, names, *(columns[key][shown] for key in ("estimate", "ci_low", "ci_high"))
    )
    which = (
        "Coefficients" if shown.size == slopes.size else f"The {shown.size} clearest coefficients"
    )
    label(ax, f"{which}, with {model.level * 100:g}% intervals", model.blueprint.response)
    return figure


@draws
def plot_correlations(correlations: Correlations, *, ax: Axes | None = None) -> Figure:
    count = len(correlations.names)
    side = min(3 + 0.45 * count, 12)
    figure, ax = single(ax, (side + 1, side))
    figure.colorbar(
        ax.imshow(correlations.estimates, cmap="RdBu", vmin=-1, vmax=1), ax=ax, shrink=0.8
    )
    names = [literal(name, 24) for name in correlations.names]
    ax.set_xticks(range(count), names, rotation=45, ha="right")
    ax.set_yticks(range(count), names)
    for (row, column), value in np.ndenumerate(correlations.estimates) if count <= 15 else ():
        ax.text(
            column,
            row,
            f"{value:.2f}",
            ha="center",
            va="center",
            fontsize=8,
            color="white" if abs(value) > 0.6 else "black",
        )
    label(ax, f"{correlations.method.title()} correlations")
    return figure
