"""Fitting one model on each fold, and predicting the rows that the fold held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.progress import Advance
from betahat.design.design import Design
from betahat.design.encoding import UNSEEN_CODE
from betahat.families.gaussian import LEAST_SQUARES
from betahat.families.metrics import SQUARED_ERROR, Metric
from betahat.formula.catalog import traits_of
from betahat.formula.grammar import parse
from betahat.linear.ols_model import OLSModel
from betahat.model.base import Model, offsets_at
from betahat.resampling.folds import Fold, require_no_future, scoring_weights
from betahat.validation.learners import MEAN, Learner, with_terms

T = TypeVar("T")
_IN_SAMPLE_ROWS = 5_000


class FoldResult(NamedTuple):
    metric: Metric
    predictions: FloatArray
    outcomes: FloatArray
    offsets: FloatArray
    baselines: FloatArray
    train_loss: float
    n_parameters: int
    unseen: set[int]  # the tested rows with a level that the fold did not train on


@dataclass(frozen=True, eq=False)
class Trial:
    """Every test of a row: its position, the prediction, and that of its fold with no predictors.

    Predictions and outcomes are less the `offsets`, which are those that add to both. A fold has
    its own outcomes and offsets, since a formula may learn them from the training rows.
    """

    metric: Metric
    tested: IntArray
    predictions: FloatArray
    outcomes: FloatArray
    offsets: FloatArray
    baselines: FloatArray
    fold_sizes: IntArray
    train_losses: FloatArray  # the mean in each fold
    n_parameters: int  # the design's columns and absorbed levels
    n_unseen: int = 0

    @property
    def has_classes(self) -> bool:
        """Whether the predictions have a line for each of several classes."""
        return self.predictions.ndim > 1

    @property
    def errors(self) -> FloatArray:
        """Prediction less outcome; NaN among several classes, which have no distance."""
        if self.has_classes:
            return np.full(self.outcomes.size, np.nan)
        return self.predictions - self.outcomes

    @property
    def losses(self) -> FloatArray:
        return self.metric.loss(self.outcomes, self.predictions)

    @classmethod
    def of(cls, folds: list[Fold], results: list[FoldResult]) -> "Trial":
        return cls(
            results[0].metric,
            np.concatenate([fold.test for fold in folds]),
            np.concatenate([result.predictions for result in results], axis=-1),
            np.concatenate([result.outcomes for result in results]),
            np.concatenate([result.offsets for result in results]),
            np.concatenate([result.baselines for result in results], axis=-1),
            np.array([fold.test.size for fold in folds]),
            np.array([result.train_loss for result in results]),
            max(result.n_parameters for result in results),
            len(set().union(*(result.unseen for result in results))),
        )


def _baselines(model: Model, part: Design, rows: IntArray, weights: FloatArray) -> FloatArray:
    """For rows of the table, the predictions of a fit to `part` that has no predictors."""
    if model._family == LEAST_SQUARES:
        return np.full(rows.size, np.average(part.outcome_less_offset(), weights=weights))
    empty = with_terms(part, replace(part.terms, intercept=True, variables=(), terms=()))
    predictors = model._refit(empty)._predict_held_out(empty.encoded, rows)
    return model._comparable(part.response[rows], predictors, offsets_at(part.encoded, rows))[1]


def _with_unseen_level(fitted: Design, positions: IntArray, test: IntArray) -> set[int]:
    unseen: set[int] = set()
    for variable, values in zip(fitted.blueprint.variables, fitted.encoded.values, strict=True):
        if variable.kind == "factor":
            unseen.update(test[values[positions[test]] == UNSEEN_CODE])
    return unseen


def run_fold(
    learner: Learner, design: Design, fold: Fold, part: Design | None, metric: Metric | None
) -> FoldResult:
    """`metric` is that of a comparison; without one, the model's own scores it."""
    (train, test), positions, weights = fold, design.selection.positions, scoring_weights(design)
    part = design.restricted(train) if part is None else part
    model = learner.fit(part)
    assert model._design is not None
    if design.selection.periods is not None:
        require_no_future(model._design)
    if metric is not None and part.blueprint.offsets and not model._adds_offset:
        raise DataError(
            f"Its offset lies inside the {model._family.link.name} link, where the other models"
            " would add it to the outcome. Test it on its own, with cross_validate."
        )
    metric, plan = metric or model._metric, model._blueprint
    seen = train[:: train.size // _IN_SAMPLE_ROWS + 1]
    scored = np.concatenate([test, seen])
    rows, n_test = positions[scored], test.size
    outcomes, predictions = model._comparable(
        part.response[rows], learner.predict(model, design, scored), offsets_at(part.encoded, rows)
    )
    train_losses = metric.loss(outcomes[n_test:], predictions[..., n_test:])
    return FoldResult(
        metric,
        predictions[..., :n_test],
        outcomes[:n_test],
        (part.response[rows] - outcomes)[:n_test],
        _baselines(model, part, rows[:n_test], weights[train]),
        float(np.average(train_losses, weights=weights[seen])),
        plan.width + sum(len(plan.variables[index].levels) for index in plan.absorbed),
        _with_unseen_level(model._design, positions, test),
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
    metric: Metric | None = None,
) -> Trial:
    """`parts` are the folds' training designs, if the caller has them already."""
    results = []
    for index, fold in enumerate(folds):
        part = None if parts is None else parts[index]
        results.append(run_fold(learner, design, fold, part, metric))
        advance(1)
    return Trial.of(folds, results)


def leave_one_out_at_once(learner: Learner, design: Design) -> Trial | None:
    """For least squares, from the leverages, unless something would be learned anew in each fold."""
    if learner.kind not in ("ols", MEAN) or design.selection.is_dependent:
        return None
    model = learner.fit(design)
    # Knots and medians move the fit when a row is left out; a new centre or scale does not.
    learned = (traits_of(parse(call)).learns for call in model._blueprint.learned)
    if not isinstance(model, OLSModel) or "order" in learned:
        return None
    assert model._design is not None
    if model._sample.roles.weights != design.sample.roles.weights:
        return None
    errors = model._out_of_bag_errors(model._design)
    if errors is None or np.isnan(errors).any():
        return None
    outcome = design.outcome_less_offset()
    weights = scoring_weights(design)
    residuals = model._residuals_of(model._design)
    others = design.n_rows - weights
    train_mse = (weights @ np.square(residuals) + weights * residuals * errors) / others
    everyone = np.arange(design.n_rows)
    return Trial(
        SQUARED_ERROR,
        everyone,
        outcome + errors,
        outcome,
        design.selection.take(design.response) - outcome,
        (weights @ outcome - weights * outcome) / others,
        np.ones_like(everyone),
        train_mse,
        model._blueprint.width,
    )
