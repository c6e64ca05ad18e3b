"""Coefficients and correlations."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.options import one_of
from betahat.core.results import clearest
from betahat.design.blueprint import INTERCEPT
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.correlation import Correlations
from betahat.linear.grouped import GroupedFits
from betahat.linear.linear_model import LinearModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, intervals, label, literal, single

_MOST_TERMS = 40


def plot_slopes(ax: Axes | None, columns: dict[str, Any], level: float) -> tuple[Figure, Axes]:
    terms = columns["term"]
    slopes = np.arange(terms[0] == INTERCEPT and len(terms) > 1, len(terms))
    with np.errstate(divide="ignore", invalid="ignore"):
        strength = columns["estimate"] / (columns["ci_high"] - columns["ci_low"])
    shown = slopes[clearest(strength[slopes], _MOST_TERMS)]
    figure, ax = intervals(
        ax,
        [terms[index] for index in shown],
        *(columns[key][shown] for key in ("estimate", "ci_low", "ci_high")),
    )
    which = (
        "Coefficients" if shown.size == slopes.size else f"The {shown.size} clearest coefficients"
    )
    label(ax, f"{which}, with {level * 100:g}% intervals")
    return figure, ax


def plot_model_slopes(model: ParametricModel, ax: Axes | None, scale: str = "") -> Figure:
    """`scale` says what they are measured on, if that is not the outcome itself."""
    figure, ax = plot_slopes(ax, model._coefficient_columns(), model.level)
    ax.set_xlabel(literal(scale or model._blueprint.response))
    return figure


@draws
def plot_coefficients(model: LinearModel, *, ax: Axes | None = None) -> Figure:
    return plot_model_slopes(model, ax)


@draws
def plot_grouped(fits: GroupedFits, *, term: str | None = None, ax: Axes | None = None) -> Figure:
    """The spread of one term's estimates over the groups; by default, the last term's."""
    columns = fits._coefficient_columns()
    term = one_of("term", term or columns["term"][-1], list(dict.fromkeys(columns["term"])))
    estimates = columns["estimate"][np.array(columns["term"]) == term]
    figure, ax = single(ax)
    ax.hist(estimates[~np.isnan(estimates)], min(estimates.size // 5 + 5, 50), color=BLUE)
    label(ax, f"Estimates by {', '.join(fits._keys)}", term, "groups")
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
