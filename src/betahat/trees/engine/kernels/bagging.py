"""Deep trees, each on its own sample of the rows."""

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import kernel, step, vector_kernel
from betahat.core.machine import Pointer, address, addresses
from betahat.trees.engine.kernels.finishing import average_upward, emit
from betahat.trees.engine.kernels.growing import grow
from betahat.trees.engine.kernels.layout import Grower, Output
from betahat.trees.engine.kernels.team import below


@step
def _set_leaf_means(grower: Grower) -> None:
    """From the targets themselves, as the fixed-point sums are rounded."""
    for index in range(grower.rule.n_nodes):
        node = grower.nodes[0, index]
        if not node.left:
            first, total = grower.targets[grower.rows[node.start]], 0.0
            for place in range(node.start, node.stop):
                row = grower.rows[place]
                total += (grower.targets[row] - first) * (grower.amounts[2 * row + 1] / node.mass)
            node.value = first + total


@kernel
def draw_samples(seeds: IntArray, draws: int, counts: Array) -> None:
    """How often each row is drawn, with replacement, for each seed."""
    for tree in range(seeds.size):
        own: Pointer = address(counts, tree * counts.shape[1])
        for draw in range(draws):
            row = below(seeds[tree] - draw - 1, counts.shape[1])
            own[row] += own[row] < 255


@kernel
def grow_on_samples(
    arrays: Grower, room: Output, seeds: IntArray, counts: Array, masses: IntArray, centre: float
) -> None:
    """A tree for each row of `counts`, which say how many times each row of the data is in it."""
    grower, output = addresses(arrays), addresses(room)
    for tree in range(seeds.size):
        used = 0
        for row in range(grower.rule.n_rows):
            grower.rows[used], grower.amounts[2 * row + 1] = row, counts[tree, row] * masses[row]
            used += counts[tree, row] > 0
        grower.rule.random = seeds[tree]
        grower.rule.random_cuts = grower.rule.mixes_cuts & seeds[tree]
        for feature in range(grower.rule.n_features):
            grower.features[feature] = feature
        grow(grower, 0, used, centre, 0.0, None, True)
        _set_leaf_means(grower)
        average_upward(grower)
        emit(grower, output, tree)


@vector_kernel
def tally_out_of_bag(
    predictions: FloatArray,
    counts: Array,
    outcome: FloatArray,
    weights: FloatArray,
    tally: FloatArray,
    curve: FloatArray,
) -> None:
    """Add each tree's errors on the rows that it left out to those rows' count, sum and sum of squares.

    `curve` gets the squared error and the weight, after each tree, of the rows left out so far.
    """
    for tree in range(len(predictions)):
        squares = mass = 0.0
        for row in range(outcome.size):
            is_out = counts[tree, row] == 0
            error = (predictions[tree, row] - outcome[row]) * is_out
            tally[0, row] += is_out
            tally[1, row] += error
            tally[2, row] += error * error
            squares += weights[row] * (tally[1, row] / max(tally[0, row], 1.0)) ** 2
            mass += weights[row] * min(tally[0, row], 1.0)
        curve[0, tree], curve[1, tree] = squares, mass
