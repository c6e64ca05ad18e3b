"""Fan charts of many series. That of one is every forecaster's."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.report.plots import draws
from betahat.report.plots.canvas import label, panels_or
from betahat.report.plots.series import plot_forecast
from betahat.series.forecasting.many import Forecasts
from betahat.series.forecasting.result import Forecast

_MOST_PANELS = 6


@draws
def plot_forecasts(result: Forecasts, *, ax: Axes | None = None) -> Figure:
    """The first six series. For another, call `result[key].plot()`."""
    made = [(key, one) for key, one in result._by_label.items() if isinstance(one, Forecast)]
    figure, axes = panels_or(ax, min(len(made), _MOST_PANELS), "as in result[key].plot(ax=ax)")
    for (key, one), panel in zip(made, axes, strict=False):
        plot_forecast(one, ax=panel)
        label(panel, ", ".join(key), "", one._subject)
    return figure
