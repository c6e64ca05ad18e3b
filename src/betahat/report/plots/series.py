"""Series, rolling coefficients, correlograms and fan charts."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter, DateLocator
from matplotlib.figure import Figure

from betahat.core.errors import BetahatError, OptionError
from betahat.core.options import one_of
from betahat.data.calendar.spacing import shown_times
from betahat.data.table import Data
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    RED,
    against_outcome,
    baseline,
    correlogram,
    label,
    legend,
    literal,
    panels,
    panels_or,
    single,
)
from betahat.series.autocorrelation import Correlogram
from betahat.series.forecaster import Forecaster
from betahat.series.no_change import NoChangeModel
from betahat.series.rolling.fit import Rolling
from betahat.series.stationarity.verdict import Stationarity

_MOST_PANELS, _MOST_LINES, _MOST_POINTS = 8, 8, 1_500
_WIDE = (4.8, 2.5)


@draws
def plot_correlogram(result: Correlogram) -> Figure:
    figure, axes = panels(2)
    for ax, values, title in zip(
        axes,
        (result.acf, result.pacf),
        ("Autocorrelations", "Partial autocorrelations"),
        strict=True,
    ):
        correlogram(ax, values, result.nobs)
        label(ax, f"{title} of {result.name}", "lag")
    return figure


@draws
def plot_stationarity(result: Stationarity, *, ax: Axes | None = None) -> Figure:
    if ax is not None and len(result.verdicts) > 1:
        raise OptionError("ax= has room for one series. Test one at a time, or remove ax=.")
    count = min(len(result.verdicts), _MOST_PANELS)
    figure, axes = panels_or(ax, count, size=_WIDE)
    for panel, verdict in zip(axes, result.verdicts, strict=False):
        panel.plot(
            verdict.values, color=BLUE, lw=0.9, rasterized=verdict.values.size > _MOST_POINTS
        )
        label(panel, f"{verdict.series}: {verdict.verdict}", "period")
    return figure


@draws
def plot_rolling(result: Rolling, *, term: str | None = None, ax: Axes | None = None) -> Figure:
    """A lone series gets a 95% band; of several groups or outcomes, the first few are drawn."""
    layout, width = result._layout, len(result.terms)
    terms = (
        [one_of("term", term, result.terms)]
        if term
        else list(result.terms[-1:] if ax else result.terms[:_MOST_PANELS])
    )
    figure, axes = panels_or(ax, len(terms), size=_WIDE)
    groups = np.split(layout.order, np.unique(layout.firsts)[1 : _MOST_LINES + 1])[:_MOST_LINES]
    time, unit = layout.roles.time, layout.roles.unit and layout.roles.unit.categorical()
    assert time is not None
    lines = [
        (name, rolled, rows[:: rows.size // _MOST_POINTS + 1])
        for name, rolled in result._outcomes.items()
        for rows in groups
    ][:_MOST_LINES]
    for panel, name in zip(axes, terms, strict=True):
        for outcome, rolled, rows in lines:
            values, errors = rolled.results[
                np.ix_(result.terms.index(name) + np.array([0, width]), rows)
            ]
            parts = [outcome] if len(result._outcomes) > 1 else []
            if unit:
                parts.append(unit.levels[unit.values[rows[0]]])
            panel.plot(
                shown_times(time.take(rows)),
                values,
                lw=1.2,
                label=literal(", ".join(parts), 24),
                color=BLUE if len(lines) == 1 else None,
            )
            if len(lines) == 1:
                panel.fill_between(
                    shown_times(time.take(rows)),
                    values - 1.96 * errors,
                    values + 1.96 * errors,
                    color=BLUE,
                    alpha=0.15,
                    lw=0,
                )
        baseline(panel)
        label(panel, f"{name}, {layout.description}")
    if len(lines) > 1:
        legend(axes[0])
    return figure


@draws
def plot_forecast(
    model: Forecaster, *, steps: int | None = None, data: Data = None, ax: Axes | None = None
) -> Figure:
    """The recent past, and a fan of 50%, 80% and 95% intervals if the future can be forecast."""
    figure, ax = single(ax, (7.2, 3.6))
    try:
        fans = [model._forecast_columns(steps, data, level) for level in (0.95, 0.8, 0.5)]
    except BetahatError:
        if steps is not None or data is not None:
            raise
        fans = []
    for ahead in fans:
        ax.fill_between(ahead["time"], ahead["low"], ahead["high"], color=RED, alpha=0.13, lw=0)
    if fans:
        ax.plot(fans[0]["time"], fans[0]["prediction"], color=RED, lw=1.4)
    if model._design is not None:
        design = model._training_design()
        recent = slice(-max(150, 4 * len(fans[0]["time"]) if fans else 0), None)
        times = (
            design.periods() + 1
            if design.roles.time is None
            else shown_times(design.roles.time.take(design.selection.positions))
        )
        ax.plot(times[recent], model._history()[recent], color=BLUE, lw=1)
    if isinstance(ticks := ax.xaxis.get_major_locator(), DateLocator):
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    title = f"{model._title}: 50%, 80% and 95% intervals" if fans else model._title
    label(ax, title, "", model._subject)
    return figure


@draws
def plot_no_change(model: NoChangeModel, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    against_outcome(ax, model.fitted, model.fitted + model.residuals, "Fitted values")
    return figure
