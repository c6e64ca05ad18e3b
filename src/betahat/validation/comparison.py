"""Many models on the same rows and folds, with a tie called a tie."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.options import confidence_level, one_of, strict_options
from betahat.core.progress import progress
from betahat.core.results import HypothesisTest, Plottable
from betahat.core.threads import quiet_blas
from betahat.data.frames import Frame, make_frame
from betahat.data.sources.opening import source_of
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.families.metrics import Metric
from betahat.model.base import Model
from betahat.model.decisions import Costs
from betahat.model.dependence import effective_size
from betahat.resampling.folds import Scheme, SchemeOption, choose_scheme, split
from betahat.series.no_change import NO_CHANGE
from betahat.validation import forecasts
from betahat.validation.aiming import Entrants, with_stated
from betahat.validation.allowance import is_close
from betahat.validation.cross_validation import CrossValidation, tests_frame
from betahat.validation.field import Field
from betahat.validation.gaps import mean_and_covariance, simultaneous_margins
from betahat.validation.learners import MEAN, Learner, learners_of
from betahat.validation.meanwhile import compiling_boosting
from betahat.validation.on_workers import RemoteDesign
from betahat.validation.random_terms import with_mixed
from betahat.validation.shared_rows import shared_design, with_fitted_roles, with_time
from betahat.validation.target import Quantiles, Target
from betahat.validation.trials import Trial, attempt, run_trial

BASELINE = MEAN
_SAME_ERROR = 1e-9


@dataclass(frozen=True, eq=False)
class Entry:
    """One model's standing. The gaps are in the metric's score, to the leader."""

    learner: Learner
    result: CrossValidation
    gap_low: float = 0.0
    gap_high: float = 0.0

    @property
    def is_tied(self) -> bool:
        return not self.gap_low > _SAME_ERROR * self.result.score

    @property
    def complexity(self) -> tuple[int, int]:
        """By the kind of model, and within a kind by the size of its formula."""
        return self.learner.complexity, self.result._trial.n_parameters


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Plottable):
    """`entries` run from the least error; `failures` gives the reason for each model that failed."""

    _design: Design
    scheme: Scheme
    level: float
    _entries: tuple[Entry, ...]
    failures: dict[str, str]
    _whole: Design  # all the rows, of which `design` may be a sample
    timing: forecasts.ForecastTiming | None = None  # with a time: whether this is a forecast
    _remote: RemoteDesign | None = None  # for a Dask frame, whose predictors both designs lack
    left_out: tuple[str, ...] = ()  # the models that an analysis could not afford to try

    def __getitem__(self, name: str) -> CrossValidation:
        """One model's validation, with its out-of-fold predictions."""
        results = {entry.learner.name: entry.result for entry in self._entries}
        return results[one_of("model", name, list(results))]

    @property
    def leader(self) -> str:
        """The name of the model with the best score out of sample."""
        return self._entries[0].learner.name

    @property
    def metric(self) -> str:
        """The column of `leaderboard` that ranks the models."""
        return self._metric.name

    @property
    def _metric(self) -> Metric:
        return self._entries[0].result._trial.metric

    @property
    def tied(self) -> list[str]:
        """The models that cannot be told from the leader, the leader first."""
        return [entry.learner.name for entry in self._entries if entry.is_tied]

    @property
    def benchmark(self) -> str:
        """The name of the baseline with the best score: the mean or, over time, no change."""
        return next(
            (entry.learner.name for entry in self._entries if entry.learner.is_baseline), BASELINE
        )

    @functools.cached_property
    def _simplest(self) -> Learner:
        """A tie is not enough, since in few rows nearly everything ties."""
        leader = self._entries[0]
        errors = leader.result._by_position(leader.result._trial.first_errors)
        tested = np.flatnonzero(~np.isnan(errors))
        n_rows = effective_size(errors[tested], self._design.selection.subset(tested))
        close = [
            entry
            for entry in self._entries
            if entry.is_tied
            and is_close((entry.learner, entry.result), (leader.learner, leader.result), n_rows)
        ]
        return min(close, key=lambda entry: entry.complexity).learner

    @property
    def recommends_baseline(self) -> bool:
        """Whether no model is worth more than the mean or, over time, no change."""
        return self._simplest.is_baseline

    @property
    def recommended(self) -> str:
        """The name of `best`."""
        return self._simplest.name

    @functools.cached_property
    def best(self) -> Model:
        """The simplest model that is nearly as good as the leader, refitted on all the rows."""
        if self._remote is not None:
            return self._remote.fit(self._simplest, self._whole.sample)
        self._whole.require_unchanged(self._whole.sample)
        return self._simplest.fit_to_predict(self._whole)

    def _over_time(
        self, model: str, against: str | None
    ) -> tuple[CrossValidation, CrossValidation]:
        if self.timing is None:
            raise OptionError(
                f"This test is for forecasts. Compare the models with {option('time')}."
            )
        return self[model], self[against or self.benchmark]

    def diebold_mariano(self, model: str, against: str | None = None) -> HypothesisTest:
        """Two-sided, for the losses of `benchmark`; positive if `model` has smaller ones."""
        return forecasts.diebold_mariano(*self._over_time(model, against))

    def clark_west(self, model: str, against: str = BASELINE) -> HypothesisTest:
        """One-sided, for a `model` that contains `against` as a special case."""
        return forecasts.clark_west(*self._over_time(model, against))

    def _columns(self) -> dict[str, list[Any]]:
        """The columns of `leaderboard`, by name."""
        least, rows = self._entries[0].result.score, []
        for entry in self._entries:
            name, result = entry.learner.name, entry.result
            row = {
                "model": name,
                **result.scores(),
                "gap": abs(result.score - least),
                "gap_low": entry.gap_low,
                "gap_high": entry.gap_high,
            }
            if self._design.selection.periods is not None:
                row["hit_rate"] = forecasts.hit_rate(result)
                row["p_diebold_mariano"] = self.diebold_mariano(name).p_value
                # The test is for nested models, and not every model contains no change.
                is_nested = self.benchmark == BASELINE and entry.learner.kind != NO_CHANGE
                row["p_clark_west"] = self.clark_west(name).p_value if is_nested else math.nan
            rows.append(row | {"tied": entry.is_tied, "note": ""})
        rows += [
            dict.fromkeys(rows[0], math.nan) | {"model": name, "tied": False, "note": why}
            for name, why in self.failures.items()
        ]
        return {key: [row[key] for row in rows] for key in rows[0]}

    @property
    def leaderboard(self) -> Frame:
        """model, its `scores`, the gap to the leader with its interval, tied and note."""
        return make_frame(self._columns(), self._design.table.frames)

    @property
    def predictions(self) -> Frame:
        """For each test of a row: row, fold, any time, unit and group, outcome, and a column for each model.

        `row` is the position in the data. With several classes or quantiles a model has a column
        for each, as in "boost:p_a" or "boost:q_0.9".

        Examples:
            >>> import betahat as bh
            >>> race = bh.compare("sex ~ body_mass_g", bh.example("penguins"), ["glm"])
            >>> race.predictions.columns
            ['row', 'fold', 'outcome', 'glm', 'mean']
        """
        return tests_frame([entry.result for entry in self._entries])

    def confusion(
        self, model: str | None = None, *, threshold: float | None = None, costs: Costs = None
    ) -> Frame:
        """That of `CrossValidation.confusion`, for one model: by default, the recommended."""
        return self[model or self.recommended].confusion(threshold=threshold, costs=costs)


