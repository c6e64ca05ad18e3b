"""Solving a GLM along the penalties, and choosing one by validation."""

import functools
from dataclasses import replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.progress import progress
from betahat.core.threads import jobs_for, map_ordered, single_threaded_blas, spans
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.metrics import Metric
from betahat.lstsq.moments import choose_shift, sum_blocks
from betahat.lstsq.size import MAX_COLUMNS
from betahat.penalized.choice import (
    MAX_WIDE_VALUES,
    Choice,
    PenaltyPath,
    PenaltySettings,
    penalized_columns,
    penalties_from,
    pooled_error,
    preferred,
    require_size,
    unshifted,
)
from betahat.penalized.glm.deviances import Deviance
from betahat.penalized.glm.pieces import FEW_SEGMENTS, Piece, Pieces
from betahat.penalized.glm.training import Training, rotated, trainings
from betahat.penalized.glm.walk import (
    CLOSE,
    EXACT,
    ROUGH,
    Walk,
    solved,
    solver_at,
    walk_leading,
    walk_together,
)
from betahat.resampling.folds import Fold, Scheme, choose_scheme, split
from betahat.resampling.segments import Segments, segments_of

_TALL = 100  # rows for each coefficient, from which the folds' fits are near that of all the rows
_SMALL_TABLE, _MOST_HELD = 50_000, 50_000_000  # values
_CHEAP_STEP, _COSTLY_STEP = 2e7, 5e8  # multiplications for one Hessian
_STAGE, _PAST_THE_BEST, _CLEARLY_WORSE = 5, 10, 1.02
_MOST_FOR_DF = 4_000


def _one_segment(part: Design) -> IntArray:
    return np.zeros(part.n_rows, np.int64)


def _in_memory(design: Design, folds: list[Fold]) -> Segments:
    """The test sets, if every fold trains on all the other rows; or else each row on its own."""
    labels, each = np.full(design.n_rows, -1), np.arange(len(folds))
    for index, fold in enumerate(folds):
        labels[fold.test] = index
    if labels.min() < 0 or sum(fold.test.size for fold in folds) > labels.size:
        return Segments(labels.size, lambda _: np.arange(labels.size), folds)
    return Segments(
        each.size, lambda _: labels, [Fold(np.delete(each, at), each[at : at + 1]) for at in each]
    )


def _segments(rows: Rows, scheme: Scheme | None, random_state: int) -> tuple[Rows, Segments]:
    if scheme is None:
        return rows, Segments(1, _one_segment, [])
    if rows.only_part is None and (segments := segments_of(rows, scheme, random_state)):
        return rows, segments
    design = rows.collected(f"Validation by {scheme} needs all the rows at once")
    return design, _in_memory(design, split(design, scheme, random_state))


def _is_tall(rows: Rows, n_lines: int) -> bool:
    width = rows.blueprint.width
    return rows.n_rows >= _TALL * n_lines * width and rows.n_rows * width > _SMALL_TABLE


def _centres(rows: Rows) -> FloatArray:
    """The columns' exact means, so that the steps do not depend on how the rows are divided."""
    shift = choose_shift(rows).copy()
    if rows.blueprint.intercept:
        sums = sum_blocks(rows, lambda block, _: block.sum(axis=1), shift, weighted=False)
        shift[1:] += sums[1:] / rows.n_rows
    shift[-1] = 0.0
    return shift


def _pieces(rows: Rows, segments: Segments, n_lines: int, most_held: int) -> Pieces:
    shift, width = _centres(rows), rows.blueprint.width
    size, n_coefficients, is_tall = rows.n_rows * width, n_lines * width, _is_tall(rows, n_lines)
    if (design := rows.only_part) is not None and not is_tall and size <= MAX_WIDE_VALUES:
        return Pieces.as_one(design, shift, segments)
    if n_coefficients > MAX_COLUMNS:
        raise DataError(
            f"The model has {n_coefficients:,} coefficients, and for data of this size the limit"
            f" is {MAX_COLUMNS:,}. Use fewer terms or classes, or a sample of the rows."
        )
    pieces = Pieces(rows, shift, segments)
    return pieces.holding() if design is not None and size <= most_held else pieces


def _marks(segments: Segments, sets: list[IntArray]) -> BoolArray:
    marks = np.zeros((len(sets), segments.count), bool)
    for line, members in zip(marks, sets, strict=True):
        line[members] = True
    return marks


