"""Cost-complexity pruning. A cost is in mean squared error or Gini impurity per leaf, as `ccp_alpha` is."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.trees.cart.shrinking import SHRINKAGES, shrunken_shares
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.pruning import collapse_costs, sum_upward


def split_costs(tree: Trees) -> FloatArray:
    """For each node, the cost from which it is a leaf."""
    costs = np.empty(tree.nodes.size)
    collapse_costs(
        tree.nodes, tree.gains() / tree.covers[0], np.empty((4, costs.size), np.int64), costs
    )
    return costs


def prune(tree: Trees, cost: float, lines: FloatArray) -> Trees:
    """`lines` hold each node's value as a leaf, as `Trees.node_values` does."""
    splits = ~tree.is_leaf
    if cost:
        splits &= split_costs(tree) > cost
    left = tree.lefts[splits]
    kept = np.sort(np.concatenate([[0], left, left + 1]))
    nodes, is_leaf = tree.nodes[kept], ~splits[kept]
    nodes["left"] = np.where(is_leaf, np.arange(kept.size), np.searchsorted(kept, nodes["left"]))
    nodes["threshold"][is_leaf], nodes["test"][is_leaf] = np.inf, 0
    pruned = replace(tree, nodes=nodes, covers=tree.covers[kept], starts=np.array([0, kept.size]))
    return pruned.with_node_values(lines.take(kept, axis=1))


def _along_path(tree: Trees, node_losses: FloatArray, costs: FloatArray) -> FloatArray:
    """The loss of the tree pruned at each cost, from lines of each node's loss as a leaf."""
    inner = np.flatnonzero(~tree.is_leaf)
    inner = inner[np.argsort(-(node_costs := split_costs(tree))[inner], kind="stable")]
    left = tree.lefts[inner]
    changes = node_losses[:, left] + node_losses[:, left + 1] - node_losses[:, inner]
    running = np.cumsum(np.hstack([node_losses[:, :1], changes]), axis=1)
    return running[:, np.searchsorted(-node_costs[inner], -costs)]


def held_out_squares(
    tree: Trees, matrix: FloatArray, outcome: FloatArray, weights: FloatArray, costs: FloatArray
) -> FloatArray:
    """A line of these rows' sum of squared errors under the tree pruned at each of `costs`."""
    leaves = tree.leaves(matrix)
    centred = outcome - tree.values[0]
    values = tree.values - tree.values[0]
    sums = np.array(
        [np.bincount(leaves, terms, values.size) for terms in (weights, weights * centred)],
        np.float64,
    )
    sum_upward(tree.nodes, sums)
    added = values * (values * sums[0] - 2 * sums[1])  # if the node were a leaf, beside the root
    return weights @ np.square(centred) + _along_path(tree, added[None], costs)


def held_out_log_losses(
    tree: Trees, matrix: FloatArray, classes: FloatArray, weights: FloatArray, costs: FloatArray
) -> FloatArray:
    """The same for the log loss, with a line for each of `SHRINKAGES`."""
    shares = tree.node_values()
    cells = classes.astype(np.int64) * tree.nodes.size + tree.leaves(matrix)
    counts = np.bincount(cells, weights, shares.size).astype(np.float64).reshape(shares.shape)
    sum_upward(tree.nodes, counts)
    losses = [
        -(counts * np.log(shrunken_shares(tree, shares, shrinkage))).sum(axis=0)
        for shrinkage in SHRINKAGES
    ]
    return _along_path(tree, np.array(losses), costs)
