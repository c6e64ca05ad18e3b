"""Newton's method along falling penalties.

One quadratic serves every penalty whose solution lies near its anchor, since its error there is of
the order of that distance squared. The next anchor is put in the middle of the next such run.
"""

import functools
import math
from collections.abc import Iterable

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.penalized.glm.quadratics import (
    Quadratic,
    RowQuadratic,
    SummedQuadratic,
    quadratic_sums,
)
from betahat.penalized.glm.solver import Solver
from betahat.penalized.glm.training import Training

# The root mean square of the change in the linear predictors that a last step may make.
ROUGH, CLOSE, EXACT = 0.1, 1e-3, 1e-6
_LARGEST_SHIFT = 0.3  # that one column may make at its reach, however few rows lie there
_FOLLOWING = 2.5  # a fold may lie further off, as errors in random directions cancel
_LONGEST_STEP = 5.0  # as such a shift, at first; it doubles whenever it binds
_MOST_STEPS = 200
_NO_GAIN = 1e-8  # relative to the curvature at the start


class Walk:
    """It needs the quadratic at `anchor`, until no penalty is `pending`."""

    def __init__(
        self, training: Training, penalties: FloatArray, tolerance: float, start: FloatArray
    ) -> None:
        self.training, self.penalties, self.tolerance = training, penalties, tolerance
        self.anchor, self.pending = start, list(range(penalties.size))
        self.solutions: dict[int, FloatArray] = {}
        self._origin: tuple[FloatArray, float, float] | None = None  # with its value, and the aim
        self._n_steps, self._longest_step = 0, _LONGEST_STEP

    def _objective(self, coefficients: FloatArray, value: float, penalty: float) -> float:
        return value + self.training.cost(coefficients, 0.0 if penalty == np.inf else penalty)

    def _has_overshot(self, value: float) -> bool:
        if self._origin is None:
            return False
        origin, before, aim = self._origin
        highest = self._objective(origin, before, aim)
        highest += 1e-11 * (abs(highest) + self.training.curvature)
        return not self._objective(self.anchor, value, aim) <= highest

    def distance(self, solver: Solver, move: FloatArray) -> float:
        """The size of a move, where 1 is as far as a quadratic is trusted."""
        quadratic = solver.quadratic
        curvature = max(quadratic.total_curvature, 1e-300)
        # Where the rows are fitted closely, as large counts are, a smaller error would show.
        noise = min(max(2 * quadratic.value, 0.0) / curvature, 1.0) ** 0.25
        tolerance = min(self.tolerance, max(ROUGH * noise, CLOSE))
        spread = math.sqrt(max(solver.squared_length(move), 0) * self.training.weight / curvature)
        return max(spread / tolerance, self._largest_shift(move) / _LARGEST_SHIFT)

    def _largest_shift(self, move: FloatArray) -> float:
        return float(np.abs(move * self.training.reaches).max())

    def settle(self, index: int, solution: FloatArray) -> None:
        self.solutions[index] = solution
        self.pending.remove(index)

    def advance(self, quadratic: Quadratic) -> list[int]:
        """Take one step, and give the positions of the penalties that it settled."""
        training, self._n_steps = self.training, self._n_steps + 1
        value = quadratic.value / training.weight
        if self._n_steps > _MOST_STEPS or (self._origin is None and not math.isfinite(value)):
            raise DataError(
                f"The fit of {training.pieces.rows.blueprint.formula} did not converge. Look for"
                " extreme values in the predictors and any offset, or raise the penalty."
            )
        if self._has_overshot(value):
            assert self._origin is not None
            self.anchor, self._longest_step = (self.anchor + self._origin[0]) / 2, _LONGEST_STEP
            return []
        training.curvature = training.curvature or quadratic.total_curvature / training.weight
        solver, settled = Solver(training, quadratic, self.anchor), []
        while self.pending:
            aim = float(self.penalties[self.pending[0]])
            solution = solver.solve(aim)
            if not (distance := self.distance(solver, solution - self.anchor)) <= 1:
                break
            settled.append(self.pending[0])
            self.settle(self.pending[0], solution)
            self._n_steps = 0
        else:
            return settled
        if self._runs_away(solver, solution - self.anchor, aim):
            self._restrain(aim)
            return settled
        if settled and distance < 2:
            aim, solution = self._further(solver, aim, solution)
        self._origin, move = (self.anchor, value, aim), solution - self.anchor
        if (shift := self._largest_shift(move)) > self._longest_step:
            solution = self.anchor + move * (self._longest_step / shift)
            self._longest_step *= 2
        self.anchor = solution
        return settled

    def _further(self, solver: Solver, aim: float, nearest: FloatArray) -> tuple[float, FloatArray]:
        """The last penalty, and its solution, from which the `nearest` one would be in reach."""
        furthest = nearest
        for penalty in self.penalties[self.pending[1:]].tolist():
            solution = solver.solve(penalty, is_guess=True)
            if not self.distance(solver, solution - nearest) <= 0.8:
                break
            aim, furthest = penalty, solution
        return aim, furthest

    def _runs_away(self, solver: Solver, move: FloatArray, aim: float) -> bool:
        """Whether coefficients that nothing holds back still move far, for next to no gain."""
        training = self.training
        if aim and (training.has_prior or not training.is_free_slope.any()):
            return False
        unheld = move * training.is_free_slope if aim else move
        is_far = self._largest_shift(unheld) > _LARGEST_SHIFT
        return is_far and solver.squared_length(move) < _NO_GAIN * training.curvature

    def _restrain(self, aim: float) -> None:
        if not aim:
            raise DataError(
                "The predictors fit some rows perfectly, so with no penalty there are no finite"
                f" estimates. Give a {option('penalty')} above 0, or use glm."
            )
        self.training.has_prior = True
        self.anchor, self._origin, self._n_steps = self.training.start, None, 0


