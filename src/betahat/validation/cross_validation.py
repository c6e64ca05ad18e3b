"""One model's error on rows that it was not fitted on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.options import strict_options
from betahat.core.progress import Advance, progress
from betahat.core.results import Plottable
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.formula.design import Design
from betahat.formula.encoding import UNSEEN_CODE
from betahat.formula.model import Model
from betahat.formula.roles import Vector
from betahat.linear.ols_model import OLSModel
from betahat.resampling.folds import Fold, LeaveOneOut, Scheme, SchemeOption, choose_scheme, split
from betahat.validation.learners import Learner, ModelOption, design_and_learner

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


def _leave_one_out_at_once(learner: Learner, design: Design) -> Trial | None:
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
    outcome, weights, residuals = (
        design.outcome(),
        design.relative_weights(),
        model.residuals_of(model.design),
    )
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


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Plottable):
    """Errors pooled over all the tests. `r2` is against each fold's training mean.

    `n_unseen` rows had a level that their fold did not train on, and got the average level's effect.
    """

    name: str
    scheme: Scheme
    design: Design
    trial: Trial
    train_rmse: float
    mse: float
    mae: float
    r2: float
    correlation: float

    @classmethod
    def of(cls, name: str, scheme: Scheme, design: Design, trial: Trial) -> "CrossValidation":
        """Score a trial's predictions against the design's outcome."""
        outcome, weights = design.outcome(trial.tested), design.relative_weights()[trial.tested]
        shares, errors = weights / weights.sum(), trial.predictions - outcome
        mse, baseline = (
            float(shares @ np.square(errors)),
            float(shares @ np.square(trial.baselines - outcome)),
        )
        a, b = outcome - shares @ outcome, trial.predictions - shares @ trial.predictions
        spread = math.sqrt(shares @ np.square(a)) * math.sqrt(shares @ np.square(b))
        r2, correlation = (
            1 - mse / baseline if baseline else math.nan,
            float(shares @ (a * b)) / spread if spread else math.nan,
        )
        return cls(
            name,
            scheme,
            design,
            trial,
            math.sqrt(max(trial.train_mse.mean(), 0)),
            mse,
            float(shares @ np.abs(errors)),
            r2,
            correlation,
        )

    @property
    def rmse(self) -> float:
        """The root of the mean squared error on the tested rows."""
        return math.sqrt(self.mse)

    @property
    def n_unseen(self) -> int:
        """How many tested rows had a level that their fold did not train on."""
        return self.trial.n_unseen

    def scores(self) -> dict[str, float]:
        """The figures train_rmse, rmse, mae, r2 and correlation, by name."""
        return {
            name: getattr(self, name) for name in ("train_rmse", "rmse", "mae", "r2", "correlation")
        }

    def by_position(self, values: FloatArray) -> FloatArray:
        """Each design row's mean over its tests; NaN if it had none."""
        counts = np.bincount(self.trial.tested, minlength=self.design.n_rows)
        return np.bincount(self.trial.tested, values, counts.size) / np.where(
            counts, counts, np.nan
        )

    @property
    def predictions(self) -> FloatArray:
        """One for each row of the data, out of fold; NaN for rows that were never tested."""
        design = self.design
        predictions = np.full(design.table.n_rows, np.nan)
        predictions[design.selection.positions] = self.by_position(self.trial.predictions)
        return predictions if design.encoded.offset is None else predictions + design.encoded.offset

    @property
    def folds(self) -> Frame:
        """For each fold: n_test, train_rmse and rmse."""
        trial, starts = self.trial, np.cumsum(self.trial.fold_sizes) - self.trial.fold_sizes
        weights = self.design.relative_weights()[trial.tested]
        squares = weights * np.square(trial.predictions - self.design.outcome(trial.tested))
        rmse = np.sqrt(np.add.reduceat(squares, starts) / np.add.reduceat(weights, starts))
        columns = {
            "n_test": trial.fold_sizes,
            "train_rmse": np.sqrt(np.maximum(trial.train_mse, 0)),
            "rmse": rmse,
        }
        return make_frame(columns, self.design.table.frames)


@strict_options
def cross_validate(
    formula: Any,
    data: Data = None,
    model: ModelOption = None,
    *,
    cv: SchemeOption = None,
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> CrossValidation:
    """Test a model out of sample. Levels, knots, scaling and tuning are learned inside each fold.

    Args:
        formula: A formula; or a fitted model alone, which is refitted with its own options.
        model: "ols" by default; see `betahat.compare` for the other forms.
        cv: A number of shuffled folds (5 by default), "loo", "holdout", "walk-forward", or a
            `KFold`, `Holdout`, `LeaveOneOut` or `WalkForward`.
        time: With it, test rows always come after training rows; `unit` makes a panel.
        group: A column whose groups are never split between training and test.
    """
    design, learner = design_and_learner(
        formula, data, model, weights=weights, time=time, unit=unit, group=group, n_jobs=n_jobs
    )
    scheme = choose_scheme(design, cv)
    trial = _leave_one_out_at_once(learner, design) if scheme == LeaveOneOut() else None
    if trial is None:
        folds = split(design, scheme, random_state)
        with progress("Cross-validating", len(folds)) as advance:
            trial = run_trial(learner, design, folds, None, advance)
    return CrossValidation.of(learner.name, scheme, design, trial)
