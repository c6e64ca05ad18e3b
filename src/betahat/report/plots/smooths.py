"""Generalised additive models: each smooth with its band."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.arrays import FloatArray
from betahat.design.design import Design
from betahat.formula.syntax import Name
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, GREY, baseline, label, panels_or, points, thinned
from betahat.report.plots.generalized import plot_glm
from betahat.smooths.model import GAMModel
from betahat.smooths.smooth import Smooth

_POINTS, _MOST_PANELS = 150, 24


def _on_axis(model: GAMModel, smooth: Smooth, x: FloatArray) -> Any:
    source = model._blueprint.variable_nodes[smooth.variable].children[0]
    if isinstance(source, Name) and source.name in model._blueprint.date_columns:
        return (x * 86_400).astype("datetime64[s]")
    return x


def _draw_rows(ax: Axes, model: GAMModel, smooth: Smooth, design: Design) -> None:
    """Partial residuals where they are on the curve's scale, and otherwise a rug."""
    multiplier = smooth.multiplier(design.encoded, design.selection.positions)
    used = np.arange(design.n_rows) if multiplier is None else np.flatnonzero(multiplier)
    shown = design.narrowed(used[thinned(used.size)])
    x = shown.selection.take(shown.encoded.values[smooth.variable])
    if not model._adds_offset or (multiplier is not None and (multiplier[used] != 1).any()):
        rug: dict[str, Any] = {"color": GREY, "alpha": 0.4, "transform": ax.get_xaxis_transform()}
        ax.plot(_on_axis(model, smooth, x), np.full(x.size, 0.02), "|", rasterized=True, **rug)
        return
    estimates = np.nan_to_num(model._solution.per_column(model._solution.estimate))
    heights = estimates[smooth.columns] @ smooth.spline(x)
    points(ax, _on_axis(model, smooth, x), heights + model._residuals_of(shown), used.size, GREY)


@draws
def plot_gam(model: GAMModel, *, term: str | None = None, ax: Axes | None = None) -> Figure:
    if not model._smooths:
        return plot_glm(model, ax=ax)
    smooths = model._chosen(term)[:_MOST_PANELS]
    figure: Figure
    figure, axes = panels_or(ax, len(smooths), f"with term=, as in term={smooths[0].name!r}")
    edf = dict(zip(model._smooths, model._smooth_columns()["edf"], strict=True))
    design = None if model._rows is None else model._given_design()
    scale = "" if model._adds_offset else f", {model.link} scale"
    for panel, smooth in zip(axes, smooths, strict=True):
        if design is not None:
            _draw_rows(panel, model, smooth, design)
        curve = model._curve(smooth, smooth.grid(_POINTS), model.level)
        x = _on_axis(model, smooth, curve["x"])
        baseline(panel)
        panel.fill_between(x, curve["low"], curve["high"], color=BLUE, alpha=0.2, lw=0, zorder=3)
        panel.plot(x, curve["estimate"], color=BLUE, lw=1.8, zorder=4)
        label(
            panel,
            f"{smooth.name}, edf {edf[smooth]:.1f}",
            model._blueprint.variable_nodes[smooth.variable].children[0].text,
            f"{model._blueprint.response}{scale}",
        )
    return figure
