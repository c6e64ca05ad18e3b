"""The least-squares solution, by the cheapest method that keeps its digits.

Cholesky on the moments serves well-conditioned designs, and a QR factor the rest. Either is followed by
iterative refinement where an estimate of the rounding error calls for it. On a large table, turning
the few weak columns usually does the work of both in one light pass.
"""

import functools
import math
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import EPSILON, Array, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.tags import saved_as, tagged
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.lstsq.compensated import residual_products
from betahat.lstsq.moments import choose_shift, inverse_of, moments, triangular_factor
from betahat.lstsq.rank import drop_aliased
from betahat.lstsq.turning import is_light, turn, weak_columns
from betahat.lstsq.units import require_ordinary_units

_CHOLESKY_INFLATION = 1e6  # variance inflation at which standard errors would keep only 10 digits
_REFINE_INFLATION = 1e4
_WEAK_INFLATION = 100
_TURN_INFLATION = 1e12  # beyond which the moments no longer show how to turn a column
_SMALL_TABLE = 20_000  # rows up to which a further pass costs too little to save
_MAX_REFINEMENTS = 8
_SHALLOW_CANCELLATION = 1e5  # up to which residuals of 23 digits do as well as those of 30


@tagged("Solution")
@dataclass(frozen=True, eq=False)
class Solution:
    """Z is the weighted design less `shift`, without its aliased columns, and Z = QR.

    Inference works in the coordinates of Q, where nothing cancels however the columns are
    scaled, offset or correlated.
    """

    shift: FloatArray  # for each design column, and last for the outcome
    kept: IntArray
    r: FloatArray = field(metadata=saved_as("factor"))
    shifted: FloatArray  # the coefficients of Z
    estimate: FloatArray  # the coefficients of the kept columns as the user knows them
    # The aliased columns in terms of Z:
    alias_matrix: FloatArray = field(metadata=saved_as("recipes"))
    rss: float

    @property
    def rank(self) -> int:
        return self.kept.size

    @property
    def n_parameters(self) -> int:
        """Those that the residuals lose. A penalty makes them fewer than the columns."""
        return self.rank

    @property
    def gram(self) -> FloatArray:
        """Q'Q, which is the identity unless R holds a penalty."""
        return np.eye(self.rank)

    @property
    def aliased(self) -> IntArray:
        return np.delete(np.arange(self.shift.size - 1), self.kept)

    @property
    def effects(self) -> FloatArray:
        """The shifted outcome in the coordinates of Q."""
        return self.r @ self.shifted

    @functools.cached_property
    def r_inverse(self) -> FloatArray:
        return inverse_of(self.r)

    @functools.cached_property
    def unshifted_r_inverse(self) -> FloatArray:
        """A row for each estimate, which gives it as a combination of the effects."""
        inverse = self.r_inverse.copy()
        inverse[0] -= self.shift[self.kept] @ self.r_inverse
        return inverse

    @functools.cached_property
    def directions(self) -> FloatArray:
        """Those rows scaled to unit length, which frees them of the columns' units."""
        return np.asarray(
            self.unshifted_r_inverse
            / np.linalg.norm(self.unshifted_r_inverse, axis=1, keepdims=True)
        )

    @functools.cached_property
    def residual_map(self) -> FloatArray:
        """The vector whose product with a block gives its residuals."""
        combination = np.zeros(self.shift.size)
        combination[self.kept] = -self.shifted
        combination[-1] = 1.0
        return combination

    @functools.cached_property
    def orthonormal_map(self) -> FloatArray:
        """The matrix whose product with a block gives its rows of Q', and last its residuals."""
        matrix = np.zeros((self.rank + 1, self.shift.size))
        matrix[:-1, self.kept] = self.r_inverse.T
        matrix[-1] = self.residual_map
        return matrix

    def predict(self, block: FloatArray) -> FloatArray:
        return self.shift[-1] - self.residual_map[:-1] @ block

    def estimable(self, block: FloatArray) -> BoolArray:
        """Which shifted rows obey the relations among the columns that the training rows did."""
        if not self.alias_matrix.size:
            return np.ones(block.shape[1], bool)
        kept, aliased = block[self.kept], block[self.aliased]
        spread = np.linalg.norm(self.r, axis=0) / abs(self.r[0, 0]) * bool(self.shift.any())
        size = np.abs(self.alias_matrix.T) @ (np.abs(kept) + spread[:, None]) + np.abs(aliased)
        offsets = np.abs(self.alias_matrix.T) @ np.abs(self.shift[self.kept]) + np.abs(
            self.shift[self.aliased]
        )
        allowed = 1e-6 * size + 64 * EPSILON * offsets[:, None]
        return np.asarray((np.abs(aliased - self.alias_matrix.T @ kept) <= allowed).all(axis=0))

    def in_coordinates(self, gradients: FloatArray) -> FloatArray:
        """Combinations of the user's coefficients, as combinations of the effects."""
        return gradients[:, self.kept] @ self.unshifted_r_inverse

    def is_estimable(self, gradients: FloatArray) -> BoolArray:
        """Which combinations of the coefficients do not depend on the columns that were dropped."""
        shifted = gradients - np.outer(gradients[:, 0], self.shift[:-1])
        kept, lengths = shifted[:, self.kept], np.linalg.norm(self.r, axis=0)
        size = np.outer(np.abs(kept / lengths).sum(axis=1), lengths @ np.abs(self.alias_matrix))
        return np.asarray(
            (np.abs(shifted[:, self.aliased] - kept @ self.alias_matrix) <= 1e-6 * size).all(axis=1)
        )

    def per_column(self, values: FloatArray) -> FloatArray:
        """Values for the kept columns, with NaN in the places of the aliased ones."""
        if self.rank == self.shift.size - 1:
            return values
        spread = np.full(self.shift.size - 1, np.nan)
        spread[self.kept] = values
        return spread


