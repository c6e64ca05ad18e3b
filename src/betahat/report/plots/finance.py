"""Alphas and premia."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.finance.factors import FactorModel
from betahat.finance.premia import Premia
from betahat.report.plots import draws
from betahat.report.plots.canvas import intervals, label


@draws
def plot_alphas(result: FactorModel, *, ax: Axes | None = None) -> Figure:
    columns = result._alpha_columns()
    order = (-columns["alpha"]).argsort()
    shown = order if order.size <= 50 else [*order[:25], *order[-25:]]
    figure, ax = intervals(
        ax,
        [columns["asset"][index] for index in shown],
        *(columns[key][shown] for key in ("alpha", "ci_low", "ci_high")),
    )
    label(ax, "Alphas, each with its own 95% interval", "per period")
    return figure


@draws
def plot_premia(premia: Premia, *, ax: Axes | None = None) -> Figure:
    columns = premia._coefficient_columns()
    figure, ax = intervals(
        ax, premia.terms, columns["estimate"], columns["ci_low"], columns["ci_high"]
    )
    label(ax, "Premia, with 95% intervals", "per period")
    return figure
