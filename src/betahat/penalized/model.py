"""A fitted ridge, lasso or elastic net, and how its penalty is chosen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, require_shapes
from betahat.core.errors import DataError, FormulaError
from betahat.core.progress import map_showing
from betahat.core.threads import map_ordered, single_threaded_blas, spans
from betahat.data.frames import Frame, make_frame
from betahat.formula.design import Design
from betahat.formula.encoding import Encoded, Rows
from betahat.formula.model import FlexibleModel, attached
from betahat.formula.stream import AnyDesign, Stream
from betahat.linear.size import require_width
from betahat.penalized.problems import Problem, Problems
from betahat.penalized.ridge_path import RidgePath
from betahat.penalized.streamed import StreamedProblems
from betahat.resampling.folds import Fold, LeaveOneOut, Scheme, choose_scheme, split
from betahat.resampling.segments import segments_of

PATH_LENGTH = 100
_FOLDS_IN_STEP = 12
MAX_COLUMNS, MAX_TALL_COLUMNS, MAX_WIDE_VALUES = 200_000, 10_000, 500_000_000


@dataclass(frozen=True)
class PenaltySettings:
    l1_ratio: float
    penalties: tuple[float, ...]  # none for the whole path
    scheme: Scheme | None
    rule: str
    standardize: bool
    unpenalized: tuple[str, ...]
    random_state: int


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """One entry for each penalty, falling. `estimates` are in the data's units."""

    penalties: FloatArray
    estimates: FloatArray
    scales: FloatArray
    rmse: FloatArray
    rmse_std_error: FloatArray
    validation: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PenalizedModel(FlexibleModel):
    """It has no p-values: after shrinkage and selection, the usual ones would be wrong."""

    settings: PenaltySettings
    penalty: float
    max_penalty: float  # at which every penalised coefficient is zero; NaN for ridge
    effective_df: float  # the intercept included
    objective_penalty: float
    shift: FloatArray
    shifted: FloatArray
    penalty_path: PenaltyPath

    @property
    def kind(self) -> str:  # type: ignore[override]
        """Which of ridge, lasso and elastic_net this is, by `l1_ratio`."""
        return {0.0: "ridge", 1.0: "lasso"}.get(self.settings.l1_ratio, "elastic_net")

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the design's columns."""
        return self.blueprint.column_names

    @property
    def estimate(self) -> FloatArray:
        """The coefficients in the data's units, in the order of `terms`."""
        return _unshifted(self.shifted[None], self.shift)[0]

    @property
    def coefficients(self) -> Frame:
        """term and estimate, in the data's units."""
        return make_frame({"term": self.terms, "estimate": self.estimate}, self.frames)

    @property
    def selected(self) -> tuple[str, ...]:
        """The slopes that are not zero."""
        return tuple(
            self.terms[index]
            for index in np.flatnonzero(self.shifted)
            if index >= self.blueprint.intercept
        )

    @property
    def objective(self) -> float:
        """Half the mean squared error, plus the penalty."""
        return self.stats.rmse**2 / 2 + self.objective_penalty

    def path_columns(self) -> dict[str, Any]:
        """The columns of `path`, by name."""
        path = self.penalty_path
        counts = np.count_nonzero(path.estimates[:, self.blueprint.intercept :], axis=1)
        return {
            "penalty": path.penalties,
            "n_selected": counts,
            "rmse": path.rmse,
            "std_error": path.rmse_std_error,
        }

    @property
    def path(self) -> Frame:
        """For each penalty: penalty, n_selected, and the validated rmse with its std_error."""
        return make_frame(
            {name: values.copy() for name, values in self.path_columns().items()}, self.frames
        )

    @property
    def coefficient_path(self) -> Frame:
        """A column for each term, and a row for each row of `path`."""
        return make_frame(
            dict(zip(self.terms, self.penalty_path.estimates.T.copy(), strict=True)), self.frames
        )

    def predict_encoded(self, encoded: Encoded, rows: Rows, count: int) -> FloatArray:
        return self.shift[-1] + encoded.map_rows(
            self.shifted.__matmul__, rows, count, self.shift, self.n_jobs
        )

    def refit(self, design: Design) -> "PenalizedModel":
        return fit_penalized(design, self.settings)

    def validate(self) -> None:
        width, path = self.blueprint.width, self.penalty_path
        require_shapes(
            (self.shift, (width + 1,)),
            (self.shifted, (width,)),
            (path.estimates, (path.penalties.size, width)),
        )


