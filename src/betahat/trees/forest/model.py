"""Bagging and the random forest, which is bagging with a random few features at each split."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.options import number_in, strict_options, takes_options_of, whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.families.metrics import Metric
from betahat.model.base import attached
from betahat.model.fit_stats import (
    ClassStats,
    FitStats,
    class_stats_of,
    class_sums,
    error_sums,
    stats_of,
)
from betahat.model.votes import (
    NUMBERS_OR_LABELS,
    VoteCalibration,
    as_predictions,
    check_outcome,
)
from betahat.resampling.folds import generator
from betahat.trees.base import tree_design
from betahat.trees.binning.bin_mapper import BinMapper
from betahat.trees.binning.features import feature_matrix, features_of
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.limits import MAX_TREES, Limits, MaxFeatures, check_limits
from betahat.trees.forest.binned_data import BinnedData, ForestPlan, on_binned_data
from betahat.trees.forest.growing import grow_forest
from betahat.trees.forest.out_of_bag import Bag
from betahat.trees.forest.pilot import ForestSettings, plan_of
from betahat.trees.voting import VotingTrees

T = TypeVar("T")


@tagged("OutOfBag")
@dataclass(eq=False)
class OutOfBag:
    """Worked out when first asked for, and saved without the rows' own predictions."""

    stats: FitStats | ClassStats | None = None
    curve: FloatArray | None = None
    predictions: FloatArray | None = field(default=None, metadata=NOT_SAVED)


@tagged("Forest")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest(VotingTrees):
    """The mean of many deep trees."""

    _settings: ForestSettings
    limits: Limits  # as used, with the pilot's choices
    _seeds: IntArray
    _out_of_bag: OutOfBag = field(default_factory=OutOfBag)

    @property
    def kind(self) -> str:  # type: ignore[override]
        """Bagging if every feature is tried at each split, and otherwise forest."""
        n_features = len(features_of(self._blueprint))
        return "bagging" if self._settings.limits.max_features == n_features else "forest"

    @property
    def _plan(self) -> ForestPlan:
        """How the trees were grown: their limits, their samples' size, and the kind of cuts."""
        return plan_of(self._settings, self.limits, self._sample.n_used, len(self.classes))

    def _refit(self, design: Design) -> "Forest":
        return fit_forest(design, self._settings)

    def _complete(self) -> None:
        super()._complete()
        self._out_of_bag.stats, self._out_of_bag.curve = self.oob, self._curve

    def _bag(self, design: Design) -> Bag:
        draws = self._plan.draws
        # Training rows are target-encoded out of fold, which only the bin mapper does.
        if any(feature.target_encoding is not None for feature in self._features):
            mapper = BinMapper.of(design, "fine", generator(self._settings.random_state))
            return BinnedData.of(mapper, mapper.piece(design), design.n_jobs).bag(
                self._trees, self._seeds, draws, design.n_jobs
            )
        matrix = feature_matrix(
            self._features, design.encoded, design.selection.rows(slice(None)), design.n_rows
        )
        outcome, weights = design.outcome_less_offset(), design.relative_weights()
        return Bag(
            self._trees,
            self._seeds,
            draws,
            lambda rows: matrix[:, rows].copy(),
            outcome,
            weights,
            design.n_jobs,
        )

    def _oob_predictions(self, design: Design) -> FloatArray:
        """In fitting order, and without any offset."""
        kept = self._out_of_bag
        if kept.predictions is None:
            kept.stats, kept.predictions = _scores(self._vote_calibration, self._bag(design))
        return kept.predictions

    def _on_bag(self, work: Callable[[Bag], T]) -> T:
        """`work`, wherever the training rows are."""
        rows = self._training_rows()
        if rows.only_part is not None:
            return work(self._bag(rows.only_part))
        mapper = BinMapper.of(rows, "fine", generator(self._settings.random_state))
        on_data = functools.partial(_on_binned_bag, work, self._trees, self._plan.draws)
        return on_binned_data(rows, mapper, on_data, self._seeds, 1)[0]

    @property
    def oob(self) -> FitStats:
        """The figures of `stats` out of bag, over the `nobs` rows that at least one tree left out."""
        if self._out_of_bag.stats is None:
            if self._is_in_parts:
                work = functools.partial(_stats, self._vote_calibration)
                self._out_of_bag.stats = self._on_bag(work)
            else:
                self._oob_predictions(self._training_design())
        assert self._out_of_bag.stats is not None
        return self._out_of_bag.stats

    @property
    def oob_predictions(self) -> FloatArray:
        """For each row used, what the trees that left it out predict; NaN if none did."""
        design = self._training_design()
        return design.selection.in_input_order(self._oob_predictions(design) + design.offset()).T

    @property
    def _curve(self) -> FloatArray:
        if self._out_of_bag.curve is None:
            work = functools.partial(_curve, self._metric, self._vote_calibration)
            self._out_of_bag.curve = self._on_bag(work)
        return self._out_of_bag.curve

    @property
    def oob_curve(self) -> Frame:
        """The out-of-bag error as trees are added: n_estimators, and rmse or log_loss."""
        sizes = np.arange(self._seeds.size) + 1
        return make_frame(
            {"n_estimators": sizes, self._metric.name: self._curve.copy()}, self._frames
        )

    def _can_judge(self, design: Design) -> bool:
        """Not by related rows, nor by the sample that stands in for data in parts."""
        return not self._is_in_parts and not design.selection.is_dependent

    def _out_of_bag_errors(self, design: Design) -> FloatArray | None:
        if not self._can_judge(design):
            return None
        return self._oob_predictions(design) - design.outcome_less_offset()

    def _out_of_bag_probabilities(self, design: Design) -> FloatArray | None:
        return self._oob_predictions(design) if self._can_judge(design) else None

    def _out_of_bag_losses(self, design: Design, groups: list[list[int]]) -> FloatArray | None:
        if not self._can_judge(design):
            return None
        members = [
            [i for i, f in enumerate(self._features) if f.variable in group] for group in groups
        ]
        if not self.classes:
            return self._bag(design).rises_by_tree(members, self._metric)
        # One tree's votes are nearly all 0 or 1, and its log loss would say little.
        finish = functools.partial(_predictions, self._vote_calibration)
        return self._bag(design).rises_by_row(members, self._metric, finish)


