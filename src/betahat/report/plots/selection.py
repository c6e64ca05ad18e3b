"""The criterion of each formula in a choice, and the terms that each has."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    RED,
    intervals,
    label,
    literal,
    panels_or,
)
from betahat.selection.select import FormulaChoice
from betahat.selection.space import term_text

_MOST_NAMES = 30


def _draw_terms(ax: Axes, choice: FormulaChoice, places: np.ndarray) -> None:
    held = [
        {frozenset(each.terms.variables[index] for index in term) for term in each.terms.terms}
        for each in choice._contest.candidates
    ]
    largest = choice._procedure.space.largest
    terms = [[largest.variables[index] for index in term] for term in largest.terms]
    marks = np.array([[frozenset(term) in each for each in held] for term in terms])
    shown = np.argsort(-marks.sum(axis=1), kind="stable")[:_MOST_NAMES]
    for row, index in enumerate(shown):
        colors = np.where(np.arange(places.size) == choice._contest.winner, RED, BLUE)
        ax.scatter(
            places[marks[index]], [row] * marks[index].sum(), 22, colors[marks[index]], marker="s"
        )
    ax.set_yticks(range(shown.size), [literal(term_text(terms[index]), 26) for index in shown])
    ax.set_ylim(shown.size - 0.4, -0.6)


@draws
def plot_choice(choice: FormulaChoice, *, ax: Axes | None = None) -> Figure:
    """On the caller's axes, only the criterion."""
    columns, (_, values, validated) = choice._columns(), choice._contest
    name = validated.label if validated else choice.criterion.upper()
    margins = validated.std_errors if validated else np.zeros(values.size)
    if choice.search == "list":
        order = np.argsort(values, kind="stable")[:_MOST_NAMES]
        delta, margins = columns["delta"][order], margins[order]
        colors = np.where(columns["chosen"][order], RED, BLUE)
        names = [columns["name"][index] for index in order]
        figure, ax = intervals(ax, names, delta, delta - margins, delta + margins, colors)
        label(ax, "Formulas, from the best", f"{name}, less the best one's")
        return figure
    is_by_size = bool(validated) or choice.search == "subsets"
    places = columns["n_coefficients"] if is_by_size else np.arange(values.size)
    height = max(3.4, 1 + 0.16 * min(len(choice._procedure.space.names), _MOST_NAMES))
    figure, axes = panels_or(ax, 2, size=(4.8, height))
    winner, across = choice._contest.winner, "coefficients" if is_by_size else "step"
    axes[0].errorbar(places, values, margins, color=BLUE, marker="o", ms=3.5, elinewidth=0.7)
    axes[0].plot(places[winner], values[winner], "o", color=RED, ms=7, zorder=3)
    label(axes[0], f"{name[0].upper()}{name[1:]}, with the choice in red", across, name)
    for panel in axes[1:]:
        _draw_terms(panel, choice, places)
        label(panel, "Terms", across)
        panel.set_xlim(axes[0].get_xlim())
    for panel in axes:
        panel.locator_params(axis="x", integer=True)
    return figure
