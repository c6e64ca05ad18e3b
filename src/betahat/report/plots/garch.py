"""Returns within their volatility, and losses against their value at risk."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.options import whole_number
from betahat.data.calendar.spacing import shown_times
from betahat.report.plots import draws
from betahat.report.plots.canvas import BLUE, GREY, MOST_POINTS, RED, label, legend, single
from betahat.series.future import MAX_STEPS
from betahat.series.garch.backtest import RiskBacktest
from betahat.series.garch.model import GarchModel

_WIDE = (7.2, 3.6)


@draws
def plot_volatility(model: GarchModel, *, steps: int = 12, ax: Axes | None = None) -> Figure:
    """The residuals within twice their volatility, and its forecast."""
    figure, ax = single(ax, _WIDE)
    if model._design is not None:
        times, band = shown_times(model._times()), 2 * model._volatility_in_time()
        is_dense = band.size > MOST_POINTS
        ax.plot(times, model._residuals_in_time(), color=GREY, lw=0.5, rasterized=is_dense)
        ax.plot(times, band, times, -band, color=BLUE, lw=1, rasterized=is_dense)
    steps = whole_number("steps", steps, 1, MAX_STEPS)
    ahead, band = shown_times(model._future_times(steps)), model._outlook.variances(steps) ** 0.5
    ax.plot(ahead, 2 * band, ahead, -2 * band, color=RED, lw=1.4)
    title = f"{model._settings}: twice the volatility, and its forecast"
    label(ax, title, "", f"{model._blueprint.response}, less its mean")
    return figure


@draws
def plot_backtest(result: RiskBacktest, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax, _WIDE)
    columns, is_dense = result._columns(), result.nobs > MOST_POINTS
    times, outcome, is_exceeded = columns["time"], columns["outcome"], columns["exceeded"]
    ax.plot(times, outcome, color=GREY, lw=0.5, rasterized=is_dense)
    limit = -columns["value_at_risk"]
    ax.plot(times, limit, color=BLUE, lw=1, label="value at risk", rasterized=is_dense)
    ax.plot(times[is_exceeded], outcome[is_exceeded], "o", color=RED, ms=3.5, label="exceeded")
    title = f"{100 * result.level:g}% value at risk: exceeded in {result.hit_rate:.2%} of periods"
    label(ax, title, "", "return")
    legend(ax)
    return figure
