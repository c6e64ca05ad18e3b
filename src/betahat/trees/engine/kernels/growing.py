"""The one grower. Trees differ only in their rows, their targets and how splits are searched."""

from typing import Any

import numpy as np
from numba import int64, uint32

from betahat.core.jit import cold_step, inlined, step
from betahat.core.machine import address, reinterpret
from betahat.trees.engine.kernels.all_reduce import (
    FLOAT_MAX,
    FLOAT_SUM,
    INTEGER_SUM,
    all_reduce_floats,
    all_reduce_three,
    rounded_up,
)
from betahat.trees.engine.kernels.barrier import barrier
from betahat.trees.engine.kernels.class_scores import score_classes
from betahat.trees.engine.kernels.columnwise import codes_of, gather_rows, search_columnwise
from betahat.trees.engine.kernels.layout import PADDING, Grower, Record
from betahat.trees.engine.kernels.packing import count_of, hessian_of, sum_gradients_of
from betahat.trees.engine.kernels.pooled import search_pooled
from betahat.trees.engine.kernels.splitting import CLEARLY_MORE

# A best split this far below the gradients' mean size may be rounding, so they are quantised anew.
_FADED = 2.0**-20


@step
def _quantise(grower: Grower, node: Record, magnitude: float) -> None:
    """Pack the gradients of the node's rows. `magnitude` bounds the sum of their absolute values."""
    params, team, signals = grower.params, grower.team, grower.signals
    lanes, bits, centre = params.lanes, params.count_bits & 63, node.centre
    budget = float(1 << (62 - bits))  # the most that the gradients may sum to
    node.unit = magnitude / budget
    scale = budget / magnitude if magnitude > 1e-280 else 0.0
    packed_sum = sum_hessians = 0
    for index in range(node.start, node.stop):
        row = int64(grower.rows[index])
        hessian = 1 if lanes == 1 else grower.gradients[2 * row + 1]
        if params.takes_gradients:
            gradient = reinterpret(grower.gradients[2 * row]) * scale
        else:
            gradient = (grower.targets[row] - centre) * scale * hessian
        grower.gradients[row * lanes] = packed = (int64(np.rint(gradient)) << bits) + 1
        packed_sum += packed
        sum_hessians += hessian
    signals[team.rank * PADDING + 1], signals[team.rank * PADDING + 2] = packed_sum, sum_hessians
    barrier(team, signals)
    node.packed_sum = node.sum_hessians = 0
    for rank in range(team.size):
        node.packed_sum += signals[rank * PADDING + 1]
        node.sum_hessians += signals[rank * PADDING + 2]
    if team.channel:
        sums = all_reduce_three(team, signals, node.packed_sum, node.sum_hessians, 0, INTEGER_SUM)
        node.packed_sum, node.sum_hessians = sums[0], sums[1]
    node.mean_abs_gradient = budget / max(count_of(params, node.packed_sum), 1)


@cold_step
def _magnitude(grower: Grower, index: int, centre: float) -> float:
    """The sum of Hessian * |target - centre| over a node, or 0 if its targets are all the same."""
    team, signals = grower.team, grower.signals
    magnitude, lowest, highest = 0.0, np.inf, -np.inf
    for rank in range(team.size):
        for place in range(grower.nodes[rank, index].start, grower.nodes[rank, index].stop):
            row = grower.rows[place]
            target = grower.targets[row]
            magnitude += abs(target - centre) * hessian_of(grower.params, grower.gradients, row)
            lowest, highest = min(lowest, target), max(highest, target)
    if team.channel:
        magnitude = all_reduce_floats(team, signals, magnitude, 0.0, 0.0, FLOAT_SUM)[0]
        negated, highest, _ = all_reduce_floats(team, signals, -lowest, highest, 0.0, FLOAT_MAX)
        lowest = -negated
    return rounded_up(magnitude) if lowest < highest else 0.0


