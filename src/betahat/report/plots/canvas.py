"""The figures' common look. Nothing here touches pyplot, so no window or global state is involved."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine

from betahat.core.arrays import FloatArray, IntArray, sample_of
from betahat.core.errors import OptionError
from betahat.report.plots.library import drawing_lock
from betahat.report.text import printable

BLUE, RED, GREY, AMBER, GREEN = "#2563a8", "#b3261e", "#8a94a1", "#c98a00", "#24733f"
PANEL_SIZE = (4.2, 2.9)
MOST_POINTS = 4_000


class NotebookFigure(Figure):
    """Shows in a notebook even when pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        with drawing_lock:
            self.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def literal(text: str, most: int = 48) -> str:
    """Text that matplotlib will not read as mathematics, cut to fit."""
    text = printable(text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def panels(
    count: int, across: int = 2, size: tuple[float, float] = PANEL_SIZE
) -> tuple[Figure, list[Axes]]:
    across = min(across, count)
    down = -(-count // across)
    # The tight layout measures everything once instead of twice, and is as good for one panel.
    layout = TightLayoutEngine(pad=0.4) if count == 1 else ConstrainedLayoutEngine()
    figure = NotebookFigure((size[0] * across, size[1] * down), layout=layout)
    axes = [figure.add_subplot(down, across, index + 1) for index in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(GREY)
        ax.tick_params(labelsize=8.5, color=GREY)
        ax.locator_params(nbins=6)
    return figure, axes


def single(ax: Axes | None, size: tuple[float, float] = (6.0, 3.8)) -> tuple[Any, Axes]:
    """The caller's axes and their figure, or new ones."""
    if ax is not None:
        return ax.figure, ax
    figure, (ax,) = panels(1, size=size)
    return figure, ax


def panels_or(
    ax: Axes | None, count: int, how: str = "", size: tuple[float, float] = PANEL_SIZE
) -> tuple[Any, list[Axes]]:
    """New panels, or the caller's axes as the first and only one.

    Where the first will not do for several, `how` says how to choose one.
    """
    if ax is not None and count > 1 and how:
        raise OptionError(f"ax= holds one panel. Choose it {how}.")
    return panels(count, size=size) if ax is None else (ax.figure, [ax])


def label(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    ax.set_title(literal(title, 70), fontsize=10, loc="left")
    ax.set_xlabel(literal(x), fontsize=9)
    ax.set_ylabel(literal(y), fontsize=9)


def thinned(count: int, always: IntArray | None = None) -> IntArray:
    """Positions to draw: a seeded sample of a large table, with some that must not be missed."""
    shown = sample_of(count, MOST_POINTS)
    return shown if always is None or shown.size == count else np.union1d(shown, always)


def points(
    ax: Axes, x: Any, y: Any, total: int = 0, color: str = BLUE, faint: bool = False
) -> None:
    crowded = len(x) > 600
    ax.plot(
        x,
        y,
        "o",
        ms=2.2 if crowded else 3.6,
        mew=0,
        alpha=0.35 if crowded or faint else 0.6,
        color=color,
        rasterized=len(x) > 150,
    )
    if total > len(x):
        ax.text(
            1,
            0.01,
            f"{len(x):,} of {total:,} rows",
            transform=ax.transAxes,
            ha="right",
            fontsize=7,
            color=GREY,
        )


def trend(ax: Axes, x: FloatArray, y: FloatArray, **style: Any) -> None:
    """The mean of y in bins of x with equal counts; by default, as a red line."""
    usable = np.isfinite(x) & np.isfinite(y)
    x, y = x[usable], y[usable]
    if x.size < 15:
        return
    edges = np.quantile(
        x[:: x.size // 50_000 + 1], np.linspace(0, 1, min(int(x.size**0.36), 24) + 2)[1:-1]
    )
    bins = np.searchsorted(edges, x)
    counts = np.bincount(bins)
    means = [np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (x, y)]
    ax.plot(*means, **(style or {"color": RED, "lw": 1.5}))


def baseline(ax: Axes, y: float = 0.0) -> None:
    ax.axhline(y, color=GREY, lw=0.8, zorder=0)


def intervals(
    ax: Axes | None,
    names: Sequence[str],
    middle: FloatArray,
    low: FloatArray,
    high: FloatArray,
    colors: Any = BLUE,
    null: float | None = 0.0,
) -> tuple[Figure, Axes]:
    """Named estimates with their intervals, from the top down, and a line at `null`."""
    figure, ax = single(
        ax, (7.0 if max(map(len, names), default=0) > 36 else 6.4, 1.1 + 0.26 * len(names))
    )
    places = np.arange(len(names))
    if null is not None:
        ax.axvline(null, color=GREY, lw=0.8)
    ax.hlines(places, low, high, colors, lw=1.6)
    ax.scatter(middle, places, 20, colors, zorder=3)
    ax.set_yticks(places, [literal(name, 52) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    return figure, ax


def legend(ax: Axes) -> None:
    ax.legend(frameon=False, fontsize=8.5)


def against_outcome(ax: Axes, predictions: FloatArray, outcome: FloatArray, title: str) -> None:
    shown = thinned(outcome.size)
    points(ax, predictions[shown], outcome[shown], outcome.size)
    ax.axline((outcome.mean(),) * 2, slope=1, color=GREY, lw=0.8)
    label(ax, title, "prediction", "outcome")


def correlogram(ax: Axes, correlations: FloatArray, count: int) -> None:
    """Bars from lag 1, over the band in which 95% of those of white noise fall."""
    band = 1.96 / np.sqrt(count)
    ax.axhspan(-band, band, color=GREY, alpha=0.2, lw=0)
    ax.bar(np.arange(correlations.size) + 1, correlations, 0.5, color=BLUE)
    ax.locator_params(axis="x", integer=True)
    baseline(ax)
