"""One panel for each check."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from betahat.core.arrays import Array, FloatArray
from betahat.core.options import one_of
from betahat.diagnostics.checks import Checks
from betahat.diagnostics.over_time import coefficient_scores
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


def _scatter(ax: Axes, checks: Checks, x: FloatArray, y: FloatArray) -> None:
    shown = thinned(x.size, checks.influence.most_influential(50))
    points(ax, x[shown], y[shown], checks.model._sample.n_used)


def _blamed(checks: Checks, check: str) -> str:
    return next(finding.subject for finding in checks.findings if finding.check == check)


def _against(checks: Checks, check: str) -> tuple[FloatArray, str]:
    """The numeric variable that the check blames, or else the fitted values."""
    subject = _blamed(checks, check)
    return (
        (checks.suspects[subject], subject)
        if subject in checks.suspects
        else (checks.influence.fitted, "fitted value")
    )


def _residuals(ax: Axes, checks: Checks) -> None:
    x, name = _against(checks, "linearity")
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
    ax.set_xticks(range(len(levels)), [literal(own, 40 // len(levels)) for own in levels])


def _spread(ax: Axes, checks: Checks) -> None:
    x, name = _against(checks, "constant variance")
    size = np.abs(checks.influence.standardized)
    design, blamed = checks.design, _blamed(checks, "constant variance")
    for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
        if variable.name == blamed and 0 < len(variable.levels) <= _MOST_LEVELS:
            _by_level(ax, checks, design.selection.take(values), variable.levels, size)
            name = blamed
            break
    else:
        _scatter(ax, checks, x, size)
        trend(ax, x, size)
    label(ax, "Spread: the red line should be level", name, "|standardised residual|")


def _quantiles(ax: Axes, checks: Checks) -> None:
    ordered = np.sort(checks.influence.standardized[np.isfinite(checks.influence.standardized)])
    tails = np.r_[:200, ordered.size - 200 : ordered.size]
    shown = thinned(ordered.size, tails)
    ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
    points(
        ax,
        special.ndtri((shown + 0.625) / (ordered.size + 0.25)),
        ordered[shown],
        max(ordered.size, checks.model._sample.n_used * (checks.model._stream is not None)),
    )
    label(
        ax, "Normal Q-Q: points should follow the line", "normal quantile", "standardised residual"
    )


def _leverage(ax: Axes, checks: Checks) -> None:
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


def _autocorrelations(ax: Axes, checks: Checks) -> None:
    correlogram(ax, checks.serial.autocorrelations, checks.model._sample.n_used)
    label(ax, "Autocorrelation: bars should stay in the band", "lag", "correlation of residuals")


def _times(checks: Checks) -> Array:
    time = checks.design.roles.time
    assert time is not None
    return checks.design.selection.take(time.values)


def _residuals_over_time(ax: Axes, checks: Checks) -> None:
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


def _running_residuals(ax: Axes, checks: Checks) -> None:
    model, shown = checks.model, thinned(checks.influence.rows.size)
    term = _blamed(checks, "stability") or model.terms[model._solution.kept[-1]]
    scores = coefficient_scores(model, checks.design)[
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


def _inflation(ax: Axes, checks: Checks) -> None:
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


def panels_of(checks: Checks) -> dict[str, Callable[[Axes, Checks], None]]:
    available: dict[str, Callable[[Axes, Checks], None]] = {
        "linearity": _residuals,
        "constant variance": _spread,
        "normal errors": _quantiles,
        "influence": _leverage,
    }
    if len(checks.collinearity.predictors) > 1:
        available["multicollinearity"] = _inflation
    if checks.model._sample.roles.time:
        available["autocorrelation"] = _autocorrelations
    if checks.series:
        available |= {"stationarity": _residuals_over_time, "stability": _running_residuals}
    return available


@draws
def plot_checks(checks: Checks, *, check: str | None = None, ax: Axes | None = None) -> Figure:
    available = panels_of(checks)
    names = list(available) if check is None else [one_of("check", check, list(available))]
    figure, axes = panels_or(ax, len(names), "with check=, as in check='linearity'")
    for panel, name in zip(axes, names, strict=True):
        available[name](panel, checks)
    return figure
