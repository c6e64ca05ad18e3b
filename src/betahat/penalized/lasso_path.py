"""The lasso and the elastic net along falling penalties.

Each stretch of the path is solved on a working set of likely columns. One matrix product then
checks the optimality conditions of all the columns, and the stretch is redone if any fails.
"""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.threads import map_ordered
from betahat.penalized.kernels.active_set import ActiveSet, solve_penalties
from betahat.penalized.problems import MomentProblem, Problem, all_gradients
from betahat.penalized.ridge_path import whitener

_TOLERANCE = 1e-11
_STRETCH = 6
_ALL_AT_ONCE = 500


def free_gradient(problem: Problem, penalized: BoolArray) -> FloatArray:
    """The columns' products with the residuals once only the unpenalised columns are fitted."""
    if penalized.all():
        return problem.correlations
    whiten = whitener(problem, free := np.flatnonzero(~penalized))
    return problem.gradients(free, (problem.correlations[free] @ whiten.T @ whiten)[None])[0]


def _room(size: int) -> ActiveSet:
    square, line = (size, size), size
    return ActiveSet(
        size,
        np.empty(square),
        *np.zeros((5, line)),
        np.zeros(line, np.int64),
        np.empty(square),
        np.empty(2 * line),
    )  # type: ignore[call-arg]


def _require_solved(count: int) -> None:
    if count < 0:
        raise DataError(
            "The fit did not converge: some columns repeat others almost exactly. "
            "Remove those, raise the penalty, or use elastic_net."
        )


class WarmLasso:
    """The lasso on one positive definite Gram matrix, from `start`. `weights` scale the penalty."""

    def __init__(
        self,
        gram: FloatArray,
        correlations: FloatArray,
        weights: FloatArray,
        start: FloatArray,
        tolerance: float,
    ) -> None:
        members = np.flatnonzero(start)
        self.state = state = _room(start.size)._replace(gram=np.ascontiguousarray(gram))
        self.count, self.tolerance = members.size, float(tolerance)
        state.correlations[:], state.penalized[:] = correlations, weights
        state.estimates[:], state.signs[:] = start, np.sign(start)
        state.members[: self.count] = members
        state.factor[: self.count, : self.count] = np.linalg.cholesky(gram[members][:, members])

    def solve(self, penalty: float) -> FloatArray:
        size = self.state.stride
        estimates = np.empty((1, size))
        self.count = solve_penalties(
            self.state, size, self.count, np.array([penalty]), 0.0, self.tolerance, estimates
        )
        _require_solved(self.count)
        return np.asarray(estimates[0])


class _WorkingSet:
    def __init__(self, problem: Problem, penalized: BoolArray) -> None:
        self.problem, self.penalized, self.count = problem, penalized, 0
        self.columns: IntArray = np.empty(0, np.int64)
        self.state = _room(0)

    @property
    def active(self) -> IntArray:
        return self.columns[self.state.members[: self.count]]

    def keep_active_and(self, wanted: IntArray) -> None:
        """Make the set the active columns and these. Entries of the Gram matrix are reused."""
        old, count = self.state, self.count
        is_wanted = np.zeros(self.penalized.size, bool)
        is_wanted[wanted] = True
        is_kept = is_wanted[self.columns]
        is_wanted[self.columns] = False
        is_kept[old.members[:count]] = True
        new = np.flatnonzero(is_wanted)
        # The places of columns that are no longer likely.
        spare = np.flatnonzero(~is_kept)[: new.size]
        places = np.concatenate([spare, self.columns.size + np.arange(new.size - spare.size)])
        before, size = self.columns.size, self.columns.size + new.size - spare.size
        if size > old.stride:
            self.state = _room(min(max(2 * size, 512), self.penalized.size))
            self.state.gram[:before, :before] = old.gram[:before, :before]
            self.state.factor[:count, :count] = old.factor[:count, :count]
            for name in ("correlations", "penalized", "estimates", "signs", "members"):
                getattr(self.state, name)[:before] = getattr(old, name)[:before]
        self.columns = np.resize(self.columns, size)
        self.columns[places] = new
        rows = self.problem.gram(new, self.columns)
        self.state.gram[places, :size], self.state.gram[:size, places] = rows, rows.T
        self.state.correlations[places] = self.problem.correlations[new]
        self.state.penalized[places] = self.penalized[new]

    def solve(self, penalties: FloatArray, l1_ratio: float) -> FloatArray:
        state, size = self.state, self.columns.size
        estimates = np.empty((penalties.size, size))
        tolerance = (
            _TOLERANCE
            * self.problem.spread
            * np.sqrt(self.problem.variances[self.problem.factors > 0].min(initial=1))
        )
        for span in (
            [slice(None)] if l1_ratio == 1 else [slice(at, at + 1) for at in range(penalties.size)]
        ):
            ridge = float(penalties[span][0] * (1 - l1_ratio))
            if ridge and self.count:  # the factor depends on the L2 penalty
                members = state.members[: self.count]
                gram = state.gram[np.ix_(members, members)] + np.diag(
                    ridge * state.penalized[members] + 1e-13 * state.gram[members, members]
                )
                state.factor[: self.count, : self.count] = np.linalg.cholesky(gram)
            self.count = solve_penalties(
                state,
                size,
                self.count,
                penalties[span] * l1_ratio,
                ridge,
                float(tolerance),
                estimates[span],
            )
            _require_solved(self.count)
        return estimates