@inlined
def _send_rows(
    grower: Grower, node: Record, start: int, count: int, by_subset: bool, finds_gap: bool
) -> int:
    """Close up the rows that go left, put the others in the spare rows, and count those.

    `finds_gap` moves the node's `cut` and `above` to the nearest codes that its rows have.
    """
    column, stride = codes_of(grower, node.feature, count)
    rows, rights = address(grower.rows, start), address(grower.spare_rows, start)
    subset = address(grower.subsets, node.subset)
    # Taking 1 off makes code 0 wrap round to the top, which sends missing values right.
    wrap = int64(node.missing_right)
    cut = int64(node.cut)
    under = over = uint32(0x7FFFFFFF)
    n_right, row, second, third = 0, rows[0], rows[1], rows[2]
    code, second_code = column[row * stride], column[second * stride]
    for index in range(count):
        fourth, third_code = rows[index + 3], column[third * stride]
        rows[index - n_right] = rights[n_right] = row
        if by_subset:
            n_right += (subset[code >> 6] >> (code & 63)) & 1
        else:
            n_right += uint32(code - wrap) > uint32(cut - wrap)
            under, over = min(under, uint32(cut - code)), min(over, uint32(code - cut - 1))
        row, second, third, code, second_code = second, third, fourth, second_code, third_code
    if finds_gap:
        node.cut, node.above = cut - under, min(cut + 1 + over, grower.n_codes[node.feature])
    return n_right


@step
def partition(grower: Grower, node: Record, start: int, stop: int) -> int:
    """Put the rows that go left first, in their order, and give the position after them."""
    if node.subset >= 0:
        n_right = _send_rows(grower, node, start, stop - start, True, False)
    elif grower.params.n_slots == 0:  # a deep tree's threshold lies between the node's own values
        n_right = _send_rows(grower, node, start, stop - start, False, True)
    else:
        n_right = _send_rows(grower, node, start, stop - start, False, False)
    rows, rights = address(grower.rows, stop - n_right), address(grower.spare_rows, start)
    for index in range(n_right):
        rows[index] = rights[index]
    return stop - n_right


@inlined
def _may_split(params: Record, node: Record) -> bool:
    return (
        count_of(params, node.packed_sum) >= params.min_samples_split
        and node.depth < params.max_depth
    )


@inlined
def _take_next(grower: Grower, nodes: Any, n_waiting: int) -> int:
    """The waiting leaf with the most to gain if leaves are limited, or else the newest."""
    waiting, chosen = grower.waiting, n_waiting - 1
    if grower.params.best_first:
        for place in range(n_waiting - 1):
            if nodes[waiting[place]].gain > nodes[waiting[chosen]].gain * CLEARLY_MORE:
                chosen = place
    index, waiting[chosen] = waiting[chosen], waiting[n_waiting - 1]
    return index


@inlined
def _release(grower: Grower, leaf: Record, n_free: int) -> int:
    """Free a finished leaf's histograms, if it has any and they are not to be kept."""
    if grower.params.n_slots == 0 or grower.params.keeps_leaves:
        return n_free
    grower.free_slots[n_free] = leaf.slot
    return n_free + 1


@inlined
def _begin(
    child: Record, parent: Record, start: int, stop: int, packed_sum: int, sum_hessians: int
) -> None:
    child.start, child.stop = start, stop
    child.packed_sum, child.sum_hessians = packed_sum, sum_hessians
    child.centre, child.unit = parent.centre, parent.unit
    child.mean_abs_gradient = parent.mean_abs_gradient
    child.depth, child.slot = parent.depth + 1, parent.slot
    child.left, child.feature = 0, -1


@inlined
def _has_faded(params: Record, node: Record) -> bool:
    if params.takes_gradients:  # the floats are gone, and a link keeps the steps in one range
        return False
    return node.score < _FADED * node.mean_abs_gradient**2 * count_of(params, node.packed_sum)


