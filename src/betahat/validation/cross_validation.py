"""One model's error on rows that it was not fitted on."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import OptionError
from betahat.core.options import strict_options
from betahat.core.progress import progress
from betahat.core.results import Plottable
from betahat.data.column import Column
from betahat.data.frames import Frame, make_frame
from betahat.data.keys import Keys, key_columns, keyed_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import GIVEN, Vector
from betahat.families.metrics import (
    ACCURACY,
    AUC,
    BRIER,
    CLASS_DEVIANCE,
    CLASS_METRICS,
    LOG_LOSS,
    SQUARED_ERROR,
    Metric,
)
from betahat.model.classes import classes_of
from betahat.model.columns import line_names
from betahat.model.decisions import Costs, decide
from betahat.resampling.folds import (
    LeaveOneOut,
    Scheme,
    SchemeOption,
    choose_scheme,
    split,
)
from betahat.validation.classification import confusion_columns
from betahat.validation.learners import ModelOption
from betahat.validation.shared_rows import design_and_learner
from betahat.validation.target import Quantiles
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
        weights = self._trial.weights
        return float((weights / weights.sum()) @ values)

    def _score_by(self, metric: Metric) -> float:
        return float(metric.score(self._mean(self._trial.losses_by(metric))))

    def _of_classes(self, metric: Metric) -> float:
        return self._score_by(metric) if self.classes else math.nan

    @property
    def classes(self) -> tuple[Any, ...]:
        """Those of the outcome; empty if it is a number."""
        return classes_of(self._design.blueprint.outcome) if self._trial.target.has_classes else ()

    @functools.cached_property
    def _mean_loss(self) -> float:
        return self._mean(self._trial.losses)

    @property
    def metric(self) -> str:
        """What `score` is: unless one was chosen, "rmse", "log_loss", "deviance" or "pinball"."""
        return self._trial.metric.name

    @property
    def score(self) -> float:
        """The `metric` on the tested rows. Less is better, except for AUC and accuracy."""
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
        target = self._trial.target
        if target.quantiles:
            return math.nan
        return self._mean(
            self._trial.losses_by(CLASS_DEVIANCE if self.classes else target.own_metric)
        )

    @property
    def log_loss(self) -> float:
        """For classes: minus the mean log of the probability that was given to a row's own."""
        return self._of_classes(LOG_LOSS)

    @property
    def brier(self) -> float:
        """For classes: the mean squared error of the probability, summed over more than two."""
        return self._of_classes(BRIER)

    @property
    def auc(self) -> float:
        """For classes: the area under the ROC curve; for several, the mean of each against the rest."""
        return self._of_classes(AUC)

    @property
    def accuracy(self) -> float:
        """For classes: the share of the rows whose own was the likeliest."""
        return self._of_classes(ACCURACY)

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
        """The share saved of the loss that suits the outcome, against each fold's training mean."""
        trial, metric = self._trial, self._trial.target.own_metric
        baseline = self._mean(metric.loss(trial.outcomes, trial.baselines))
        return 1 - self._mean(trial.losses_by(metric)) / baseline if baseline else math.nan

    @property
    def correlation(self) -> float:
        """That of the outcomes with their predictions."""
        if self._trial.has_lines:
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

    @property
    def _may_hold_out_cells(self) -> bool:
        """Whether the weights seem to count observations, all of which a fold holds out at once.

        A class then lacks in training just where it is tested. Groups or times keep such rows together.
        """
        selection, name = self._design.selection, self._design.role_names.weights
        if (weights := selection.weights) is None or selection.is_dependent:
            return False
        are_counts = weights.max() > 1 and not (weights % 1).any()
        return bool(are_counts and (self.classes or "freq" in name.lower()))

    def scores(self) -> dict[str, float]:
        """The metric in training and out of sample, then the others that suit the outcome, by name."""
        trial = self._trial
        scores = {f"train_{self.metric}": self.train_score, self.metric: self.score}
        if trial.target.has_classes:
            return scores | {m.name: self._score_by(m) for m in CLASS_METRICS} | {"r2": self.r2}
        scores[trial.target.own_metric.name] = self._score_by(trial.target.own_metric)
        if not (quantiles := trial.target.quantiles):
            return scores | {
                key: getattr(self, key) for key in ("rmse", "mae", "r2", "correlation")
            }
        lines = np.broadcast_to(trial.predictions, (len(quantiles), trial.outcomes.size))
        for level, line in zip(quantiles, lines, strict=True):
            scores[f"below_{level:g}"] = self._mean(1.0 * (trial.outcomes <= line))
        return scores | {"r2": self.r2}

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

        For more than two classes, or for several quantiles, it has a column for each.
        """
        predictions = self._trial.predictions + self._trial.offsets
        if self._trial.has_lines:
            return np.column_stack(list(map(self._by_table_row, predictions)))
        return self._by_table_row(predictions)

    def _line_names(self) -> list[str]:
        """Those of the columns of `predictions`, if it has several."""
        return line_names({"class": self.classes, "quantile": self._trial.target.quantiles})

    def _labelled(self, outcomes: FloatArray) -> Column | FloatArray:
        outcome = self._design.blueprint.outcome
        if outcome.kind != "labels":
            return outcomes
        return Column(outcomes.astype(np.int64), "category", outcome.classes)

    def _confusion(self, threshold: float | None = None, costs: Costs = None) -> dict[str, Any]:
        if not self.classes:
            raise OptionError("A confusion table is for classes, and this outcome has none.")
        trial = self._trial
        predicted = decide(trial.predictions, self.classes, threshold, costs)
        return confusion_columns(trial.outcomes.astype(np.int64), predicted, self.classes)

    @strict_options
    def confusion(self, *, threshold: float | None = None, costs: Costs = None) -> Frame:
        """For each actual class: how many tests called it each class, and its recall and precision.

        The options are those of `predict_class`. The counts are not weighted.

        Examples:
            >>> import betahat as bh
            >>> result = bh.cross_validate("sex ~ body_mass_g + species", bh.example("penguins"))
            >>> result.confusion().select("actual", "as_female", "as_male").rows()
            [('female', 140, 25), ('male', 25, 143)]
        """
        return make_frame(self._confusion(threshold, costs), self._design.table.frames)

    def _by_table_row(self, values: FloatArray) -> FloatArray:
        spread = np.full(self._design.table.n_rows, np.nan)
        spread[self._design.selection.positions] = self._by_position(values)
        return spread

    @property
    def table(self) -> Frame:
        """For each tested row: its time, unit and group, then outcome, prediction and residual."""
        design, trial = self._design, self._trial
        rows = np.unique(design.selection.positions[trial.tested])
        outcomes, predictions = self._by_table_row(trial.outcomes + trial.offsets), self.predictions
        if trial.has_lines:
            lines = zip(self._line_names(), predictions[rows].T, strict=True)
            columns = {"outcome": self._labelled(outcomes[rows])} | dict(lines)
        else:
            columns = {
                "outcome": outcomes[rows],
                "prediction": predictions[rows],
                "residual": (outcomes - predictions)[rows],
            }
        return keyed_frame(design.table, _keys(design), columns, rows)

    @property
    def folds(self) -> Frame:
        """For each fold: n_test, and the metric in training and out of sample."""
        trial, metric = self._trial, self._trial.metric
        ends = np.cumsum(trial.fold_sizes)
        scores = [
            metric.of(trial.outcomes[fold], trial.predictions[..., fold], trial.weights[fold])
            for fold in map(slice, ends - trial.fold_sizes, ends)
        ]
        columns = {
            "n_test": trial.fold_sizes,
            f"train_{metric.name}": metric.score(trial.train_losses),
            metric.name: scores,
        }
        return make_frame(columns, self._design.table.frames)


def _keys(design: Design) -> Keys:
    roles = design.roles
    keys = [
        ("time", roles.names.time, roles.time),
        ("unit", roles.names.unit, roles.unit),
        *(("group", *pair) for pair in zip(roles.names.cluster, roles.cluster, strict=True)),
    ]
    return [(role if name == GIVEN else name, column) for role, name, column in keys]


def tests_frame(results: list[CrossValidation]) -> Frame:
    """The predictions of validations on the same folds, in the order of the data's rows."""
    design, trial = results[0]._design, results[0]._trial
    order = np.argsort(positions := design.selection.positions[trial.tested], kind="stable")
    rows, folds = positions[order], np.repeat(np.arange(trial.fold_sizes.size), trial.fold_sizes)
    numbers = {"row": design.row_numbers(rows), "fold": folds[order]}
    outcome = {"outcome": results[0]._labelled((trial.outcomes + trial.offsets)[order])}
    columns: dict[str, FloatArray] = {}
    for result in results:
        names = [f"{result.name}:{line}" for line in result._line_names()]
        if not result._trial.has_lines:
            names = [f"{result.name}_" if result.name in numbers | outcome else result.name]
        lines = np.atleast_2d(result._trial.predictions + result._trial.offsets)[:, order]
        columns |= dict(zip(names, lines, strict=True))
    keys = [(name, key) for name, key in _keys(design) if name not in design.table.index_names]
    keyed = key_columns(design.table, keys, rows, numbers | outcome | columns)
    return design.table.frame(numbers | keyed | outcome | columns, rows)


