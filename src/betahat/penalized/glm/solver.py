"""The least of one quadratic with each of some falling penalties."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack

from betahat.core.arrays import FloatArray, IntArray
from betahat.penalized.glm.quadratics import Quadratic, RowQuadratic
from betahat.penalized.glm.training import Training

if TYPE_CHECKING:
    from betahat.penalized.lasso_path import WarmLasso

# A pull towards the anchor settles directions that the rows leave open, and biases no solution.
_DAMPING = 1e-10
_TOLERANCE = 1e-12  # of the gradient, relative to its terms
_ALL_AT_ONCE, _MOST_JOINING = 60, 100
_DIRECT_UP_TO = 250  # coefficients of a ridge fit of several classes
_MOST_ITERATIONS = 500


class Solver:
    """Inside, coefficients are standard and sums are divided by the rows' weight."""

    def __init__(self, training: Training, quadratic: Quadratic, anchor: FloatArray) -> None:
        self.training, self.quadratic = training, quadratic
        self._factors = 1 / np.where(training.scales > 0, training.scales, np.inf)
        self._anchor = self._last = anchor * training.scales
        self.gradient = quadratic.gradient * self._factors / training.weight
        self._later_gradient = self.gradient  # at the last solution
        self._working: IntArray = np.empty(0, np.int64)
        self._gram = np.empty((0, 0))
        self._lasso: WarmLasso | None = None
        self._class_grams: list[FloatArray] = []

    def gram(self, indexes: IntArray) -> FloatArray:
        factors = self._factors[indexes]
        return self.quadratic.hessian(indexes) * (factors / self.training.weight) * factors[:, None]

    def _times(self, move: FloatArray) -> FloatArray:
        return self.quadratic.times(move * self._factors) * self._factors / self.training.weight

    def _damped(self, gram: FloatArray) -> FloatArray:
        diagonal = gram.ravel()[:: len(gram) + 1]
        diagonal += _DAMPING * (self.training.curvature + 0.01 * diagonal)
        return gram

    def _work_on(self, indexes: IntArray) -> None:
        self._working, self._gram, self._lasso = indexes, self._damped(self.gram(indexes)), None

    def squared_length(self, move: FloatArray) -> float:
        """That of a move between its solutions, as the mean of curvature times change squared."""
        move = move * self.training.scales
        if not self._working.size:
            return float(move @ self._times(move))
        return float(move[self._working] @ self._gram @ move[self._working])

    def solve(self, penalty: float, is_guess: bool = False) -> FloatArray:
        """The coefficients. An infinite penalty leaves only the free ones.

        A guess serves only as an anchor, so it may stop early, or keep to the working set.
        """
        training = self.training
        if penalty == np.inf:
            self._work_on(np.flatnonzero((training.penalty_weights == 0) & (training.scales > 0)))
            self._last = self._ridge(training.ridges(0.0))
        elif training.l1_ratio:
            self._last = self._sparse(
                penalty * training.l1_ratio, training.ridges(penalty), is_guess
            )
        elif self._is_iterative:
            self._last = self._iterated_ridge(training.ridges(penalty), is_guess)
        else:
            if not self._working.size:
                self._work_on(np.flatnonzero(training.scales))
            self._last = self._ridge(training.ridges(penalty))
        return self._last * self._factors

    def _ridge(self, ridges: FloatArray) -> FloatArray:
        working, estimates = self._working, self._anchor.copy()
        if working.size:
            slope = (self.gradient + ridges * self._anchor)[working]
            gram = self._gram + np.diag(ridges[working])
            estimates[working] -= lapack.dposv(gram.T, slope, lower=True, overwrite_a=True)[1]
        return estimates

    @property
    def _is_iterative(self) -> bool:
        has_classes = self.training.sample.deviance.n_lines > 1
        is_large = self._anchor.size > _DIRECT_UP_TO
        return has_classes and is_large and isinstance(self.quadratic, RowQuadratic)

    def _iterated_ridge(self, ridges: FloatArray, is_guess: bool) -> FloatArray:
        """By conjugate gradients, with each class's own Hessian as the preconditioner."""
        from scipy.sparse.linalg import LinearOperator, cg

        size = self._anchor.size
        by_class = np.arange(size).reshape(self.training.sample.deviance.n_lines, -1)
        self._class_grams = self._class_grams or [self._damped(self.gram(own)) for own in by_class]
        factors = [
            lapack.dpotrf(gram + np.diag(ridges[own]), lower=True)[0]
            for gram, own in zip(self._class_grams, by_class, strict=True)
        ]

        def centred(lines: FloatArray) -> FloatArray:  # only the classes' differences matter
            return np.asarray(lines - lines.mean(axis=0))

        def preconditioned(residual: FloatArray) -> FloatArray:
            lines = zip(factors, centred(residual[by_class]), strict=True)
            return centred(np.array([lapack.dpotrs(*each, lower=True)[0] for each in lines]))

        move, _ = cg(
            LinearOperator((size, size), lambda move: self._times(move) + ridges * move, dtype="d"),
            -centred((self.gradient + ridges * self._anchor)[by_class]).ravel(),
            self._last - self._anchor,
            rtol=3e-2 if is_guess else 1e-3,
            maxiter=_MOST_ITERATIONS,
            M=LinearOperator((size, size), preconditioned, dtype="d"),
        )
        return np.asarray(self._anchor + move)

    def _sparse(self, lasso: float, ridges: FloatArray, is_guess: bool) -> FloatArray:
        """On a working set, which grows until no other coefficient would leave zero."""
        training = self.training
        usable = np.flatnonzero(training.scales)
        if not self._working.size:
            if usable.size <= _ALL_AT_ONCE or not isinstance(self.quadratic, RowQuadratic):
                self._work_on(usable)
            else:
                is_held = (self._anchor != 0) | (training.penalty_weights == 0)
                self._widen(usable[is_held[usable]], lasso)
        while True:
            estimates = np.zeros(self._anchor.size)
            if self._working.size:
                estimates[self._working] = self._on_working_set(lasso, ridges[self._working])
            if is_guess or self._working.size == usable.size:
                return estimates
            self._later_gradient = self.gradient + self._times(estimates - self._anchor)
            excess = np.abs(self._later_gradient) - lasso * training.penalty_weights * (1 + 1e-10)
            excess[self._working] = 0.0
            if not excess.max() > 0:
                return estimates
            self._last = estimates
            self._widen(self._working, lasso)

    def _widen(self, indexes: IntArray, lasso: float) -> None:
        """Work on these, and on the others whose gradients are nearest to the penalty or past it."""
        weights = self.training.penalty_weights
        nearness = np.abs(self._later_gradient) / np.where(weights > 0, weights, np.inf)
        nearness[indexes] = 0.0
        near = np.flatnonzero(nearness > 0.75 * lasso)
        joining = near[np.argsort(-nearness[near], kind="stable")]
        self._work_on(np.union1d(indexes, joining[: _MOST_JOINING + indexes.size // 4]))

    def _on_working_set(self, lasso: float, ridges: FloatArray) -> FloatArray:
        from betahat.penalized.lasso_path import WarmLasso  # Numba, which ridge can do without

        working = self._working
        if self._lasso is None or self.training.l1_ratio < 1:
            correlations = self._gram @ self._anchor[working] - self.gradient[working]
            self._lasso = WarmLasso(
                self._gram + np.diag(ridges),
                correlations,
                self.training.penalty_weights[working],
                self._last[working],
                _TOLERANCE * (np.abs(correlations).max() + self.training.curvature),
            )
        return self._lasso.solve(lasso)