@step
def grow(
    grower: Grower,
    start: int,
    stop: int,
    centre: float,
    magnitude: float,
    pooled: Any,
    columnwise: Any,
    classes: Any = None,
) -> None:
    """Grow a tree on `rows[start:stop]` and the rest of the team's, into this thread's nodes.

    One of `pooled` and `columnwise` is None, and that search is not even compiled.
    A `magnitude` of 0 is worked out here. `classes` is a `ClassWork`, if the targets are classes.
    """
    params, state = grower.params, grower.state
    nodes, free = grower.nodes[grower.team.rank], grower.free_slots
    most_nodes = 2 * params.max_leaves - 1
    for slot in range(params.n_slots):
        free[slot] = params.n_slots - 1 - slot
    n_free, n_waiting = params.n_slots - 1, 0
    state.n_nodes, state.n_subset_words = 1, 0
    root = nodes[0]
    root.start, root.stop, root.centre = start, stop, centre
    root.depth, root.slot, root.left, root.feature = 0, 0, 0, -1
    if not state.root_is_carried:
        _quantise(grower, root, magnitude or _magnitude(grower, 0, centre))
    # Each turn searches two new siblings, or one node that was just quantised: `large` is then -1.
    small, large = 0, -1
    must_search = root.unit > 1e-300 and _may_split(params, root)
    while True:
        if must_search:
            has_room = state.n_nodes < most_nodes
            wanted = (
                has_room and _may_split(params, nodes[small]),
                has_room and large >= 0 and _may_split(params, nodes[large]),
            )
            if pooled is not None:
                search_pooled(grower, small, large, wanted)
            for index in (large, small):
                if index < 0:
                    continue
                node = nodes[index]
                if columnwise is not None and _may_split(params, node):
                    gather_rows(grower, node)
                    enough = np.inf
                    if classes is not None:
                        enough = score_classes(grower, node, classes)
                    if enough:
                        search_columnwise(grower, node, enough)
                has_faded = large >= 0 and _has_faded(params, node)
                if node.feature >= 0 and (has_faded or node.gain > 0 or pooled is None):
                    if has_faded:
                        node.above = -1
                    grower.waiting[n_waiting] = index
                    n_waiting += 1
                else:
                    n_free = _release(grower, node, n_free)
        if n_waiting == 0 or state.n_nodes >= most_nodes:
            return
        index = _take_next(grower, nodes, n_waiting)
        n_waiting -= 1
        node = nodes[index]
        if node.above < 0:
            shift = 0.0
            if not params.l2:  # a penalty shrinks toward 0, so the targets must keep their origin
                shift = sum_gradients_of(params, node.packed_sum) * node.unit / node.sum_hessians
            magnitude = _magnitude(grower, index, node.centre + shift)
            barrier(grower.team, grower.signals)  # no one moves on while their rows are being read
            small, large, must_search = index, -1, magnitude > 0
            if must_search:
                node.centre += shift
                _quantise(grower, node, magnitude)
            else:
                n_free = _release(grower, node, n_free)
            continue
        middle = partition(grower, node, int64(node.start), int64(node.stop))
        left = node.left = state.n_nodes
        state.n_nodes += 2
        _begin(nodes[left], node, node.start, middle, node.left_packed_sum, node.left_sum_hessians)
        right_packed_sum = node.packed_sum - node.left_packed_sum
        right_sum_hessians = node.sum_hessians - node.left_sum_hessians
        _begin(nodes[left + 1], node, middle, node.stop, right_packed_sum, right_sum_hessians)
        if count_of(params, node.left_packed_sum) > count_of(params, right_packed_sum):
            small, large = left + 1, left
        else:
            small, large = left, left + 1
        must_search = _may_split(params, nodes[large]) and state.n_nodes < most_nodes
        must_search |= params.keeps_leaves != 0
        if pooled is not None:
            if must_search:
                n_free -= 1
                nodes[small].slot = free[n_free]
            else:
                n_free = _release(grower, node, n_free)
