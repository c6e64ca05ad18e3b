"""Importance, partial dependence and effects."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.data.column import value_text
from betahat.explain.dependence import PartialDependence
from betahat.explain.effects import SLOPE, Effects
from betahat.explain.importance import Importance
from betahat.explain.partial_fits import PartialFits
from betahat.explain.predictions import Predictions
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    baseline,
    intervals,
    label,
    literal,
    panels_or,
    points,
    single,
    thinned,
    trend,
)
from betahat.report.plots.predictions import draw_predictions

_MOST_PREDICTORS = 25


@draws
def plot_importance(importance: Importance, *, ax: Axes | None = None) -> Figure:
    values = importance.values[:_MOST_PREDICTORS]
    margins = 2 * np.nan_to_num(importance.std_errors[:_MOST_PREDICTORS])
    figure, ax = intervals(
        ax, importance.names[:_MOST_PREDICTORS], values, values - margins, values + margins
    )
    label(ax, "Importance", importance._measure)
    return figure


@draws
def plot_dependence(dependence: PartialDependence, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    if isinstance(dependence.values, list):
        lines = ax.plot(dependence.predictions, "o")
        ax.set_xticks(
            range(len(dependence.values)),
            [literal(level, 16) for level in dependence.values],
            rotation=40,
            ha="right",
        )
    else:
        lines = ax.plot(dependence.values, dependence.predictions, ".-")
    lines[0].set_color(BLUE)
    for name, labels in dependence._lines.items():
        texts = [f" {literal(value_text(text), 24)}" for text in labels]
        ax.legend(lines, texts, title=name, frameon=False, fontsize=8.5)
    label(ax, "Partial dependence: the mean prediction", dependence.column, dependence.response)
    return figure


@draws
def plot_effects(result: Effects, *, ax: Axes | None = None) -> Figure:
    """One effect along many values of a number is a line with a band; all else is a list."""
    effects, keys = result.effects, ("estimate", "ci_low", "ci_high")
    kinds = {(effect.column, effect.comparison) for effect in effects}
    places = [list(effect.where.values()) for effect in effects]
    is_one = len(kinds) == 1 and bool(places[0])
    title = f"Effects, with {result.level * 100:g}% intervals"
    if is_one:
        title = f"{replace(effects[0], where={}).label}, by {', '.join(effects[0].where)}"
        if effects[0].comparison == SLOPE:
            title = f"Slope of {title}"
    if is_one and len(effects) > 6 and len(places[0]) == 1 and not isinstance(places[0][0], str):
        figure, ax = single(ax)
        order = np.argsort(x := np.array(places)[:, 0])
        middle, low, high = (result.inference[key][order] for key in keys)
        baseline(ax)
        ax.fill_between(x[order], low, high, color=BLUE, alpha=0.18, lw=0)
        ax.plot(x[order], middle, color=BLUE)
        label(ax, title, next(iter(effects[0].where)), f"difference in {result.response}")
        return figure
    shown = result.clearest(40)
    names = [", ".join(map(value_text, places[i])) if is_one else effects[i].label for i in shown]
    if not is_one and places[0] and len({column for column, _ in kinds}) == 1:
        title = f"{effects[0].column}, by {', '.join(effects[0].where)}"
        names = [", ".join([effects[i].comparison, *map(value_text, places[i])]) for i in shown]
    figure, ax = intervals(ax, names, *(result.inference[key][shown] for key in keys))
    label(ax, title, f"difference in {result.response}")
    return figure


@draws
def plot_predictions(result: Predictions, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    draw_predictions(ax, result, str, result.response)
    return figure


@draws
def plot_partial_fits(result: PartialFits, *, ax: Axes | None = None) -> Figure:
    figure, axes = panels_or(ax, len(result.fits), "by naming one term")
    net = ", net of the rest" if result.is_net else ""
    for panel, partial_fit in zip(axes, result.fits, strict=True):
        extremes = [
            pick(values)
            for values in (partial_fit.x, partial_fit.y)
            for pick in (np.argmin, np.argmax)
        ]
        shown = thinned(partial_fit.x.size, np.array(extremes))
        points(panel, partial_fit.x[shown], partial_fit.y[shown], partial_fit.x.size)
        line = shown[np.argsort(partial_fit.x[shown])]
        panel.plot(partial_fit.x[line], partial_fit.fit[line], color="black", lw=1.3)
        trend(panel, partial_fit.x, partial_fit.y)
        label(
            panel,
            f"{result.kind}: fit in black, means in red",
            partial_fit.term + net,
            result.response + (net or ", less the other terms"),
        )
    return figure
