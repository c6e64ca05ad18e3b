"""Fitting one model on each fold, and predicting the rows that the fold held out."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.core.progress import Advance
from betahat.design.design import Design
from betahat.design.encoding import UNSEEN_CODE
from betahat.families.gaussian import LEAST_SQUARES
from betahat.families.metrics import AUC, Metric
from betahat.formula.catalog import traits_of
from betahat.formula.grammar import parse
from betahat.inference.parametric_model import ParametricModel
from betahat.linear.ols_model import OLSModel
from betahat.model.absent_classes import class_weights, with_absent
from betahat.model.base import Model, offsets_at
from betahat.resampling.folds import Fold, require_no_future, scoring_weights
from betahat.validation.learners import MEAN, Learner, learner_of, with_terms
from betahat.validation.target import Target

T = TypeVar("T")
_IN_SAMPLE_ROWS = 5_000


class FoldResult(NamedTuple):
    target: Target
    weights: FloatArray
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

    target: Target
    tested: IntArray
    weights: FloatArray
    predictions: FloatArray
    outcomes: FloatArray
    offsets: FloatArray
    baselines: FloatArray
    fold_sizes: IntArray
    train_losses: FloatArray  # the mean in each fold
    n_parameters: int  # the design's columns and absorbed levels
    n_unseen: int = 0

    @functools.cached_property
    def metric(self) -> Metric:
        return self.target.metric

    @property
    def has_lines(self) -> bool:
        """Whether the predictions have a line for each of several classes or quantiles."""
        return self.predictions.ndim > 1

    @property
    def errors(self) -> FloatArray:
        """Prediction less outcome; NaN where there are several predictions for a row."""
        if self.has_lines:
            return np.full(self.outcomes.size, np.nan)
        return self.predictions - self.outcomes

    @property
    def first_errors(self) -> FloatArray:
        """`errors`, or else those of the first line."""
        outcomes = self.outcomes == 0 if self.target.kind == "classes" else self.outcomes
        return np.asarray(np.atleast_2d(self.predictions)[0] - outcomes)

    @functools.cached_property
    def ranked_predictions(self) -> FloatArray:
        """Those by which rows are ranked. The training means differ, but only by their folds' luck."""
        firsts = np.repeat(np.cumsum(self.fold_sizes) - self.fold_sizes, self.fold_sizes)
        if np.allclose(self.predictions, self.baselines[..., firsts], atol=0):
            mean = self.predictions.mean(axis=-1, keepdims=True)
            return np.broadcast_to(mean, self.predictions.shape)
        return self.predictions

    def losses_by(self, metric: Metric) -> FloatArray:
        predictions = self.ranked_predictions if metric == AUC else self.predictions
        return metric.losses(self.outcomes, predictions, self.weights)

    @functools.cached_property
    def losses(self) -> FloatArray:
        return self.losses_by(self.metric)

    @classmethod
    def of(cls, folds: list[Fold], results: list[FoldResult]) -> "Trial":
        return cls(
            results[0].target,
            np.concatenate([fold.test for fold in folds]),
            np.concatenate([result.weights for result in results]),
            np.concatenate([result.predictions for result in results], axis=-1),
            np.concatenate([result.outcomes for result in results]),
            np.concatenate([result.offsets for result in results]),
            np.concatenate([result.baselines for result in results], axis=-1),
            np.array([fold.test.size for fold in folds]),
            np.array([result.train_loss for result in results]),
            max(result.n_parameters for result in results),
            len(set().union(*(result.unseen for result in results))),
        )


def _as_scored(target: Target, predictions: FloatArray) -> FloatArray:
    """Two classes have one line, even from a multinomial model."""
    return predictions[1] if target.kind == "binary" and predictions.ndim > 1 else predictions


def _baselines(
    target: Target, model: Model, part: Design, rows: IntArray, weights: FloatArray
) -> FloatArray:
    """For rows of the table, the predictions of a fit to `part` that has no predictors."""
    if part.blueprint.offsets and not model._adds_offset:
        empty = with_terms(part, replace(part.terms, intercept=True, variables=(), terms=()))
        mean = learner_of(MEAN).aimed_at(target)
        fit = model._refit(empty) if isinstance(model, ParametricModel) else mean.fit_fold(empty)
        predictors = fit._predict_held_out(empty.encoded, rows)
        found = fit._comparable(part.response[rows], predictors, offsets_at(part.encoded, rows))[1]
        return _as_scored(target, found)
    if target.has_classes:
        totals = class_weights(part)
        lines = np.repeat(totals[totals > 0, None] / totals.sum(), rows.size, axis=1)
        return with_absent(lines, totals > 0, part.n_rows)
    outcomes = part.outcome_less_offset()
    if not target.quantiles:
        return np.full(rows.size, np.average(outcomes, weights=weights))
    order = np.argsort(outcomes)
    places = np.searchsorted(np.cumsum(weights[order]) / weights.sum(), target.quantiles)
    lines = np.repeat(outcomes[order[np.minimum(places, order.size - 1)], None], rows.size, axis=1)
    return lines if len(lines) > 1 else lines[0]


