"""Ridge at every penalty from one eigendecomposition, with exact leave-one-out errors."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.design.rows import Rows
from betahat.lstsq.moments import sum_blocks
from betahat.penalized.problems import Problem


def whitener(problem: Problem, free: np.ndarray) -> FloatArray:
    """Rows that turn the unpenalised columns into uncorrelated ones of unit variance."""
    values, vectors = np.linalg.eigh(problem.gram(free, free))
    kept = values > 1e-12 * values.max(initial=0)
    return (vectors[:, kept] / np.sqrt(values[kept])).T


@dataclass(frozen=True, eq=False)
class RidgePath:
    """Uncorrelated `directions`, each of which the penalty shrinks on its own, or leaves free."""

    problem: Problem
    directions: FloatArray
    variances: FloatArray
    is_shrunk: BoolArray

    @classmethod
    def of(cls, problem: Problem, penalized: BoolArray) -> "RidgePath":
        free, shrunk = np.flatnonzero(~penalized), np.flatnonzero(penalized)
        whiten = whitener(problem, free)
        overlap = whiten @ problem.gram(free, shrunk)
        values, vectors = problem.spectrum(shrunk, overlap)
        # Nothing is known along an axis with no variance, and with a penalty it stays at zero.
        sizes = np.square(vectors) @ problem.variances[shrunk]
        values, vectors = values[kept := (values > 1e-14 * sizes) & (sizes > 0)], vectors[kept]
        directions = np.zeros((len(whiten) + values.size, penalized.size))
        directions[: len(whiten), free] = whiten
        directions[len(whiten) :, shrunk] = vectors
        directions[len(whiten) :, free] = -vectors @ overlap.T @ whiten
        variances = np.concatenate([np.ones(len(whiten)), values])
        return cls(problem, directions, variances, np.arange(variances.size) >= len(whiten))

    def gains(self, penalties: FloatArray) -> FloatArray:
        return 1 / (self.variances + penalties[:, None] * self.is_shrunk)

    def estimates(self, penalties: FloatArray) -> FloatArray:
        return (
            self.gains(penalties) * (self.directions @ self.problem.correlations)
        ) @ self.directions

    def leave_one_out(self, design: Rows, penalties: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The mean squared error and its standard error, with the scales and total penalty held fixed."""
        problem = self.problem
        gains = self.gains(penalties)
        weight = design.total_weight()
        rotate = problem.on_block(self.directions, 0.0)
        outcome = problem.on_block(np.zeros((1, problem.factors.size)), 1.0)[0]
        along = gains * (self.directions @ problem.correlations)
        # Errors are in this unit, since their fourth powers may be out of range.
        unit = (problem.spread or 1.0) * np.sqrt(weight)
        along, outcome = along / unit, outcome / unit

        def on_block(block: FloatArray, _: slice) -> FloatArray:
            rotated = rotate @ block
            errors = along @ rotated
            errors -= outcome @ block
            free = (gains / -weight) @ np.square(rotated, out=rotated)
            free += 1 - problem.first * np.square(block[0]) / weight
            errors /= np.maximum(free, 1e-12, out=free)
            np.square(errors, out=errors)
            return np.array([errors.sum(axis=1), np.einsum("ij,ij->i", errors, errors)])

        sums, squares = sum_blocks(design, on_block, problem.shift, width=2 * penalties.size)
        scatter = np.sqrt(np.maximum(squares - sums**2 / design.n_rows, 0))
        return sums * (unit**2 / weight), scatter * (unit**2 / weight)
