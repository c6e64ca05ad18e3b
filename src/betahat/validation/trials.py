"""Fitting one model on each fold, and predicting the rows that the fold held out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.progress import Advance
from betahat.formula.design import Design
from betahat.formula.encoding import UNSEEN_CODE
from betahat.formula.model import Model
from betahat.linear.ols_model import OLSModel
from betahat.resampling.folds import Fold
from betahat.validation.learners import Learner

T = TypeVar("T")
_IN_SAMPLE_ROWS = 5_000


class FoldResult(NamedTuple):
    predictions: FloatArray
    baseline: float
    train_mse: float
    unseen: set[int]  # the tested rows with a level that the fold did not train on


@dataclass(frozen=True, eq=False)
class Trial:
    """Every test of a row: its position, the prediction, and the mean that its fold trained on."""

    tested: IntArray
    predictions: FloatArray
    baselines: FloatArray
    fold_sizes: IntArray
    train_mse: FloatArray  # by fold
    n_unseen: int = 0

    @classmethod
    def of(cls, folds: list[Fold], results: list[FoldResult]) -> "Trial":
        predictions, baselines, train_mse, unseen = zip(*results, strict=True)
        sizes = np.array([fold.test.size for fold in folds])
        return cls(
            np.concatenate([fold.test for fold in folds]),
            np.concatenate(predictions),
            np.repeat(baselines, sizes),
            sizes,
            np.array(train_mse),
            len(set().union(*unseen)),
        )


def predict_rows(model: Model, design: Design, part: IntArray) -> FloatArray:
    """A model's predictions for rows of the design that its own was cut from."""
    assert model.design is not None
    predictions = model.predict_held_out(model.design.encoded, design.selection.positions[part])
    if not np.isfinite(predictions).all():
        raise DataError(
            f"{model.formula} gives no prediction for some held-out rows. Drop the rows that lack"
            " its columns."
        )
    return predictions


def run_fold(learner: Learner, design: Design, fold: Fold, part: Design | None) -> FoldResult:
    (train, test), outcome, weights = fold, design.outcome(), design.relative_weights()
    model = learner.fit(design.restricted(train) if part is None else part)
    seen, unseen = train[:: train.size // _IN_SAMPLE_ROWS + 1], set()
    both = predict_rows(model, design, np.concatenate([test, seen]))
    assert model.design is not None
    for variable, values in zip(
        model.blueprint.variables, model.design.encoded.values, strict=True
    ):
        if variable.kind == "factor":
            unseen.update(test[values[design.selection.positions[test]] == UNSEEN_CODE])
    return FoldResult(
        both[: test.size],
        float(np.average(outcome[train], weights=weights[train])),
        float(np.average(np.square(both[test.size :] - outcome[seen]), weights=weights[seen])),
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
    if learner.kind not in ("ols", "mean") or design.selection.is_dependent:
        return None
    model = learner.fit(design)
    if not isinstance(model, OLSModel) or any(
        name.startswith(("ns(", "bs(")) for name in model.blueprint.learned
    ):
        return None
    assert model.design is not None
    errors = model.out_of_bag_errors(model.design)
    if errors is None or np.isnan(errors).any():
        return None
    outcome = design.outcome()
    weights = design.relative_weights()
    residuals = model.residuals_of(model.design)
    others = design.n_rows - weights
    train_mse = (weights @ np.square(residuals) + weights * residuals * errors) / others
    everyone = np.arange(design.n_rows)
    return Trial(
        everyone,
        outcome + errors,
        (weights @ outcome - weights * outcome) / others,
        np.ones_like(everyone),
        train_mse,
    )
