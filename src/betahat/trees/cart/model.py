"""One tree, for numbers or classes: exact CART splits, pruned by cross-validation."""

from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError
from betahat.core.options import flag, number_in, strict_options
from betahat.core.progress import map_showing
from betahat.core.tags import saved_as, tagged
from betahat.data.frames import Frame, make_frame
from betahat.data.sources.opening import source_of
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.families.metrics import LOG_LOSS, SQUARED_ERROR
from betahat.model.base import attached
from betahat.model.new_rows import NewRows
from betahat.model.votes import NUMBERS_OR_LABELS, check_outcome
from betahat.resampling.folds import generator, inner_folds
from betahat.trees.base import tree_design
from betahat.trees.binning.binned import bin_features
from betahat.trees.binning.features import feature_matrix
from betahat.trees.cart import pruning
from betahat.trees.cart.rules import RuleBook
from betahat.trees.cart.shrinking import SHRINKAGES, shrunken_shares
from betahat.trees.engine.bagged import BaggedGrower
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.limits import Limits, check_limits
from betahat.trees.engine.workspace import Growth, integer_weights
from betahat.trees.voting import VotingTrees

_MOST_COSTS = 200
_AS_GOOD = (
    1.005  # of the least log loss: once shrunken, useless splits cost too little to be pruned
)
_MOST_SHARES = 50_000_000  # leaves times classes


@tagged("TreeSettings")
@dataclass(frozen=True)
class TreeSettings:
    limits: Limits
    prune: bool
    ccp_alpha: float | None
    random_state: int


@tagged("PruningCurve")
@dataclass(frozen=True, eq=False)
class PruningCurve:
    ccp_alpha: FloatArray
    n_leaves: IntArray
    scores: FloatArray = field(metadata=saved_as("rmse"))


@tagged("SingleTree")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SingleTree(VotingTrees):
    """A white box: it prints as rules, draws itself, and explains any prediction by its path."""

    _settings: TreeSettings
    ccp_alpha: float
    _curve: PruningCurve | None

    kind = "tree"

    def _refit(self, design: Design) -> "SingleTree":
        return fit_tree(design, self._settings)

    @property
    def n_leaves(self) -> int:
        """The number of leaves, after any pruning."""
        return (self._trees.nodes.size + 1) // 2

    @property
    def _rule_book(self) -> RuleBook:
        """What puts the tree's splits into words."""
        return RuleBook(self._blueprint, self._features, self._trees, self.classes)

    @property
    def nodes(self) -> Frame:
        """One row for each node, from the root: node, depth, condition, rows and value, and its
        split's feature, threshold, left and right."""
        return make_frame(self._rule_book.node_columns(), self._frames)

    @property
    def rules(self) -> Frame:
        """One row for each leaf: rule, rows and prediction.

        For classes, it has the likeliest class. With more than two, each one's probability stands
        in place of the prediction, here and in `nodes` and `path`.
        """
        return make_frame(self._rule_book.leaf_columns(), self._frames)

    @property
    def pruning(self) -> Frame:
        """The sizes that cross-validation compared: ccp_alpha, n_leaves, and rmse or log_loss."""
        if self._curve is None:
            raise OptionError(
                "This tree was not pruned by cross-validation. Fit it with prune=True."
            )
        curve = self._curve
        sizes = {"ccp_alpha": curve.ccp_alpha, "n_leaves": curve.n_leaves}
        return make_frame(sizes | {self._metric.name: curve.scores}, self._frames)

    @strict_options
    def path(self, data: Data) -> Frame:
        """The steps behind each row's prediction: row, condition, rows and value, from the root."""
        new = NewRows.of(self._blueprint, data, self._keeps_missing)
        leaves = self._trees.leaves(
            feature_matrix(self._features, new.encoded, new.rows, new.count)
        )
        rows = np.arange(new.table.n_rows)[new.rows]
        return make_frame(self._rule_book.path_columns(rows, leaves), new.table.frames)


