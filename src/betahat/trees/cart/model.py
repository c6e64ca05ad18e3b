"""One regression tree: exact CART splits, pruned by cross-validation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import OptionError
from betahat.core.jit import compile_for
from betahat.core.options import flag, number_in, strict_options
from betahat.core.progress import map_showing
from betahat.core.tags import tagged
from betahat.data.frames import Frame, make_frame
from betahat.data.sources.opening import source_of
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.roles import Vector
from betahat.model.base import attached
from betahat.model.new_rows import NewRows
from betahat.resampling.folds import Fold, generator, inner_folds
from betahat.trees.base import TreeModel, tree_design
from betahat.trees.binning.binned import bin_features
from betahat.trees.binning.features import feature_matrix
from betahat.trees.cart import pruning
from betahat.trees.cart.rules import RuleBook
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.bagging import grow_on_samples
from betahat.trees.engine.limits import Limits, check_limits
from betahat.trees.engine.workspace import Growth, collect, integer_weights

_MOST_COSTS = 200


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
    rmse: FloatArray


@tagged("SingleTree")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SingleTree(TreeModel):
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
        return RuleBook(self._blueprint, self._features, self._trees)

    @property
    def nodes(self) -> Frame:
        """One row for each node, from the root: node, depth, condition, rows, value, and its node_costs
        split's feature, threshold, left and right."""
        return make_frame(self._rule_book.node_columns(), self._frames)

    @property
    def rules(self) -> Frame:
        """One row for each leaf: rule, rows and prediction."""
        return make_frame(self._rule_book.leaf_columns(), self._frames)

    @property
    def pruning(self) -> Frame:
        """The sizes that cross-validation compared: ccp_alpha, n_leaves and rmse."""
        if self._curve is None:
            raise OptionError(
                "This tree was not pruned by cross-validation. Fit it with prune=True."
            )
        return make_frame(vars(self._curve), self._frames)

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
    """Fit one regression tree, with exact splits on squared error.

    With no option on its size, it is grown in full and pruned by cross-validation. Given any, it
    is grown to exactly those limits, unless `prune=True`. `ccp_alpha` prunes at a stated cost.
    `time`, `unit` and `group` shape the validation, as in `betahat.cross_validate`.
    """
    need = "One tree's exact splits need every value of each predictor"
    if (source := source_of(data)) is not None:  # so that no pass is spent on its parts
        data = source.whole(need)
    design = tree_design(formula, data, weights, time, unit, group, n_jobs).collected(need)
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
    folds = (
        inner_folds(design, 10 if n_rows < 5000 else 5, settings.random_state)
        if settings.prune
        else []
    )

    def arguments(train: IntArray | slice) -> tuple[Any, ...]:
        counts = np.zeros((1, n_rows), np.uint8)
        counts[0, train] = 1
        return (
            growth.growers(outcome)[0],
            growth.output(1),
            np.zeros(1, np.int64),
            counts,
            hessians,
            float(outcome.mean()),
        )

    def grown(train: IntArray | slice) -> Trees:
        grow_on_samples(*(given := arguments(train)))
        return collect(given[1], 1)

    if folds:
        compile_for(grow_on_samples, *arguments(slice(0)))
    samples: list[IntArray | slice] = [slice(None), *(fold.train for fold in folds)]
    trees = map_showing("Growing a tree", grown, samples, design.n_jobs)
    cost, curve = settings.ccp_alpha or 0.0, None
    if folds:

        def squares(tree: Trees, fold: Fold, costs: FloatArray) -> FloatArray:
            matrix = binned.values(fold.test)
            return pruning.held_out_squares(
                tree, matrix, outcome[fold.test], weights[fold.test], costs
            )

        costs, sizes = _candidate_costs(trees[0])
        errors = sum(
            squares(tree, fold, costs) for tree, fold in zip(trees[1:], folds, strict=True)
        )
        rmse = np.sqrt(np.maximum(errors, 0) / sum(weights[fold.test].sum() for fold in folds))
        curve = PruningCurve(costs, sizes, rmse)
        cost = float(costs[np.argmax(rmse <= rmse.min() * (1 + 1e-6))])
    return SingleTree(
        **attached(design),
        _features=binned.features,
        _trees=pruning.prune(trees[0], cost) if cost else trees[0],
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
