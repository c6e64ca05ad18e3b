"""Conformal calibration: intervals from errors on rows that the model had not seen.

The errors are first divided by a small model of their size, so intervals widen where errors are larger.
Counts and amounts are scored by a working distribution instead, and classes by their log loss.
"""

import math
from dataclasses import replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray, sample_of
from betahat.core.errors import TooFewRowsError
from betahat.core.progress import progress
from betahat.design.design import Design
from betahat.design.selection import Selection
from betahat.families.metrics import LOG_LOSS
from betahat.model.absent_classes import class_weights, refit_on_fold
from betahat.model.amounts import Scatter
from betahat.model.base import FlexibleModel, Model, offsets_at
from betahat.model.calibration import (
    PREDICTION,
    AmountCalibration,
    AnyCalibration,
    Calibration,
    SetCalibration,
    Shape,
    SpreadTerm,
    values_of,
)
from betahat.model.dependence import effective_size
from betahat.model.registry import AMOUNTS
from betahat.resampling.folds import Fold, KFold, inner_folds
from betahat.resampling.strata import strata_of

_MOST_ROWS, _MOST_SCORES = 20_000, 999
_MOST_TERMS, _MOST_VARIABLES, _MOST_LEVELS = 10, 100, 20
_SPELLS, _FEWEST_FOR_A_SIZE = 10, 100
_FEWEST_ACCEPTED = 19  # for a 95% interval
_ENOUGH_OF_A_CLASS = 500
_LEAST_SIGNAL = 0.02


def _has_new_level(design: Design, fold: Fold) -> BoolArray:
    """For each tested row, whether `predict` would refuse it for a level that was not trained on."""
    is_new = np.zeros(fold.test.size, bool)
    for variable, values in zip(design.blueprint.variables, design.encoded.values, strict=True):
        if variable.kind == "factor":
            codes = design.selection.take(values)
            is_new |= (codes[fold.test] >= 0) & ~np.isin(codes[fold.test], codes[fold.train])
    return is_new


def _holds_out_levels(design: Design, n_splits: int) -> bool:
    """Whether the groups or periods that the folds hold out are, in the main, levels of the model."""
    is_new = [_has_new_level(design, fold) for fold in inner_folds(design, n_splits, 0)]
    return bool(is_new and np.concatenate(is_new).mean() > 0.5)


def _has_enough(model: Model, design: Design, is_scored: BoolArray) -> bool:
    if is_scored.sum() < _MOST_ROWS:
        return False
    if not model._classifies:
        return True
    return bool(
        class_weights(design.narrowed(np.flatnonzero(is_scored))).min() >= _ENOUGH_OF_A_CLASS
    )


def _errors_of(model: Model, outcomes: FloatArray, predictions: FloatArray) -> FloatArray:
    return LOG_LOSS.loss(outcomes, predictions) if model._classifies else predictions - outcomes


def _refitted_errors(model: Model, design: Design, folds: list[Fold]) -> FloatArray:
    errors, is_refused = np.full(design.n_rows, np.nan), np.zeros(design.n_rows, bool)
    with progress("Calibrating", len(folds)) as advance:
        for fold in reversed(folds):
            part, rows = design.restricted(fold.train), design.selection.positions[fold.test]
            refit = refit_on_fold(model, part)
            predictors = refit._central(refit._predict_held_out(part.encoded, rows))
            errors[fold.test] = _errors_of(
                model,
                *refit._comparable(part.response[rows], predictors, offsets_at(part.encoded, rows)),
            )
            is_refused[fold.test] = _has_new_level(design, fold)
            advance(1)
            if _has_enough(model, design, np.isfinite(errors)):
                break
    if np.isfinite(errors[~is_refused]).sum() >= _FEWEST_ACCEPTED:
        errors[is_refused] = np.nan
    return errors


def _free_errors(model: Model, design: Design) -> FloatArray | None:
    if not model._classifies:
        return model._out_of_bag_errors(design)
    probabilities = model._out_of_bag_probabilities(design)
    return None if probabilities is None else _errors_of(model, design.observed(), probabilities)


def held_out_errors(model: Model, design: Design) -> tuple[FloatArray, str]:
    """Prediction less outcome, or a class's log loss; NaN for rows that could not be held out."""
    n_splits = 10 if design.n_rows < 500 else 5
    if design.selection.is_dependent and _holds_out_levels(design, n_splits):
        # Such a model predicts only further rows of the groups that it knows.
        scheme = KFold(min(n_splits, design.n_rows))
        by_row = scheme.folds(np.arange(design.n_rows), "row", 0, strata_of(design))
        return _refitted_errors(model, design, list(by_row)), "rows held out within their groups"
    if (errors := _free_errors(model, design)) is not None:
        source = "rows that the fit held out"
    else:
        errors = _refitted_errors(model, design, inner_folds(design, n_splits, 0))
        source = "rows held out of refits"
    return errors, source if design.selection.periods is None else f"{source}, walking forward"


def _candidates(
    design: Design, rows: IntArray, predictions: FloatArray
) -> list[tuple[SpreadTerm, FloatArray]]:
    candidates = []
    for variable in range(PREDICTION, min(len(design.blueprint.variables), _MOST_VARIABLES)):
        values = values_of(variable, design.encoded, rows, predictions)
        if variable != PREDICTION and design.blueprint.variables[variable].kind == "factor":
            counts = np.bincount(np.maximum(values, 0))
            terms = [
                SpreadTerm(variable, "level", np.array([float(code)]))
                for code in np.argsort(-counts)[:_MOST_LEVELS]
                if counts[code] >= 10
            ]
        elif (present := values[~np.isnan(values)]).size:
            shapes: tuple[Shape, ...] = ("rising", "outward", "tails", "missing")
            if np.quantile(present, 0.01) > 0:
                shapes += ("power",)
            terms = [
                SpreadTerm(variable, shape, np.quantile(present, np.linspace(0.01, 0.99, 21)))
                for shape in shapes
            ]
        else:
            continue
        candidates += [
            (term, column) for term in terms if np.ptp(column := term.column(values)) > 1e-6
        ]
    return candidates


