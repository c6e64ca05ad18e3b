"""Calibration, ROC and precision-recall curves of out-of-fold probabilities."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.core.errors import OptionError
from betahat.families.metrics import class_lines
from betahat.report.plots.canvas import GREY, baseline, label, legend, literal, single
from betahat.validation import classification
from betahat.validation.cross_validation import CrossValidation

CURVES = {
    "calibration": (
        classification.calibration,
        ("Calibration: the diagonal is right", "predicted probability", "observed share"),
    ),
    "roc": (
        classification.roc,
        ("ROC: the diagonal is chance", "false positive rate", "true positive rate"),
    ),
    "precision_recall": (
        classification.precision_recall,
        ("Precision against recall", "recall", "precision"),
    ),
}
_MOST_CLASSES, _MOST_POINTS = 10, 500


def draw_curves(results: Sequence[CrossValidation], kind: str, ax: Axes | None) -> Figure:
    """Of two classes, a curve for each result; of more, one for each common class of the first."""
    first, (curve, (title, across, up)) = results[0], CURVES[kind]
    if not (classes := first.classes):
        raise OptionError(f"The {kind} plot is for classes, and this outcome has none.")
    outcomes, weights = first._trial.outcomes.astype(np.int64), first._trial.weights
    totals = np.bincount(outcomes, weights, len(classes))
    if len(classes) == 2:
        shown = [(result.name, result, 1) for result in results]
        subject = f"{first._design.blueprint.response}: {classes[1]}"
    else:
        common = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CLASSES])
        shown, subject = [(str(classes[k]), first, k) for k in common], first.name
    figure, ax = single(ax, (4.8, 3.9))
    for name, result, position in shown:
        if 0 < totals[position] < totals.sum():
            chances = class_lines(result._trial.ranked_predictions)[position]
            x, y = curve(outcomes == position, chances, weights)
            kept = np.unique(np.linspace(0, x.size - 1, _MOST_POINTS).astype(np.int64))
            ax.plot(
                x[kept],
                y[kept],
                marker="o" if kind == "calibration" else "",
                drawstyle="steps-pre" if kind == "precision_recall" else "default",
                ms=3.5,
                lw=1.3,
                label=f" {literal(name, 24)}",
            )
    if ax.lines:
        legend(ax)
    if kind != "precision_recall":
        ax.axline((0, 0), slope=1, color=GREY, lw=0.8, zorder=0)
    elif len(classes) == 2:
        baseline(ax, totals[1] / totals.sum())
    label(ax, f"{title} ({subject})", across, up)
    return figure
