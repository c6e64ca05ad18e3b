"""Bagging and the random forest, which is bagging with a random few features at each split."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.core.options import number_in, strict_options, takes_options_of, whole_number
from betahat.core.results import NOT_SAVED
from betahat.data.frames import Frame, make_frame
from betahat.data.table import Data
from betahat.formula.design import Design
from betahat.formula.model import FitStats, fit_stats
from betahat.formula.roles import Vector
from betahat.resampling.folds import generator
from betahat.trees.binning import Binned, bin_features
from betahat.trees.features import feature_matrix, features_of
from betahat.trees.flat import Trees
from betahat.trees.limits import MAX_TREES, Limits, MaxFeatures, check_limits
from betahat.trees.out_of_bag import Bag, grow_bag
from betahat.trees.tree_model import TreeModel, tree_design
from betahat.trees.workspace import Growth, integer_masses

_PILOT_ROWS, _PILOT_TREES = 5_000, 40


@dataclass(frozen=True)
class ForestSettings:
    limits: Limits
    n_estimators: int | None
    subsample: float
    random_state: int


@dataclass(eq=False)
class OutOfBag:
    """Worked out when first asked for, and saved without the rows' own errors."""

    stats: FitStats | None = None
    curve: FloatArray | None = None
    errors: FloatArray | None = field(default=None, metadata=NOT_SAVED)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Forest(TreeModel):
    """The mean of many deep trees."""

    settings: ForestSettings
    limits: Limits  # as used, with the pilot's choices
    seeds: IntArray
    out_of_bag: OutOfBag = field(default_factory=OutOfBag)

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "bagging" if self.settings.limits.max_features == len(self.features) else "forest"

    def refit(self, design: Design) -> "Forest":
        return fit_forest(design, self.settings)

    def complete(self) -> None:
        super().complete()
        self.out_of_bag.stats = self.oob

    def _bag(self, design: Design) -> Bag:
        if any(
            feature.level_scores is not None for feature in self.features
        ):  # the rows' own scores
            matrix = bin_features(
                design, "fine", generator(self.settings.random_state)
            ).training_matrix(design)
        else:
            matrix = feature_matrix(
                self.features, design.encoded, design.selection.rows(slice(None)), design.n_rows
            )
        return _bag(design, self.settings, self.trees, self.seeds, matrix)

    def _oob_errors(self, design: Design) -> FloatArray:
        if self.out_of_bag.errors is None:
            tally = self._bag(design).tally()
            self.out_of_bag.stats, self.out_of_bag.curve = (
                fit_stats(design, tally.errors),
                tally.curve,
            )
            self.out_of_bag.errors = tally.errors
        return self.out_of_bag.errors

    @property
    def oob(self) -> FitStats:
        """rmse and r2 out of bag, over the `nobs` rows that at least one tree left out."""
        if self.out_of_bag.stats is None:
            self._oob_errors(self.training_design())
        assert self.out_of_bag.stats is not None
        return self.out_of_bag.stats

    @property
    def oob_predictions(self) -> FloatArray:
        """For each row used, the mean of the trees that left it out; NaN if none did."""
        design = self.training_design()
        return design.selection.in_input_order(
            design.selection.take(design.response) + self._oob_errors(design)
        )

    @property
    def oob_curve(self) -> Frame:
        """The out-of-bag error as trees are added: n_estimators and rmse."""
        if self.out_of_bag.curve is None:
            self._oob_errors(self.training_design())
        return make_frame(
            {
                "n_estimators": np.arange(self.seeds.size) + 1,
                "rmse": np.array(self.out_of_bag.curve),
            },
            self.frames,
        )

    def out_of_bag_errors(self, design: Design) -> FloatArray | None:
        return None if design.selection.is_dependent else self._oob_errors(design)

    def out_of_bag_losses(self, design: Design, groups: list[list[int]]) -> FloatArray | None:
        if design.selection.is_dependent:
            return None
        members = [
            [i for i, f in enumerate(self.features) if f.variable in group] for group in groups
        ]
        return self._bag(design).permutation_losses(members)


def _draws(settings: ForestSettings, design: Design) -> int:
    return max(round(settings.subsample * design.n_rows), 1)


def _bag(
    design: Design, settings: ForestSettings, trees: Trees, seeds: IntArray, matrix: FloatArray
) -> Bag:
    return Bag(
        trees,
        seeds,
        _draws(settings, design),
        matrix,
        design.outcome(),
        design.relative_weights(),
        design.n_jobs,
    )


def _grow(
    design: Design, settings: ForestSettings, binned: Binned, limits: Limits, seeds: IntArray
) -> Trees:
    masses, mass_unit = integer_masses(design.relative_weights())
    growth = Growth(binned, limits, mass_unit)
    return grow_bag(
        growth, np.array(design.outcome()), masses, seeds, _draws(settings, design), design.n_jobs
    )


def _choose_limits(
    design: Design, settings: ForestSettings, n_features: int, rng: np.random.Generator
) -> Limits:
    """The leaf size and features per split that the caller left out, by small pilot forests."""
    given = settings.limits
    shares = [-(-n_features // 3), -(-2 * n_features // 3), n_features]
    is_sized = given.max_depth or given.max_leaf_nodes or given.min_samples_split
    pairs = itertools.product(shares, [1] if is_sized else [5, 1, 20])
    candidates = list(
        dict.fromkeys(
            given.filled(Limits(min_samples_leaf=leaf, max_features=count)) for count, leaf in pairs
        )
    )
    if len(candidates) == 1:
        return candidates[0]
    if design.n_rows > _PILOT_ROWS:
        design = design.restricted(np.sort(rng.choice(design.n_rows, _PILOT_ROWS, replace=False)))
    binned = bin_features(design, "fine", rng)
    seeds, matrix = rng.integers(2**62, size=_PILOT_TREES), binned.training_matrix(design)

    def error(limits: Limits) -> float:
        bag = _bag(design, settings, _grow(design, settings, binned, limits, seeds), seeds, matrix)
        return bag.tally().limiting_error(design.relative_weights())

    return min(candidates, key=error)


def fit_forest(design: Design, settings: ForestSettings) -> Forest:
    if design.n_rows < 2:
        raise DataError("Bootstrap samples need two rows or more, and there is one. Add rows.")
    rng = generator(settings.random_state)
    binned = bin_features(design, "fine", rng)
    seeds = rng.integers(
        2**62, size=settings.n_estimators or (300 if design.n_rows < 20_000 else 100)
    )
    limits = _choose_limits(design, settings, len(binned.features), rng)
    return Forest(
        blueprint=design.blueprint,
        sample=design.sample,
        design=design,
        features=binned.features,
        trees=_grow(design, settings, binned, limits, seeds),
        scale=1 / seeds.size,
        settings=settings,
        limits=limits,
        seeds=seeds,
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
