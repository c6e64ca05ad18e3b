"""One model's error on rows that it was not fitted on."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.options import strict_options
from betahat.core.progress import progress
from betahat.core.results import Plottable
from betahat.data.frames import Frame, make_frame
from betahat.data.keys import keyed_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import GIVEN, Vector
from betahat.resampling.folds import LeaveOneOut, Scheme, SchemeOption, choose_scheme, split
from betahat.validation.learners import ModelOption
from betahat.validation.shared_rows import design_and_learner
from betahat.validation.trials import Trial, leave_one_out_at_once, run_trial


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Plottable):
    """Errors pooled over all the tests. `r2` is against each fold's training mean.

    `n_unseen` rows had a level that their fold did not train on, and got the average level's effect.
    """

    name: str
    scheme: Scheme
    _design: Design
    _trial: Trial
    train_rmse: float
    mse: float
    mae: float
    r2: float
    correlation: float

    @classmethod
    def _of(cls, name: str, scheme: Scheme, design: Design, trial: Trial) -> "CrossValidation":
        """Score a trial's predictions against its outcomes."""
        outcome, weights = trial.outcomes, design.relative_weights()[trial.tested]
        shares, errors = weights / weights.sum(), trial.errors
        mse = float(shares @ np.square(errors))
        baseline = float(shares @ np.square(trial.baselines - outcome))
        a, b = outcome - shares @ outcome, trial.predictions - shares @ trial.predictions
        spread = math.sqrt(shares @ np.square(a)) * math.sqrt(shares @ np.square(b))
        r2 = 1 - mse / baseline if baseline else math.nan
        correlation = float(shares @ (a * b)) / spread if spread else math.nan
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
        return self._trial.n_unseen

    def scores(self) -> dict[str, float]:
        """The figures train_rmse, rmse, mae, r2 and correlation, by name."""
        return {
            name: getattr(self, name) for name in ("train_rmse", "rmse", "mae", "r2", "correlation")
        }

    def _by_position(self, values: FloatArray) -> FloatArray:
        """Each design row's mean over its tests; NaN if it had none."""
        counts = np.bincount(self._trial.tested, minlength=self._design.n_rows)
        return np.bincount(self._trial.tested, values, counts.size) / np.where(
            counts, counts, np.nan
        )

    @property
    def predictions(self) -> FloatArray:
        """One for each row of the data, out of fold; NaN for rows that were never tested."""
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
        """For each fold: n_test, train_rmse and rmse."""
        trial, starts = self._trial, np.cumsum(self._trial.fold_sizes) - self._trial.fold_sizes
        weights = self._design.relative_weights()[trial.tested]
        squares = weights * np.square(trial.errors)
        rmse = np.sqrt(np.add.reduceat(squares, starts) / np.add.reduceat(weights, starts))
        columns = {
            "n_test": trial.fold_sizes,
            "train_rmse": np.sqrt(np.maximum(trial.train_mse, 0)),
            "rmse": rmse,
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
    return CrossValidation._of(learner.name, scheme, design, trial)
