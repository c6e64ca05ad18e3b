"""Cross-validation, comparisons and curves."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.options import one_of
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    RED,
    against_outcome,
    baseline,
    intervals,
    label,
    legend,
    literal,
    panels_or,
    points,
    single,
    thinned,
    trend,
)
from betahat.report.plots.classification import CURVES, draw_curves
from betahat.validation.bias_variance import BiasVariance
from betahat.validation.comparison import BASELINE, Comparison
from betahat.validation.cross_validation import CrossValidation
from betahat.validation.curves import Curve, ErrorCurve
from betahat.validation.fitted_curves import FittedCurves
from betahat.validation.forecasts import cumulative_gain
from betahat.validation.foreign import ForeignModel

_MOST_CURVES = 4


@draws
def plot_validation(
    result: CrossValidation, *, kind: str | None = None, ax: Axes | None = None
) -> Figure:
    """For classes, `kind` is "calibration", the default, "roc" or "precision_recall"."""
    if kind is not None or result.classes:
        return draw_curves([result], one_of("kind", kind or "calibration", list(CURVES)), ax)
    figure, ax = single(ax)
    lines, outcomes = np.atleast_2d(result._trial.predictions), result._trial.outcomes
    against_outcome(ax, lines[len(lines) // 2], outcomes, "Out-of-fold predictions")
    if np.isin(outcomes, (0, 1)).all():
        trend(ax, lines[0], outcomes)
    return figure


@draws
def plot_fitted(model: ForeignModel, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    against_outcome(
        ax, model.fitted.ravel(), (model.fitted + model.residuals).ravel(), "Fitted values"
    )
    return figure


@draws
def plot_comparison(
    comparison: Comparison, *, kind: str = "gaps", ax: Axes | None = None
) -> Figure:
    """kind="gain" draws, over time, each model's cumulative gain on the best baseline.

    For classes there are "calibration", "roc" and "precision_recall": of the recommended model and,
    for two classes, the best of the others.
    """
    entries, kind = comparison._entries, one_of("kind", kind, ("gaps", "gain", *CURVES))
    leader, metric = entries[0].result, entries[0].result._trial.metric
    if kind in CURVES:
        names = [entry.learner.name for entry in entries if not entry.learner.is_baseline]
        if not comparison.recommends_baseline or not names:
            names = list(dict.fromkeys([comparison.recommended, *names]))
        return draw_curves([comparison[name] for name in names[:_MOST_CURVES]], kind, ax)
    if kind == "gaps":
        gaps = np.array(
            [(abs(e.result.score - leader.score), e.gap_low, e.gap_high) for e in entries]
        ).T
        figure, ax = intervals(ax, [entry.learner.name for entry in entries], *gaps)
        label(
            ax,
            "Gap to the leader: an interval that reaches 0 is a tie",
            f"{metric.label} out of sample, behind the leader's",
        )
        return figure
    if comparison.timing is None:
        raise OptionError(
            f"The cumulative gain runs over time. Compare the models with {option('time')}."
        )
    figure, ax = single(ax, (6.4, 3.4))
    baseline(ax)
    for entry in [entry for entry in entries if not entry.learner.is_baseline][:5]:
        ax.plot(
            *cumulative_gain(entry.result, comparison[comparison.benchmark]),
            lw=1.2,
            label=literal(entry.learner.name, 24),
        )
    legend(ax)
    benchmark = "the historical mean" if comparison.benchmark == BASELINE else comparison.benchmark
    label(ax, f"Cumulative gain on {benchmark}: rising is better", "", f"{metric.loss_name} saved")
    return figure


def _lines(ax: Axes, curve: Curve, styles: dict[str, tuple[str, str]]) -> None:
    values = np.array(curve._columns[curve.setting], float)
    for name, (text, color) in styles.items():
        if name in curve._columns:
            ax.plot(values, curve._columns[name], ".-", color=color, label=text)
    if values.min() > 0 and values.max() > 30 * values.min():
        ax.set_xscale("log")
    if values[0] > values[-1]:  # so that complexity always grows to the right
        ax.invert_xaxis()
    legend(ax)


@draws
def plot_errors(curve: ErrorCurve, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax)
    metric = curve._metric
    _lines(
        ax, curve, {f"train_{metric.name}": ("training", BLUE), metric.name: ("validation", RED)}
    )
    for fit, color, end in (("underfit", AMBER, 0), ("overfit", RED, -1)):
        if marked := [
            value
            for value, verdict in zip(
                curve._columns[curve.setting], curve._columns.get("fit", ()), strict=False
            )
            if verdict == fit
        ]:
            ax.axvspan(marked[0], marked[-1], color=color, alpha=0.1)
            ax.text(
                marked[end],
                0.97,
                fit,
                transform=ax.get_xaxis_transform(),
                color=color,
                fontsize=9,
                va="top",
                ha="right" if end else "left",
            )
    label(ax, curve.title, curve.setting, metric.label)
    return figure


@draws
def plot_bias_variance(curve: BiasVariance, *, ax: Axes | None = None) -> Figure:
    if "coefficient_variance" in curve._columns:
        figure, axes = panels_or(ax, 2, size=(4.8, 3.5))
    else:
        figure, *axes = single(ax)
    parts = {
        "bias2": ("squared bias", AMBER),
        "bias2_and_noise": ("squared bias and noise", AMBER),
        "variance": ("variance", GREEN),
    }
    _lines(axes[0], curve, parts | {"noise": ("noise", GREY), "error": ("total", RED)})
    label(axes[0], curve.title, curve.setting, curve._loss_name)
    for panel in axes[1:]:
        _lines(panel, curve, {f"coefficient_{name}": style for name, style in parts.items()})
        label(panel, "Of the standardised coefficients", curve.setting, "summed over the slopes")
    return figure


@draws
def plot_fitted_curves(curves: FittedCurves, *, ax: Axes | None = None) -> Figure:
    figure, ax = single(ax, (7, 4.2))
    (x, y), (grid, *_) = curves._points, curves._columns.values()
    shown = thinned(x.size)
    points(ax, x[shown], y[shown], x.size, GREY)
    for name, values in list(curves._columns.items())[1:]:
        ax.plot(grid, values, lw=1.4, label=literal(name, 30))
    for start, stop in ((grid[0], x.min()), (x.max(), grid[-1])):
        ax.axvspan(start, stop, color=GREY, alpha=0.12, lw=0)
    ax.set(xlim=(grid[0], grid[-1]), ylim=(y.min() - 0.4 * np.ptp(y), y.max() + 0.4 * np.ptp(y)))
    legend(ax)
    label(ax, "Fitted curves: the shaded ends have no data", curves.setting, curves._response)
    return figure
