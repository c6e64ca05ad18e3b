"""The path of a penalised fit, and the validation along it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.penalized.model import PenalizedModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    GREY,
    intervals,
    label,
    literal,
    panels_or,
)

_NAMED, _DRAWN = 8, 200


@draws
def plot_path(model: PenalizedModel, *, ax: Axes | None = None) -> Figure:
    """On the caller's axes, only the coefficients."""
    path, first = model._penalty_path, int(model._blueprint.intercept)
    standard = (path.estimates[..., first:] * path.scales).reshape(path.penalties.size, -1)
    names = np.reshape(model._coefficient_names, (-1, len(model.terms)))[:, first:].ravel().tolist()
    order = np.argsort(-np.abs(standard).sum(axis=0), kind="stable")
    if path.penalties.size == 1:
        figure, ax = intervals(
            ax, [names[index] for index in order[:30]], *[standard[0, order[:30]]] * 3
        )
        label(ax, f"Coefficients at penalty {model.penalty:.3g}", "standardised coefficient")
        return figure
    figure, axes = panels_or(ax, 2, size=(4.8, 3.5))
    axes[0].plot(path.penalties, standard[:, order[_NAMED:_DRAWN]], color=GREY, lw=0.6)
    for index in order[: np.clip(standard.any(axis=0).sum(), 1, _NAMED)]:
        axes[0].plot(path.penalties, standard[:, index], label=literal(names[index], 30))
    axes[0].legend(frameon=False, fontsize=7, labelspacing=0.25, handlelength=1.2)
    label(axes[0], "Coefficients", "penalty", "standardised coefficient")
    for panel in axes[1:]:
        panel.fill_between(
            path.penalties,
            path.scores - path.std_errors,
            path.scores + path.std_errors,
            color=BLUE,
            alpha=0.15,
            lw=0,
        )
        panel.plot(path.penalties, path.scores, color=BLUE)
        label(panel, f"Error, {path.validation}", "penalty", model._metric.label)
    for panel in axes:
        panel.axvline(model.penalty, color=GREY, ls="--", lw=0.8)
        panel.set_xscale("log")
    return figure
