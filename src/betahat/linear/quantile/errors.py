"""The standard errors of one quantile's fit.

The bread needs each row's density at its quantile. That is Powell's (1991) count of the residuals
near zero, after a linear model of their size has made them alike. Where few rows inform a
direction, it yields to that model.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.results import critical_t
from betahat.design.design import Design
from betahat.inference.corrected import AnyCovariance
from betahat.inference.error_choice import HETEROSCEDASTIC, ErrorChoice
from betahat.linear.m_estimation.columns import Columns, gram, spaced, with_ridge
from betahat.linear.m_estimation.errors import WorkingRows, with_noisy_bread, without_errors
from betahat.linear.m_estimation.spread import expected_sizes
from betahat.linear.quantile.program import solve_program
from betahat.lstsq.solve import Solution

_PRIOR_ROWS = 20.0  # near the fit, for each column, at which counts and the model weigh the same
_BEYOND_STEP = 1.02  # so that an interval holds the next value, and does not merely touch it
_MANY_TIES = 0.05  # of the rows
_Z = 1.96
_BY_ROW = ("classical", *HETEROSCEDASTIC)
# These two were set by simulation. The full band overstates a tail's sparsity, and the df of a
# sandwich by row already allow for the noise of a density.
_BAND = 0.7  # of Hall and Sheather's
_NOISE = 0.5  # over the rows in the band, what the inverse of the df gains


def hall_sheather(quantile: float, n_rows: float) -> float:
    """Their (1988) half-width, in probability, of the band that suits a 95% interval."""
    z = special.ndtri(quantile)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    return float((_Z**2 * 1.5 * density**2 / (2 * z * z + 1) / n_rows) ** (1 / 3))


@dataclass(frozen=True, eq=False)
class _Fit:
    """`columns` are orthonormal. `residuals` and `scores` are not weighted."""

    columns: Columns
    quantile: float
    effects: FloatArray
    roots: FloatArray
    residuals: FloatArray
    is_on_fit: BoolArray

    @classmethod
    def of(cls, columns: Columns, effects: FloatArray, quantile: float) -> "_Fit":
        residuals = columns.residuals(effects)
        is_on_fit = columns.is_on_fit(effects, residuals)
        roots = np.ones(residuals.size) if columns.root_weights is None else columns.root_weights
        residuals[is_on_fit] = 0.0
        return cls(columns, quantile, effects, roots, residuals / roots, is_on_fit)

    @property
    def has_ties(self) -> bool:
        return int(np.count_nonzero(self.is_on_fit)) > self.columns.rank + 1

    @property
    def meat(self) -> FloatArray:
        """The covariance of the scores' sum, if the model is right and the rows are independent."""
        q, roots = self.columns.q, self.columns.root_weights
        cross = np.eye(len(q)) if roots is None else gram(q, np.square(roots))
        return self.quantile * (1 - self.quantile) * cross

    def scores(self) -> FloatArray:
        """Times the roots of the weights. Those of the rows on the fit make the sum zero."""
        scores = (self.quantile - (self.residuals < 0)) * self.roots
        scores[self.is_on_fit] = 0.0
        on_fit = self.columns.q[:, self.is_on_fit]
        scores[self.is_on_fit] = np.linalg.lstsq(on_fit, -(self.columns.q @ scores))[0]
        return np.asarray(scores)


class _Band(NamedTuple):
    """The residuals nearest to zero."""

    is_inside: BoolArray
    density: float
    n_rows: int
    share: float  # of the rows that are off the fit

    @classmethod
    def of(cls, residuals: FloatArray, rank: int, quantile: float) -> "_Band":
        """The fit passes through `rank` rows by construction, and they tell nothing of a density."""
        count = residuals.size - rank
        wanted = max(round(_BAND * hall_sheather(quantile, residuals.size) * count), 2)
        first = max(int(np.count_nonzero(residuals < 0)) - wanted, 0)
        last = min(int(np.count_nonzero(residuals <= 0)) + wanted, residuals.size) - 1
        ordered = np.partition(residuals, first)
        low, high = ordered[first], np.partition(ordered[first:], last - first)[last - first]
        is_inside = (residuals >= low) & (residuals <= high)
        gaps = max(int(np.count_nonzero(is_inside)) - rank, 1)
        return cls(is_inside, gaps / (count + 1) / float(high - low), gaps, gaps / count)


def _relative_counts(fit: _Fit, band: _Band) -> FloatArray:
    """Factors that average 1, and favour the rows in the band as far as there are enough of them."""
    is_counted = band.is_inside & ~fit.is_on_fit
    belief = band.share / (band.share + _PRIOR_ROWS * fit.columns.leverage)
    relative = 1 + belief * (is_counted / is_counted.mean() - 1)
    return np.asarray(relative / relative.mean())


