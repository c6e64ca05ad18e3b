"""Bagging and the random forest, which is bagging with a random few features at each split."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.options import number_in, strict_options, takes_options_of, whole_number
from betahat.core.results import NOT_SAVED
from betahat.core.tags import tagged
from betahat.core.threads import quiet_blas
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.design.rows import Rows
from betahat.model.base import attached
from betahat.model.fit_stats import FitStats
from betahat.resampling.folds import generator
from betahat.trees.base import TreeModel, tree_design
from betahat.trees.binning.bin_mapper import BinMapper
from betahat.trees.binning.features import Feature, feature_matrix, features_of
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.limits import MAX_TREES, Limits, MaxFeatures, check_limits
from betahat.trees.forest.binned_data import BinnedData, ForestPlan, on_binned_data
from betahat.trees.forest.out_of_bag import Bag
from betahat.trees.forest.pilot import ForestSettings, choose_limits, plan_of


@tagged("OutOfBag")
@dataclass(eq=False)
class OutOfBag:
    """Worked out when first asked for, and saved without the rows' own errors."""

    stats: FitStats | None = None
    curve: FloatArray | None = None
    errors: FloatArray | None = field(default=None, metadata=NOT_SAVED)


@tagged("Forest")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest(TreeModel):
    """The mean of many deep trees."""

    _settings: ForestSettings
    limits: Limits  # as used, with the pilot's choices
    _seeds: IntArray
    _out_of_bag: OutOfBag = field(default_factory=OutOfBag)

    @property
    def kind(self) -> str:  # type: ignore[override]
        """Bagging if every feature is tried at each split, and otherwise forest."""
        return "bagging" if self._settings.limits.max_features == len(self._features) else "forest"

    @property
    def _plan(self) -> ForestPlan:
        """How the trees were grown: their limits, their samples' size, and the kind of cuts."""
        return plan_of(self._settings, self.limits, self._sample.n_used)

    def _refit(self, design: Design) -> "Forest":
        return fit_forest(design, self._settings)

    def _complete(self) -> None:
        super()._complete()
        self._out_of_bag.stats = self.oob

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

    def _oob_errors(self, design: Design) -> FloatArray:
        kept = self._out_of_bag
        if kept.errors is None:
            kept.stats, kept.curve, kept.errors = _scores(self._bag(design))
        return kept.errors

    def _score_out_of_bag(self) -> None:
        rows = self._training_rows()
        if rows.only_part is not None:
            self._oob_errors(rows.only_part)
            return
        mapper = BinMapper.of(rows, "fine", generator(self._settings.random_state))
        work = functools.partial(_binned_scores, self._trees, self._plan.draws)
        [(self._out_of_bag.stats, self._out_of_bag.curve)] = on_binned_data(
            rows, mapper, work, self._seeds, 1
        )

    @property
    def oob(self) -> FitStats:
        """rmse and r2 out of bag, over the `nobs` rows that at least one tree left out."""
        if self._out_of_bag.stats is None:
            self._score_out_of_bag()
        assert self._out_of_bag.stats is not None
        return self._out_of_bag.stats

    @property
    def oob_predictions(self) -> FloatArray:
        """For each row used, the mean of the trees that left it out; NaN if none did."""
        design = self._training_design()
        return design.selection.in_input_order(
            design.selection.take(design.response) + self._oob_errors(design)
        )

    @property
    def oob_curve(self) -> Frame:
        """The out-of-bag error as trees are added: n_estimators and rmse."""
        if self._out_of_bag.curve is None:
            self._score_out_of_bag()
        return make_frame(
            {
                "n_estimators": np.arange(self._seeds.size) + 1,
                "rmse": np.array(self._out_of_bag.curve),
            },
            self._frames,
        )

    def _can_judge(self, design: Design) -> bool:
        """Not by related rows, nor by the sample that stands in for data in parts."""
        return not self._is_in_parts and not design.selection.is_dependent

    def _out_of_bag_errors(self, design: Design) -> FloatArray | None:
        return self._oob_errors(design) if self._can_judge(design) else None

    def _out_of_bag_losses(self, design: Design, groups: list[list[int]]) -> FloatArray | None:
        if not self._can_judge(design):
            return None
        members = [
            [i for i, f in enumerate(self._features) if f.variable in group] for group in groups
        ]
        return self._bag(design).permutation_losses(members, self._metric)


def _grown(
    plan: ForestPlan, data: BinnedData, seeds: IntArray, n_jobs: int | None
) -> tuple[tuple[Feature, ...], Trees]:
    return data.binned.features, data.grow(plan, seeds, n_jobs)


def _scores(bag: Bag) -> tuple[FitStats, FloatArray, FloatArray]:
    found = bag.out_of_bag_errors()
    return found.stats(bag.outcome, bag.weights), found.curve, found.errors


def _binned_scores(
    trees: Trees, draws: int, data: BinnedData, seeds: IntArray, n_jobs: int | None
) -> tuple[FitStats, FloatArray]:
    return _scores(data.bag(trees, seeds, draws, n_jobs))[:2]


def fit_forest(rows: Rows, settings: ForestSettings) -> Forest:
    if rows.n_rows < 2:
        raise DataError("Bootstrap samples need two rows or more, and there is one. Add rows.")
    rng = generator(settings.random_state)
    mapper = BinMapper.of(rows, "fine", rng)
    seeds = rng.integers(
        2**62, size=settings.n_estimators or (300 if rows.n_rows < 20_000 else 100)
    )
    with quiet_blas(rows.n_rows):
        limits = choose_limits(rows, settings, len(mapper.features), rng)
        work = functools.partial(_grown, plan_of(settings, limits, rows.n_rows))
        shares = on_binned_data(rows, mapper, work, seeds, seeds.size)
    return Forest(
        **attached(rows),
        _features=shares[0][0],
        _trees=Trees.joined([trees for _, trees in shares]),
        _scale=1 / seeds.size,
        _settings=settings,
        limits=limits,
        _seeds=seeds,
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
    """
    design = tree_design(formula, data, weights, time, unit, group, n_jobs)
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
    """Fit bagged trees: a `forest` that by default tries every feature at each split."""
    options["max_features"] = options.get("max_features") or "all"
    return forest(formula, data, **options)
