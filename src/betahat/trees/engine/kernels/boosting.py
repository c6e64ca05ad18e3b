"""Rounds of gradient boosting. Every thread of a team runs this on its own range of the rows."""

import numpy as np
from numba import int64

from betahat.core.bundles import addresses
from betahat.core.jit import cold_step, inlined, kernel, step
from betahat.core.machine import Pointer, address
from betahat.trees.engine.kernels.barrier import barrier
from betahat.trees.engine.kernels.booster import BLOCK, TRAINING, Booster
from betahat.trees.engine.kernels.finishing import average_upward, write_flat_tree
from betahat.trees.engine.kernels.gradients import update_gradients
from betahat.trees.engine.kernels.growing import grow, partition
from betahat.trees.engine.kernels.layout import Grower, Output, Record, Records
from betahat.trees.engine.kernels.packing import hessian_of, packed_value, sum_gradients_of
from betahat.trees.engine.kernels.pooled import carry_root
from betahat.trees.engine.kernels.sampling import random_bits
from betahat.trees.engine.kernels.weighted_quantile import weighted_quantile

MOST_CARRIED = 32  # rounds; a call that starts at a multiple of this changes no digit
# Carried gradients keep their scale, so they may neither lose many digits nor outgrow their bits.
_LEAST_CARRIED_RATIO, _MOST_CARRIED_RATIO = 0.25, 1.5


@inlined
def _choose_rows(grower: Grower, booster: Booster, start: int, stop: int, seed: int) -> int:
    """Put the rows that this tree learns from first, and give the position after them."""
    rows, left_out = grower.rows, address(grower.spare_rows, start)
    if booster.subsample == 1 and not booster.holds_out:
        for row in range(start, stop):
            rows[row] = row
        return stop
    n_left_out, limit = 0, int64(booster.subsample * 2**32)
    for row in range(start, stop):
        rows[row - n_left_out] = left_out[n_left_out] = row
        number = booster.row_numbers[row] if grower.team.channel else row
        is_held_out = booster.holds_out and booster.roles[row] != TRAINING
        n_left_out += (random_bits(seed - number - 1) >= limit) | is_held_out
    for index in range(n_left_out):
        rows[stop - n_left_out + index] = left_out[index]
    return stop - n_left_out


@inlined
def _find_leaf_quantiles(
    grower: Grower, residuals: Pointer, level: float, pairs: Pointer, quantiles: Pointer
) -> None:
    """The quantile of each leaf's residuals. The threads share out the leaves."""
    team = grower.team
    barrier(team, grower.signals)
    for index in range(team.rank, grower.state.n_nodes, team.size):
        count = 0
        if not grower.nodes[team.rank, index].left:
            for rank in range(team.size):
                share = grower.nodes[rank, index]
                for place in range(share.start, share.stop):
                    row = grower.rows[place]
                    pairs[2 * count] = residuals[row]
                    pairs[2 * count + 1] = hessian_of(grower.params, grower.gradients, row)
                    count += 1
        quantiles[index] = weighted_quantile(pairs, count, level) if count else 0.0
    barrier(team, grower.signals)


@cold_step
def _set_leaf_values(
    params: Record,
    nodes: Records,
    n_nodes: int,
    rate: float,
    largest: float,
    quantiles: Pointer,
    has_quantiles: bool,
) -> None:
    """Each leaf's step, shrunk by the learning rate and the L2 penalty.

    Where the Hessians are near 0 Newton's step overshoots, so none may exceed `largest`.
    """
    for index in range(n_nodes):
        node = nodes[index]
        if has_quantiles:
            full_step = quantiles[index]
        else:
            sum_gradients = sum_gradients_of(params, node.packed_sum) * node.unit
            full_step = node.centre + sum_gradients / max(node.sum_hessians, 1)
        value = rate * full_step * node.sum_hessians / max(node.sum_hessians + params.l2, 1.0)
        node.value = min(max(value, -largest), largest)


@cold_step
def _enforce_monotone(nodes: Records, n_nodes: int, directions: Pointer, bounds: Pointer) -> None:
    """Keep everything under each constrained split on its own side of the children's middle."""
    bounds[0], bounds[1] = -np.inf, np.inf
    for index in range(n_nodes):
        node, low, high = nodes[index], bounds[2 * index], bounds[2 * index + 1]
        node.value = min(max(node.value, low), high)
        if node.left:
            middle = min(max((nodes[node.left].value + nodes[node.left + 1].value) / 2, low), high)
            for side in range(2):
                rises = directions[node.feature] * (2 * side - 1)
                bounds[2 * (node.left + side)] = middle if rises > 0 else low
                bounds[2 * (node.left + side) + 1] = middle if rises < 0 else high