def _is_coarse(fit: _Fit, band: _Band) -> bool:
    """Whether many of the rows near the fit share an outcome."""
    rows = spaced(np.flatnonzero(band.is_inside))
    near = (fit.columns.y[rows] / fit.roots[rows]).astype(np.float32)
    return fit.has_ties or np.unique(near).size < 0.5 * near.size


def _margins(fit: _Fit, working: WorkingRows, design: Design, choice: ErrorChoice) -> FloatArray:
    """For each row, the 95% margin of error of the chance of an outcome below its fitted value."""
    q = fit.columns.q
    variances, critical = np.einsum("ij,ij->j", fit.meat @ q, q), _Z
    if choice.kind not in _BY_ROW:
        of_scores = working.covariance(design, choice)
        variances = np.fmax(variances, of_scores.variance((working.to_coordinates @ q).T))
        critical = float(critical_t(0.95, np.median(of_scores.of_coefficients.df)))
    return np.asarray(critical * np.sqrt(variances + 1e-300) / fit.roots)


def _densities_across_steps(fit: _Fit, margins: FloatArray) -> FloatArray | None:
    """Low enough that each row's interval reaches any value to which its quantile might jump.

    The fit is made again at either end of the `margins`. None if no fit rests on tied rows.
    """
    columns, moves, has_ties = fit.columns, np.zeros(margins.size), fit.has_ties
    least, most = 1e-3 * fit.quantile, 1 - 1e-3 * (1 - fit.quantile)
    for side in (-1, 1):
        quantiles = np.clip(fit.quantile + side * margins, least, most)
        effects = solve_program(*columns.with_linear_weights, quantiles).effects
        has_ties |= _Fit.of(columns, effects, fit.quantile).has_ties
        moves = np.maximum(moves, np.abs((effects - fit.effects) @ columns.q / fit.roots))
    return margins / np.maximum(_BEYOND_STEP * moves, 1e-300) if has_ties else None


def _steadied(fit: _Fit, scores: FloatArray) -> FloatArray:
    """If the model is right, each score's variance is known. Few rows in a tail cannot overrule that."""
    quantile = fit.quantile
    known = quantile * (1 - quantile) * np.square(fit.roots)
    tail = min(quantile, 1 - quantile)
    belief = tail / (tail + _PRIOR_ROWS * fit.columns.leverage) * ~fit.is_on_fit
    squares = (known + belief * (np.square(scores) - known)) * (
        1 - np.minimum(fit.columns.leverage, 1.0)
    )
    return np.copysign(np.sqrt(squares), scores)


def quantile_errors(
    design: Design, columns: Columns, fitted: Solution, quantile: float, choice: ErrorChoice
) -> tuple[dict[str, Any], WorkingRows | None]:
    """The fields of a model that depend on its type of errors; and, unless it is exact, their rows."""
    fit, rank = _Fit.of(columns, columns.effects_of(fitted), quantile), columns.rank
    if fit.is_on_fit.all():
        none = without_errors(rank, choice, is_certain=True)
        return {"_solution": fitted, "_covariance": none, "_is_stepped": False}, None
    q, scores, identity = columns.q, fit.scores(), np.eye(rank)
    is_classical = choice.kind == "classical"
    if choice.kind in _BY_ROW and choice.adjust:
        scores = _steadied(fit, scores)
    working = WorkingRows(columns, fitted, q, scores, identity, identity)
    sizes = np.ones(design.n_rows)
    if not is_classical:
        unweighted = q if columns.root_weights is None else q / fit.roots
        sizes = expected_sizes(unweighted, fit.residuals, ~fit.is_on_fit)
    band = _Band.of(fit.residuals / sizes, rank, quantile)
    densities = band.density / sizes
    across = None
    if _is_coarse(fit, band):
        across = _densities_across_steps(fit, _margins(fit, working, design, choice))
    if across is not None:
        densities = np.minimum(across, densities)
    elif not is_classical:
        densities *= _relative_counts(fit, band)
    working = replace(working, bread=with_ridge(gram(q, densities)))
    covariance: AnyCovariance
    if is_classical:
        inverse = np.linalg.inv(working.bread)
        covariance = working.classical(inverse @ fit.meat @ inverse, design.n_rows - rank)
    else:
        covariance = working.covariance(design, choice)
    if choice.kind not in _BY_ROW:
        covariance = with_noisy_bread(covariance, _NOISE / band.n_rows)
    fields = {"_solution": working.solution, "_covariance": covariance}
    is_stepped = across is not None and bool(fit.is_on_fit.mean() > _MANY_TIES)
    return fields | {"_is_stepped": is_stepped}, working