def quadratics_at(requests: list[tuple[Training, FloatArray]]) -> Iterable[Quadratic]:
    """From one pass, for trainings on the same pieces."""
    pieces = requests[0][0].pieces
    samples = [(training.sample, anchor) for training, anchor in requests]
    if (piece := pieces.only_piece) is not None:
        return (RowQuadratic(piece, *request) for request in samples)
    sums = pieces.summed(functools.partial(quadratic_sums, samples))
    return [SummedQuadratic(np.asarray(each)) for each in sums]


def solver_at(training: Training, anchor: FloatArray) -> Solver:
    (quadratic,) = quadratics_at([(training, anchor)])
    return Solver(training, quadratic, anchor)


def walk_together(walks: list[Walk], stop: float = math.inf) -> None:
    """Settle the first `stop` penalties of walks on the same pieces."""
    while going := [walk for walk in walks if walk.pending and walk.pending[0] < stop]:
        quadratics = quadratics_at([(walk.training, walk.anchor) for walk in going])
        for walk, quadratic in zip(going, quadratics, strict=True):
            walk.advance(quadratic)


def solved(
    training: Training, penalties: FloatArray, tolerance: float, starts: FloatArray
) -> FloatArray:
    """Each penalty's solution, from a start of its own."""
    pairs = zip(penalties[:, None], starts, strict=True)
    walk_together(walks := [Walk(training, penalty, tolerance, start) for penalty, start in pairs])
    return np.array([walk.solutions[0] for walk in walks])


def walk_leading(leader: Walk, folds: list[Walk]) -> None:
    """Walk all the rows, and settle from the same passes whatever lies near enough in each fold.

    Fold k leaves out segment k alone, so its quadratic is the sum of the others'. With many rows
    for each coefficient, its solutions are near the leader's and it needs no pass of its own.
    """
    whole, sample = leader.training, leader.training.sample
    alone = [sample._replace(segments=~fold.training.sample.segments) for fold in folds]
    followers = {
        index: fold
        for index, fold in enumerate(folds)
        if np.array_equal(fold.training.sample.added > 0, sample.added > 0)
    }
    while leader.pending:
        anchor = leader.anchor
        requests = [(segment, anchor) for segment in alone]
        parts = whole.pieces.summed(functools.partial(quadratic_sums, requests))
        sums = np.array(parts).sum(axis=0)
        settled = leader.advance(SummedQuadratic(sums))
        for index, fold in followers.items() if settled else ():
            if anchor[fold.training.scales == 0].any():  # a column that only its test rows have
                continue
            solver = Solver(fold.training, SummedQuadratic(sums - parts[index]), anchor)
            for position in settled:
                solution = solver.solve(float(leader.penalties[position]))
                if fold.distance(solver, solution - anchor) <= _FOLLOWING:
                    fold.settle(position, solution)
    for fold in followers.values():
        if fold.pending:
            fold.anchor = leader.solutions[fold.pending[0]] * (fold.training.scales > 0)