def solve(design: Rows) -> Solution:
    shift = choose_shift(design)
    cross = moments(design, shift)
    squares = cross.diagonal()
    require_ordinary_units(design, shift, squares)
    solution = _by_cholesky(cross, shift)
    if solution is not None:
        if _is_accurate(solution, squares, design.n_rows):
            return solution
        may_turn = design.n_rows > _SMALL_TABLE and not design.transforms
        if may_turn and (turned := _by_turning(design, solution, cross)):
            return turned
        if (inflation := _inflation(solution, squares)) <= _CHOLESKY_INFLATION:
            return _refine(design, solution, inflation)
    solution = _by_qr(design, shift, cross)
    if _is_accurate(solution, squares, design.n_rows):
        return solution
    return _refine(design, solution, math.sqrt(_inflation(solution, squares)))


def _solution(
    shift: FloatArray,
    kept: IntArray,
    factor: FloatArray,
    effects: FloatArray,
    alias_matrix: FloatArray,
    rss: float,
) -> Solution:
    shifted = lapack.dtrtrs(factor, effects)[0]
    estimate = shifted.copy()
    estimate[0] += shift[-1] - shift[kept] @ shifted
    return Solution(shift, kept, factor, shifted, estimate, alias_matrix, rss)


def _by_cholesky(cross: FloatArray, shift: FloatArray) -> Solution | None:
    factor, failed = lapack.dpotrf(cross[:-1, :-1])
    if failed:
        return None
    effects = lapack.dtrtrs(factor, cross[-1, :-1], trans=1)[0]
    rss = float(cross[-1, -1] - effects @ effects)
    return _solution(
        shift, np.arange(effects.size), factor, effects, np.empty((effects.size, 0)), rss
    )


def _by_qr(design: Rows, shift: FloatArray, cross: FloatArray) -> Solution:
    kept, reduced, alias_matrix = drop_aliased(
        triangular_factor(design, shift, cross), shift, design.column_precision()
    )
    if not kept.size:
        cause = "fixed by the absorbed effects" if design.absorbed_df() else "zero in every row"
        raise DataError(f"Every predictor is {cause}, so there is nothing to fit. Add one.")
    return _solution(
        shift, kept, reduced[:-1, :-1].copy(), reduced[:-1, -1], alias_matrix, reduced[-1, -1] ** 2
    )