def _unshifted(shifted: FloatArray, shift: FloatArray) -> FloatArray:
    estimates = shifted.copy()
    estimates[:, 0] += shift[-1] - shifted @ shift[:-1]
    return estimates


def _penalized(design: AnyDesign, settings: PenaltySettings) -> BoolArray:
    penalized = np.ones(design.blueprint.width, bool)
    for term in design.blueprint.terms if settings.unpenalized else ():
        penalized[term.columns] = term.name not in settings.unpenalized
    return penalized[design.blueprint.intercept :]


def _paths(
    design: AnyDesign, problems: list[Problem], settings: PenaltySettings, penalties: FloatArray
) -> list[FloatArray]:
    penalized = _penalized(design, settings)
    if not settings.l1_ratio:
        return [RidgePath.of(problem, penalized).estimates(penalties) for problem in problems]
    from betahat.penalized.lasso_path import lasso_paths  # Numba, which ridge can do without

    return lasso_paths(
        problems, penalized, penalties, settings.l1_ratio, design.n_jobs if len(problems) > 1 else 1
    )


def _penalties(
    design: AnyDesign, problem: Problem, settings: PenaltySettings
) -> tuple[FloatArray, float]:
    """The penalties to solve for, and the least one that selects nothing."""
    penalized, top = _penalized(design, settings), np.nan
    if settings.l1_ratio:
        from betahat.penalized.lasso_path import free_gradient

        top = float(np.abs(free_gradient(problem, penalized)[penalized]).max()) / settings.l1_ratio
    if settings.penalties:
        return np.array(sorted(set(settings.penalties), reverse=True)), top
    if settings.l1_ratio:
        return (top or 1.0) * np.geomspace(
            1, 1e-4 if design.n_rows > penalized.size else 1e-2, PATH_LENGTH
        ), top
    sizes = problem.variances[penalized & (problem.variances > 0)]
    sizes = sizes * max(sizes.size / design.n_rows, 1) if sizes.size else np.ones(1)
    return np.geomspace(1e3 * sizes.max(), 1e-6 * sizes.min(), PATH_LENGTH), top


def _require_size(design: AnyDesign, settings: PenaltySettings) -> None:
    width = design.blueprint.width
    is_wide = width > design.n_rows and width * design.n_rows <= MAX_WIDE_VALUES
    require_width(design, MAX_COLUMNS if is_wide else MAX_TALL_COLUMNS)
    if not _penalized(design, settings).any():
        raise FormulaError(
            f"{design.blueprint.formula} has no coefficient to penalise. Add a predictor, or use"
            " ols."
        )
    if design.n_rows < 3:
        raise DataError(
            f"A penalised fit needs three rows or more, and there are {design.n_rows}. Add rows."
        )


def _validation(
    design: AnyDesign, settings: PenaltySettings
) -> tuple[Scheme | None, list[Fold], Problems | StreamedProblems]:
    """The scheme, its folds and their problems; ridge leaves one row out at a time without any folds."""
    scheme, by_rows = None, not (settings.l1_ratio or design.selection.is_dependent)
    if len(settings.penalties) != 1:
        scheme = choose_scheme(design, settings.scheme or (LeaveOneOut() if by_rows else None), 10)
    splitter = None if by_rows and scheme == LeaveOneOut() else scheme
    if isinstance(design, Stream):
        segments = segments_of(design, splitter, settings.random_state) if splitter else None
        if segments or splitter is None:
            return (
                scheme,
                segments.folds if segments else [],
                StreamedProblems(design, segments, settings.standardize),
            )
        design = design.collected(f"Validation by {scheme} needs all the rows at once")
    folds = [] if splitter is None else split(design, splitter, settings.random_state)
    return scheme, folds, Problems(design, folds, settings.standardize)