def _fit_size(
    candidates: list[tuple[SpreadTerm, FloatArray]], sizes: FloatArray, selection: Selection
) -> tuple[tuple[SpreadTerm, ...], FloatArray]:
    """Add terms to a log-linear model of `sizes` while one is clearly better than chance."""
    columns = np.array([column for _, column in candidates]).reshape(-1, sizes.size)
    groupings = [groups.codes for groups in selection.clusters]
    if (periods := selection.periods) is not None:
        groupings.append(periods.codes.astype(np.int64) * _SPELLS // max(periods.count, _SPELLS))
    chosen: list[int] = []
    weights, logs = np.zeros(1), np.zeros(sizes.size)
    while True:
        basis = np.vstack([np.ones(sizes.size), columns[chosen]])
        solver = np.linalg.pinv(basis.T)
        for _ in range(8):  # Fisher scoring for a gamma model, with wild ratios capped
            ratios = np.minimum(sizes / np.exp(logs), 8)
            weights += solver @ (ratios - 1)
            logs = np.clip(weights @ basis, -7, 7)
        if len(chosen) >= min(_MOST_TERMS, sizes.size // 25, len(columns)):
            break
        rest = columns - (columns @ solver.T) @ basis
        variances = (np.square(rest).sum(axis=1) + 1e-6) * (ratios.var() + 1e-12)
        for codes in groupings:  # one odd group or spell is one piece of evidence
            sums = np.array([np.bincount(codes, row) for row in rest * (ratios - 1)])
            variances = np.maximum(variances, np.square(sums - sums.mean(axis=1)[:, None]).sum(1))
        evidence = np.square(rest @ (ratios - 1)) / variances
        if evidence.max() < 2 + 1.5 * np.log(len(columns)):
            break
        chosen.append(int(evidence.argmax()))
        weights = np.append(weights, 0.0)
    terms = tuple(
        replace(candidates[index][0], weight=float(weight))
        for index, weight in zip(chosen, weights[1:], strict=True)
    )
    return terms, weights[1:] @ basis[1:]


def _summarised(scores: FloatArray, selection: Selection, source: str) -> Calibration:
    df = effective_size(scores, selection) if scores.size > 1 else math.inf
    kept = np.sort(scores)
    if kept.size > _MOST_SCORES:
        kept = kept[((np.arange(_MOST_SCORES) + 0.5) * kept.size / _MOST_SCORES).astype(int)]
    return Calibration((), (0.0, 0.0), kept, scores.size, source, df)


def calibrate(model: Model, design: Design) -> AnyCalibration:
    errors, source = held_out_errors(model, design)
    scored = np.flatnonzero(np.isfinite(errors))
    if scored.size < 2:
        raise TooFewRowsError(
            "There are too few rows to hold any out, so nothing can be calibrated. Add rows."
        )
    if design.source_rows is not None:
        source += ", in a seeded sample"
    if model._classifies:
        classes = design.observed(scored)
        groups = [scored, *(scored[classes == k] for k in range(class_weights(design).size))]
        pooled, *by_class = (
            _summarised(errors[rows], design.selection.subset(rows), source) for rows in groups
        )
        return SetCalibration(tuple(by_class), pooled)
    scored = scored[sample_of(scored.size, _MOST_ROWS)]
    if (kind := model._family.outcome_kind) in AMOUNTS and not model._adds_offset:
        outcomes = design.observed(scored)
        means = outcomes + errors[scored]
        scatter = Scatter.fitted_to(outcomes, means, kind == "count")
        scores, selection = scatter.scores(outcomes, means), design.selection.subset(scored)
        return AmountCalibration(scatter, _summarised(scores, selection, source))
    return _with_sizes(model, design, errors, scored, source)


def _with_sizes(
    model: Model, design: Design, errors: FloatArray, scored: IntArray, source: str
) -> Calibration:
    errors, rows = errors[scored], design.selection.positions[scored]
    # A flexible model's own fit knows the row's error. So does a linear one's fit without the
    # row, which leans away from it: where the model explains little, that is all that varies.
    if isinstance(model, FlexibleModel) and model._adds_offset:
        predictions = design.outcome_less_offset(scored) + errors
    else:
        predictions = model._central(model._predict_held_out(design.encoded, rows))
    candidates = _candidates(design, rows, predictions)
    if (
        predictions.std() < _LEAST_SIGNAL * errors.std()
    ):  # they differ by little but their folds' luck
        candidates = [(term, column) for term, column in candidates if term.variable != PREDICTION]
    selection = design.selection.subset(scored)
    if selection.is_dependent and effective_size(errors, selection) < _FEWEST_FOR_A_SIZE:
        # What varies only between a few groups or spells would be fitted to their luck.
        candidates = [
            (term, column)
            for term, column in candidates
            if effective_size(column, selection) >= _FEWEST_FOR_A_SIZE
        ]
    terms, logs = _fit_size(candidates, np.abs(errors) / (np.abs(errors).mean() or 1.0), selection)
    summary = _summarised(-errors / np.exp(logs), selection, source)
    return replace(summary, terms=terms, log_limits=(float(logs.min()), float(logs.max())))
