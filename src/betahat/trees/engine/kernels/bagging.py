"""Deep trees, each on its own sample of the rows."""

from betahat.core.arrays import Array, IntArray
from betahat.core.bundles import addresses
from betahat.core.jit import kernel, step
from betahat.trees.engine.kernels.class_scores import set_leaf_shares, set_root_classes
from betahat.trees.engine.kernels.finishing import average_upward, write_flat_tree
from betahat.trees.engine.kernels.growing import grow
from betahat.trees.engine.kernels.layout import ClassWork, Grower, Output
from betahat.trees.engine.kernels.sampling import random_below


@step
def _set_leaf_means(grower: Grower) -> None:
    """From the targets themselves, as the fixed-point sums are rounded."""
    for index in range(grower.state.n_nodes):
        node = grower.nodes[0, index]
        if not node.left:
            first, total = grower.targets[grower.rows[node.start]], 0.0
            for place in range(node.start, node.stop):
                row = grower.rows[place]
                total += (grower.targets[row] - first) * grower.gradients[2 * row + 1]
            node.value = first + total / node.sum_hessians


@kernel
def draw_samples(seeds: IntArray, draws: int, counts: Array) -> None:
    """How often each row is drawn, with replacement, for each seed."""
    for tree in range(seeds.size):
        for draw in range(draws):
            row = random_below(seeds[tree] - draw - 1, counts.shape[1])
            counts[tree, row] += counts[tree, row] < 255  # the most that a byte holds


@kernel
def grow_on_samples(
    grower_arrays: Grower,
    output_arrays: Output,
    seeds: IntArray,
    counts: Array,
    weights: IntArray,
    centre: float | None,
    classes: ClassWork | None,
) -> None:
    """A tree for each row of `counts`, which say how many times each row of the data is in it.

    Numbers have a `centre`, and `classes` have none. The code for the other is not compiled.
    """
    grower, output = addresses(grower_arrays), addresses(output_arrays)
    for tree in range(seeds.size):
        used = 0
        for row in range(grower.params.n_rows):
            grower.rows[used] = row
            grower.gradients[2 * row + 1] = counts[tree, row] * weights[row]  # its Hessian
            used += counts[tree, row] > 0
        grower.state.random = seeds[tree]
        grower.state.random_cuts = grower.params.mixes_cuts & seeds[tree]
        for feature in range(grower.params.n_features):
            grower.features[feature] = feature
        if centre is not None:
            grow(grower, 0, used, centre, 0.0, None, True)
            _set_leaf_means(grower)
            average_upward(grower.nodes[0], grower.state.n_nodes)
        if classes is not None:
            set_root_classes(grower, used)
            grow(grower, 0, used, 0.0, 0.0, None, True, addresses(classes))
            set_leaf_shares(grower, addresses(classes))
        write_flat_tree(grower, output, tree)