@inlined
def _has_one_scale(nodes: Records, n_nodes: int) -> bool:
    """Whether no node's gradients were quantised anew."""
    same = True
    for index in range(n_nodes):
        same &= nodes[index].unit == nodes[0].unit
    return same


@step
def _subtract_tree(grower: Grower, residuals: Pointer, middle: int, stop: int) -> None:
    """Take the tree off the residuals of its own rows, then of those from `middle`, which it left out."""
    nodes = grower.nodes[grower.team.rank]
    for is_left_out in range(2 if stop > middle else 1):
        if is_left_out:
            nodes[0].start, nodes[0].stop = middle, stop
        for index in range(grower.state.n_nodes):
            node = nodes[index]
            if not node.left:
                value, rows = node.value, address(grower.rows, node.start)
                packed = packed_value(grower.params, node) if grower.state.root_is_carried else 0
                row = rows[0]
                for place in range(node.stop - node.start):
                    following = rows[place + 1]
                    residuals[row] -= value
                    if packed:
                        grower.gradients[row] -= packed
                    row = following
            elif is_left_out:
                cut = partition(grower, node, int64(node.start), int64(node.stop))
                nodes[node.left].start, nodes[node.left].stop = node.start, cut
                nodes[node.left + 1].start, nodes[node.left + 1].stop = cut, node.stop


@kernel
def boost_rounds(
    grower_arrays: Grower,
    booster_arrays: Booster,
    output_arrays: Output,
    seeds: np.ndarray,
    rates: np.ndarray,
    losses: np.ndarray,
) -> None:
    """A tree for each seed, for each output in turn, with a learning rate for each round.

    `losses` gets the summed training and validation loss before each tree and after the last. Only
    those between rounds mean anything.
    """
    grower, booster = addresses(grower_arrays), addresses(booster_arrays)
    output = addresses(output_arrays)
    params, state, team = grower.params, grower.state, grower.team
    n_blocks = (params.n_rows + BLOCK - 1) // BLOCK
    start = min(n_blocks * team.rank // team.size * BLOCK, params.n_rows)
    stop = min(n_blocks * (team.rank + 1) // team.size * BLOCK, params.n_rows)
    nodes, quantised_for = grower.nodes[team.rank], 1.0
    for tree in range(seeds.size + 1):
        turn = tree % booster.n_outputs
        magnitude = update_gradients(grower, booster, start, stop, turn, address(losses, 2 * tree))
        if tree == seeds.size:
            return
        # Rounding adds up, so the gradients are quantised anew from time to time.
        is_in_scale = _LEAST_CARRIED_RATIO < magnitude / quantised_for < _MOST_CARRIED_RATIO
        if tree % MOST_CARRIED == 0 or not is_in_scale:
            state.root_is_carried = False
        if not state.root_is_carried:
            quantised_for = magnitude
        state.random = seeds[tree]
        middle = _choose_rows(grower, booster, start, stop, seeds[tree])
        grow(grower, start, middle, 0.0, max(magnitude, 1e-300), True, None)
        n_nodes, has_quantiles = state.n_nodes, booster.leaf_quantile > 0
        if has_quantiles:
            _find_leaf_quantiles(
                grower, booster.residuals, booster.leaf_quantile, booster.pairs, booster.leaf_values
            )
        rate, largest = rates[tree // booster.n_outputs], booster.largest_step
        _set_leaf_values(params, nodes, n_nodes, rate, largest, booster.leaf_values, has_quantiles)
        average_upward(nodes, n_nodes)
        if booster.is_monotone:
            _enforce_monotone(nodes, n_nodes, grower.directions, booster.bounds)
            average_upward(nodes, n_nodes)
        if team.rank == 0:
            write_flat_tree(grower, output, tree)
        state.root_is_carried = (
            params.keeps_leaves and n_nodes > 1 and _has_one_scale(nodes, n_nodes)
        )
        if state.root_is_carried:
            carry_root(grower)
        _subtract_tree(grower, address(booster.residuals, turn * params.n_rows), middle, stop)
