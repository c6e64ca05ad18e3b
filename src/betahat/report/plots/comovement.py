"""Cointegrated series, and their spread."""

from typing import Any

from matplotlib.figure import Figure

from betahat.data.calendar.spacing import shown_times
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    GREY,
    MOST_POINTS,
    RED,
    baseline,
    label,
    legend,
    literal,
    panels,
)
from betahat.series.comovement.relation import Cointegration


@draws
def plot_cointegration(result: Cointegration) -> Figure:
    design, spread = result._series.design, result._spread.values
    assert design.roles.time is not None
    times, outcome = design.selection.take(shown_times(design.roles.time)), result._series.values[0]
    figure, (levels, gaps) = panels(2, size=(5.0, 3.0))
    style: dict[str, Any] = {"lw": 0.9, "rasterized": spread.size > MOST_POINTS}
    levels.plot(times, outcome, color=BLUE, label=literal(result._series.names[0]), **style)
    levels.plot(times, outcome - spread, color=RED, label="its long-run fit", **style)
    label(levels, result.formula)
    legend(levels)
    gaps.plot(times, spread, color=BLUE, **style)
    baseline(gaps)
    for side in (-2, 2):
        gaps.axhline(side * spread.std(ddof=1), color=GREY, lw=0.8, ls=":")
    label(gaps, "The spread, and two SDs on each side")
    return figure