def _predictions(calibration: VoteCalibration | None, means: FloatArray) -> FloatArray:
    return means[0] if calibration is None else as_predictions(calibration(means))


def _scores(calibration: VoteCalibration | None, bag: Bag) -> tuple[FitStats, FloatArray]:
    outcome, weights = bag.outcome, bag.weights
    predictions = _predictions(calibration, bag.means(np.arange(outcome.size)))
    if calibration is not None:
        return class_stats_of(class_sums(outcome, predictions, weights)), predictions
    sums = error_sums(predictions - outcome, outcome - outcome.mean(), weights)
    return stats_of(sums), predictions


def _stats(calibration: VoteCalibration | None, bag: Bag) -> FitStats:
    return _scores(calibration, bag)[0]


def _curve(metric: Metric, calibration: VoteCalibration | None, bag: Bag) -> FloatArray:
    return bag.curve(metric, functools.partial(_predictions, calibration))


def _on_binned_bag(
    work: Callable[[Bag], T],
    trees: Trees,
    draws: int,
    data: BinnedData,
    seeds: IntArray,
    n_jobs: int | None,
) -> T:
    return work(data.bag(trees, seeds, draws, n_jobs))


def fit_forest(rows: Rows, settings: ForestSettings) -> Forest:
    if rows.n_rows < 2:
        raise DataError("Bootstrap samples need two rows or more, and there is one. Add rows.")
    grown = grow_forest(rows, settings)
    return Forest(
        **attached(rows),
        _features=grown.features,
        _trees=grown.trees,
        _scale=1 / grown.seeds.size,
        _vote_calibration=grown.calibration,
        _settings=settings,
        limits=grown.limits,
        _seeds=grown.seeds,
    )


@strict_options
def forest(
    formula: str,
    data: Data,
    *,
    n_estimators: int | None = None,
    max_features: MaxFeatures = None,
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
    min_samples_leaf: int | None = None,
    min_samples_split: int | None = None,
    subsample: float = 1.0,
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> Forest:
    """Fit a random forest: deep trees on bootstrap samples, trying `max_features` at each split.

    Unless given, `max_features` and `min_samples_leaf` are chosen by out-of-bag error, and there
    are 300 trees (100 from 20,000 rows). `subsample` is the size of each sample, as a share.
    No leaf has a single row unless `min_samples_leaf=1`, since it would hold that row's outcome.
    For labels or booleans, the trees' votes are calibrated out of bag, to give probabilities.

    Examples:
        >>> import betahat as bh
        >>> model = bh.forest("species ~ .", bh.example("penguins"))
        >>> model.classes, round(model.oob.accuracy, 1)
        (('Adelie', 'Chinstrap', 'Gentoo'), 1.0)
    """
    design = tree_design(formula, data, weights, time, unit, group, n_jobs, NUMBERS_OR_LABELS)
    check_outcome(design)
    limits = check_limits(
        len(features_of(design.blueprint)),
        max_features,
        max_depth,
        max_leaf_nodes,
        min_samples_leaf,
        min_samples_split,
    )
    count = (
        None if n_estimators is None else whole_number("n_estimators", n_estimators, 1, MAX_TREES)
    )
    share = number_in("subsample", subsample, 0, 1, "(]")
    return fit_forest(design, ForestSettings(limits, count, share, random_state))


@takes_options_of(forest)
def bagging(formula: str, data: Data, **options: Any) -> Forest:
    """Fit bagged trees: a `forest` that by default tries every feature at each split.

    Examples:
        >>> import betahat as bh
        >>> model = bh.bagging("body_mass_g ~ flipper_length_mm + sex", bh.example("penguins"))
        >>> round(model.oob.r2, 1)
        0.8
    """
    options["max_features"] = options.get("max_features") or "all"
    return forest(formula, data, **options)