def target_of(learner: Learner, model: Model) -> Target:
    """The learner's, once it is certain that its model's predictions can be scored for that."""
    target = learner.target
    if target.is_assumed:
        return replace(Target.of_model(model), metric_name=target.metric_name)
    if model._blueprint.offsets and model._adds_offset and not target.adds_offset:
        raise DataError(
            "It would add the offset to the outcome, where the other models have it inside their"
            " link. Leave this model out."
        )
    if model._blueprint.offsets and target.adds_offset and not model._adds_offset:
        raise DataError(
            f"Its offset lies inside the {model._family.link.name} link, where the other models"
            f" would add it to the outcome. Give them all its {option('family')}."
        )
    is_as_a_mean = model._quantiles == (0.5,) and not target.quantiles
    is_chosen = len(model._quantiles) == 1 and target.metric_name is not None
    if model._quantiles not in ((), target.quantiles) and not (is_as_a_mean or is_chosen):
        levels = model._quantiles if len(model._quantiles) > 1 else model._quantiles[0]
        raise DataError(
            f"It predicts quantiles that are not being scored. Add {option('quantile', levels)}."
        )
    return target


def scored_pairs(
    target: Target, learner: Learner, model: Model, design: Design, part: Design, tested: IntArray
) -> tuple[FloatArray, FloatArray]:
    """For some of a design's rows, the outcomes as `part` has them, and the model's predictions."""
    rows = design.selection.positions[tested]
    outcomes, predictions = model._comparable(
        part.response[rows], learner.predict(model, design, tested), offsets_at(part.encoded, rows)
    )
    if model._family == LEAST_SQUARES and not target.adds_offset:
        predictions = target.within_range(predictions, float(part.observed().mean()))
    return outcomes, _as_scored(target, predictions)


def _with_unseen_level(fitted: Design, positions: IntArray, test: IntArray) -> set[int]:
    unseen: set[int] = set()
    for variable, values in zip(fitted.blueprint.variables, fitted.encoded.values, strict=True):
        if variable.kind == "factor":
            unseen.update(test[values[positions[test]] == UNSEEN_CODE])
    return unseen


def run_fold(learner: Learner, design: Design, fold: Fold, part: Design | None) -> FoldResult:
    (train, test), positions, weights = fold, design.selection.positions, scoring_weights(design)
    part = design.restricted(train) if part is None else part
    model = learner.fit_fold(part)
    assert model._design is not None
    if design.selection.periods is not None:
        require_no_future(model._design)
    target, plan = target_of(learner, model), model._blueprint
    seen = train[:: train.size // _IN_SAMPLE_ROWS + 1]
    scored = np.concatenate([test, seen])
    rows, n_test = positions[scored], test.size
    outcomes, predictions = scored_pairs(target, learner, model, design, part, scored)
    train_losses = target.metric.losses(outcomes[n_test:], predictions[..., n_test:], weights[seen])
    return FoldResult(
        target,
        weights[test],
        predictions[..., :n_test],
        outcomes[:n_test],
        (part.response[rows] - outcomes)[:n_test],
        _baselines(target, model, part, rows[:n_test], weights[train]),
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
) -> Trial:
    """`parts` are the folds' training designs, if the caller has them already."""
    results = []
    for index, fold in enumerate(folds):
        part = None if parts is None else parts[index]
        results.append(run_fold(learner, design, fold, part))
        advance(1)
    return Trial.of(folds, results)


def leave_one_out_at_once(learner: Learner, design: Design) -> Trial | None:
    """For least squares, from the leverages, unless something would be learned anew in each fold."""
    if learner.kind not in ("ols", MEAN) or design.selection.is_dependent:
        return None
    if learner.target.kind != "number" or learner.target.metric_name not in (None, "rmse"):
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
        Target(),
        everyone,
        weights,
        outcome + errors,
        outcome,
        design.selection.take(design.response) - outcome,
        (weights @ outcome - weights * outcome) / others,
        np.ones_like(everyone),
        train_mse,
        model._blueprint.width,
    )
