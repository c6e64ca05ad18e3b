"""Penalised, iteratively reweighted least squares, which chooses the penalties at each step."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError, TooFewRowsError, counted
from betahat.design.design import Design
from betahat.families.family import Family
from betahat.families.gaussian import LEAST_SQUARES
from betahat.families.negative_binomial import NegativeBinomial
from betahat.linear.generalized.chunks import Chunk, Chunks, prior_weights
from betahat.linear.generalized.theta import best_theta
from betahat.lstsq.moments import choose_shift, inverse_of, upper_factor
from betahat.lstsq.rank import drop_aliased
from betahat.lstsq.size import require_width
from betahat.smooths.columns import Binned, Columns, Dense
from betahat.smooths.dependence import dependent_penalties
from betahat.smooths.reml import Penalty, Problem, Roughness, cholesky
from betahat.smooths.smooth import Smooth, smooths_of
from betahat.smooths.solution import PenalisedSolution

T = TypeVar("T")
MAX_COLUMNS = 2_000
_LONG_TABLE = 20_000
_MOST_STEPS, _MOST_CHOICES, _MOST_HALVINGS = 100, 15, 30
# What a step gains, over the dispersion, once the penalties are settled and once the fit is.
_SETTLED, _CONVERGED = 0.01, 1e-7
_DRIFT, _CERTAIN = 0.05, 1e-8  # a move in a row's linear predictor, and a row's deviance
# Those of `drop_aliased` for a factor made from cross products, exact or binned.
_EXACT_PRECISION, _BINNED_PRECISION = 1e-7, 2e-3


class Working(NamedTuple):
    """The rows of one step's least squares."""

    eta: FloatArray
    weights: FloatArray
    residuals: FloatArray


@dataclass(frozen=True, eq=False)
class Estimates:
    solution: PenalisedSolution
    family: Family  # with any parameter that was estimated
    problem: Problem
    penalties: Sequence[Penalty]
    columns: Columns
    working: Working
    is_separated: bool = False


class _Predicted(Chunks):
    """Rows whose linear predictor is known, and so need no columns."""

    def __init__(self, y: FloatArray, eta: FloatArray, weights: FloatArray | None) -> None:
        self.chunk = Chunk(np.empty((1, y.size)), y, eta, weights)

    def summed(self, work: Callable[[Chunk], T]) -> T:
        return work(self.chunk)


def _estimable(
    cross: FloatArray, smooths: Sequence[Smooth], precision: float
) -> tuple[IntArray, FloatArray]:
    """The columns that repeat no others where no penalty tells them apart, and the alias matrix."""
    matrix = np.pad(cross, (0, 1))
    for smooth in smooths:
        block, roughness = np.ix_(smooth.columns, smooth.columns), smooth.shapes[0].matrix
        matrix[block] += roughness * (cross[block].trace() / (roughness.trace() or 1.0))
    lengths = np.sqrt(matrix.diagonal())
    cosines = matrix / np.outer(*[np.where(lengths > 0, lengths, 1.0)] * 2)
    sizes, axes = np.linalg.eigh(cosines)
    factor = upper_factor(np.sqrt(sizes.clip(0))[:, None] * axes.T * lengths)
    kept, _, aliases = drop_aliased(factor, np.zeros(len(matrix)), np.full(len(cross), precision))
    return kept, aliases


def _has_run_off(family: Family, y: FloatArray, eta: FloatArray, change: FloatArray) -> bool:
    """Whether rows at a limit still move at the last step, or many are fitted beyond all doubt."""
    if not (is_at_limit := family.is_at_limit(y)).any():
        return False
    n_certain = np.count_nonzero(family.deviance(y[is_at_limit], eta[is_at_limit]) < _CERTAIN)
    return bool(np.abs(change[is_at_limit]).max() > _DRIFT or n_certain > y.size / 10)


