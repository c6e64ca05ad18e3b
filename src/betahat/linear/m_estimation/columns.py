"""The design as one well-conditioned matrix, for fits that go over the rows many times."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import EPSILON, Array, BoolArray, FloatArray
from betahat.core.threads import spans
from betahat.design.design import Design
from betahat.linear.estimation import solve_within_limits
from betahat.lstsq.moments import total, upper_factor
from betahat.lstsq.size import require_width
from betahat.lstsq.solve import Solution
from betahat.model.fit_stats import FitStats, error_sums, stats_of

MAX_COLUMNS = 1_000
_SPACED_ROWS = 2_000
_CACHED_VALUES = 50_000
_ROUNDING = 1e4 * EPSILON


def spaced(values: Array) -> Array:
    """Enough of the rows, which run along the last axis, to show a typical value."""
    return values[..., :: values.shape[-1] // _SPACED_ROWS + 1]


def typical_size(values: FloatArray) -> float:
    """A size that neither wild rows nor a majority of zeros can set."""
    sizes = np.abs(spaced(values))
    sizes = sizes[sizes > 1e-13 * np.quantile(sizes, 0.9)]
    return float(np.median(sizes)) if sizes.size else float(np.abs(values).max()) or 1.0


def _run_length(rank: int) -> int:
    """Rows to work on at once, which then stay in the cache."""
    return max(_CACHED_VALUES // rank, 1_000)


def gram(q: FloatArray, weights: FloatArray) -> FloatArray:
    """The weighted cross products; a stack of them, for a stack of weights."""
    if weights.ndim == 2 and len(weights) > 2 * len(q):  # one product then serves the whole stack
        return (weights @ (q[:, None] * q).reshape(-1, q.shape[1]).T).reshape(-1, len(q), len(q))
    runs = spans(q.shape[1], _run_length(len(q)))
    return total((q[:, run] * weights[..., None, run]) @ q[:, run].T for run in runs)


def with_ridge(matrix: FloatArray) -> FloatArray:
    """Just enough to invert it where the weights leave a direction without rows."""
    size = np.trace(matrix, axis1=-2, axis2=-1)[..., None, None]
    return np.asarray(matrix + np.eye(matrix.shape[-1]) * (1e-14 * size + 1e-300))


@dataclass(frozen=True, eq=False)
class Columns:
    """The rows in fitting order, times the roots of the caller's weights.

    `q` has a line for each estimable column, in coordinates where the lines are about orthonormal.
    `frame` says how: its `r` turns coefficients into these coordinates.
    """

    q: FloatArray
    y: FloatArray
    root_weights: FloatArray | None
    frame: Solution

    @classmethod
    def of(cls, design: Design, frame: Solution | None = None) -> "Columns":
        """`frame` is an earlier fit, whose shifts and estimable columns are then kept."""
        if frame is None:
            require_width(design, MAX_COLUMNS)
            frame = solve_within_limits(design)
            if design.blueprint.intercept:  # wild outcomes would drag a mean, and cost digits
                middle = np.quantile(spaced(design.outcome_less_offset()), 0.5, method="lower")
                frame = replace(frame, shift=np.append(frame.shift[:-1], middle))
        rows, weights = np.empty((frame.rank + 1, design.n_rows)), design.selection.weights
        for span in spans(design.n_rows, _run_length(frame.rank)):
            block = design.block(span, frame.shift)
            rows[:-1, span], rows[-1, span] = frame.orthonormal_map[:-1] @ block, block[-1]
        roots = None if weights is None else np.sqrt(weights)
        return cls(rows[:-1], rows[-1], roots, frame)

    @property
    def rank(self) -> int:
        return len(self.q)

    @functools.cached_property
    def leverage(self) -> FloatArray:
        return np.asarray(np.einsum("ij,ij->j", self.q, self.q))

    @functools.cached_property
    def with_linear_weights(self) -> tuple[FloatArray, FloatArray]:
        """`q` and `y` times the weights themselves, for a loss that is not squared."""
        roots = self.root_weights
        return (self.q, self.y) if roots is None else (self.q * roots, self.y * roots)

    def fit_stats(self, residuals: FloatArray, weights: FloatArray | None = None) -> FitStats:
        """`weights` are beside the caller's."""
        roots = self.root_weights
        if roots is None:
            return stats_of(error_sums(residuals, self.y, weights))
        both = np.square(roots) * (1.0 if weights is None else weights)
        return stats_of(error_sums(residuals / roots, self.y / roots, both))

    def orthonormal_under(self, weights: FloatArray) -> "Columns":
        """The same columns, in coordinates that rows of little weight do not distort."""
        factor = upper_factor((self.q * np.sqrt(weights)).T)
        frame = replace(self.frame, r=factor @ self.frame.r)
        return replace(self, q=np.linalg.inv(factor).T @ self.q, frame=frame)

    def residuals(self, effects: FloatArray) -> FloatArray:
        return self.y - effects @ self.q

    def rounding(self, effects: FloatArray) -> float:
        """The size below which a residual is zero."""
        shift = abs(self.frame.shift[-1])
        if self.root_weights is not None:
            shift *= float(np.median(spaced(self.root_weights)))
        parts = np.abs(effects) @ np.abs(spaced(self.q)) + np.abs(spaced(self.y))
        return float(_ROUNDING * np.quantile(parts, 0.75) + 8 * EPSILON * shift)

    def is_on_fit(self, effects: FloatArray, residuals: FloatArray) -> BoolArray:
        limit = self.rounding(effects) + _ROUNDING * np.linalg.norm(effects) * np.sqrt(
            self.leverage
        )
        return np.asarray(np.abs(residuals) <= limit)

    def solution(self, effects: FloatArray) -> Solution:
        """The coefficients that these coordinates stand for. One that is only rounding becomes 0."""
        frame = self.frame
        shifted = frame.r_inverse @ effects
        noise = 10 * EPSILON * typical_size(self.y) * np.sqrt(self.y.size)
        shifted[np.abs(shifted) <= noise * np.linalg.norm(frame.r_inverse, axis=1)] = 0.0
        estimate = shifted.copy()
        estimate[0] += frame.shift[-1] - frame.shift[frame.kept] @ shifted
        return replace(frame, shifted=shifted, estimate=estimate)

    def effects_of(self, solution: Solution) -> FloatArray:
        """Of a fit of the same columns, whose rows may have had another order, and so other shifts."""
        frame, shifted = self.frame, solution.shifted.copy()
        moved = frame.shift - solution.shift
        shifted[0] += moved[frame.kept] @ solution.shifted - moved[-1]
        return frame.r @ shifted
