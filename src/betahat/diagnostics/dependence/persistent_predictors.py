"""Stambaugh's bias: a persistent predictor whose shocks move the outcome, as a dividend yield's do.

The cure is IVX (Kostakis, Magdalinos and Stamatogiannis, 2015), which instruments the predictor by
a less persistent sum of its own changes.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.diagnostics.base import Check, Examined
from betahat.diagnostics.dependence.shared_patterns import share_explained
from betahat.diagnostics.dependence.unit_roots import is_one_series
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.refits import (
    EstimatorRefit,
    Refit,
    gravest_change,
)

_PERSISTENT = 0.8  # the least first autocorrelation
_NEAR_ROOT = 50  # rows times one less that autocorrelation; beyond it, the bias is slight
_ENDOGENOUS = 0.3  # the least correlation of the shocks with the residuals
_INSTRUMENT_RATE = 0.95  # the instrument's root is 1 - 1 / rows**rate, as its authors advise
_MOST_COLUMNS = 50


@dataclass(frozen=True)
class Persistence:
    column: int
    root: float
    correlation: float  # of its shocks over the outcome's periods, with the residuals


def _shocks(values: FloatArray, horizon: int) -> tuple[float, FloatArray]:
    """The first autoregressive root, and the news in each value's following `horizon` periods."""
    centred = values - values.mean()
    root = float(centred[1:] @ centred[:-1] / (centred[:-1] @ centred[:-1]))
    return root, centred[horizon:] - min(root, 1.0) ** horizon * centred[:-horizon]


def ivx(
    x: FloatArray, y: FloatArray, residuals: FloatArray, persistent: list[int], horizon: int
) -> tuple[FloatArray, FloatArray]:
    """The slopes on the rows of `x`, and their covariance. The outcome spans `horizon` periods."""
    from scipy.signal import lfilter

    count, scales = y.size, x.std(axis=1)
    x = (x - x.mean(axis=1, keepdims=True)) / scales[:, None]
    instruments, root = x.copy(), 1 - count**-_INSTRUMENT_RATE
    changes = np.diff(x[persistent], prepend=x[persistent, :1])
    instruments[persistent] = lfilter([1], [1, -root], changes)
    means = instruments.mean(axis=1)
    centred = instruments - means[:, None]
    # One period's shock enters `horizon` outcomes, so its weight is the sum of their instruments.
    loads = np.array([np.convolve(column, np.ones(horizon)) for column in centred])
    shocks = np.array([_shocks(x[column], horizon)[1] for column in persistent])
    endogeneity = share_explained(shocks, residuals[:-horizon])
    noise = residuals @ residuals / (count - len(x) - 1)
    meat = noise / horizon * (loads @ loads.T)
    if horizon == 1:
        meat = (centred * np.square(residuals)) @ centred.T * count / (count - len(x) - 1)
    meat += noise * horizon * endogeneity * count * np.outer(means, means)
    bread = np.linalg.pinv(centred @ x.T) / scales[:, None]
    return bread @ centred @ (y - y.mean()), bread @ meat @ bread.T


class PersistentPredictors(Check[tuple[list[Persistence], Refit] | None]):
    name = "persistent predictor"
    stage = Stage.DEPENDENCE

    def applies(self, fit: Examined) -> bool:
        design, plan = fit.design, fit.model._blueprint
        return (
            fit.whole is not None
            and is_one_series(design)
            and plan.intercept
            and 1 < plan.width <= _MOST_COLUMNS
            and design.selection.weights is None
            and design.timing.overlap < design.n_rows // 3
            and not any(finding.is_spurious for finding in fit.earlier)
        )

    def measure(self, fit: Examined) -> tuple[list[Persistence], Refit] | None:
        model, design, residuals = fit.model, fit.design, fit.influence.residuals
        count, horizon, kept = design.n_rows, design.timing.overlap + 1, model._solution.kept[1:]
        block = design.block(slice(None), np.zeros(len(model.terms) + 1), weighted=False)
        x, y, found = block[kept], block[-1], []
        for index, values in enumerate(x):
            root, shocks = _shocks(values, horizon)
            is_persistent = root > _PERSISTENT and count * (1 - root) < _NEAR_ROOT
            is_own_past = np.allclose(values[horizon:], y[:-horizon])
            is_smooth = np.unique(np.round(np.diff(values, 2) / values.std(), 8)).size < 5
            if is_persistent and not is_own_past and not is_smooth:
                correlation = float(np.corrcoef(shocks, residuals[:-horizon])[0, 1])
                found.append(Persistence(index, root, correlation))
        least = max(_ENDOGENOUS, 2.6 / math.sqrt(count))  # significant at 1%
        if not any(abs(predictor.correlation) >= least for predictor in found):
            return None
        slopes, covariance = ivx(
            x, y, residuals, [predictor.column for predictor in found], horizon
        )
        width = len(model.terms)
        coefficients, spread = np.full(width, np.nan), np.full((width, width), np.nan)
        coefficients[kept], spread[np.ix_(kept, kept)] = slopes, covariance
        df = (count - len(x) - 1) / horizon
        refit = EstimatorRefit("by IVX", model, coefficients, spread, df, spares_untestable=True)
        found = [replace(predictor, column=int(kept[predictor.column])) for predictor in found]
        return sorted(found, key=lambda predictor: -abs(predictor.correlation)), refit

    def grade(
        self, fit: Examined, measured: tuple[list[Persistence], Refit] | None
    ) -> Finding | None:
        if measured is None:
            return None
        (worst, *_), refit = measured
        term, (change, refitted) = fit.model.terms[worst.column], gravest_change([refit])
        advice = f"report the IVX estimate of {term}, which allows for its persistence"
        return Finding(
            self,
            "serious" if change and change.is_undone else "minor",
            f"{term} is persistent (autocorrelation {worst.root:.2f}), and its shocks have a"
            f" correlation of {worst.correlation:.2f} with the outcome's.",
            "Least squares is then biased (Stambaugh), and finds too much predictability; IVX"
            " allows for that.",
            sentence(advice),
            term,
            fault=f"{term} is persistent and its shocks move the outcome, which biases its slope",
            advice=advice,
            example=refitted,
            refits=(refit,),
        )
