"""Cost-complexity pruning. A cost is in mean squared error per leaf, as `ccp_alpha` is."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.pruning import collapse_costs, sum_upward


def split_costs(tree: Trees) -> FloatArray:
    """For each node, the cost from which it is a leaf."""
    costs = np.empty(tree.nodes.size)
    collapse_costs(
        tree.nodes, tree.gains() / tree.covers[0], np.empty((4, costs.size), np.int64), costs
    )
    return costs


def prune(tree: Trees, cost: float) -> Trees:
    splits = (split_costs(tree) > cost) & ~tree.is_leaf
    left = tree.lefts[splits]
    kept = np.sort(np.concatenate([[0], left, left + 1]))
    nodes, is_leaf = tree.nodes[kept], ~splits[kept]
    nodes["left"] = np.where(is_leaf, np.arange(kept.size), np.searchsorted(kept, nodes["left"]))
    nodes["threshold"][is_leaf], nodes["test"][is_leaf] = np.inf, 0
    return Trees(
        nodes, tree.values[kept], tree.covers[kept], tree.subsets, np.array([0, kept.size])
    )


def held_out_squares(
    tree: Trees, matrix: FloatArray, outcome: FloatArray, weights: FloatArray, costs: FloatArray
) -> FloatArray:
    """These rows' sum of squared errors under the tree pruned at each of `costs`."""
    leaves = tree.leaves(matrix)
    centred = outcome - tree.values[0]
    values = tree.values - tree.values[0]
    sums = np.array(
        [np.bincount(leaves, terms, values.size) for terms in (weights, weights * centred)],
        np.float64,
    )
    sum_upward(tree.nodes, sums)
    saved = values * (2 * sums[1] - values * sums[0])  # if the node were a leaf, beside the root
    inner = np.flatnonzero(~tree.is_leaf)
    inner = inner[np.argsort(-(node_costs := split_costs(tree))[inner], kind="stable")]
    left = tree.lefts[inner]
    running = np.concatenate([[0], np.cumsum(saved[left] + saved[left + 1] - saved[inner])])
    return weights @ np.square(centred) - running[np.searchsorted(-node_costs[inner], -costs)]
