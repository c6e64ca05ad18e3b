"""The data with the fit: the outcome against one predictor, by group."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from betahat.data.column import Column, shown_values, value_text
from betahat.explain.predictions import Line, Predictions
from betahat.report.plots.canvas import BLUE, GREY, label, literal, points, trend

# After Okabe and Ito, so that colour-blind readers can tell them apart; in print, the dashes do.
_COLORS = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#b8860b", "#56b4e9", "#7a5195", "#555555")
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^v<>p"
_MOST_LEVELS, _MOST_IN_LEGEND = 40, 12
_LEGEND_LETTERS = 50  # that fit across a small panel
_FAINT_ABOVE = 100  # rows
_GROUP_WIDTH = 0.7  # of the room between two levels


def _along_numbers(ax: Axes, result: Predictions, line: Line, index: int, name: str) -> None:
    """A group's curve stops near where its own rows do."""
    color, values = _COLORS[index % len(_COLORS)], result._values
    x, observed = values.numbers(), line.observed.numbers()
    order = np.argsort(x)
    if line.where and not line.is_held:
        first = max(np.searchsorted(x[order], np.nanmin(observed), "right") - 1, 0)
        within = order[first : np.searchsorted(x[order], np.nanmax(observed)) + 1]
        order = within if within.size > 1 else order
    if line.outcome is not None and not (line.is_held and index):
        dots = GREY if line.is_held else color
        points(ax, shown_values(line.observed), line.outcome, color=dots)
        if values.kind == "number" and np.isin(line.outcome, (0, 1)).all():
            # Rows of 0 and 1 alone do not show how common either is.
            trend(ax, observed, line.outcome, ls="", marker="o", ms=5, mfc="none", color=dots)
    shown = shown_values(values)[order]
    if result.level is not None:
        ax.fill_between(shown, line.low[order], line.high[order], color=color, alpha=0.2, lw=0)
    style: dict[str, Any] = {
        "ls": _DASHES[index % len(_DASHES)],
        "marker": "o" if order.size == 1 else "",
    }
    ax.plot(shown, line.prediction[order], color=color, lw=2, label=name, zorder=3, **style)


def _places(levels: list[str], column: Column) -> np.ndarray:
    place = {level: index for index, level in enumerate(levels)}
    present = ~column.missing()
    places = np.full(present.size, np.nan)
    values = shown_values(column.take(np.flatnonzero(present)))
    places[present] = [place.get(value_text(value), np.nan) for value in values]
    return places


def _along_levels(ax: Axes, result: Predictions, line: Line, index: int, name: str) -> None:
    levels = list(map(value_text, shown_values(result._values)))[:_MOST_LEVELS]
    color, width = _COLORS[index % len(_COLORS)], _GROUP_WIDTH / len(result._lines)
    shift = (index + 0.5) * width - _GROUP_WIDTH / 2
    if line.outcome is not None and not (line.is_held and index):
        jitter = np.random.default_rng(index).uniform(-0.3, 0.3, line.outcome.size)
        spread = jitter * _GROUP_WIDTH if line.is_held else shift + jitter * width
        dots = color if line.where and not line.is_held else GREY
        points(
            ax,
            _places(levels, line.observed) + spread,
            line.outcome,
            color=dots,
            faint=line.outcome.size > _FAINT_ABOVE,
        )
    x = np.arange(count := len(levels)) + shift
    ax.vlines(x, line.low[:count], line.high[:count], "black", lw=1.4, zorder=5)
    if line.where:  # lines that are not parallel show an interaction
        dashes: Any = _DASHES[index % len(_DASHES)]
        ax.plot(x, line.prediction[:count], color=color, lw=1, ls=dashes)
    marker = _MARKERS[index % len(_MARKERS)]
    ax.plot(
        x, line.prediction[:count], marker, color=color, mec="white", ms=8, label=name, zorder=4
    )
    is_crowded = sum(map(len, levels)) > 50
    ax.set_xticks(
        range(count),
        [literal(level, 18) for level in levels],
        rotation=40 if is_crowded else 0,
        ha="right" if is_crowded else "center",
    )
    ax.set_xlim(-0.6, count - 0.4)


def _keep_to_the_data(ax: Axes, result: Predictions) -> None:
    """A band that flares where rows are few must not squeeze the rest of the picture."""
    outcomes = [line.outcome for line in result._lines if line.outcome is not None]
    if not outcomes:
        return
    values = np.concatenate([*outcomes, *(line.prediction for line in result._lines)])
    least, most = np.nanmin(values), np.nanmax(values)
    (bottom, top), room = ax.get_ylim(), (most - least) / 4
    if room > 0:
        ax.set_ylim(max(bottom, least - room), min(top, most + room))


def draw_predictions(
    ax: Axes, result: Predictions, label_of: Callable[[str], str], outcome: str
) -> None:
    """`label_of` gives the words for a column, and `outcome` those for the vertical axis."""
    draw = _along_levels if result._is_discrete else _along_numbers
    for index, line in enumerate(result._lines):
        name = literal(", ".join(map(value_text, line.where.values())), 24)
        # matplotlib leaves a name that begins with an underscore out of the legend.
        draw(ax, result, line, index, f" {name}")
    _keep_to_the_data(ax, result)
    across = label_of(result.column)
    if result._is_logarithmic and (decades := np.ptp(np.log10(result._values.numbers()))) > 1:
        ax.set_xscale("log")
        if decades < 2.5:
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
        ax.xaxis.set_minor_formatter(NullFormatter())
        across += ", on a log scale"
    label(ax, "", across, outcome)
    if (groups := result._lines[0].where) and len(result._lines) <= _MOST_IN_LEGEND:
        title = literal(", ".join(map(label_of, groups)), 30)
        longest = max(map(len, ax.get_legend_handles_labels()[1]))
        ax.legend(
            title=title,
            loc="lower left",
            bbox_to_anchor=(0, 1),  # above the plot, where it hides no row
            ncols=max(_LEGEND_LETTERS // (longest + 6), 1),
            alignment="left",
            borderaxespad=0,
            frameon=False,
            fontsize=8.5,
            title_fontsize=8.5,
        )
