"""One panel for each check."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from betahat.core.arrays import Array, FloatArray
from betahat.core.options import one_of
from betahat.diagnostics.base import Check
from betahat.diagnostics.checks import Checks
from betahat.diagnostics.dependence.serial import Autocorrelation
from betahat.diagnostics.dependence.unit_roots import Stationarity
from betahat.diagnostics.findings import Finding
from betahat.diagnostics.form.collinearity import Multicollinearity
from betahat.diagnostics.form.influential_rows import InfluentialRows
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.form.stability import Stability, coefficient_scores
from betahat.diagnostics.generalized.counts import ExcessZeros, Overdispersion
from betahat.diagnostics.generalized.curves import Calibration, LinkLinearity
from betahat.diagnostics.generalized.observations import Bins
from betahat.diagnostics.generalized.quantile_residuals import QuantileResiduals
from betahat.diagnostics.mixed.effects import OutlyingGroup
from betahat.diagnostics.mixed.residuals import MixedLinearity, MixedVariance
from betahat.diagnostics.spread.normality import NormalErrors
from betahat.diagnostics.spread.variance import ConstantVariance
from betahat.report.plots import draws
from betahat.report.plots.canvas import (
    BLUE,
    GREY,
    RED,
    baseline,
    correlogram,
    label,
    literal,
    panels_or,
    points,
    thinned,
    trend,
)

_MOST_LEVELS = 8
Draw = Callable[[Axes, Checks, Finding], None]
_PANELS: dict[type, tuple[Draw, Callable[[Checks], object]]] = {}


def panel_for(
    kind: type[Check[Any]], when: Callable[[Checks], object] = lambda checks: True
) -> Callable[[Draw], Draw]:
    """Register the plot of a check, which is drawn `when` there is something to show."""

    def register(draw: Draw) -> Draw:
        _PANELS[kind] = draw, when
        return draw

    return register


def _scatter(ax: Axes, checks: Checks, x: FloatArray, y: FloatArray) -> None:
    shown = thinned(x.size, checks.influence.most_influential(50))
    points(ax, x[shown], y[shown], checks.model._sample.n_used)


def _against(checks: Checks, finding: Finding) -> tuple[FloatArray, str]:
    """The numeric variable that the finding blames, or else the fitted values."""
    design = checks._design
    for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
        if variable.name == finding.subject and variable.kind == "number":
            return design.selection.take(values).astype(np.float64), variable.name
    return checks.influence.fitted, "fitted value"


@panel_for(MixedLinearity)
@panel_for(Linearity)
def _residuals(ax: Axes, checks: Checks, finding: Finding) -> None:
    x, name = _against(checks, finding)
    baseline(ax)
    _scatter(ax, checks, x, checks.influence.residuals)
    trend(ax, x, checks.influence.residuals)
    label(ax, "Residuals: the red line should stay at 0", name, "residual")


def _by_level(
    ax: Axes, checks: Checks, codes: Array, levels: tuple[str, ...], y: FloatArray
) -> None:
    _scatter(ax, checks, codes + np.random.default_rng(0).uniform(-0.25, 0.25, codes.size), y)
    known = np.isfinite(y)
    counts, sums = np.bincount(codes[known]), np.bincount(codes[known], y[known])
    ax.plot(np.flatnonzero(counts), sums[counts > 0] / counts[counts > 0], ".-", color=RED, lw=1.5)
    ax.set_xticks(range(len(levels)), [literal(level, 40 // len(levels)) for level in levels])


@panel_for(MixedVariance)
@panel_for(ConstantVariance)
def _spread(ax: Axes, checks: Checks, finding: Finding) -> None:
    x, name = _against(checks, finding)
    size = np.abs(checks.influence.standardized)
    design, blamed = checks._design, finding.subject
    for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
        if variable.name == blamed and 0 < len(variable.levels) <= _MOST_LEVELS:
            _by_level(ax, checks, design.selection.take(values), variable.levels, size)
            name = blamed
            break
    else:
        _scatter(ax, checks, x, size)
        trend(ax, x, size)
    label(ax, "Spread: the red line should be level", name, "|standardised residual|")


@panel_for(NormalErrors)
def _quantiles(ax: Axes, checks: Checks, finding: Finding) -> None:
    _normal_quantiles(ax, checks, checks.influence.standardized, "standardised residual")


@panel_for(QuantileResiduals)
def _quantile_residuals(ax: Axes, checks: Checks, finding: Finding) -> None:
    _normal_quantiles(
        ax, checks, checks._measured_by(QuantileResiduals).values, "quantile residual"
    )


@panel_for(OutlyingGroup)
def _group_quantiles(ax: Axes, checks: Checks, finding: Finding) -> None:
    levels = checks._measured_by(OutlyingGroup)[0]
    _normal_quantiles(
        ax, checks, levels.standardized, f"standardised effect of {levels.groups.name}"
    )


def _normal_quantiles(ax: Axes, checks: Checks, residuals: FloatArray, name: str) -> None:
    ordered = np.sort(residuals[np.isfinite(residuals)])
    tails = np.r_[:200, ordered.size - 200 : ordered.size]
    shown = thinned(ordered.size, tails)
    ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
    points(
        ax,
        special.ndtri((shown + 0.625) / (ordered.size + 0.25)),
        ordered[shown],
        ordered.size if checks._design.source_rows is None else checks.model._sample.n_used,
    )
    label(ax, "Normal Q-Q: points should follow the line", "normal quantile", name)


def _observed_means(ax: Axes, bins: Bins) -> None:
    ax.errorbar(bins.places, bins.observed, 2 * bins.std_errors, fmt="o", ms=4, lw=1, color=BLUE)


@panel_for(LinkLinearity, when=lambda checks: checks._measured_by(LinkLinearity).bins)
def _means_along_predictor(ax: Axes, checks: Checks, finding: Finding) -> None:
    curve = checks._measured_by(LinkLinearity)
    assert curve.bins is not None
    _observed_means(ax, curve.bins)
    ax.plot(curve.bins.places, curve.bins.predicted, color=RED, lw=1.5)
    label(ax, "The fit, in red, should cross each bar", curve.variable, "mean outcome")


@panel_for(Calibration, when=lambda checks: checks._measured_by(Calibration).bins)
def _calibration(ax: Axes, checks: Checks, finding: Finding) -> None:
    bins = checks._measured_by(Calibration).bins
    assert bins is not None
    _observed_means(ax, bins)
    ax.plot(bins.predicted, bins.predicted, color=RED, lw=1.5)
    label(ax, "Calibration: the line should cross each bar", "mean prediction", "mean outcome")


@panel_for(Overdispersion)
def _squared_residuals(ax: Axes, checks: Checks, finding: Finding) -> None:
    seen = checks._measured_by(Overdispersion).seen
    squares, shown = np.square(seen.pearson_residuals), thinned(seen.means.size)
    baseline(ax, 1.0)
    points(ax, seen.means[shown], squares[shown], checks.model._sample.n_used)
    trend(ax, seen.means, squares)
    ax.set_yscale("symlog", linthresh=2)
    ax.set_ylim(bottom=0)
    label(ax, "Spread: the red line should stay at 1", "fitted value", "squared Pearson residual")


@panel_for(ExcessZeros)
def _smallest_counts(ax: Axes, checks: Checks, finding: Finding) -> None:
    zeros = checks._measured_by(ExcessZeros)
    counts = np.arange(zeros.observed.size)
    ax.bar(counts, zeros.observed, 0.7, color=BLUE)
    ax.plot(counts, zeros.expected, ".-", color=RED, lw=1.5)
    ax.locator_params(axis="x", integer=True)
    label(ax, "Counts: the bars should reach the fit, in red", "count", "share of the rows")


@panel_for(InfluentialRows)
def _leverage(ax: Axes, checks: Checks, finding: Finding) -> None:
    influence = checks.influence
    baseline(ax)
    _scatter(ax, checks, influence.leverage, influence.standardized)
    # The three are often neighbours, so each label takes its own side.
    strongest = sorted(influence.most_influential(3), key=lambda row: influence.leverage[row])
    sides = [((-4, -2), "right"), ((0, 5), "center"), ((4, -6), "left")]
    for position, (offset, side) in zip(strongest, sides, strict=False):
        place = influence.leverage[position], influence.standardized[position]
        ax.plot(*place, "o", ms=4, color=RED)
        ax.annotate(
            str(influence.row_names.of(influence.rows[[position]])[0]),
            place,
            offset,
            ha=side,
            textcoords="offset points",
            fontsize=8,
            color=RED,
        )
    ax.margins(0.1)
    label(ax, "Influence: the three strongest rows in red", "leverage", "standardised residual")


@panel_for(Autocorrelation, when=lambda checks: checks.model._sample.roles.time)
def _autocorrelations(ax: Axes, checks: Checks, finding: Finding) -> None:
    correlogram(ax, checks.serial.autocorrelations, checks.model._sample.n_used)
    label(ax, "Autocorrelation: bars should stay in the band", "lag", "correlation of residuals")


def _times(checks: Checks) -> Array:
    time = checks._design.roles.time
    assert time is not None
    return checks._design.selection.take(time.values)


@panel_for(Stationarity, when=lambda checks: checks.series)
def _residuals_over_time(ax: Axes, checks: Checks, finding: Finding) -> None:
    shown = thinned(checks.influence.rows.size)
    baseline(ax)
    ax.plot(
        _times(checks)[shown],
        checks.influence.residuals[shown],
        color=BLUE,
        lw=0.8,
        rasterized=shown.size > 600,
    )
    label(ax, "Residuals should keep returning to 0", "", "residual")


@panel_for(Stability, when=lambda checks: checks.series)
def _running_residuals(ax: Axes, checks: Checks, finding: Finding) -> None:
    model, shown = checks.model, thinned(checks.influence.rows.size)
    term = finding.subject or model.terms[model._solution.kept[-1]]
    scores = coefficient_scores(model, checks._design)[
        list(model._solution.kept).index(model.terms.index(term))
    ]
    baseline(ax)
    ax.plot(
        _times(checks)[shown],
        scores.cumsum()[shown],
        color=BLUE,
        lw=1,
        rasterized=shown.size > 600,
    )
    ax.set_yticks([0])
    label(ax, "A break would turn this line once, sharply", "", f"running pull on {term}")


@panel_for(Multicollinearity, when=lambda checks: len(checks.collinearity.predictors) > 1)
def _inflation(ax: Axes, checks: Checks, finding: Finding) -> None:
    worst = sorted(checks.collinearity.predictors, key=lambda predictor: predictor.gvif_adj)[-10:]
    inflation = np.array([predictor.gvif_adj**2 for predictor in worst])
    ax.barh(
        range(len(worst)),
        inflation,
        0.6,
        color=[RED if value >= 10 else BLUE for value in inflation],
    )
    ax.set_yticks(range(len(worst)), [literal(predictor.term, 18) for predictor in worst])
    ax.axvline(10, color=GREY, lw=0.8, ls="--")
    label(ax, "Overlap: 10 and over is high", "variance inflation (VIF)")


def panels_of(checks: Checks) -> dict[str, Callable[[Axes], None]]:
    """By the name of each check that has a plot."""
    found = {type(finding._source): finding for finding in checks.findings}
    return {
        found[kind].check: functools.partial(_draw, draw, checks, found[kind])
        for kind, (draw, when) in _PANELS.items()
        if kind in found and when(checks)
    }


def _draw(draw: Draw, checks: Checks, finding: Finding, ax: Axes) -> None:
    draw(ax, checks, finding)


@draws
def plot_checks(checks: Checks, *, check: str | None = None, ax: Axes | None = None) -> Figure:
    available = panels_of(checks)
    names = list(available) if check is None else [one_of("check", check, list(available))]
    figure, axes = panels_or(ax, len(names), "with check=, as in check='linearity'")
    for panel, name in zip(axes, names, strict=True):
        available[name](panel)
    return figure
