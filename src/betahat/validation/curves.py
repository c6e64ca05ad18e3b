"""Errors against complexity and against the number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.options import number_in, strict_options
from betahat.core.progress import progress
from betahat.core.results import Plottable
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.design.roles import Vector
from betahat.design.selection import SampleSummary
from betahat.families.metrics import SQUARED_ERROR, Metric
from betahat.resampling.folds import Fold, SchemeOption, choose_scheme, generator, split
from betahat.validation.complexity import sweep
from betahat.validation.cross_validation import CrossValidation
from betahat.validation.gaps import mean_and_covariance
from betahat.validation.learners import ModelOption
from betahat.validation.shared_rows import design_and_learner
from betahat.validation.target import Quantiles
from betahat.validation.trials import run_trial


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Plottable):
    """A table with one row for each value of `setting`, which is its first column."""

    title: str
    setting: str
    _columns: dict[str, Any]
    _frames: FrameKind
    _sample: SampleSummary
    note: str = ""

    @property
    def table(self) -> Frame:
        """A row for each point of the curve."""
        return make_frame(self._columns, self._frames)


@dataclass(frozen=True, eq=False, repr=False)
class ErrorCurve(Curve):
    """Columns train_rmse and rmse, or the same of the metric that suits the outcome.

    Against complexity it also has fit: "underfit", "good" or "overfit".
    """

    _metric: Metric = SQUARED_ERROR

    @property
    def best(self) -> Any:
        """The value with the least error out of sample."""
        pick = np.argmax if self._metric.more_is_better else np.argmin
        return self._columns[self.setting][int(pick(self._columns[self._metric.name]))]


def _errors(results: list[CrossValidation]) -> dict[str, Any]:
    name = results[0].metric
    return {
        f"train_{name}": [result.train_score for result in results],
        name: [result.score for result in results],
    }


def _fit_of(index: int, best: int, is_worse: bool) -> str:
    if not is_worse:
        return "good"
    return "underfit" if index < best else "overfit"


@strict_options
def validation_curve(
    formula: str,
    data: Data,
    model: ModelOption = None,
    *,
    setting: str | None = None,
    values: Sequence[float] | None = None,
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
) -> ErrorCurve:
    """Training and validation error at each of `values` of one `setting`, from the simplest model.

    The setting is any option of the model, or a name in braces in the formula, as in
    "y ~ ns(x, {df})". By default it is the polynomial degree, penalty, n_neighbors, max_depth,
    min_samples_leaf or n_estimators, as the model calls for. The other options are those of
    `cross_validate`.

    Examples:
        >>> import betahat as bh
        >>> formula = "body_mass_g ~ flipper_length_mm"
        >>> bh.validation_curve(formula, bh.example("penguins"), "knn", values=[100, 20, 1]).best
        20
    """
    plan = sweep(
        formula,
        data,
        model,
        setting,
        values,
        family=family,
        quantile=quantile,
        metric=metric,
        cv=cv,
        weights=weights,
        time=time,
        unit=unit,
        group=group,
        horizon=horizon,
        n_jobs=n_jobs,
    )
    design, scheme = plan.design, choose_scheme(plan.design, cv)
    folds = split(design, scheme, random_state)
    with progress("Validating", len(folds) * len(plan.learners)) as advance:
        results = [
            CrossValidation(
                learner.name, scheme, design, run_trial(learner, design, folds, None, advance)
            )
            for learner in plan.learners
        ]
    used = results[0]._trial.metric
    best = int(np.argmin([result._mean_loss for result in results]))
    losses = np.array([result._losses_by_position() for result in results])
    gaps, covariance, _ = mean_and_covariance(design, scheme, losses - losses[best])
    is_worse = (gaps > np.sqrt(covariance.diagonal())) | (gaps > 0.1 * results[best]._mean_loss)
    fits = [_fit_of(index, best, worse) for index, worse in enumerate(is_worse)]
    columns = {plan.setting: plan.values, **_errors(results), "fit": fits}
    note = f"A good fit is within one standard error, and 10%, of the least mean {used.loss_name}."
    return ErrorCurve(
        f"Errors of {results[0].name} by {plan.setting}, {scheme}",
        plan.setting,
        columns,
        design.table.frames,
        design.sample,
        note,
        used,
    )


@strict_options
def learning_curve(
    formula: Any,
    data: Data = None,
    model: ModelOption = None,
    *,
    shares: Sequence[float] = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0),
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
) -> ErrorCurve:
    """Both errors when each fold trains on only these `shares` of its rows: the latest, given a time.

    Examples:
        >>> import betahat as bh
        >>> formula = "body_mass_g ~ flipper_length_mm + species"
        >>> curve = bh.learning_curve(formula, bh.example("penguins"), "ols", shares=[0.1, 1])
        >>> curve.table["rmse"].round().to_list()
        [383.0, 378.0]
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
    listed = np.ravel(np.array(shares, object)).tolist() or [None]
    shares = sorted(number_in("shares", share, 0, 1, "(]") for share in listed)
    scheme, periods = choose_scheme(design, cv), design.selection.periods
    folds = split(design, scheme, random_state)
    fewest = 5 if learner.keeps_missing else design.blueprint.width + 4
    priority = (
        generator(random_state).permutation(design.n_rows) if periods is None else -periods.codes
    )
    orders = [fold.train[np.argsort(priority[fold.train], kind="stable")] for fold in folds]
    results: dict[int, CrossValidation] = {}
    with progress("Validating", len(folds) * len(shares)) as advance:
        for share in shares:
            cut = [
                Fold(np.sort(order[: max(round(share * order.size), fewest)]), fold.test)
                for order, fold in zip(orders, folds, strict=True)
            ]
            size = round(float(np.mean([fold.train.size for fold in cut])))
            results[size] = CrossValidation(
                learner.name, scheme, design, run_trial(learner, design, cut, None, advance)
            )
    columns = {"rows": list(results), **_errors(list(results.values()))}
    return ErrorCurve(
        f"Errors of {learner.name} by training rows, {scheme}",
        "rows",
        columns,
        design.table.frames,
        design.sample,
        _metric=results[size]._trial.metric,
    )
