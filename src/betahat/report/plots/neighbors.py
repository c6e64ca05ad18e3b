"""The choice of k, or the fit if k was given."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.neighbors.knn import KnnModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, GREY, against_outcome, label, single


@draws
def plot_knn(model: KnnModel, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    if not model._tried.size:
        against_outcome(ax, model.fitted, model.fitted + model.residuals, "Fitted values")
        return figure
    ax.semilogx(model._tried, model._tried_rmse, ".-", color=BLUE)
    ax.axvline(model.n_neighbors, color=GREY, ls="--", lw=0.8)
    label(ax, "Validation error by k", "neighbours", "RMSE")
    return figure