@strict_options
def tree(
    formula: str,
    data: Data,
    *,
    max_depth: int | None = None,
    max_leaf_nodes: int | None = None,
    min_samples_leaf: int | None = None,
    min_samples_split: int | None = None,
    prune: bool | None = None,
    ccp_alpha: float | None = None,
    weights: Vector = None,
    time: Vector = None,
    unit: Vector = None,
    group: Vector = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> SingleTree:
    """Fit one tree, with exact splits: on squared error, or for labels or booleans on Gini impurity.

    With no option on its size, it is grown in full and pruned by cross-validation. Given any, it
    is grown to exactly those limits, unless `prune=True`. `ccp_alpha` prunes at a stated cost.
    `time`, `unit` and `group` shape the validation, as in `betahat.cross_validate`.
    A small leaf's probabilities lean on the nodes above it, as far as cross-validation finds best.

    Examples:
        >>> import betahat as bh
        >>> penguins = bh.example("penguins")
        >>> model = bh.tree("species ~ flipper_length_mm + bill_length_mm", penguins, max_depth=2)
        >>> model.predict_class({"flipper_length_mm": [220], "bill_length_mm": [48]}).tolist()
        ['Gentoo']
    """
    need = "One tree's exact splits need every value of each predictor"
    if (source := source_of(data)) is not None:  # so that no pass is spent on its parts
        data = source.whole(need)
    rows = tree_design(formula, data, weights, time, unit, group, n_jobs, NUMBERS_OR_LABELS)
    check_outcome(design := rows.collected(need))
    limits = check_limits(0, None, max_depth, max_leaf_nodes, min_samples_leaf, min_samples_split)
    if ccp_alpha is not None:
        ccp_alpha = number_in("ccp_alpha", ccp_alpha, 0, ends="[)")
        if prune is not None:
            raise OptionError(
                f"{option('ccp_alpha')} already says how far to prune. Remove it, or {option('prune')}."
            )
    validates = limits == Limits() and ccp_alpha is None if prune is None else flag("prune", prune)
    return fit_tree(design, TreeSettings(limits, validates, ccp_alpha, random_state))


def fit_tree(design: Design, settings: TreeSettings) -> SingleTree:
    n_rows, limits = design.n_rows, settings.limits
    binned = bin_features(design, "exact", generator(settings.random_state))
    outcome, weights = np.array(design.outcome_less_offset()), design.relative_weights()
    hessians, hessian_unit = integer_weights(weights, binned.network)
    if settings.prune:  # pruning would remove tiny leaves anyway, and they attract outliers
        limits = limits.filled(Limits(min_samples_leaf=min(max(n_rows // 20 + 1, 2), 5)))
    growth = Growth(binned, limits, hessian_unit, exact=True)
    n_classes = len(design.blueprint.outcome.classes)
    if n_classes * growth.max_leaves > _MOST_SHARES:
        raise DataError(
            f"A tree of up to {growth.max_leaves:,} leaves for {n_classes:,} classes is too large."
            f" Raise {option('min_samples_leaf')}, or use a forest."
        )
    folds = []
    if settings.prune or n_classes:
        folds = inner_folds(design, 10 if n_rows < 5000 else 5, settings.random_state)

    def grown(train: IntArray | slice, n_trees: int = 1) -> Trees:
        counts = np.zeros((1, n_rows), np.uint8)
        counts[0, train] = 1
        grower = BaggedGrower(growth, outcome, n_classes, hessians, n_trees)
        return grower.grow(np.zeros(n_trees, np.int64), counts)

    if folds:
        grown(slice(0), n_trees=0)  # compiles where Ctrl-C can reach
    samples: list[IntArray | slice] = [slice(None), *(fold.train for fold in folds)]
    whole, *rivals = map_showing("Growing a tree", grown, samples, design.n_jobs)
    cost, shrinkage, curve = settings.ccp_alpha or 0.0, 1.0, None
    if folds:
        costs, sizes = _candidate_costs(whole) if settings.prune else (np.array([cost]), None)
        held_out = pruning.held_out_log_losses if n_classes else pruning.held_out_squares
        losses = sum(
            held_out(rival, binned.values(test), outcome[test], weights[test], costs)
            for rival, (_, test) in zip(rivals, folds, strict=True)
        )
        metric = LOG_LOSS if n_classes else SQUARED_ERROR
        by_shrinkage = metric.score(losses / sum(weights[fold.test].sum() for fold in folds))
        scores = by_shrinkage.min(axis=0)
        best = np.argmax(scores <= scores.min() * (_AS_GOOD if n_classes else 1 + 1e-6))
        cost, shrinkage = float(costs[best]), SHRINKAGES[by_shrinkage[:, best].argmin()]
        curve = None if sizes is None else PruningCurve(costs, sizes, scores)
    if n_classes:
        whole = pruning.prune(whole, cost, shrunken_shares(whole, whole.node_values(), shrinkage))
    elif cost:
        whole = pruning.prune(whole, cost, whole.node_values())
    return SingleTree(
        **attached(design),
        _features=binned.features,
        _trees=whole,
        _settings=settings,
        ccp_alpha=cost,
        _curve=curve,
    )


def _candidate_costs(tree: Trees) -> tuple[FloatArray, IntArray]:
    """A cost in the middle of each pruned tree's range, and its leaves, from the smallest tree."""
    node_costs = np.sort(pruning.split_costs(tree)[~tree.is_leaf])[::-1]
    if not node_costs.size:
        return np.zeros(1), np.ones(1, np.int64)
    steps = node_costs[np.concatenate([[True], node_costs[1:] < node_costs[:-1] * (1 - 1e-6)])]
    costs = np.concatenate(
        [[100 * steps[0]], np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), [steps[-1] / 2]]
    )
    if costs.size > _MOST_COSTS:
        costs = costs[np.unique(np.rint(np.geomspace(1, costs.size, _MOST_COSTS)).astype(int)) - 1]
    return costs, 1 + np.searchsorted(-node_costs, -costs)
