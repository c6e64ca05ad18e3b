"""A few rows far out in a predictor that drag the fit to themselves, and so leave no large residual.

They are found from a fit of the central rows, as in a forward search (Atkinson and Riani, 2000).
A large group hides itself wherever it lies, and is found from a robust fit.
"""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import name_rows
from betahat.diagnostics import resistant
from betahat.diagnostics.base import Check, Examined, examined
from betahat.diagnostics.data.outliers import values_in, without_rows
from betahat.diagnostics.findings import Finding, Stage, sentence
from betahat.diagnostics.form.linearity import Linearity
from betahat.diagnostics.refits import gravest_change
from betahat.diagnostics.trials import FixPlan, Trial
from betahat.linear.robust.estimation import estimate
from betahat.linear.robust.losses import Bisquare

_FEWEST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 20, 20_000, 12
_CENTRAL = 0.8  # the share of the rows, by leverage, that the search starts from
_MOST_APART = 0.12  # of the rows
_ORDINARY, _FAR = 3.0, 4.5  # in SDs of a prediction's error
_GAP = 1.5  # between the nearest of the group and the farthest of the rest
_STEPS = 6
_MOST_SEARCHED_ROWS = 2_000  # for a large group
_VERY_FAR, _WIDE_GAP = 10.0, 4.0  # for a large group, which the tail of a skewed outcome is not


def _distances(x: FloatArray, y: FloatArray, is_fitted: BoolArray) -> FloatArray | None:
    """Each row's residual from the fit of some, over its own SD; None if they do not settle it."""
    inside = x[:, is_fitted]
    gram, df = inside @ inside.T, int(is_fitted.sum()) - len(x)
    if df < 5 or np.linalg.cond(gram) > 1e10:
        return None
    weights = np.linalg.solve(gram, x)
    residuals = y - (weights[:, is_fitted] @ y[is_fitted]) @ x
    leverage = (weights * x).sum(axis=0)
    variances = np.maximum(1 + np.where(is_fitted, -leverage, leverage), 1e-9)
    variances *= np.square(residuals[is_fitted]).sum() / df
    return np.abs(residuals) / np.sqrt(variances) if variances.all() else None


def _group_apart(x: FloatArray, y: FloatArray, leverage: FloatArray) -> IntArray | None:
    is_fitted = leverage <= np.quantile(leverage, _CENTRAL)
    for _ in range(_STEPS):
        if (distances := _distances(x, y, is_fitted)) is None:
            return None
        is_fitted = distances < _ORDINARY
    assert distances is not None
    order = np.argsort(-distances, kind="stable")[: int(_MOST_APART * y.size) + 1]
    sizes = distances[order]
    gaps = np.where(sizes[:-1] >= _FAR, sizes[:-1] / np.maximum(sizes[1:], 1.0), 0.0)
    return order[: gaps.argmax() + 1] if gaps.max() >= _GAP else None


def _large_group_apart(fit: Examined) -> IntArray | None:
    if fit.design.n_rows > _MOST_SEARCHED_ROWS or fit.design.selection.is_dependent:
        return None
    columns, effects, scale, _ = estimate(fit.design, Bisquare(), 0)
    if not scale:
        return None
    distances = np.abs(columns.residuals(effects)) / scale
    order = np.argsort(-distances, kind="stable")
    sizes = distances[order]
    is_gap = (sizes[:-1] >= _VERY_FAR) & (sizes[:-1] >= _WIDE_GAP * sizes[1:])
    counts = np.flatnonzero(is_gap) + 1
    is_large = counts.size and counts[-1] > _MOST_APART * sizes.size
    return np.sort(order[: counts[-1]]) if is_large else None


class RowsApart(Check[IntArray | None]):
    name = "rows apart"
    stage = Stage.DATA
    mimics_others = True

    def applies(self, fit: Examined) -> bool:
        return (
            fit.whole is not None
            and not fit.model.absorbed
            and _FEWEST_ROWS <= fit.rows.n_rows <= _MOST_ROWS
            and 1 < fit.model._solution.rank <= _MOST_COLUMNS
            and not any(finding.status == "serious" for finding in fit.earlier)
        )

    def measure(self, fit: Examined) -> IntArray | None:
        solution, leverage = fit.model._solution, fit.influence.leverage
        rotated = solution.orthonormal_map @ fit.design.block(slice(None), solution.shift)
        group = _group_apart(rotated[:-1], rotated[-1], leverage)
        # One row has a check of its own, and central rows hide nothing.
        is_remote = (
            group is not None and group.size > 1 and leverage[group].min() > 2 * leverage.mean()
        )
        return np.sort(group) if group is not None and is_remote else _large_group_apart(fit)

    def grade(self, fit: Examined, measured: IntArray | None) -> Finding | None:
        if measured is None or not (refits := without_rows(fit, measured)):
            return None
        change, example = gravest_change(refits, "without them")
        rest = refits[0].trial
        if change is None or change.size < 1 or rest.model.is_exact:
            return None
        # The far end of a true curve looks the same, but then the other rows bend too.
        curve = Linearity().finding_on(examined(rest, fit.lags))
        is_small = measured.size <= _MOST_APART * fit.design.n_rows
        if is_small and curve is not None and curve.is_failed:
            return None
        rows = name_rows(fit.influence.rows[measured], fit.influence.row_names)
        fault = (
            f"{rows} lie apart from the rest, and pull the fit away from it; the first has"
            f" {values_in(fit.design, measured[0])}"
        )
        advice = f"check whether {rows} belong with the others, and report the fit without them too"
        return Finding(
            self,
            "serious",
            sentence(fault),
            "The other rows follow a different relation, which these few hide.",
            sentence(advice),
            fault=fault,
            advice=advice,
            example=example,
            refits=refits,
        )

    def fixes(self, finding: Finding, base: Trial) -> FixPlan | None:
        return resistant.plan_against(finding, base)
