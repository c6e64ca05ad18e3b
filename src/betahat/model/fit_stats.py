"""How well predictions fit, from sums that merge across parts."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.families.metrics import ACCURACY, BRIER, LOG_LOSS, class_lines


@tagged("FitStats")
@dataclass(frozen=True)
class FitStats:
    """In-sample fit. With weights, sums of squares are weighted."""

    nobs: int
    rmse: float
    r2: float


@tagged("ClassStats")
@dataclass(frozen=True)
class ClassStats(FitStats):
    """Of a classifier. `r2` is the share of the Brier score saved, against the classes' shares."""

    log_loss: float
    brier: float
    accuracy: float


def error_sums(errors: FloatArray, centred: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Over the rows whose error is not NaN: their count and weight, and three weighted sums.

    `centred` is the outcome less any value near its mean, the same for every part.
    """
    is_scored = ~np.isnan(errors)
    counted = is_scored * (1.0 if weights is None else weights)
    columns = (np.square(np.where(is_scored, errors, 0.0)), centred, np.square(centred))
    return np.array([is_scored.sum(), counted.sum(), *(counted @ column for column in columns)])


def stats_of(sums: FloatArray) -> FitStats:
    if not sums[0]:
        return FitStats(0, np.nan, np.nan)
    mse, mean, square = map(float, sums[2:] / sums[1])
    variance = square - mean**2
    r2 = 1 - mse / variance if variance > 1e-13 * square else np.nan
    return FitStats(int(sums[0]), mse**0.5, r2)


def class_sums(
    classes: FloatArray, probabilities: FloatArray, weights: FloatArray | None
) -> FloatArray:
    """Over the rows whose probabilities are not NaN: their count, three losses and each class's weight."""
    lines = class_lines(probabilities)
    is_scored = ~np.isnan(lines[0])
    classes, probabilities = classes[is_scored], probabilities[..., is_scored]
    counted = np.ones(classes.size) if weights is None else weights[is_scored]
    losses = [counted @ each.loss(classes, probabilities) for each in (LOG_LOSS, BRIER, ACCURACY)]
    totals = np.bincount(classes.astype(np.int64), counted, len(lines))
    return np.array([classes.size, *losses, *totals])


def class_stats_of(sums: FloatArray) -> ClassStats:
    if not sums[0]:
        return ClassStats(0, *[np.nan] * 5)
    log_loss, brier, wrong, *shares = map(float, sums[1:] / sums[4:].sum())
    mse = brier if len(shares) == 2 else brier / 2  # since an error shows in two classes
    variance = (1 - sum(share**2 for share in shares)) / 2
    r2 = 1 - mse / variance if variance else np.nan
    return ClassStats(int(sums[0]), mse**0.5, r2, log_loss, brier, 1 - wrong)
