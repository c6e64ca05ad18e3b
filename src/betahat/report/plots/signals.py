"""A signal's information coefficient and portfolios."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from betahat.core.arrays import FloatArray
from betahat.core.options import one_of
from betahat.core.results import clearest
from betahat.data.calendar.spacing import shown_times
from betahat.finance.signals.record import Signal, SignalScan
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    GREY,
    MOST_POINTS,
    RED,
    baseline,
    intervals,
    label,
    legend,
    panels,
    single,
)

_MOST_SIGNALS = 40


def _over_time(ax: Axes, signal: Signal, values: FloatArray, **style: Any) -> None:
    is_known = ~np.isnan(values := values[signal._study.periods])
    times = shown_times(signal._study.times)[is_known]
    ax.plot(times, values[is_known], rasterized=times.size > MOST_POINTS, **style)
    if signal._study.times.kind == "date":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def _with_trailing_mean(ax: Axes, signal: Signal, values: FloatArray) -> None:
    known = np.flatnonzero(~np.isnan(values))
    length, means = max(known.size // 10, 2), np.full(values.size, np.nan)
    if known.size >= length:
        means[known[length - 1 :]] = np.convolve(values[known], np.ones(length) / length, "valid")
    _over_time(ax, signal, values, color=GREY, lw=0.6, alpha=0.6)
    _over_time(ax, signal, means, color=BLUE, lw=1.6, label=f"mean of the last {length:,}")
    baseline(ax)
    legend(ax)


def _returns(ax: Axes, signal: Signal) -> None:
    study = signal._study
    for key, name, color in (("long_short", "before costs", BLUE), ("net", "after costs", RED)):
        if (series := signal._series.get(key)) is not None:
            # Overlapping holdings share the capital between them.
            total = np.nancumsum(series) * 100 / study.scale / (signal._overlap + 1)
            total[np.isnan(series)] = np.nan
            _over_time(ax, signal, total, color=color, lw=1.3, label=name)
    baseline(ax)
    if study.cost is not None:
        legend(ax)
    label(ax, "Long-short return, summed", y="% of one leg")


def _ic(ax: Axes, signal: Signal) -> None:
    _with_trailing_mean(ax, signal, signal._series["ic"])
    label(ax, "Information coefficient, by period")


def _turnover(ax: Axes, signal: Signal) -> None:
    _with_trailing_mean(ax, signal, 100 * signal._series["turnover"])
    label(ax, "Turnover", y="% of each leg")


def _with_intervals(ax: Axes, columns: dict[str, Any], x: str, y: str, times: float = 1.0) -> None:
    places = np.arange(columns[x].size)
    ax.bar(places, times * columns[y], 0.6, color=BLUE, alpha=0.75)
    ax.vlines(places, times * columns["ci_low"], times * columns["ci_high"], "#1c2430", lw=1.1)
    every = places.size // 12 + 1
    ax.set_xticks(places[::every], [f"{value:g}" for value in columns[x][::every]])
    baseline(ax)


def _portfolios(ax: Axes, signal: Signal) -> None:
    key = "portfolio" if signal._levels is None else "value"
    _with_intervals(ax, signal._portfolio_columns, key, "excess", 100 / signal._study.scale)
    label(ax, "Return over that of all the units", f"{key}, lowest signal first", "% a holding")


def _horizons(ax: Axes, signal: Signal) -> None:
    _with_intervals(ax, signal._horizon_columns, "horizon", "ic")
    label(ax, "Information coefficient, by horizon", "periods over which returns are compounded")


_PANELS: dict[str, Callable[[Axes, Signal], None]] = {
    "returns": _returns,
    "portfolios": _portfolios,
    "ic": _ic,
    "horizons": _horizons,
    "turnover": _turnover,
}


@draws
def plot_signal(signal: Signal, *, panel: str | None = None, ax: Axes | None = None) -> Figure:
    """The first four panels, or the one named; with `ax`, by default the returns."""
    if panel is None and ax is None:
        figure, axes = panels(4, size=(4.8, 3.0))
        for own_ax, draw in zip(axes, _PANELS.values(), strict=False):
            draw(own_ax, signal)
        return figure
    figure, ax = single(ax, (5.2, 3.3))
    _PANELS[one_of("panel", panel or "returns", list(_PANELS))](ax, signal)
    return figure


@draws
def plot_scan(scan: SignalScan, *, ax: Axes | None = None) -> Figure:
    columns, level = scan._columns(), scan.best._study.level
    shown = clearest(columns["statistic"], _MOST_SIGNALS)
    figure, ax = intervals(
        ax,
        [columns["signal"][index] for index in shown],
        columns["ic"][shown],
        columns["ci_low"][shown],
        columns["ci_high"][shown],
        colors=[BLUE if p < 1 - level else GREY for p in columns["p_holm"][shown]],
    )
    label(ax, "Information coefficients", "blue: clear, allowing for their number")
    return figure
