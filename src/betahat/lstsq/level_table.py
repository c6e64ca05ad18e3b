"""Least squares on the dummies of several factors, solved on their table of counts.

The factor with the most levels is eliminated exactly. Conjugate gradients solve what remains, with
a sparse factorisation to help where the levels are so poorly connected that they stall.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import DataError
from betahat.core.threads import map_ordered, spans
from betahat.data.column import rank_values
from betahat.lstsq.kernels.levels import by_level, deviations_by_level, link_levels, tabulate
from betahat.lstsq.moments import total

_TOLERANCE = 1e-15  # on the error's sum of squares, relative to that of the residuals
_ROUNDING = 1e-22  # of a sum of squares; below it, a step that gains nothing is the last
_PLAIN_STEPS, _MOST_STEPS = 25, 100_000
_MOST_FACTOR_WORK = 2e10
_MOST_PROBES = 1_024
_CELLS_PER_TASK = 250_000
Preconditioner = Callable[[FloatArray], FloatArray]


class LevelTable:
    """`sizes` are the factors' numbers of levels, falling; there are two factors or more."""

    def __init__(
        self, codes: Array, weights: FloatArray, sizes: list[int], n_jobs: int | None
    ) -> None:
        self.sizes, self.n_jobs, self.n_rest = sizes, n_jobs, sum(sizes[1:])
        starts, others = np.zeros(sizes[0] + 2, np.int64), len(sizes) - 1
        cells, totals = np.empty((weights.size, others), np.int32), np.empty(weights.size)
        tabulate(codes, weights, starts, cells, totals, np.full(self.n_rest, -1))
        self.starts = starts[:-1]
        self.cells = cells[: starts[-2]]
        self.totals = totals[: starts[-2]]
        # A first level with one cell, such as a worker who never moves, links nothing.
        self.movers = np.flatnonzero(np.diff(self.starts) > 1)
        self.n_moving_cells = self.totals.size - sizes[0] + self.movers.size
        self.counts = sparse.csr_array(
            (
                self.totals if others == 1 else self.totals.repeat(others),
                self.cells.ravel(),
                (self.starts * others).astype(np.int32),
            ),
            (sizes[0], self.n_rest),
        )
        sets = np.arange(sizes[1])
        link_levels(self.movers, self.starts, self.cells, sets)
        # Levels that can all shift together: each linked set of the second factor, and each later factor.
        self.sets = rank_values(
            np.append(sets, np.repeat(np.arange(others - 1) + sizes[1], sizes[2:]))
        )[1]

    def effects(
        self, sums: FloatArray, weights: FloatArray, squares: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """From the levels' sums and the columns' squares: each level's effects, and their cross products."""
        first, rest = np.split(sums, [self.sizes[0]])
        first_weights = weights[: self.sizes[0], None]
        means = first / first_weights
        explained, net = first.T @ means, rest - self.counts.T @ means
        solved, unmet = self._solve(net, weights, squares - explained.diagonal(), squares)
        # In this form, the solver's error is squared.
        explained += solved.T @ net + unmet.T @ solved
        return (
            np.vstack([means - self.counts @ solved / first_weights, solved]),
            (explained + explained.T) / 2,
        )

    def redundancy(self, weights: FloatArray) -> tuple[int, FloatArray]:
        """How many effects the others determine, and a random change to all that moves no fit.

        Two factors lose one for each linked set of levels. For more, random vectors are projected
        on the null space, whose rank is then read off; past `_MOST_PROBES` it is a lower bound.
        """
        rng, second = np.random.default_rng(0), self.sizes[1]
        count = np.unique(self.sets[:second]).size
        change = rng.normal(size=second)[self.sets[:second]]
        found = np.empty((self.n_rest - second, 0))
        while len(self.sizes) > 2:
            probes = rng.normal(size=(self.n_rest, min(max(found.shape[1], len(self.sizes)), 64)))
            image = self._reduced(probes)
            energy = np.einsum("ij,ij->j", probes, image)
            probes -= self._solve(image, weights, energy, weights[self.sizes[0] :].sum() + energy)[
                0
            ]
            found, change = np.hstack([found, probes[second:]]), probes[:, 0]
            rank = int(np.linalg.matrix_rank(found, tol=1e-5))
            if rank < found.shape[1] or rank >= _MOST_PROBES:
                count += rank
                break
        return count, np.concatenate([-(self.counts @ change) / weights[: self.sizes[0]], change])

    def _reduced(self, values: FloatArray) -> FloatArray:
        """The product of the other factors' normal equations, net of the first, with `values`."""

        padded = by_level(*values.shape)
        padded[:, : values.shape[1]] = values

        def of_movers(span: slice) -> FloatArray:
            out = by_level(*values.shape)
            deviations_by_level(
                self.movers[span], self.starts, self.cells, self.totals, padded, by_level(1, 8), out
            )
            return out

        tasks = 2 ** (self.n_moving_cells // max(_CELLS_PER_TASK, 50 * self.n_rest)).bit_length()
        parts = spans(self.movers.size, self.movers.size // tasks + 1) or [slice(0, 0)]
        return total(map_ordered(of_movers, parts, self.n_jobs))[:, : values.shape[1]]

    def _solve(
        self, residual: FloatArray, weights: FloatArray, left: FloatArray, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The solution and its residual, for each column; `left` is what is unexplained of `scale`."""
        solved, active = np.zeros(residual.shape), np.ones(residual.shape[1], bool)
        direction, last = np.zeros(residual.shape), np.full(active.size, np.inf)
        precondition: Preconditioner = functools.partial(
            np.multiply, 1 / weights[self.sizes[0] :, None]
        )
        length = np.ones(active.size)
        # A residual sums to zero over each set. What rounding leaves there can never be solved for.
        members = sparse.csc_array((np.ones(self.n_rest), self.sets, np.arange(self.n_rest + 1)))
        spread = sparse.csr_array(
            (members * weights[self.sizes[0] :]).T / (members @ weights[self.sizes[0] :])
        )
        for step in range(1, _MOST_STEPS):
            if step == _PLAIN_STEPS:
                precondition, last = self._stronger(weights), np.full(active.size, np.inf)
            residual = residual - spread @ (members @ residual)
            guess = precondition(residual)
            size = np.einsum("ij,ij->j", residual, guess)
            # Slow progress hides more error behind each step's gain, hence the steps squared.
            active &= size * np.maximum(length, 1) * step**2 > _TOLERANCE * np.maximum(
                left, 1e-9 * scale
            )
            active &= (size <= last) | (size > _ROUNDING * scale)
            if not active.any():
                return solved, residual
            direction = np.where(active, guess + direction * (size / last), 0.0)
            image = self._reduced(direction)
            curvature = np.einsum("ij,ij->j", direction, image)
            active &= curvature > 0
            length = np.divide(size, curvature, out=np.zeros(active.size), where=active)
            solved += length * direction
            residual = residual - length * image
            left, last = left - length * size, np.where(active, size, np.inf)
        raise DataError(
            f"The absorbed effects did not converge in {_MOST_STEPS:,} steps, as their levels are"
            " barely connected. Absorb fewer effects, or merge rare levels."
        )

    def _stronger(self, weights: FloatArray) -> Preconditioner:
        """Exact on the second factor if its factorisation is cheap, and else a better diagonal."""
        from scipy.sparse.linalg import splu

        second, mover_weights = self.sizes[1], weights[self.movers]
        links = self.counts[self.movers]
        links.sum_duplicates()
        diagonal = links.sum(axis=0) - links.power(2).T @ (1 / mover_weights)
        scale = 1 / np.maximum(diagonal, 1e-6 * weights[self.sizes[0] :])[:, None]
        links = links[:, :second]
        if np.square(np.diff(links.indptr), dtype=np.float64).sum() > 1e7 + 20 * links.nnz:
            return functools.partial(np.multiply, scale)
        ridge = 1e-11 * weights[self.sizes[0] :][:second]
        matrix = sparse.diags_array(links.sum(axis=0) + ridge) - links.T @ (
            links / mover_weights[:, None]
        )
        if _factor_work(matrix.tocsr()) > _MOST_FACTOR_WORK:
            return functools.partial(np.multiply, scale)
        factor = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        return lambda residual: np.ascontiguousarray(
            np.vstack([factor.solve(residual[:second]), (scale * residual)[second:]])
        )


def _factor_work(matrix: Any) -> float:
    """That of a factorisation within the matrix's band, which a good ordering seldom exceeds."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    places = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    reach = places - np.minimum.reduceat(places[matrix.indices], matrix.indptr[:-1])
    return float(np.square(reach, dtype=np.float64).sum())
