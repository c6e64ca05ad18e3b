"""From a grown tree, with values in its leaves, to the flat format."""

import numpy as np

from betahat.core.jit import cold_step, inlined
from betahat.trees.engine.kernels.layout import BY_SUBSET, Grower, Output, Records


@inlined
def midpoint(low: float, high: float) -> float:
    """Halfway, and a few roundings more: a value exactly halfway goes left in any units."""
    half = high / 2 - low / 2
    middle = (
        low + half + np.minimum(1e-15 * np.maximum(abs(low), abs(high)) + 1e-12 * half, half / 2)
    )
    return np.minimum(middle, np.nextafter(high, low))  # neighbouring floats have no middle


@cold_step
def average_upward(nodes: Records, n_nodes: int) -> None:
    """Give each inner node the weighted mean of its children."""
    for index in range(n_nodes - 1, -1, -1):
        left = nodes[index].left
        if left:
            share = nodes[left + 1].sum_hessians / nodes[index].sum_hessians
            nodes[index].value = nodes[left].value + share * (
                nodes[left + 1].value - nodes[left].value
            )


@cold_step
def write_flat_tree(grower: Grower, output: Output, tree: int) -> None:
    params, state = grower.params, grower.state
    nodes, start = grower.nodes[grower.team.rank], output.used[0]
    for index in range(state.n_nodes):
        node, flat = nodes[index], output.nodes[start + index]
        output.values[start + index] = node.value
        output.covers[start + index] = node.sum_hessians / params.hessian_unit
        if not node.left:
            flat.threshold, flat.test, flat.left = np.inf, 0, index
            continue
        flat.test, flat.left = 4 * node.feature + node.missing_right, node.left
        if node.subset < 0:
            edges = grower.edge_starts[node.feature]
            low, high = grower.highs[edges + node.cut], grower.lows[edges + node.above]
            flat.threshold = midpoint(low, high) if high < np.inf else np.inf
            continue
        flat.threshold, flat.test = output.used[1], flat.test + BY_SUBSET
        for word in range((grower.n_codes[node.feature] + 63) >> 6):
            output.subsets[output.used[1]] = grower.subsets[node.subset + word]
            output.used[1] += 1
    output.sizes[tree], output.used[0] = state.n_nodes, start + state.n_nodes
