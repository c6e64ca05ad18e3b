"""Conformal calibration: intervals from errors on rows that the model had not seen.

The errors are first divided by a small model of their size, so intervals widen where errors are larger.
"""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, sample_of
from betahat.core.errors import DataError
from betahat.core.progress import progress
from betahat.formula.design import Design
from betahat.formula.model import Model
from betahat.formula.spread import PREDICTION, Calibration, Shape, SpreadTerm, values_of
from betahat.resampling.folds import inner_folds

_MOST_ROWS, _MOST_SCORES = 20_000, 999
_MOST_TERMS, _MOST_VARIABLES, _MOST_LEVELS = 10, 100, 20


def held_out_errors(model: Model, design: Design) -> tuple[FloatArray, str]:
    """Prediction less outcome for the rows that could be held out, NaN for the rest."""
    if (errors := model.out_of_bag_errors(design)) is not None:
        return errors, "rows that the fit held out"
    errors = np.full(design.n_rows, np.nan)
    folds = inner_folds(design, 10 if design.n_rows < 500 else 5, 0)
    with progress("Calibrating intervals", len(folds)) as advance:
        for fold in reversed(folds):
            part = design.restricted(fold.train)
            predictions = model.refit(part).predict_held_out(
                part.encoded, design.selection.positions[fold.test]
            )
            errors[fold.test] = predictions - design.outcome(fold.test)
            advance(1)
            if np.isfinite(errors).sum() >= _MOST_ROWS:
                break
    return errors, "rows held out of refits"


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
    candidates: list[tuple[SpreadTerm, FloatArray]], sizes: FloatArray
) -> tuple[tuple[SpreadTerm, ...], FloatArray]:
    """Add terms to a log-linear model of `sizes` while one is clearly better than chance."""
    columns = np.array([column for _, column in candidates]).reshape(-1, sizes.size)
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
        evidence = (
            np.square(rest @ (ratios - 1))
            / (np.square(rest).sum(axis=1) + 1e-6)
            / (ratios.var() + 1e-12)
        )
        if evidence.max() < 2 + 1.5 * np.log(len(columns)):
            break
        chosen.append(int(evidence.argmax()))
        weights = np.append(weights, 0.0)
    terms = tuple(
        replace(candidates[index][0], weight=float(weight))
        for index, weight in zip(chosen, weights[1:], strict=True)
    )
    return terms, weights[1:] @ basis[1:]


def calibrate(model: Model, design: Design) -> Calibration:
    errors, source = held_out_errors(model, design)
    scored = np.flatnonzero(np.isfinite(errors))
    if scored.size < 2:
        raise DataError(
            "There are too few rows to hold any out, so no interval can be calibrated. Add rows."
        )
    scored = scored[sample_of(scored.size, _MOST_ROWS)]
    errors, rows = errors[scored], design.selection.positions[scored]
    candidates = _candidates(design, rows, design.outcome(scored) + errors)
    terms, logs = _fit_size(candidates, np.abs(errors) / (np.abs(errors).mean() or 1.0))
    scores = np.sort(-errors / np.exp(logs))
    if scores.size > _MOST_SCORES:
        scores = scores[((np.arange(_MOST_SCORES) + 0.5) * scores.size / _MOST_SCORES).astype(int)]
    if design.selection.periods is not None:
        source += ", walking forward"
    if design.source_rows is not None:
        source += ", in a seeded sample"
    return Calibration(terms, (float(logs.min()), float(logs.max())), scores, scored.size, source)
