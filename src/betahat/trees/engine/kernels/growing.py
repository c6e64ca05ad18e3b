"""The one grower. Trees differ only in their rows, their targets and how splits are searched."""

from typing import Any

import numpy as np
from numba import int64, uint32

from betahat.core.jit import inlined, step
from betahat.core.machine import address
from betahat.trees.engine.kernels.cluster import (
    FLOAT_MAX,
    FLOAT_SUM,
    INTEGER_SUM,
    combined,
    combined_floats,
    rounded_up,
)
from betahat.trees.engine.kernels.columnwise import codes_of, search_columnwise
from betahat.trees.engine.kernels.layout import PADDING, Grower, Record
from betahat.trees.engine.kernels.pooled import search_pooled
from betahat.trees.engine.kernels.splitting import CLEARLY_MORE, count_of
from betahat.trees.engine.kernels.team import meet

# A best split this far below the targets' typical size may be rounding, so they are scaled anew.
_FADED = 2.0**-20


@inlined
def mass_of(grower: Grower, row: int) -> int:
    return 1 if grower.rule.lanes == 1 else grower.amounts[2 * int64(row) + 1]


@step
def _quantise(grower: Grower, node: Record, magnitude: float) -> None:
    """Put the node's targets in fixed point. `magnitude` bounds their sum of mass * |target - centre|."""
    rule, signals = grower.rule, grower.signals
    lanes, bits, centre = rule.lanes, rule.count_bits & 63, node.centre
    budget = float(1 << (62 - bits))
    node.unit, scale = magnitude / budget, budget / magnitude if magnitude > 1e-280 else 0.0
    total = mass = 0
    for index in range(node.start, node.stop):
        row = int64(grower.rows[index])
        own = 1 if lanes == 1 else grower.amounts[2 * row + 1]
        amount = (int64(np.rint((grower.targets[row] - centre) * scale * own)) << bits) + 1
        grower.amounts[row * lanes] = amount
        total, mass = total + amount, mass + own
    signals[rule.rank * PADDING + 1], signals[rule.rank * PADDING + 2] = total, mass
    meet(rule, signals)
    node.total = node.mass = 0
    for rank in range(rule.team):
        node.total += signals[rank * PADDING + 1]
        node.mass += signals[rank * PADDING + 2]
    if rule.channel:
        sums = combined(rule, signals, node.total, node.mass, 0, INTEGER_SUM)
        node.total, node.mass = sums[0], sums[1]
    node.typical = budget / max(count_of(rule, node.total), 1)


@step
def _magnitude(grower: Grower, index: int, centre: float) -> float:
    """The sum of mass * |target - centre| over a node, or 0 if its targets are all the same."""
    magnitude, lowest, highest = 0.0, np.inf, -np.inf
    for rank in range(grower.rule.team):
        for place in range(grower.nodes[rank, index].start, grower.nodes[rank, index].stop):
            target = grower.targets[grower.rows[place]]
            magnitude += abs(target - centre) * mass_of(grower, grower.rows[place])
            lowest, highest = min(lowest, target), max(highest, target)
    rule, signals, depth = grower.rule, grower.signals, -lowest
    if rule.channel:
        magnitude = combined_floats(rule, signals, magnitude, 0.0, 0.0, FLOAT_SUM)[0]
        depth, highest, _ = combined_floats(rule, signals, depth, highest, 0.0, FLOAT_MAX)
    return rounded_up(magnitude) if -depth < highest else 0.0


@inlined
def _send_rows(
    grower: Grower, node: Record, start: int, count: int, by_subset: bool, finds_gap: bool
) -> int:
    """Close up the rows that go left, put the others in the spare rows, and count those."""
    column, stride = codes_of(grower, node.feature, count)
    rows, rights = address(grower.rows, start), address(grower.spare_rows, start)
    # Taking 1 off makes code 0 wrap round to the top, which sends missing values right.
    subset = address(grower.subsets, node.subset)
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
    elif grower.rule.n_slots == 0:  # a deep tree's threshold lies between the node's own values
        n_right = _send_rows(grower, node, start, stop - start, False, True)
    else:
        n_right = _send_rows(grower, node, start, stop - start, False, False)
    rows, rights = address(grower.rows, stop - n_right), address(grower.spare_rows, start)
    for index in range(n_right):
        rows[index] = rights[index]
    return stop - n_right


@inlined
def _may_split(rule: Record, node: Record) -> bool:
    return count_of(rule, node.total) >= rule.min_split and node.depth < rule.max_depth