def _trainings(
    rows: Rows, segments: Segments, deviance: Deviance, settings: PenaltySettings
) -> list[Training]:
    """That of all the rows, and then the folds'. In memory, each fold learns its own knots."""
    sets = _marks(segments, [np.arange(segments.count), *(fold.train for fold in segments.folds)])
    pieces = _pieces(rows, segments, deviance.n_lines, _MOST_HELD)
    if (design := rows.only_part) is None or not design.blueprint.learned:
        return trainings(pieces, deviance, sets, settings)
    found = trainings(pieces, deviance, sets[:1], settings)
    for marks in sets[1:]:
        learned = design.restricted(np.flatnonzero(marks[segments.label(design)]))
        own = _pieces(replace(learned, selection=design.selection), segments, deviance.n_lines, 0)
        found += trainings(own, deviance, marks[None], settings)
    return found


def _narrowed(training: Training) -> Training:
    piece = training.pieces.only_piece
    is_wide = piece is not None and len(piece.block) > piece.y.size
    return rotated(training) if is_wide and not training.l1_ratio else training


def _loss_sums(
    deviance: Deviance, metric: Metric, tests: list[tuple[BoolArray, FloatArray]], piece: Piece
) -> tuple[tuple[FloatArray, float], ...]:
    """For each test's segments and path: the weighted loss at each penalty, and the weight."""

    @np.errstate(all="ignore")
    def sums(segments: BoolArray, path: FloatArray) -> tuple[FloatArray, float]:
        losses = np.zeros(len(path))
        if not segments[piece.segments].any():
            return losses, 0.0
        block, y, offset, weights, _ = piece.only(segments)
        for span in spans(len(path), 50_000 // (y.size * deviance.n_lines) + 1):
            lines = path[span].reshape(-1, deviance.n_lines, len(block)).swapaxes(0, 1)
            means = deviance.means((lines @ block + offset).reshape(deviance.n_lines, -1))
            by_row = metric.loss(np.tile(y, lines.shape[1]), means)
            losses[span] = by_row.reshape(-1, y.size) @ weights
        return losses, float(weights.sum())

    return tuple(sums(*test) for test in tests)


def _tested(
    metric: Metric, stage: range, batch: list[tuple[Walk, BoolArray]]
) -> tuple[tuple[FloatArray, float], ...]:
    """The held-out losses at a run of the penalties, of folds on the same pieces."""
    walk_together([walk for walk, _ in batch], stage.stop)
    tests = [(test, np.array([walk.solutions.pop(at) for at in stage])) for walk, test in batch]
    training = batch[0][0].training
    return training.pieces.summed(
        functools.partial(_loss_sums, training.sample.deviance, metric, tests)
    )


def _step_cost(training: Training) -> float:
    n_rows, n_lines = float(training.n_rows), training.sample.deviance.n_lines
    return n_rows * min(training.start.size, n_rows * n_lines) ** 2


def _can_lead(leader: Walk) -> bool:
    """Whether each fold leaves out one of a few segments, from many rows."""
    pieces, n_lines = leader.training.pieces, leader.training.sample.deviance.n_lines
    count, folds = pieces.segments.count, pieces.segments.folds
    leaves_one_out = count == len(folds) and all(fold.train.size == count - 1 for fold in folds)
    is_rough = leader.tolerance == ROUGH
    return is_rough and leaves_one_out and count <= FEW_SEGMENTS and _is_tall(pieces.rows, n_lines)


def _validated(leader: Walk, folds: list[Walk], metric: Metric) -> tuple[FloatArray, FloatArray]:
    """The mean held-out loss and its standard error. A costly path ends once they have turned."""
    pieces, count = leader.training.pieces, leader.penalties.size
    segments = pieces.segments
    tests = list(zip(folds, _marks(segments, [fold.test for fold in segments.folds]), strict=True))
    batches, size = [[test] for test in tests], count
    n_jobs: int | None = 1  # the passes have their own threads
    if pieces.only_piece is not None:
        n_jobs = jobs_for(int(_step_cost(leader.training)), pieces.rows.n_jobs)
        is_costly = leader.tolerance == ROUGH and _step_cost(leader.training) > _COSTLY_STEP
        size = _STAGE if is_costly else count
    elif all(fold.training.pieces is pieces for fold in folds):
        batches = [tests]
        if _can_lead(leader):
            walk_leading(leader, folds)
    errors = np.empty((2, 0))
    with progress("Validating penalties", count * len(folds)) as advance:
        for span in spans(count, size):
            stage = range(count)[span]
            results: list[tuple[FloatArray, float]] = []
            work = functools.partial(_tested, metric, stage)
            for batch in map_ordered(work, batches, n_jobs):
                results += batch
                advance(len(stage) * len(batch))
            errors = np.hstack([errors, pooled_error(results)])
            loss = errors[0]
            if (
                loss.argmin() < loss.size - _PAST_THE_BEST
                and loss[-1] > _CLEARLY_WORSE * loss.min()
            ):
                break
    return errors[0], errors[1]


def _penalties(
    whole: Training, null: FloatArray, settings: PenaltySettings
) -> tuple[FloatArray, float]:
    """The penalties to solve for, and the least one that selects nothing."""
    is_penalized, top = whole.penalty_weights > 0, np.nan
    weights = whole.penalty_weights[is_penalized]
    if settings.l1_ratio:
        gradient = solver_at(whole, null).gradient[is_penalized]
        top = float(np.abs(gradient / weights).max(initial=0)) / settings.l1_ratio
    sizes = whole.curvature / np.square(weights[: weights.size // whole.sample.deviance.n_lines])
    return penalties_from(top, sizes, whole.pieces.rows, settings), top


def _effective_df(whole: Training, coefficients: FloatArray, penalty: float) -> float:
    is_active = (coefficients != 0) | ((whole.penalty_weights == 0) & (whole.scales > 0))
    ridges, n_lines = whole.ridges(penalty)[is_active], whole.sample.deviance.n_lines
    if not ridges.any():  # only the classes' differences count
        repeated = is_active.reshape(n_lines, -1).all(axis=0).sum() if n_lines > 1 else 0
        return float(ridges.size - repeated)
    if ridges.size > _MOST_FOR_DF:
        return np.nan
    gram = solver_at(whole, coefficients).gram(np.flatnonzero(is_active))
    return float(np.trace(np.linalg.solve(gram + np.diag(ridges + 1e-10 * whole.curvature), gram)))


def _identified(training: Training, path: FloatArray) -> FloatArray:
    """Adding the same to every class changes no prediction, so what the penalty leaves open is fixed.

    Free coefficients sum to zero. The lasso is content with a zero anywhere between the middle two.
    """
    _, n_lines, width = path.shape
    if n_lines == 1:
        return path[:, 0]
    middle = np.sort(path, axis=1)[:, (n_lines - 1) // 2] if training.l1_ratio == 1 else 0.0
    is_free = training.penalty_weights[:width] == 0
    path = path - np.where(is_free, path.mean(axis=1), middle)[:, None]
    if training.pieces.rows.blueprint.intercept:  # in the data's units
        path[..., 0] -= unshifted(path, training.pieces.shift)[..., 0].mean(axis=1, keepdims=True)
    return path


def choose_glm_penalty(
    rows: Rows, deviance: Deviance, metric: Metric, settings: PenaltySettings
) -> tuple[Choice, bool]:
    """The fit, and whether its free slopes separate the outcome."""
    if rows.is_training_fold and not penalized_columns(rows, settings).any():
        settings = replace(settings, penalties=(1.0,))  # as for validation's baseline
    else:
        require_size(rows, settings)
    scheme = None if len(settings.penalties) == 1 else choose_scheme(rows, settings.scheme, 10)
    with single_threaded_blas():
        rows, segments = _segments(rows, scheme, settings.random_state)
        plain, *folds = _trainings(rows, segments, deviance, settings)
        null = solved(plain, np.array([np.inf]), EXACT, plain.start[None])[0]
        penalties, top = _penalties(plain, null, settings)
        for fold in folds:
            fold.curvature, fold.has_prior = plain.curvature, plain.has_prior
        whole, *folds = map(_narrowed, [plain, *folds])
        tolerance = CLOSE if settings.penalties else ROUGH
        leader = Walk(whole, penalties, tolerance, null if whole is plain else whole.start)
        loss, loss_error = np.full((2, 1), np.nan)
        if folds:
            walks = [Walk(fold, penalties, tolerance, fold.start) for fold in folds]
            loss, loss_error = _validated(leader, walks, metric)
        best, penalties = preferred(loss, loss_error, settings), penalties[: loss.size]
        walk_together([leader], penalties.size)
        path = np.array([leader.solutions[index] for index in range(penalties.size)])
        is_cheap = not _is_tall(rows, deviance.n_lines) and _step_cost(whole) <= _CHEAP_STEP
        if is_cheap and tolerance == ROUGH and not rows.is_training_fold:
            path = solved(whole, penalties, CLOSE, path)
        penalty = float(penalties[best])
        path[[best]] = solved(whole, penalties[[best]], EXACT, path[[best]])
        df = _effective_df(whole, path[best], penalty)
    shifted, shift = _identified(plain, whole.on_design(path)), whole.pieces.shift
    slopes = slice(int(rows.blueprint.intercept), shift.size - 1)
    scales = plain.scales[slopes] if settings.standardize else np.sign(plain.scales[slopes])
    found = PenaltyPath(
        penalties, unshifted(shifted, shift), scales, loss, loss_error, str(scheme or "")
    )
    cost = whole.cost(path[best], penalty)
    return Choice(penalty, top, df, cost, shift, shifted[best].copy(), found), whole.has_prior