class _Walk:
    """One problem's way down the path: `attempt` a stretch, then `review` its gradients."""

    def __init__(
        self, problem: Problem, penalized: BoolArray, penalties: FloatArray, l1_ratio: float
    ) -> None:
        self.problem = problem
        self.penalized = penalized
        self.penalties = penalties
        self.l1_ratio = l1_ratio
        self.working = _WorkingSet(problem, penalized)
        self.path = np.zeros((penalties.size, penalized.size))
        self.gradient, self.slope = free_gradient(problem, penalized), np.zeros(penalized.size)
        self.level = float(np.abs(self.gradient[penalized]).max(initial=0))
        self.done, self.violators = 0, np.empty(0, np.int64)

    def _largest(self, scores: FloatArray, floor: float) -> IntArray:
        over, most = np.flatnonzero(scores > floor), self.working.count + 100
        return over if over.size <= most else over[np.argpartition(-scores[over], most)[:most]]

    def attempt(self) -> tuple[IntArray, FloatArray]:
        penalties = self.penalties[self.done : self.done + _STRETCH]
        # Gradients are piecewise linear in the penalty, so their trend shows which will reach it.
        last, fall = penalties[-1] * self.l1_ratio, self.level - penalties[-1] * self.l1_ratio
        reach = np.maximum(
            np.abs(self.gradient - self.slope * fall), np.abs(self.gradient) - 0.7 * fall
        )
        reach[self.working.active] = -np.inf
        wanted = [
            self._largest(reach, last - 0.4 * fall),
            self.violators,
            np.flatnonzero(~self.penalized),
        ]
        self.working.keep_active_and(np.concatenate(wanted))
        return self.working.columns, self.working.solve(penalties, self.l1_ratio)

    def review(self, estimates: FloatArray, gradients: FloatArray) -> None:
        columns = self.working.columns
        bars = self.penalties[self.done : self.done + len(estimates)] * self.l1_ratio
        excess = (
            np.abs(gradients) - (bars * (1 + 1e-10) + _TOLERANCE * self.problem.spread)[:, None]
        )
        excess[:, columns] = 0
        failed = excess.max(axis=1) > 0
        good = int(failed.argmax()) if failed.any() else failed.size
        self.path[self.done : self.done + good, columns] = estimates[:good]
        self.violators = self._largest(excess.max(axis=0), 0)
        if not good:
            self.violators = np.concatenate([columns, self.violators])
            return
        before, above = (
            (gradients[good - 2], bars[good - 2]) if good > 1 else (self.gradient, self.level)
        )
        self.gradient = gradients[good - 1]
        self.level = bars[good - 1]
        self.done = self.done + good
        if above > self.level:
            self.slope = (before - self.gradient) / (above - self.level)


def lasso_paths(
    problems: list[Problem],
    penalized: BoolArray,
    penalties: FloatArray,
    l1_ratio: float,
    n_jobs: int | None,
) -> list[FloatArray]:
    """For each problem, a row of standard estimates for each penalty.

    Wide problems on the same rows go in step, so that one pass over those checks them all.
    """
    if isinstance(problems[0], MomentProblem) and penalized.size <= _ALL_AT_ONCE:
        (working,) = (_WorkingSet(problem, penalized) for problem in problems)
        working.keep_active_and(np.arange(penalized.size))
        return [working.solve(penalties, l1_ratio)]
    walks = [_Walk(problem, penalized, penalties, l1_ratio) for problem in problems]
    while going := [walk for walk in walks if walk.done < penalties.size]:
        attempts = list(map_ordered(_Walk.attempt, going, n_jobs))
        gradients = all_gradients([walk.problem for walk in going], attempts, n_jobs)
        for walk, (_, estimates), gradient in zip(going, attempts, gradients, strict=True):
            walk.review(estimates, gradient)
    return [walk.path for walk in walks]