class _Fitter:
    def __init__(self, design: Design, has_known_dispersion: bool) -> None:
        self.design, self.smooths = design, smooths_of(design.blueprint)
        self.prior, self.offset = prior_weights(design), design.offset()
        self.shift = np.append(choose_shift(design)[:-1], 0.0)
        for smooth in self.smooths:  # which are centred already
            self.shift[smooth.columns] = 0.0
        self.columns, self.plain_cross, (self.kept, self.aliases) = self._prepared()
        roughness = [Roughness.of(smooth, self.kept) for smooth in self.smooths]
        self.n_unpenalised = self.kept.size - sum(smooth.rank for smooth in roughness)
        if design.n_obs <= self.n_unpenalised:
            raise TooFewRowsError(
                f"Too few rows: {counted(design.n_rows, 'row')} used and"
                f" {design.sample.dropped_summary()}. Even with straight lines for its smooths, the"
                f" model needs more than {self.n_unpenalised:,}. Use fewer terms."
            )
        df = design.n_obs - self.n_unpenalised
        self.problem = Problem(roughness, df, 1.0 if has_known_dispersion else None)

    def _weighted(self, values: FloatArray) -> FloatArray:
        return values if self.prior is None else self.prior * values

    def _prepared(self) -> tuple[Columns, FloatArray, tuple[IntArray, FloatArray]]:
        """Bins would hide that a column repeats a smooth, so any close call is made exactly."""
        design, weights = self.design, self._weighted(np.ones(self.design.n_rows))
        if design.n_rows > _LONG_TABLE and self.smooths and not design.selection.is_dependent:
            binned = Binned(design, self.shift, self.smooths)
            estimable = _estimable(cross := binned.cross(weights), self.smooths, _BINNED_PRECISION)
            if not estimable[1].size:
                return binned, cross, estimable
        dense = Dense(design, self.shift)
        cross = dense.cross(weights)
        return dense, cross, _estimable(cross, self.smooths, _EXACT_PRECISION)

    def _times(self, coefficients: FloatArray) -> FloatArray:
        spread = np.zeros(self.shift.size - 1)
        spread[self.kept] = coefficients
        return self.columns.times(spread)

    def _working(self, family: Family, y: FloatArray, eta: FloatArray) -> Working:
        if family == LEAST_SQUARES:
            return Working(eta, self._weighted(np.ones(y.size)), y - eta)
        gradient, hessian = family.gradient_hessian(y, eta)
        return Working(eta, self._weighted(hessian), -gradient / hessian)

    def _moments(self, family: Family, working: Working) -> FloatArray:
        """Of the kept columns and, last, the working residuals."""
        cross = self.plain_cross if family == LEAST_SQUARES else self.columns.cross(working.weights)
        weighted = working.weights * working.residuals
        moments = np.pad(cross[np.ix_(self.kept, self.kept)], (0, 1))
        moments[-1, :-1] = moments[:-1, -1] = self.columns.sums(weighted)[self.kept]
        moments[-1, -1] = weighted @ working.residuals
        if not np.isfinite(moments).all():
            raise np.linalg.LinAlgError("the weights overflow")
        return moments

    def _penalties(
        self, moments: FloatArray, working: Working, moved: FloatArray, last: Sequence[Penalty]
    ) -> Sequence[Penalty]:
        """The working outcome is the residuals plus what the coefficients have `moved` by."""
        if self.smooths and self.design.selection.is_dependent:
            assert isinstance(self.columns, Dense)
            lines = np.vstack([self.columns.lines[self.kept], working.residuals])
            lines[-1] += moved @ lines[:-1]
            lines *= np.sqrt(working.weights)
            return dependent_penalties(self.problem, lines, self.design.selection)
        adding = np.eye(len(moments))
        adding[-1, :-1] = moved
        return self.problem.solve(adding @ moments @ adding.T, last).penalties

    def _deviance(self, family: Family, y: FloatArray, eta: FloatArray) -> float:
        return float(self._weighted(family.deviance(y, eta)).sum())

    @np.errstate(all="ignore")  # a wild step is halved
    def fit(self, family: Family, y: FloatArray, mean: float) -> Estimates | None:
        """None if the estimates run off without end, as they do under separation."""
        finds_theta = isinstance(family, NegativeBinomial) and family.parameter is None
        guess = family.link((np.clip(y, *family.link.mean_range) + mean) / 2)
        start, moved = np.zeros((2, self.kept.size))
        start[0] = np.mean(guess - self.offset) if self.design.blueprint.intercept else 0.0
        eta = np.full(y.size, start[0]) + self.offset
        working = self._working(family, y, guess)
        working = working._replace(residuals=working.residuals + guess - eta)
        penalties: Sequence[Penalty] = ()
        is_settled = False
        for count in range(_MOST_STEPS):
            moments = self._moments(family, working)
            if not is_settled:
                penalties = self._penalties(moments, working, moved, penalties)
            information, penalty = moments[:-1, :-1], self.problem.total(penalties, moved.size)
            r = cholesky(information + penalty)
            score = lapack.dtrtrs(r, moments[-1, :-1] - penalty @ moved, trans=1)[0]
            step = lapack.dtrtrs(r, score)[0]
            change = self._times(step)
            # No gain is sought below what a heavy penalty's rounding leaves.
            noise = (
                1e-11 * (moved @ information @ moved) + 1e-26 * information[0, 0] * start[0] ** 2
            )
            gain = (score @ score - noise) / (moments[-1, -1] / self.problem.df + 1e-300)
            if count and gain < _CONVERGED:
                break
            is_settled = count > _MOST_CHOICES or (count > 0 and gain < _SETTLED)
            if family != LEAST_SQUARES:
                value = functools.partial(self._value, family, y, penalty)
                highest = value(eta, moved) * (1 + 1e-6) if count else np.inf
                for _ in range(_MOST_HALVINGS):
                    if value(eta + change, moved + step) < highest:
                        break
                    step, change = step / 2, change / 2
            eta, moved = eta + change, moved + step
            if finds_theta and isinstance(family, NegativeBinomial):
                theta = best_theta(_Predicted(y, eta, self.prior), family, np.empty(0), mean)
                family = replace(family, parameter=theta)
            working = self._working(family, y, eta)
        else:
            return None
        if _has_run_off(family, y, eta, change):
            return None
        working = self._working(family, self.design.observed(), eta + change)
        solution = self._solution(start + moved + step, r, information, working)
        return Estimates(solution, family, self.problem, penalties, self.columns, working)

    def _value(
        self, family: Family, y: FloatArray, penalty: FloatArray, eta: FloatArray, moved: FloatArray
    ) -> float:
        return self._deviance(family, y, eta) + float(moved @ penalty @ moved)

    def _solution(
        self, shifted: FloatArray, r: FloatArray, information: FloatArray, working: Working
    ) -> PenalisedSolution:
        estimate, inverse = shifted.copy(), inverse_of(r)
        estimate[0] -= self.shift[self.kept] @ shifted
        pearson = float(working.weights @ np.square(working.residuals))
        gram = inverse.T @ information @ inverse
        return PenalisedSolution(
            self.shift, self.kept, r, shifted, estimate, self.aliases, pearson, gram
        )


def estimate(design: Design, family: Family, mean: float, has_known_dispersion: bool) -> Estimates:
    """Under separation each outcome moves a little toward the mean, as if by a row for each
    unpenalised coefficient (Clogg and others, 1991), which keeps the estimates finite.
    """
    require_width(design, MAX_COLUMNS)
    fitter, y = _Fitter(design, has_known_dispersion), design.observed()
    for share in (0.0, fitter.n_unpenalised / (fitter.n_unpenalised + design.n_obs)):
        try:
            estimates = fitter.fit(family, y + share * (mean - y) if share else y, mean)
        except np.linalg.LinAlgError:
            estimates = None
        if estimates is not None:
            return replace(estimates, is_separated=share > 0)
        if not family.is_at_limit(y).any():
            break
    raise DataError(
        f"The {family.name} fit of {design.blueprint.formula} did not converge, so it has no"
        " estimates. Look for extreme values in the predictors and any offset, take the log of"
        " one that spans many orders of magnitude, or use fewer terms."
    )
