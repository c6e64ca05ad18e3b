"""A penalised problem in standard units, held as moments if it is tall and as rows if it is wide."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.threads import map_ordered, run_all, spans
from betahat.design.design import Design
from betahat.design.encoding import block_rows
from betahat.design.rows import Rows
from betahat.lstsq.moments import block_moments, choose_shift, moments, total
from betahat.lstsq.units import require_ordinary_units
from betahat.resampling.folds import Fold

Columns = IntArray | slice
Squares = Callable[[FloatArray], tuple[FloatArray, float]]
"""From rows of standard estimates to the held-out sums of squares, and their weight."""


def is_varying(variances: FloatArray, squares: FloatArray, shift: FloatArray) -> BoolArray:
    """Which columns vary by more than rounding, given their mean squares about `shift`."""
    return variances > 1e-12 * squares + np.square(4e-16 * shift)


class Problem(ABC):
    """Cross products are divided by the total weight. The intercept's column is not among them.

    `means` are those of the shifted columns, with the outcome's last. `factors` are what the
    columns are multiplied by: 0 for one that does not vary.
    """

    def __init__(
        self,
        design: Rows,
        shift: FloatArray,
        means: FloatArray,
        squares: FloatArray,
        standardize: bool,
    ) -> None:
        self.shift, self.first = shift, int(design.blueprint.intercept)
        self.means = means * self.first
        variances = squares - np.square(self.means)
        varies = is_varying(variances, squares, shift[self.first :])
        self.spread = float(np.sqrt(max(variances[-1], 0)))
        self.factors = (np.where(varies, variances if standardize else 1.0, np.inf) ** -0.5)[:-1]
        self.variances = (variances * varies)[:-1] * np.square(self.factors)
        self.correlations = np.empty(0)

    @abstractmethod
    def gram(self, rows: Columns, columns: Columns) -> FloatArray: ...

    @abstractmethod
    def gradients(self, columns: IntArray, estimates: FloatArray) -> FloatArray:
        """Every column's product with the residuals, for each row of estimates on `columns`."""

    @abstractmethod
    def spectrum(self, columns: IntArray, removed: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The eigenvalues, and eigenvectors as rows, of these columns' Gram matrix less removed'removed."""

    def on_block(self, estimates: FloatArray, outcome: float = -1.0) -> FloatArray:
        """Rows of standard estimates as weights on a shifted block, which give fitted less outcome."""
        weights = np.column_stack([estimates * self.factors, np.full(len(estimates), outcome)])
        return np.column_stack([-weights @ self.means, weights]) if self.first else weights


class MomentProblem(Problem):
    def __init__(
        self,
        design: Rows,
        shift: FloatArray,
        cross: FloatArray,
        weight: float,
        standardize: bool,
    ) -> None:
        first = int(design.blueprint.intercept)
        super().__init__(
            design, shift, cross[0, first:] / weight, cross.diagonal()[first:] / weight, standardize
        )
        centred = cross[first:, first:] / weight - np.outer(self.means, self.means)
        self._gram = centred[:-1, :-1] * self.factors * self.factors[:, None]
        self.correlations = centred[-1, :-1] * self.factors

    def gram(self, rows: Columns, columns: Columns) -> FloatArray:
        return self._gram[rows][:, columns]

    def gradients(self, columns: IntArray, estimates: FloatArray) -> FloatArray:
        return self.correlations - estimates @ self._gram[columns]

    def spectrum(self, columns: IntArray, removed: FloatArray) -> tuple[FloatArray, FloatArray]:
        values, vectors = np.linalg.eigh(self.gram(columns, columns) - removed.T @ removed)
        return values, vectors.T


class RowProblem(Problem):
    """All folds share one unweighted `block`; a held-out row has a share of 0."""

    def __init__(
        self,
        design: Design,
        shift: FloatArray,
        block: FloatArray,
        shares: FloatArray,
        standardize: bool,
    ) -> None:
        self.rows, self._shares = block[int(design.blueprint.intercept) :], shares
        squares = np.einsum("ij,ij,j->i", self.rows, self.rows, shares)
        super().__init__(design, shift, self.rows @ shares, squares, standardize)
        self._outcome = self.rows[-1] - self.means[-1]
        self.correlations = self.rows[:-1] @ (shares * self._outcome) * self.factors

    def _standard(self, columns: Columns) -> FloatArray:
        return (self.rows[:-1][columns] - self.means[:-1][columns, None]) * self.factors[
            columns, None
        ]

    def gram(self, rows: Columns, columns: Columns) -> FloatArray:
        # One side is centred, so the other need not be.
        return (
            (self._standard(rows) * self._shares)
            @ self.rows[:-1][columns].T
            * self.factors[columns]
        )

    def gradients(self, columns: IntArray, estimates: FloatArray) -> FloatArray:
        return self.residuals(columns, estimates) @ self.rows[:-1].T * self.factors

    def errors(
        self, columns: IntArray, estimates: FloatArray, rows: Columns = slice(None)
    ) -> FloatArray:
        used = estimates.any(axis=0)
        slopes, columns = estimates[:, used] * self.factors[columns[used]], columns[used]
        return (
            self._outcome[rows]
            - slopes @ self.rows[columns][:, rows]
            + (slopes @ self.means[columns])[:, None]
        )

    def residuals(self, columns: IntArray, estimates: FloatArray) -> FloatArray:
        """The errors times the rows' shares."""
        return self.errors(columns, estimates) * self._shares

    def spectrum(self, columns: IntArray, removed: FloatArray) -> tuple[FloatArray, FloatArray]:
        rows = self._standard(columns) * np.sqrt(self._shares)
        if removed.size:  # the part that the other columns explain
            others = self._standard(np.setdiff1d(np.arange(self.factors.size), columns)) * np.sqrt(
                self._shares
            )
            rows -= np.linalg.lstsq(others.T, rows.T, rcond=1e-7)[0].T @ others
        values, vectors = np.linalg.eigh(rows.T @ rows)
        kept = values > 1e-13 * values[-1]
        return values[kept], (vectors[:, kept] / np.sqrt(values[kept])).T @ rows.T


def all_gradients(
    problems: list[Problem], attempts: list[tuple[IntArray, FloatArray]], n_jobs: int | None
) -> list[FloatArray]:
    """Each problem's `gradients`. Several problems must be wide ones on the same rows."""
    wide = [problem for problem in problems if isinstance(problem, RowProblem)]
    if not wide:
        return [problems[0].gradients(*attempts[0])]
    residuals = np.vstack(
        [problem.residuals(*attempt) for problem, attempt in zip(wide, attempts, strict=True)]
    )
    rows, products = wide[0].rows[:-1], np.empty((len(residuals), wide[0].factors.size))
    run_all(
        lambda span: np.matmul(residuals, rows[span].T, out=products[:, span]),
        spans(len(rows), 1024),
        n_jobs,
    )
    parts = np.split(products, np.cumsum([len(estimates) for _, estimates in attempts]))
    return [
        np.multiply(part, problem.factors, out=part)
        for part, problem in zip(parts, wide, strict=False)
    ]


def squares_from(
    problem: Problem, cross: FloatArray, weight: float, estimates: FloatArray
) -> tuple[FloatArray, float]:
    """`Squares`, from the moments of the held-out rows."""
    weights = problem.on_block(estimates)
    return np.maximum(((weights @ cross) * weights).sum(axis=1), 0), weight


def _weight(design: Design, part: IntArray | slice) -> float:
    weights = design.selection.weights
    return float(np.arange(design.n_rows)[part].size if weights is None else weights[part].sum())


def moments_of(design: Design, shift: FloatArray, parts: list[IntArray]) -> list[FloatArray]:
    """Each part's moments. Parts of one stretch of rows are gathered together, while it is in cache."""
    size = block_rows(shift.size)
    tasks = sorted(
        (span.start, index, span)
        for index, part in enumerate(parts)
        for span in spans(part.size, size)
    )
    sums = [np.zeros((shift.size,) * 2) for _ in parts]
    results = map_ordered(
        lambda task: block_moments(design.block(parts[task[1]][task[2]], shift)),
        tasks,
        design.n_jobs,
    )
    for (_, index, _), cross in zip(tasks, results, strict=True):
        with np.errstate(over="ignore", invalid="ignore"):  # overflow is reported by name later
            sums[index] += cross
    return sums


@dataclass(eq=False)
class Problems:
    """The problem on all of a design's rows, and those of its folds."""

    design: Design
    folds: list[Fold]
    standardize: bool

    def __post_init__(self) -> None:
        design, self.shift = self.design, choose_shift(self.design)
        self.is_wide = design.blueprint.width > max(design.n_rows, 100)
        # Knots and scales must be learned in each fold.
        self.shares_sums = not design.blueprint.learned
        tested = np.bincount(
            np.concatenate([np.empty(0, int), *(fold.test for fold in self.folds)]),
            minlength=design.n_rows,
        )
        self.cross: Any = None
        if self.is_wide:
            self.block = design.block(slice(None), self.shift, weighted=False)
        elif (
            self.shares_sums and (tested == 1).all() and len(self.folds) * self.shift.size**2 < 5e7
        ):
            self.cross = moments_of(design, self.shift, [fold.test for fold in self.folds])

    def _problem(self, rows: IntArray | slice, skipped: int = -1) -> Problem:
        design = self.design
        if self.is_wide:
            shares = np.zeros(design.n_rows)
            shares[rows] = design.relative_weights()[rows]
            if isinstance(rows, slice):
                squares = np.einsum("ij,ij->i", self.block, self.block)
                require_ordinary_units(design, self.shift, squares)
            return RowProblem(
                design, self.shift, self.block, shares / shares.sum(), self.standardize
            )
        if self.cross is not None:
            cross = total(
                [
                    np.zeros_like(self.cross[0]),
                    *(
                        fold_cross
                        for index, fold_cross in enumerate(self.cross)
                        if index != skipped
                    ),
                ]
            )
        else:
            cross = (
                moments(design, self.shift)
                if isinstance(rows, slice)
                else moments_of(design, self.shift, [rows])[0]
            )
        if isinstance(rows, slice):
            require_ordinary_units(design, self.shift, cross.diagonal())
        return MomentProblem(design, self.shift, cross, _weight(design, rows), self.standardize)

    def whole(self) -> Problem:
        return self._problem(slice(None))

    def of_fold(self, index: int) -> tuple[Design, Problem, Squares]:
        design, (train, test) = self.design, self.folds[index]
        if self.shares_sums:
            problem = self._problem(train, index)
        else:
            design = design.restricted(train)
            problem = Problems(design, [], self.standardize).whole()

        def squares(estimates: FloatArray) -> tuple[FloatArray, float]:
            weight = _weight(self.design, test)
            if isinstance(problem, RowProblem) and self.shares_sums:
                errors = problem.errors(np.arange(problem.factors.size), estimates, test)
                return (
                    np.square(errors)
                    @ (shares := design.relative_weights()[test])
                    * (weight / shares.sum()),
                    weight,
                )
            if self.cross is not None:
                return squares_from(problem, self.cross[index], weight, estimates)
            weights = problem.on_block(estimates)
            tested = replace(design, selection=self.design.selection)
            blocks = (
                tested.block(test[span], problem.shift)
                for span in spans(test.size, block_rows(problem.shift.size))
            )
            return total(np.square(weights @ block).sum(axis=1) for block in blocks), weight

        return design, problem, squares