def fit_penalized(design: AnyDesign, settings: PenaltySettings) -> PenalizedModel:
    _require_size(design, settings)
    with single_threaded_blas():
        scheme, folds, problems = _validation(design, settings)
        problem = problems.whole()
        penalties, top = _penalties(design, problem, settings)

    def solved(batch: range) -> list[Any]:
        """Held-out squares for each fold; for fold -1, the estimates on all the rows."""
        parts = list(
            map_ordered(
                lambda index: problems.of_fold(index) if index >= 0 else (design, problem, None),
                batch,
                design.n_jobs,
            )
        )
        paths = _paths(parts[0][0], [own for _, own, _ in parts], settings, penalties)
        return [
            path if squares is None else squares(path)
            for (_, _, squares), path in zip(parts, paths, strict=True)
        ]

    penalized = _penalized(design, settings)
    ridge = None if settings.l1_ratio else RidgePath.of(problem, penalized)
    tasks = range(-(ridge is None), len(folds))
    in_step = _FOLDS_IN_STEP if problems.is_wide and problems.shares_sums and ridge is None else 1
    with single_threaded_blas():
        batches = map_showing(
            "Validating penalties",
            solved,
            [tasks[span] for span in spans(len(tasks), in_step)],
            design.n_jobs,
        )
    results = [result for batch in batches for result in batch]
    estimates = results.pop(0) if ridge is None else ridge.estimates(penalties)
    mse, mse_error = np.full((2, penalties.size), np.nan)
    if folds:
        sums, weights = map(np.array, zip(*results, strict=True))
        mse = sums.sum(axis=0) / weights.sum()
        mse_error = np.sqrt(
            weights
            @ np.square(sums / weights[:, None] - mse)
            / weights.sum()
            / max(len(folds) - 1, 1)
        )
    elif scheme is not None and ridge is not None:
        mse, mse_error = ridge.leave_one_out(design, penalties)
    best = int(np.argmin(mse))
    best = int(
        np.argmax(mse <= mse[best] * (1 + 1e-9) + (settings.rule == "1se") * mse_error[best])
    )

    penalty, chosen, shifted = (
        float(penalties[best]),
        estimates[best],
        problem.on_block(estimates)[:, :-1],
    )
    rmse, ratio = np.sqrt(mse), settings.l1_ratio
    rmse_error = mse_error / np.where(rmse > 0, 2 * rmse, np.inf)
    path = PenaltyPath(
        penalties,
        _unshifted(shifted, problem.shift),
        1 / np.where(problem.factors, problem.factors, np.inf),
        rmse,
        rmse_error,
        str(scheme or ""),
    )
    if ridge is not None:
        df = float(ridge.gains(np.array([penalty]))[0] @ ridge.variances)
    else:
        df = _active_df(problem, np.flatnonzero(chosen), penalty * (1 - ratio) * penalized)
    return PenalizedModel(
        **attached(design),
        settings=settings,
        penalty=penalty,
        max_penalty=top,
        effective_df=df + design.blueprint.intercept,
        objective_penalty=float(
            penalty * penalized @ (ratio * np.abs(chosen) + (1 - ratio) / 2 * np.square(chosen))
        ),
        shift=problem.shift,
        shifted=shifted[best].copy(),
        penalty_path=path,
    )


def _active_df(problem: Problem, active: np.ndarray, ridge: np.ndarray) -> float:
    if not ridge[active].any():
        return float(active.size)
    gram = problem.gram(active, active)
    return float(np.trace(np.linalg.lstsq(gram + np.diag(ridge[active]), gram)[0]))