@strict_options
def compare(
    formula: str,
    data: Data,
    models: Any = None,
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
    level: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Test models out of sample on the same rows and folds, beside the training mean.

    Over time, no change and no change from last season are baselines too.

    `models` is a list, or a dict that names them; by default, those that suit the outcome. Each is
    the name of a model's function, such as "lasso" or "boost", a formula for a linear model, a
    function such as `functools.partial(bh.forest, max_depth=4)`, a fitted model or a scikit-learn
    estimator. The other options are those of `cross_validate`.

    Examples:
        >>> import betahat as bh
        >>> race = bh.compare("species ~ bill_length_mm", bh.example("penguins"), ["glm", "knn"])
        >>> race.metric, race.recommended
        ('log_loss', 'glm')
    """
    learners, level = None if models is None else learners_of(models), confidence_level(level)
    formula, learners = with_mixed(formula, learners)
    target = with_stated(Target.asked(family, quantile, metric), learners)
    roles = {"weights": weights, "cluster": group, "time": time, "unit": unit, "horizon": horizon}
    roles = with_fitted_roles(roles, learners)
    source = source_of(data) if isinstance(formula, str) else None
    if source is None or not source.is_distributed:
        data, roles = with_time(source or data, roles, cv)
        design = shared_design(formula, data, learners, roles, n_jobs, target)
        return compare_on(design, design, learners, target, cv, level, random_state)
    remote = RemoteDesign.of(source, formula, learners, target, roles, n_jobs)
    design, field, scheme, trials = remote.trials(learners, target, cv, random_state)
    return replace(_ranked(design, design, scheme, field, trials, level), _remote=remote)


def compare_on(
    whole: Design,
    design: Design,
    entrants: Entrants,
    target: Target,
    cv: SchemeOption,
    level: float,
    random_state: int,
) -> Comparison:
    field = Field.of(design, entrants, target)
    scheme = choose_scheme(design, cv, gap=field.gap)
    learners, folds = field.learners, split(design, scheme, random_state, field.gap)
    parts = [design.restricted(fold.train) for fold in folds] if len(folds) <= 20 else None
    trees = [learner.kind for learner in learners if learner.keeps_missing]
    trials = []
    with (
        progress("Comparing models", len(folds) * len(learners)) as advance,
        compiling_boosting("boost" in trees[1:], design.n_jobs) as wait,
        quiet_blas(design.n_rows),
    ):
        for learner in learners:
            if learner.kind == "boost":
                wait()
            work = functools.partial(run_trial, learner, design, folds, parts, advance)
            trials.append(attempt(learner, work))
    return _ranked(whole, design, scheme, field, trials, level)


def _ranked(
    whole: Design,
    design: Design,
    scheme: Scheme,
    field: Field,
    trials: list[Trial | str],
    level: float,
) -> Comparison:
    entries, failures = [], {}
    for learner, trial in zip(field.learners, trials, strict=True):
        if isinstance(trial, str):
            failures[learner.name] = trial
        else:
            entries.append(Entry(learner, CrossValidation(learner.name, scheme, design, trial)))
    if BASELINE in failures:
        raise DataError(f"There are too few rows to compare models on. {failures[BASELINE]}")
    if math.isnan(entries[0].result._mean_loss):
        raise DataError(
            f"The tested rows are all of one class, so they have no AUC. Remove {option('metric')}."
        )
    entries.sort(key=lambda entry: entry.result._mean_loss)
    ranked = _with_gaps(design, scheme, entries, level)
    return Comparison(design, scheme, level, ranked, failures, whole, field.timing)


def _with_gaps(
    design: Design, scheme: Scheme, entries: list[Entry], level: float
) -> tuple[Entry, ...]:
    losses = np.array([entry.result._losses_by_position() for entry in entries])
    means, covariance, df = mean_and_covariance(design, scheme, losses - losses[0])
    margins, leader = simultaneous_margins(covariance, df, level), entries[0].result
    ends = leader._mean_loss + means + np.array([-margins, margins])
    metric = leader._trial.metric
    lows, highs = (metric.score(ends) - leader.score) * (-1 if metric.more_is_better else 1)
    return tuple(
        Entry(entry.learner, entry.result, float(low), float(high))
        for entry, low, high in zip(entries, lows, highs, strict=True)
    )