@inlined
def _take_next(grower: Grower, nodes: Any, n_waiting: int) -> int:
    """The waiting leaf with the most to gain if leaves are limited, or else the newest."""
    waiting, chosen = grower.waiting, n_waiting - 1
    for place in range(n_waiting - 1 if grower.rule.best_first else 0):
        if nodes[waiting[place]].gain > nodes[waiting[chosen]].gain * CLEARLY_MORE:
            chosen = place
    index, waiting[chosen] = waiting[chosen], waiting[n_waiting - 1]
    return index


@inlined
def _release(grower: Grower, leaf: Record, n_free: int) -> int:
    """Free a finished leaf's histograms, if it has any and they are not to be kept."""
    if grower.rule.n_slots == 0 or grower.rule.keeps_leaves:
        return n_free
    grower.free_slots[n_free] = leaf.slot
    return n_free + 1


@inlined
def _begin(child: Record, parent: Record, start: int, stop: int, total: int, mass: int) -> None:
    child.start, child.stop, child.total, child.mass = start, stop, total, mass
    child.centre, child.unit, child.typical = parent.centre, parent.unit, parent.typical
    child.depth, child.slot, child.left, child.feature = parent.depth + 1, parent.slot, 0, -1


@step
def grow(
    grower: Grower,
    start: int,
    stop: int,
    centre: float,
    magnitude: float,
    pooled: Any,
    columnwise: Any,
) -> None:
    """Grow a tree on `rows[start:stop]` and the rest of the team's, into this thread's nodes.

    One of `pooled` and `columnwise` is None, and that search is not even compiled.
    A `magnitude` of 0 is worked out here.
    """
    rule, nodes, free = grower.rule, grower.nodes[grower.rule.rank], grower.free_slots
    for slot in range(rule.n_slots):
        free[slot] = rule.n_slots - 1 - slot
    n_free, n_waiting = rule.n_slots - 1, 0
    rule.n_nodes, rule.n_subset_words = 1, 0
    root = nodes[0]
    root.start, root.stop, root.centre = start, stop, centre
    root.depth, root.slot, root.left, root.feature = 0, 0, 0, -1
    if not rule.is_carried:
        _quantise(grower, root, magnitude or _magnitude(grower, 0, centre))
    # Each turn searches two new siblings, or one node whose targets were just scaled.
    small, large, has_work = 0, -1, root.unit > 1e-300 and _may_split(rule, root)
    while True:
        if has_work:
            has_room = rule.n_nodes < 2 * rule.max_leaves - 1
            wanted = (
                has_room and _may_split(rule, nodes[small]),
                has_room and large >= 0 and _may_split(rule, nodes[large]),
            )
            if pooled is not None:
                search_pooled(grower, small, large, wanted)
            for index in (large, small):
                if index < 0:
                    continue
                node = nodes[index]
                if columnwise is not None and _may_split(rule, node):
                    search_columnwise(grower, node)
                has_faded = large >= 0 and node.score < _FADED * node.typical**2 * count_of(
                    rule, node.total
                )
                if node.feature >= 0 and (has_faded or node.gain > 0 or pooled is None):
                    node.above = -1 if has_faded else node.above
                    grower.waiting[n_waiting], n_waiting = index, n_waiting + 1
                else:
                    n_free = _release(grower, node, n_free)
        if n_waiting == 0 or rule.n_nodes >= 2 * rule.max_leaves - 1:
            return
        index, n_waiting = _take_next(grower, nodes, n_waiting), n_waiting - 1
        node = nodes[index]
        if node.above < 0:
            # An L2 penalty shrinks toward 0, so under one the targets must keep their origin.
            shift = 0.0 if rule.l2 else (node.total >> rule.count_bits) * node.unit / node.mass
            magnitude = _magnitude(grower, index, node.centre + shift)
            meet(rule, grower.signals)  # no one moves on while their rows are being read
            small, large, has_work = index, -1, magnitude > 0
            if has_work:
                node.centre += shift
                _quantise(grower, node, magnitude)
            else:
                n_free = _release(grower, node, n_free)
            continue
        middle = partition(grower, node, int64(node.start), int64(node.stop))
        node.left, rule.n_nodes = rule.n_nodes, rule.n_nodes + 2
        _begin(nodes[node.left], node, node.start, middle, node.left_total, node.left_mass)
        _begin(
            nodes[node.left + 1],
            node,
            middle,
            node.stop,
            node.total - node.left_total,
            node.mass - node.left_mass,
        )
        left_is_larger = 2 * count_of(rule, node.left_total) > count_of(rule, node.total)
        small, large = node.left + left_is_larger, node.left + 1 - left_is_larger
        has_work = _may_split(rule, nodes[large]) and rule.n_nodes < 2 * rule.max_leaves - 1
        has_work |= rule.keeps_leaves != 0
        if pooled is not None:
            if has_work:
                nodes[small].slot, n_free = free[n_free - 1], n_free - 1
            else:
                n_free = _release(grower, node, n_free)
