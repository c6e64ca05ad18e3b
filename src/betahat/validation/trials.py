"""Fitting one model on each fold, and predicting the rows that the fold held out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.progress import Advance
from betahat.design.design import Design
from betahat.design.encoding import UNSEEN_CODE
from betahat.linear.ols_model import OLSModel
from betahat.resampling.folds import Fold, held_out_outcome, require_no_future
from betahat.validation.learners import MEAN, Learner

T = TypeVar("T")
_IN_SAMPLE_ROWS = 5_000


class FoldResult(NamedTuple):
    predictions: FloatArray
    outcomes: FloatArray
    offsets: FloatArray
    baseline: float
    train_mse: float
    n_parameters: int
    unseen: set[int]  # the tested rows with a level that the fold did not train on


@dataclass(frozen=True, eq=False)
class Trial:
    """Every test of a row: its position, the prediction, and the mean that its fold trained on.

    Predictions and outcomes are less the offsets. A fold has its own outcomes and offsets, since
    a formula may learn them from the training rows.
    """

    tested: IntArray
    predictions: FloatArray
    outcomes: FloatArray
    offsets: FloatArray
    baselines: FloatArray
    fold_sizes: IntArray
    train_mse: FloatArray  # by fold
    n_parameters: int  # the design's columns and absorbed levels
    n_unseen: int = 0

    @property
    def errors(self) -> FloatArray:
        return self.predictions - self.outcomes

    @classmethod
    def of(cls, folds: list[Fold], results: list[FoldResult]) -> "Trial":
        sizes = np.array([fold.test.size for fold in folds])
        return cls(
            np.concatenate([fold.test for fold in folds]),
            np.concatenate([result.predictions for result in results]),
            np.concatenate([result.outcomes for result in results]),
            np.concatenate([result.offsets for result in results]),
            np.repeat([result.baseline for result in results], sizes),
            sizes,
            np.array([result.train_mse for result in results]),
            max(result.n_parameters for result in results),
            len(set().union(*(result.unseen for result in results))),
        )


def run_fold(learner: Learner, design: Design, fold: Fold, part: Design | None) -> FoldResult:
    (train, test), positions, weights = fold, design.selection.positions, design.relative_weights()
    part = design.restricted(train) if part is None else part
    model = learner.fit(part)
    assert model._design is not None
    if design.selection.periods is not None:
        require_no_future(model._design)
    seen, unseen = train[:: train.size // _IN_SAMPLE_ROWS + 1], set()
    predictions, fitted = np.split(
        learner.predict(model, design, np.concatenate([test, seen])), [test.size]
    )
    plan, offset = model._blueprint, part.encoded.offset
    for variable, values in zip(plan.variables, model._design.encoded.values, strict=True):
        if variable.kind == "factor":
            unseen.update(test[values[positions[test]] == UNSEEN_CODE])
    residuals = fitted - held_out_outcome(part, positions[seen])
    return FoldResult(
        predictions,
        held_out_outcome(part, positions[test]),
        np.zeros(test.size) if offset is None else offset[positions[test]],
        float(np.average(part.outcome_less_offset(), weights=weights[train])),
        float(np.average(np.square(residuals), weights=weights[seen])),
        plan.width + sum(len(plan.variables[index].levels) for index in plan.absorbed),
        unseen,
    )


def attempt(learner: Learner, work: Callable[[], T]) -> T | str:
    """The result, or else why this learner cannot take these rows."""
    try:
        return work()
    except (ValueError, TypeError, MemoryError) as error:
        if isinstance(error, TypeError) and learner.kind:  # only foreign estimators refuse input so
            raise
        return str(error)


def run_trial(
    learner: Learner,
    design: Design,
    folds: list[Fold],
    parts: list[Design] | None,
    advance: Advance,
) -> Trial:
    """`parts` are the folds' training designs, if the caller has them already."""
    results = []
    for index, fold in enumerate(folds):
        results.append(run_fold(learner, design, fold, None if parts is None else parts[index]))
        advance(1)
    return Trial.of(folds, results)


def leave_one_out_at_once(learner: Learner, design: Design) -> Trial | None:
    """For least squares, from the leverages, unless something would be learned anew in each fold."""
    if learner.kind not in ("ols", MEAN) or design.selection.is_dependent:
        return None
    model = learner.fit(design)
    if not isinstance(model, OLSModel) or any(
        name.startswith(("ns(", "bs(", "impute(")) for name in model._blueprint.learned
    ):
        return None
    assert model._design is not None
    if model._sample.roles.weights != design.sample.roles.weights:
        return None
    errors = model._out_of_bag_errors(model._design)
    if errors is None or np.isnan(errors).any():
        return None
    outcome = design.outcome_less_offset()
    weights = design.relative_weights()
    residuals = model._residuals_of(model._design)
    others = design.n_rows - weights
    train_mse = (weights @ np.square(residuals) + weights * residuals * errors) / others
    everyone = np.arange(design.n_rows)
    return Trial(
        everyone,
        outcome + errors,
        outcome,
        design.selection.take(design.response) - outcome,
        (weights @ outcome - weights * outcome) / others,
        np.ones_like(everyone),
        train_mse,
        model._blueprint.width,
    )
