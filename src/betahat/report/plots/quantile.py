"""Coefficients at one quantile, or across several."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.names import names_in
from betahat.core.results import clearest
from betahat.linear.quantile.model import QuantileModel
from betahat.linear.quantile.several import QuantileModels
from betahat.lstsq.solve import solve
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, RED, baseline, label, legend, panels_or
from betahat.report.plots.linear import plot_model_slopes

_MOST_PANELS = 8


@draws
def plot_quantile(model: QuantileModel, *, ax: Axes | None = None) -> Figure:
    return plot_model_slopes(
        model, ax, f"the {model.quantile:g} quantile of {model._blueprint.response}"
    )


@draws
def plot_across_quantiles(
    model: QuantileModels, *, term: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Figure:
    """A panel for each `term`; by default, for the clearest slopes."""
    terms, columns = model._blueprint.column_names, model._coefficient_columns()
    order = np.argsort(model.quantiles)
    quantiles = np.array(model.quantiles)[order]
    middle, low, high, statistic = (
        columns[key].reshape(order.size, -1)[order].T
        for key in ("estimate", "ci_low", "ci_high", "statistic")
    )
    kept = model._central_fit._solution.kept
    slopes = kept[int(model._blueprint.intercept and kept.size > 1) :]
    usual = slopes[clearest(np.nan_to_num(np.abs(statistic[slopes])).max(axis=1), _MOST_PANELS)]
    shown = [terms.index(name) for name in names_in("term", term, terms)] or list(usual)
    figure, axes = panels_or(ax, len(shown), "with term=")
    of_mean = None if model._design is None else solve(model._given_design())
    for panel, index in zip(axes, shown, strict=True):
        band = f"{model.level * 100:g}% interval"
        panel.fill_between(
            quantiles, low[index], high[index], color=BLUE, alpha=0.18, lw=0, label=band
        )
        panel.plot(quantiles, middle[index], "o-", color=BLUE, ms=3.5)
        if of_mean is not None:
            mean = of_mean.per_column(of_mean.estimate)[index]
            panel.axhline(mean, color=RED, lw=1, ls="--", label="least squares")
        if panel.get_ylim()[0] < 0 < panel.get_ylim()[1]:
            baseline(panel)
        label(panel, terms[index], f"quantile of {model._blueprint.response}", "coefficient")
    legend(axes[0])
    return figure
