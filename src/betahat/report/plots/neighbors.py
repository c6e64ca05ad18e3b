"""The choice of k, or the fit if k was given."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.neighbors.knn import KnnModel
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, GREY, against_outcome, label, single


@draws
def plot_knn(model: KnnModel, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    if not model._tried.size:
        fitted, outcomes = model.fitted.ravel(), (model.fitted + model.residuals).ravel()
        if model.classes:  # the share of outcomes that came true, in each tenth of probability
            tenths = np.minimum(10 * fitted, 9).astype(np.int64)
            counts = np.bincount(tenths)
            fitted, outcomes = (
                np.bincount(tenths, each)[counts > 0] / counts[counts > 0]
                for each in (fitted, outcomes)
            )
        against_outcome(ax, fitted, outcomes, "Fitted values")
        return figure
    ax.semilogx(model._tried, model._tried_scores, ".-", color=BLUE)
    ax.axvline(model.n_neighbors, color=GREY, ls="--", lw=0.8)
    label(ax, "Validation error by k", "neighbours", model._metric.label)
    return figure
