"""Solving along the penalties, and choosing one by validation."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError, FormulaError
from betahat.core.progress import map_showing
from betahat.core.tags import saved_as, tagged
from betahat.core.threads import map_ordered, single_threaded_blas, spans
from betahat.design.rows import Rows
from betahat.lstsq.size import require_width
from betahat.penalized.problems import Problem, Problems
from betahat.penalized.ridge_path import RidgePath
from betahat.penalized.streamed import StreamedProblems
from betahat.resampling.folds import Fold, LeaveOneOut, Scheme, choose_scheme, split
from betahat.resampling.segments import segments_of

PATH_LENGTH = 100
_FLATTENING, _SLIGHT = 1e3, 1e-3  # L2 penalties, over a column's variance
_FOLDS_IN_STEP = 12
MAX_COLUMNS, MAX_TALL_COLUMNS, MAX_WIDE_VALUES = 200_000, 10_000, 500_000_000


@tagged("PenaltySettings")
@dataclass(frozen=True)
class PenaltySettings:
    l1_ratio: float
    penalties: tuple[float, ...]  # none for the whole path
    scheme: Scheme | None
    rule: str
    standardize: bool
    unpenalized: tuple[str, ...]
    random_state: int


@tagged("PenaltyPath")
@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """One entry for each penalty, falling. `estimates` are in the data's units.

    `scores` are the validated ones, in the model's metric.
    """

    penalties: FloatArray
    estimates: FloatArray
    scales: FloatArray
    scores: FloatArray = field(metadata=saved_as("rmse"))
    std_errors: FloatArray = field(metadata=saved_as("rmse_std_error"))
    validation: str


def unshifted(shifted: FloatArray, shift: FloatArray) -> FloatArray:
    estimates = shifted.copy()
    estimates[..., 0] += shift[-1] - shifted @ shift[:-1]
    return estimates


def penalized_columns(design: Rows, settings: PenaltySettings) -> BoolArray:
    penalized = np.ones(design.blueprint.width, bool)
    for term in design.blueprint.terms if settings.unpenalized else ():
        penalized[term.columns] = term.name not in settings.unpenalized
    return penalized[design.blueprint.intercept :]


def _paths(
    design: Rows, problems: list[Problem], settings: PenaltySettings, penalties: FloatArray
) -> list[FloatArray]:
    penalized = penalized_columns(design, settings)
    if not settings.l1_ratio:
        return [RidgePath.of(problem, penalized).estimates(penalties) for problem in problems]
    from betahat.penalized.lasso_path import lasso_paths  # Numba, which ridge can do without

    return lasso_paths(
        problems, penalized, penalties, settings.l1_ratio, design.n_jobs if len(problems) > 1 else 1
    )


def _penalties(
    design: Rows, problem: Problem, settings: PenaltySettings
) -> tuple[FloatArray, float]:
    """The penalties to solve for, and the least one that selects nothing."""
    penalized, top = penalized_columns(design, settings), np.nan
    if settings.l1_ratio:
        from betahat.penalized.lasso_path import free_gradient

        top = float(np.abs(free_gradient(problem, penalized)[penalized]).max()) / settings.l1_ratio
    sizes = problem.variances[penalized & (problem.variances > 0)]
    return penalties_from(top, sizes, design, settings), top


def penalties_from(
    top: float, sizes: FloatArray, design: Rows, settings: PenaltySettings
) -> FloatArray:
    """`top` selects nothing, and `sizes` are the loss's curvatures along the penalised columns."""
    if settings.penalties:
        return np.array(sorted(set(settings.penalties), reverse=True))
    sizes = sizes * max(sizes.size / design.n_rows, 1) if sizes.size else np.ones(1)
    if not settings.l1_ratio:
        return np.geomspace(_FLATTENING * sizes.max(), 1e-6 * sizes.min(), PATH_LENGTH)
    is_tall = design.n_rows > design.blueprint.width - design.blueprint.intercept
    path = (top or 1.0) * np.geomspace(1, 1e-4 if is_tall else 1e-2, PATH_LENGTH)
    # The L1 part is in the outcome's units and the L2 part is not. With a large outcome, such as
    # prices in dollars, the L2 part of even the last of these would flatten the fit.
    l2_share = 1 - settings.l1_ratio
    if path[-1] * l2_share > _SLIGHT * sizes.min():
        second = min(path[1], _FLATTENING * sizes.max() / l2_share)
        path[1:] = np.geomspace(second, _SLIGHT * sizes.min() / l2_share, PATH_LENGTH - 1)
    return path


def require_size(design: Rows, settings: PenaltySettings) -> None:
    width = design.blueprint.width
    is_wide = width > design.n_rows and width * design.n_rows <= MAX_WIDE_VALUES
    require_width(design, MAX_COLUMNS if is_wide else MAX_TALL_COLUMNS)
    if not penalized_columns(design, settings).any():
        raise FormulaError(
            f"{design.blueprint.formula} has no coefficient to penalise. Add a predictor, or use"
            " ols."
        )
    if design.n_rows < 3:
        raise DataError(
            f"A penalised fit needs three rows or more, and there are {design.n_rows}. Add rows."
        )


