"""Mixed models."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.errors import OptionError
from betahat.core.options import one_of
from betahat.linear.mixed.model import MixedModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, GREY, label, literal, panels_or
from betahat.report.plots.linear import plot_model_slopes

_MOST_NAMED, _MOST_DRAWN = 40, 300


def _caterpillar(ax: Axes, columns: dict[str, Any], level: float) -> None:
    order = np.argsort(columns["estimate"], kind="stable")
    places = np.unique(np.linspace(0, order.size - 1, _MOST_DRAWN).round().astype(np.int64))
    shown, is_named = order[places], order.size <= _MOST_NAMED
    ax.axvline(0, color=GREY, lw=0.8)
    ends = columns["ci_low"][shown], columns["ci_high"][shown]
    ax.hlines(places, *ends, BLUE, lw=1.4 if is_named else 0.6, alpha=1 if is_named else 0.35)
    ax.plot(columns["estimate"][shown], places, "o", ms=4 if is_named else 1.5, color=BLUE)
    name, term = columns["group"][0], columns["term"][0]
    if is_named:
        ax.set_yticks(places, [literal(text, 24) for text in columns["level"][shown]])
    axis = "" if is_named else f"rank among {order.size:,} levels"
    label(ax, f"{term} by {name}, with {level * 100:g}% intervals", "predicted effect", axis)


@draws
def plot_mixed(
    model: MixedModel, *, group: str | None = None, term: str | None = None, ax: Axes | None = None
) -> Figure:
    """The coefficients; or with `group`, its levels' predicted effects, in a panel for each term."""
    if group is None:
        if term is not None:
            raise OptionError("term= picks one of a grouping's effects. Name that with group=.")
        return plot_model_slopes(model, ax)
    names = list(model.n_groups)
    index = names.index(one_of("group", group, names))
    grouping = model._random.groups[index].grouping
    terms = grouping.terms if term is None else (one_of("term", term, grouping.terms),)
    size = (4.6, 1.3 + 0.17 * grouping.n_levels if grouping.n_levels <= _MOST_NAMED else 3.8)
    figure, axes = panels_or(ax, len(terms), f"with term=, as in term={terms[-1]!r}", size)
    for panel, name in zip(axes, terms, strict=True):
        _caterpillar(panel, model._effect_columns(index, grouping.terms.index(name)), model.level)
    return figure
