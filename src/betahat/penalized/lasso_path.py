"""The lasso and the elastic net along falling penalties.

Each stretch of the path is solved on a working set of likely columns. One matrix product then
checks the optimality conditions of all the columns, and the stretch is redone if any fails.
"""

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.penalized.kernels.active_set import ActiveSet, solve_penalties
from betahat.penalized.problems import MomentProblem, Problem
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


class _WorkingSet:
    def __init__(self, problem: Problem, penalized: BoolArray) -> None:
        self.problem, self.penalized, self.count = problem, penalized, 0
        self.columns: IntArray = np.empty(0, np.int64)
        self.state = self._room(0)

    @staticmethod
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

    def keep_active_and(self, wanted: IntArray) -> None:
        """Make the set the active columns and these. Entries of the Gram matrix are reused."""
        old, count = self.state, self.count
        is_kept = np.isin(self.columns, wanted)
        is_kept[old.members[:count]] = True
        new = np.setdiff1d(wanted, self.columns)
        spare = np.flatnonzero(~is_kept)[
            : new.size
        ]  # the places of columns that are no longer likely
        places = np.concatenate([spare, self.columns.size + np.arange(new.size - spare.size)])
        before, size = self.columns.size, self.columns.size + new.size - spare.size
        if size > old.stride:
            self.state = self._room(min(max(2 * size, 512), self.penalized.size))
            self.state.gram[:before, :before], self.state.factor[:count, :count] = (
                old.gram[:before, :before],
                old.factor[:count, :count],
            )
            for name in ("correlations", "penalized", "estimates", "signs", "members"):
                getattr(self.state, name)[:before] = getattr(old, name)[:before]
        self.columns = np.resize(self.columns, size)
        self.columns[places] = new
        rows = self.problem.gram(new, self.columns)
        self.state.gram[places, :size], self.state.gram[:size, places] = rows, rows.T
        self.state.correlations[places], self.state.penalized[places] = (
            self.problem.correlations[new],
            self.penalized[new],
        )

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
            if self.count < 0:
                raise DataError(
                    "The fit did not converge: some columns repeat others almost exactly. "
                    "Remove those, raise the penalty, or use elastic_net."
                )
        return estimates


def lasso_path(
    problem: Problem, penalized: BoolArray, penalties: FloatArray, l1_ratio: float
) -> FloatArray:
    """A row of standard estimates for each penalty."""
    working, path = _WorkingSet(problem, penalized), np.zeros((penalties.size, penalized.size))
    if isinstance(problem, MomentProblem) and penalized.size <= _ALL_AT_ONCE:
        working.keep_active_and(np.arange(penalized.size))
        return working.solve(penalties, l1_ratio)
    bars, done = penalties * l1_ratio, 0
    gradient = free_gradient(problem, penalized)
    level, slope = np.abs(gradient[penalized]).max(initial=0), np.zeros(penalized.size)
    violators = np.empty(0, np.int64)
    while done < penalties.size:
        stretch = slice(done, min(done + _STRETCH, penalties.size))
        # Gradients are piecewise linear in the penalty, so their trend shows which will reach it.
        last = bars[stretch][-1]
        reach = np.maximum(
            np.abs(gradient + slope * (last - level)), np.abs(gradient) - 0.7 * (level - last)
        )
        likely = np.flatnonzero((reach > last - 0.4 * (level - last)) | ~penalized)
        most = 2 * working.count + 100 + int((~penalized).sum())
        likely = likely[
            np.argsort(-np.where(penalized, reach, np.inf)[likely], kind="stable")[:most]
        ]
        working.keep_active_and(np.union1d(likely, violators))
        estimates = working.solve(penalties[stretch], l1_ratio)
        gradients = problem.gradients(working.columns, estimates)
        excess = np.abs(gradients) - bars[stretch, None] * (1 + 1e-10) - _TOLERANCE * problem.spread
        excess[:, working.columns] = 0
        failed = (excess > 0).any(axis=1)
        good = int(failed.argmax()) if failed.any() else failed.size
        path[done : done + good, working.columns] = estimates[:good]
        worst = excess.max(axis=0)
        newly = np.flatnonzero(worst > 0)
        newly = newly[np.argsort(-worst[newly], kind="stable")[:most]]
        violators = newly if good else np.union1d(working.columns, newly)
        if good:
            before, gap = (
                (gradients[good - 2], bars[done + good - 2]) if good > 1 else (gradient, level)
            )
            gradient, level = gradients[good - 1], bars[done + good - 1]
            slope = (before - gradient) / (gap - level) if gap > level else slope
        done += good
    return path