def _by_turning(design: Rows, rough: Solution, cross: FloatArray) -> Solution | None:
    """None if it takes a QR factor, or if refinement alone would cost no more."""
    shift, inflation = rough.shift, _inflation(rough, cross.diagonal())
    if inflation > _TURN_INFLATION or not cross[-1, -1]:
        return None
    factor = np.zeros_like(cross)
    factor[:-1] = np.column_stack([rough.r, rough.effects])
    factor[-1, -1] = math.sqrt(max(rough.rss, EPSILON * cross[-1, -1]))
    weak, recipes = weak_columns(cross, factor)
    if inflation > _CHOLESKY_INFLATION:
        kept = drop_aliased(factor, shift, design.column_precision())[0]
        if kept.size < rough.rank:
            return None
    elif not is_light(recipes):
        return None
    turned = turn(design, shift, cross, weak, recipes)
    inner, squares = _by_cholesky(turned.cross, np.zeros_like(shift)), np.square(turned.sizes)
    if inner is None or (inner_inflation := _inflation(inner, squares)) > _CHOLESKY_INFLATION:
        return None
    combination = -inner.residual_map
    solution = replace(
        rough,
        r=lapack.dtrtrs(turned.of_shifted[:-1, :-1], inner.r.T, trans=1)[0].T,
        shifted=turned.of_shifted[:-1] @ combination,
        estimate=turned.of_unshifted[:-1] @ combination,
        rss=inner.rss,
    )
    summed = np.abs(turned.of_unshifted[:-1]) @ np.abs(combination)
    if _rounding_shows(solution, inner, squares, summed, design.n_rows):
        return _refine(design, solution, max(math.sqrt(inflation), inner_inflation))
    return solution


def _inflations(solution: Solution, squares: FloatArray) -> FloatArray:
    return np.asarray(np.square(solution.r_inverse).sum(axis=1) * squares[solution.kept])


def _inflation(solution: Solution, squares: FloatArray) -> float:
    return float(_inflations(solution, squares).max())


def _is_accurate(solution: Solution, squares: FloatArray, n_rows: int) -> bool:
    if _inflation(solution, squares) > _REFINE_INFLATION:
        return False
    shift, summed = solution.shift, np.zeros(solution.rank)
    summed[0] = abs(shift[-1]) + np.abs(shift[solution.kept] * solution.shifted).sum()
    return not _rounding_shows(solution, solution, squares, summed, n_rows)


def _rounding_shows(
    solution: Solution, solved: Solution, squares: FloatArray, summed: FloatArray, n_rows: int
) -> bool:
    """Whether rounding could reach an estimate's 13th digit (11th in large tables), or the RSS.

    `solved` is the same fit in the columns whose moments were factored, and `squares` are theirs.
    `summed` is the size of the terms that were added to get each estimate from it.
    """
    if solution.rss <= 1e-4 * squares[-1]:
        return True
    kept_squares, inverse = squares[solution.kept], solution.unshifted_r_inverse
    disturbance = math.sqrt(kept_squares @ np.square(solved.shifted) + squares[-1])
    sensitivity = inverse @ (solved.r_inverse.T * np.sqrt(kept_squares))
    error = np.sqrt(np.square(sensitivity).sum(axis=1)) * disturbance + summed
    # An estimate that is zero within its standard error has no digits to lose.
    std_error = np.sqrt(np.square(inverse).sum(axis=1) * (solution.rss / n_rows))
    tolerance = 5e-14 if n_rows <= _SMALL_TABLE else 5e-12
    if solved is not solution:
        # Nearly collinear columns have such wide errors that they are held to their own size,
        # with a margin, since rounding piles up where values repeat.
        is_weak = _inflations(solution, np.square(solution.r).sum(axis=0)) > _WEAK_INFLATION
        std_error[is_weak] = 0.0
        error[is_weak] *= 5
    return bool(
        (EPSILON * error > tolerance * np.maximum(np.abs(solution.estimate), std_error)).any()
    )


