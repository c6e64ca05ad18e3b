"""Adjusted means, their pairs, functions of coefficients and event studies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.results import clearest
from betahat.data.column import value_text
from betahat.explain.questions.estimates import Estimates
from betahat.explain.questions.event_study import EventStudy
from betahat.explain.questions.means import CellTable, Means
from betahat.explain.questions.pairs import Pairs
from betahat.formula.events import period_of
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    RED,
    baseline,
    intervals,
    label,
    legend,
    literal,
    single,
)

_MOST_SHOWN, _MOST_LEVELS_ACROSS = 40, 12
_COLORS = (BLUE, RED, GREEN, AMBER, "#7b4fa3", GREY)
_ENDS = ("estimate", "ci_low", "ci_high")


def _joined(result: CellTable, names: Sequence[str]) -> list[str]:
    """For each row, its values of these columns."""
    count, columns = result._numbers["estimate"].size, [result._labels[name] for name in names]
    return [", ".join(value_text(cells[row]) for cells in columns) for row in range(count)]


def _listed(
    ax: Axes | None, names: Sequence[str], numbers: dict[str, Any], null: float | None = 0.0
) -> tuple[Figure, Axes, str]:
    """Estimates from the top down, with a line at `null`, and words on any that are left out."""
    shown = clearest(numbers.get("statistic", numbers["estimate"]), _MOST_SHOWN)
    middle, low, high = (numbers[key][shown] for key in _ENDS)
    figure, ax = intervals(ax, [names[row] for row in shown], middle, low, high, null=null)
    for place in np.flatnonzero(np.isinf(high - low)).tolist():
        ax.axhline(place, color=BLUE, lw=1.2, ls=":")
    return figure, ax, f" ({shown.size} of {len(names):,})" if shown.size < len(names) else ""


@draws
def plot_estimates(result: Estimates, *, ax: Axes | None = None) -> Figure:
    figure, ax, some = _listed(ax, result._columns["term"], result._columns)
    label(ax, f"Estimates, with {result.level * 100:g}% intervals{some}")
    return figure


@draws
def plot_pairs(result: Pairs, *, ax: Axes | None = None) -> Figure:
    is_ratio = result.scale == "ratio"
    names = [
        f"{first} {'/' if is_ratio else '-'} {second}" + (f" ({group})" if group else "")
        for first, second, group in zip(
            result._labels["first"],
            result._labels["second"],
            _joined(result, result.groups),
            strict=True,
        )
    ]
    figure, ax, some = _listed(ax, names, result._numbers, float(is_ratio))
    joint = "" if result.adjust == "none" else "joint "
    title = f"Pairs of {', '.join(result.factors)}, with {joint}{result.level * 100:g}% intervals"
    label(ax, title + some, result.measure)
    return figure


@draws
def plot_means(result: Means, *, ax: Axes | None = None) -> Figure:
    """The levels run across, with a colour for each group; too many of either are listed."""
    levels, groups = _joined(result, result.factors), _joined(result, result.groups)
    across, lines = list(dict.fromkeys(levels)), list(dict.fromkeys(groups))
    title = f"Adjusted means, with {result.level * 100:g}% intervals"
    if len(across) > _MOST_LEVELS_ACROSS or len(lines) > len(_COLORS):
        names = _joined(result, (*result.factors, *result.groups))
        figure, ax, some = _listed(ax, names, result._numbers, None)
        label(ax, title + some, result.measure)
        return figure
    figure, ax = single(ax)
    for place, (group, color) in enumerate(zip(lines, _COLORS, strict=False)):
        rows = np.flatnonzero(np.array(groups) == group)
        middle, low, high = (result._numbers[key][rows] for key in _ENDS)
        x = (
            np.array([across.index(levels[row]) for row in rows])
            + (place - (len(lines) - 1) / 2) / 10
        )
        ax.vlines(x, low, high, color, lw=1.6)
        ax.plot(x, middle, "o:" if len(lines) > 1 else "o", color=color, lw=1, label=literal(group))
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(across)) > 50 else {}
    ax.set_xticks(range(len(across)), [literal(level, 24) for level in across], **slant)
    ax.set_xlim(-0.5, len(across) - 0.5)
    if result.groups:
        ax.legend(title=literal(", ".join(result.groups)), frameon=False, fontsize=8.5)
    label(ax, title, ", ".join(result.factors), result.measure)
    return figure


@draws
def plot_event_study(study: EventStudy, *, ax: Axes | None = None) -> Figure:
    """The periods before treatment are grey, and the reference is a ring at zero."""
    figure, ax = single(ax)
    columns = study._columns()
    periods, references = np.array(columns["period"]), list(map(period_of, study.reference))
    middle, low, high = (columns[key] for key in _ENDS)
    colors = [GREY if period < 0 else BLUE for period in periods]
    baseline(ax)
    ax.axvline(-0.5, color=GREY, lw=0.8, ls="--")
    ax.vlines(periods, low, high, colors, lw=1.6)
    lacks_interval = np.isnan(low) & ~np.isnan(middle)
    ax.scatter(periods, np.where(lacks_interval, np.nan, middle), 20, colors, zorder=3)
    if lacks_interval.any():  # a bare point would look exact
        ax.plot(
            periods[lacks_interval], middle[lacks_interval], "x", color=RED, label="no interval"
        )
        legend(ax)
    ax.plot(references, np.zeros(len(references)), "o", ms=5, color=GREY, mfc="white")
    levels = sorted([*study._levels, *study.reference], key=period_of)
    step = -(-len(levels) // _MOST_LEVELS_ACROSS)
    ticks = [level for level in levels if period_of(level) % step == 0]
    ax.set_xticks(
        list(map(period_of, ticks)),
        [t.replace("<=", "\u2264").replace(">=", "\u2265") for t in ticks],
    )
    title = f"Event study, with {study.level * 100:g}% intervals"
    label(ax, title, "periods since treatment", f"effect on {study.outcome}")
    return figure
