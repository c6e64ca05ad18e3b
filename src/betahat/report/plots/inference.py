"""The bootstrap's intervals."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.inference.bootstrap import Bootstrap
from betahat.report.plots import draws
from betahat.report.plots.linear import plot_slopes


@draws
def plot_bootstrap(result: Bootstrap, *, ax: Axes | None = None) -> Figure:
    return plot_slopes(ax, result._columns, result.level)[0]