def _validation(
    design: Rows, settings: PenaltySettings
) -> tuple[Scheme | None, list[Fold], Problems | StreamedProblems]:
    """The scheme, its folds and their problems; ridge leaves one row out at a time without any folds."""
    scheme, by_rows = None, not (settings.l1_ratio or design.selection.is_dependent)
    if len(settings.penalties) != 1:
        scheme = choose_scheme(design, settings.scheme or (LeaveOneOut() if by_rows else None), 10)
    splitter = None if by_rows and scheme == LeaveOneOut() else scheme
    if (whole := design.only_part) is None:
        segments = segments_of(design, splitter, settings.random_state) if splitter else None
        if segments or splitter is None:
            return (
                scheme,
                segments.folds if segments else [],
                StreamedProblems(design, segments, settings.standardize),
            )
        whole = design.collected(f"Validation by {scheme} needs all the rows at once")
    folds = [] if splitter is None else split(whole, splitter, settings.random_state)
    return scheme, folds, Problems(whole, folds, settings.standardize)


class Choice(NamedTuple):
    """The fields of a `PenalizedModel` that the fit decides."""

    penalty: float
    max_penalty: float
    effective_df: float
    objective_penalty: float
    shift: FloatArray
    shifted: FloatArray
    penalty_path: PenaltyPath


def _solve_folds(
    design: Rows,
    problems: Problems | StreamedProblems,
    whole: Problem,
    folds: range,
    settings: PenaltySettings,
    penalties: FloatArray,
) -> list[Any]:
    """Held-out squares for each fold; for fold -1, the estimates on all the rows."""

    def part(index: int) -> tuple[Rows, Problem, Any]:
        return problems.of_fold(index) if index >= 0 else (design, whole, None)

    def solved(batch: range) -> list[Any]:
        parts = list(map_ordered(part, batch, design.n_jobs))
        paths = _paths(parts[0][0], [problem for _, problem, _ in parts], settings, penalties)
        return [
            path if squares is None else squares(path)
            for (_, _, squares), path in zip(parts, paths, strict=True)
        ]

    goes_in_step = problems.is_wide and problems.shares_sums and settings.l1_ratio
    batches = [folds[span] for span in spans(len(folds), _FOLDS_IN_STEP if goes_in_step else 1)]
    results = map_showing("Validating penalties", solved, batches, design.n_jobs)
    return [result for batch in results for result in batch]


def pooled_error(results: list[Any]) -> tuple[FloatArray, FloatArray]:
    """From the folds' held-out losses and weights: the mean loss, and its standard error."""
    sums, weights = map(np.array, zip(*results, strict=True))
    mse = sums.sum(axis=0) / weights.sum()
    unit = mse.max() or 1.0  # the outcome's fourth power may be out of range
    variance = (weights / weights.sum()) @ np.square((sums / weights[:, None] - mse) / unit)
    return mse, unit * np.sqrt(variance / max(len(results) - 1, 1))


def preferred(losses: FloatArray, std_errors: FloatArray, settings: PenaltySettings) -> int:
    """The position of the penalty that the rule picks."""
    least = int(np.argmin(losses))
    allowed = losses[least] * (1 + 1e-9) + (settings.rule == "1se") * std_errors[least]
    return int(np.argmax(losses <= allowed))


def choose_penalty(design: Rows, settings: PenaltySettings) -> Choice:
    require_size(design, settings)
    penalized, ratio = penalized_columns(design, settings), settings.l1_ratio
    with single_threaded_blas():
        scheme, folds, problems = _validation(design, settings)
        problem = problems.whole()
        penalties, top = _penalties(design, problem, settings)
        tasks = range(-bool(ratio), len(folds))
        results = _solve_folds(design, problems, problem, tasks, settings, penalties)
    ridge = None if ratio else RidgePath.of(problem, penalized)
    estimates = results.pop(0) if ridge is None else ridge.estimates(penalties)
    mse, mse_error = np.full((2, penalties.size), np.nan)
    if folds:
        mse, mse_error = pooled_error(results)
    elif scheme is not None and ridge is not None:
        mse, mse_error = ridge.leave_one_out(design, penalties)
    best = preferred(mse, mse_error, settings)
    penalty, chosen = float(penalties[best]), estimates[best]
    shifted, rmse = problem.on_block(estimates)[:, :-1], np.sqrt(mse)
    path = PenaltyPath(
        penalties,
        unshifted(shifted, problem.shift),
        1 / np.where(problem.factors, problem.factors, np.inf),
        rmse,
        mse_error / np.where(rmse > 0, 2 * rmse, np.inf),
        str(scheme or ""),
    )
    if ridge is not None:
        df = float(ridge.gains(np.array([penalty]))[0] @ ridge.variances)
    else:
        df = _active_df(problem, np.flatnonzero(chosen), penalty * (1 - ratio) * penalized)
    size = float(penalized @ (ratio * np.abs(chosen) + (1 - ratio) / 2 * np.square(chosen)))
    df += design.blueprint.intercept
    return Choice(penalty, top, df, penalty * size, problem.shift, shifted[best].copy(), path)


def _active_df(problem: Problem, active: np.ndarray, ridge: np.ndarray) -> float:
    if not ridge[active].any():
        return float(active.size)
    gram = problem.gram(active, active)
    return float(np.trace(np.linalg.lstsq(gram + np.diag(ridge[active]), gram)[0]))