def _refine(design: Rows, solution: Solution, condition: float) -> Solution:
    """Correct the estimates, held as exact fractions, until the residuals are orthogonal."""
    shift = list(map(Fraction, solution.shift[solution.kept].tolist()))
    outcome_shift = Fraction(solution.shift[-1])
    shifted = list(map(Fraction, solution.shifted.tolist()))

    def estimates() -> list[Fraction]:
        moved = sum(s * b for s, b in zip(shift, shifted, strict=True))
        return [shifted[0] + outcome_shift - moved, *shifted[1:]]

    last_size, depth = math.inf, _depth(solution, design.n_rows)
    for _ in range(_MAX_REFINEMENTS):
        gradient, rss = _gradient(design, solution.kept, estimates(), depth)
        centred = [float(g - s * gradient[0]) for g, s in zip(gradient, shift, strict=True)]
        gap = lapack.dtrtrs(solution.r, centred, trans=1)[0]
        step = lapack.dtrtrs(solution.r, gap)[0]
        shifted = [b + Fraction(d) for b, d in zip(shifted, step.tolist(), strict=True)]
        size = float(gap @ gap)
        estimate = np.array(estimates(), np.float64)
        # A step shrinks the error by about the factor's own relative error; 1,000 is for safety.
        remaining = math.sqrt(size) * 1e3 * EPSILON * condition
        is_settled = (
            remaining * np.linalg.norm(solution.unshifted_r_inverse, axis=1)
            <= 1e-14 * np.abs(estimate)
        ).all()
        if is_settled or size > last_size / 4:
            break
        last_size = size
    rss = max(rss - size, 0.0)
    return replace(solution, shifted=np.array(shifted, np.float64), estimate=estimate, rss=rss)


def _depth(solution: Solution, n_rows: int) -> int:
    """That of the compensated arithmetic, from how much cancels in the unshifted columns."""
    if n_rows <= _SMALL_TABLE or solution.rss <= 0:
        return 2
    offsets = np.abs(solution.shift[solution.kept] * solution.r[0, 0])
    lengths = np.linalg.norm(solution.r, axis=0) + offsets
    in_columns = (np.linalg.norm(solution.unshifted_r_inverse, axis=1) * lengths).max()
    in_residuals = 1 + np.abs(solution.estimate) @ lengths / math.sqrt(solution.rss)
    return 1 if in_columns * in_residuals <= _SHALLOW_CANCELLATION else 2


def _gradient(
    design: Rows, kept: IntArray, estimates: list[Fraction], depth: int
) -> tuple[list[Fraction], float]:
    """X'Wr for the unshifted columns, to about twice the working precision, and r'Wr."""
    high, low = np.zeros((2, design.blueprint.width + 1))
    high[kept] = [-float(b) for b in estimates]
    low[kept] = [-float(b - Fraction(float(b))) for b in estimates]
    high[-1] = 1.0
    gradient, rss = design.summed(functools.partial(_part_gradient, kept, high, low, depth))
    return gradient.tolist(), rss


def _part_gradient(
    kept: IntArray, high: FloatArray, low: FloatArray, depth: int, part: Design
) -> tuple[Array, float]:
    def of_block(block: FloatArray, span: slice) -> tuple[FloatArray, float]:
        return residual_products(block, part.weights(span), high, low, depth)

    results = list(
        part.map_blocks(of_block, np.zeros(high.size), weighted=False, width=2 * depth * high.size)
    )
    gradient = []
    for pieces in np.hstack([pieces for pieces, _ in results])[kept].tolist():
        leading = math.fsum(pieces)
        gradient.append(Fraction(leading) + Fraction(math.fsum([*pieces, -leading])))
    return np.array(gradient, object), math.fsum(rss for _, rss in results)