@strict_options
def cross_validate(
    formula: Any,
    data: Data = None,
    model: ModelOption = None,
    *,
    family: str | None = None,
    quantile: Quantiles = None,
    metric: str | None = None,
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
        model: By default the linear model that suits the outcome; see `betahat.compare` for others.
        family: As for `betahat.glm`: the models are fitted and scored by its deviance. Labels,
            booleans, and zeros and ones need none, and are scored by log loss.
        quantile: One or several, for which the models are fitted, and scored by pinball loss.
        metric: Another score: "rmse", "mae", "deviance", "pinball", "log_loss", "brier", "auc" or
            "accuracy". It changes no fit.
        cv: A number of shuffled folds (5 by default), "loo", "holdout", "walk-forward", or a
            `KFold`, `Holdout`, `LeaveOneOut` or `WalkForward`. Classes are spread evenly.
        time: With it, test rows always come after training rows; `unit` makes a panel.
        group: A column whose groups are never split between training and test.
        horizon: For an outcome column that was made from later periods, how many it spans.

    Examples:
        >>> import betahat as bh
        >>> result = bh.cross_validate("sex ~ body_mass_g + species", bh.example("penguins"))
        >>> round(result.log_loss, 2), round(result.auc, 2)
        (0.33, 0.93)
    """
    design, learner = design_and_learner(
        formula,
        data,
        model,
        cv,
        family=family,
        quantile=quantile,
        metric=metric,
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
