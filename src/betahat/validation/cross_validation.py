"""One model's error on rows that it was not fitted on."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.options import strict_options
from betahat.core.progress import progress
from betahat.core.results import Plottable
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.keys import keyed_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import GIVEN, Vector
from betahat.families.metrics import LOG_LOSS, SQUARED_ERROR
from betahat.model.classes import probability_columns
from betahat.resampling.folds import (
    LeaveOneOut,
    Scheme,
    SchemeOption,
    choose_scheme,
    scoring_weights,
    split,
)
from betahat.validation.learners import ModelOption
from betahat.validation.shared_rows import design_and_learner
from betahat.validation.trials import Trial, leave_one_out_at_once, run_trial


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Plottable):
    """Errors pooled over all the tests."""

    name: str
    scheme: Scheme
    _design: Design
    _trial: Trial

    def _mean(self, values: FloatArray) -> float:
        """The weighted mean of a value for each test."""
        weights = scoring_weights(self._design)[self._trial.tested]
        return float((weights / weights.sum()) @ values)

    @functools.cached_property
    def _mean_loss(self) -> float:
        return self._mean(self._trial.losses)

    @property
    def metric(self) -> str:
        """What `score` is: "rmse", or for a GLM "deviance", the mean for a row."""
        return self._trial.metric.name

    @property
    def score(self) -> float:
        """The `metric` on the tested rows. Less is better."""
        return float(self._trial.metric.score(self._mean_loss))

    @property
    def train_score(self) -> float:
        """The `metric` on the rows that each fold trained on."""
        return float(self._trial.metric.score(self._trial.train_losses.mean()))

    @property
    def train_rmse(self) -> float:
        """`train_score` if that is an RMSE, and otherwise NaN."""
        return self.train_score if self._trial.metric == SQUARED_ERROR else math.nan

    @property
    def deviance(self) -> float:
        """The mean deviance of the tested rows. For least squares that is `mse`."""
        return self._mean_loss * (2 if self._trial.metric == LOG_LOSS else 1)

    @property
    def mse(self) -> float:
        """The mean squared error on the tested rows."""
        return self._mean(np.square(self._trial.errors))

    @property
    def rmse(self) -> float:
        """The root of the mean squared error on the tested rows."""
        return math.sqrt(self.mse)

    @property
    def mae(self) -> float:
        """The mean absolute error on the tested rows."""
        return self._mean(np.abs(self._trial.errors))

    @property
    def r2(self) -> float:
        """The share of the loss saved, against each fold's training mean. It can be negative."""
        trial = self._trial
        baseline = self._mean(trial.metric.loss(trial.outcomes, trial.baselines))
        return 1 - self._mean_loss / baseline if baseline else math.nan

    @property
    def correlation(self) -> float:
        """That of the outcomes with their predictions."""
        if self._trial.has_classes:
            return math.nan
        outcomes, predictions = (
            values - self._mean(values)
            for values in (self._trial.outcomes, self._trial.predictions)
        )
        spread = math.sqrt(self._mean(outcomes**2)) * math.sqrt(self._mean(predictions**2))
        return self._mean(outcomes * predictions) / spread if spread else math.nan

    @property
    def n_unseen(self) -> int:
        """How many tested rows had a level that their fold did not train on."""
        return self._trial.n_unseen

    def scores(self) -> dict[str, float]:
        """The metric in training and out of sample, then rmse, mae, r2 and correlation, by name."""
        scores = {f"train_{self.metric}": self.train_score, self.metric: self.score}
        if self._trial.has_classes:
            return scores | {"r2": self.r2}
        return scores | {name: getattr(self, name) for name in ("rmse", "mae", "r2", "correlation")}

    def _by_position(self, values: FloatArray) -> FloatArray:
        """Each design row's mean over its tests; NaN if it had none."""
        counts = np.bincount(self._trial.tested, minlength=self._design.n_rows)
        return np.bincount(self._trial.tested, values, counts.size) / np.where(
            counts, counts, np.nan
        )

    def _losses_by_position(self) -> FloatArray:
        return self._by_position(self._trial.losses)

    @property
    def predictions(self) -> FloatArray:
        """One for each row of the data, out of fold; NaN for rows that were never tested.

        For more than two classes it has a column of probabilities for each.
        """
        if self._trial.has_classes:
            return np.column_stack(list(map(self._by_table_row, self._trial.predictions)))
        return self._by_table_row(self._trial.predictions + self._trial.offsets)

    def _by_table_row(self, values: FloatArray) -> FloatArray:
        spread = np.full(self._design.table.n_rows, np.nan)
        spread[self._design.selection.positions] = self._by_position(values)
        return spread

    @property
    def table(self) -> Frame:
        """For each tested row: its time, unit and group, then outcome, prediction and residual."""
        design, trial, roles = self._design, self._trial, self._design.roles
        rows = np.unique(design.selection.positions[trial.tested])
        outcomes, predictions = self._by_table_row(trial.outcomes + trial.offsets), self.predictions
        if trial.has_classes:
            classes = design.blueprint.outcome.classes
            labels = Column(outcomes[rows].astype(np.int64), "category", classes)
            columns = {"outcome": labels} | probability_columns(classes, predictions[rows])
        else:
            columns = {
                "outcome": outcomes[rows],
                "prediction": predictions[rows],
                "residual": (outcomes - predictions)[rows],
            }
        keys = [
            ("time", roles.names.time, roles.time),
            ("unit", roles.names.unit, roles.unit),
            *(("group", *pair) for pair in zip(roles.names.cluster, roles.cluster, strict=True)),
        ]
        named = [(role if name == GIVEN else name, column) for role, name, column in keys]
        return keyed_frame(design.table, named, columns, rows)

    @property
    def folds(self) -> Frame:
        """For each fold: n_test, and the metric in training and out of sample."""
        trial, metric = self._trial, self._trial.metric
        starts = np.cumsum(trial.fold_sizes) - trial.fold_sizes
        weights = scoring_weights(self._design)[trial.tested]
        losses = np.add.reduceat(weights * trial.losses, starts) / np.add.reduceat(weights, starts)
        columns = {
            "n_test": trial.fold_sizes,
            f"train_{metric.name}": metric.score(trial.train_losses),
            metric.name: metric.score(losses),
        }
        return make_frame(columns, self._design.table.frames)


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
    horizon: int | None = None,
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
        horizon: For an outcome column that was made from later periods, how many it spans.
    """
    design, learner = design_and_learner(
        formula,
        data,
        model,
        cv,
        weights=weights,
        time=time,
        unit=unit,
        group=group,
        horizon=horizon,
        n_jobs=n_jobs,
    )
    scheme = choose_scheme(design, cv)
    trial = leave_one_out_at_once(learner, design) if scheme == LeaveOneOut() else None
    if trial is None:
        folds = split(design, scheme, random_state)
        with progress("Cross-validating", len(folds)) as advance:
            trial = run_trial(learner, design, folds, None, advance)
    return CrossValidation(learner.name, scheme, design, trial)
