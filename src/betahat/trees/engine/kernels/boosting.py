"""Rounds of gradient boosting. Every thread of a team runs this on its own run of the rows."""

from typing import NamedTuple

import numpy as np
from numba import int64

from betahat.core.jit import inlined, kernel, step, vector_step
from betahat.core.machine import Pointer, address, addresses, reinterpret
from betahat.trees.engine.kernels.cluster import (
    FLOAT_SUM,
    INTEGER_SUM,
    combine,
    combined_floats,
    rounded_up,
)
from betahat.trees.engine.kernels.finishing import average_upward, emit
from betahat.trees.engine.kernels.growing import grow, mass_of, partition
from betahat.trees.engine.kernels.layout import Grower, Output
from betahat.trees.engine.kernels.pooled import carry_root, fixed_value
from betahat.trees.engine.kernels.team import meet, scramble

SQUARED, QUANTILE, HUBER = range(3)
IDLE, TRAINED, HELD = range(3)  # the part that a row plays in a fold
RUN = 256  # rows summed at a time, and shared out in whole runs, so that no sum depends on the team
HUBER_SAMPLE = 2048
MOST_CARRIED = 32  # rounds; a call that starts at a multiple of this changes no digit
_HUBER_WIDTH = 2.0  # median absolute residuals: 1.345 SDs of normal errors, for 95% efficiency


class Booster(NamedTuple):
    loss: int
    quantile: float
    rate: float
    subsample: float
    is_monotone: bool
    holds_out: bool
    residuals: Pointer
    masses: Pointer  # unused if all are 1
    roles: Pointer  # unused unless it holds out
    numbers: Pointer  # each row's among those of all the processes; unused in a lone one
    n_watched: int
    watched: Pointer  # the rows that set Huber's width; -1 for those of another process
    sizes: Pointer  # the bits of their absolute residuals
    run_sums: Pointer  # magnitude, training loss and held-out loss of each run
    leaf_values: Pointer
    picked: Pointer  # this thread's room for the values and masses of a quantile
    bounds: Pointer  # this thread's two numbers for each node


@step
def _quantile(pairs: Pointer, count: int, level: float) -> float:
    """The weighted quantile of (value, mass) pairs, by selection."""
    wanted = 0.0
    for index in range(count):
        wanted += level * pairs[2 * index + 1]
    start, stop = 0, count
    while True:
        pivot = pairs[2 * (start + scramble(stop) % (stop - start))]
        middle, lower, equal = start, 0.0, 0.0
        for index in range(start, stop):
            value, mass = pairs[2 * index], pairs[2 * index + 1]
            pairs[2 * index], pairs[2 * index + 1] = pairs[2 * middle], pairs[2 * middle + 1]
            pairs[2 * middle], pairs[2 * middle + 1] = value, mass
            lower, equal = lower + mass * (value < pivot), equal + mass * (value == pivot)
            middle += value < pivot
        if lower >= wanted and middle > start:
            stop = middle
            continue
        start, kept = middle, middle
        for index in range(middle, stop):
            value = pairs[2 * index]
            pairs[2 * kept], pairs[2 * kept + 1] = value, pairs[2 * index + 1]
            kept += value > pivot
        if lower + equal >= wanted or kept == start:
            return pivot
        stop, wanted = kept, wanted - lower - equal


@vector_step
def _assess_run(
    booster: Booster, targets: Pointer, run: int, count: int, has_masses: bool, width: float
) -> None:
    residuals, targets = address(booster.residuals, run * RUN), address(targets, run * RUN)
    magnitude = trained = held = 0.0
    if not (has_masses or booster.holds_out) and booster.loss == SQUARED:
        for index in range(count):
            magnitude, trained = magnitude + abs(residuals[index]), trained + residuals[index] ** 2
    else:
        for index in range(count):
            residual = residuals[index]
            if booster.loss == QUANTILE:
                target = booster.quantile * (residual > 0) - (1 - booster.quantile) * (residual < 0)
                loss = target * residual
            else:
                target = min(max(residual, -width), width)
                loss = target * residual if booster.loss == SQUARED else abs(residual)
            targets[index] = target
            mass = booster.masses[run * RUN + index] if has_masses else 1.0
            role = booster.roles[run * RUN + index] if booster.holds_out else TRAINED
            own = mass * (role == TRAINED)
            magnitude, trained = magnitude + own * abs(target), trained + own * loss
            held += mass * (role == HELD) * loss
    sums = address(booster.run_sums, 3 * run)
    sums[0], sums[1], sums[2] = magnitude, trained, held


@inlined
def _huber_width(grower: Grower, booster: Booster) -> float:
    rule, count = grower.rule, 0
    meet(rule, grower.signals)
    for index in range(booster.n_watched if rule.rank == 0 else 0):
        row = booster.watched[index]
        booster.sizes[index] = reinterpret(abs(booster.residuals[row])) if row >= 0 else 0
    if rule.channel:
        combine(rule, grower.signals, booster.sizes, booster.n_watched, INTEGER_SUM)
    meet(rule, grower.signals)
    for index in range(booster.n_watched):
        booster.picked[2 * count] = reinterpret(booster.sizes[index])
        booster.picked[2 * count + 1] = 1.0
        count += booster.sizes[index] != 0
    return _HUBER_WIDTH * _quantile(booster.picked, count, 0.5) if count else 0.0


@step
def _assess(grower: Grower, booster: Booster, start: int, stop: int, losses: Pointer) -> float:
    """Set the next targets and record the losses; give the targets' magnitude."""
    rule, has_masses = grower.rule, grower.rule.lanes == 2
    width = _huber_width(grower, booster) if booster.loss == HUBER else np.inf
    for first in range(start, stop, RUN):
        _assess_run(
            booster, grower.targets, first // RUN, min(RUN, stop - first), has_masses, width
        )
    meet(rule, grower.signals)
    magnitude = losses[0] = losses[1] = 0.0
    for run in range((rule.n_rows + RUN - 1) // RUN):
        magnitude += booster.run_sums[3 * run]
        losses[0] += booster.run_sums[3 * run + 1]
        losses[1] += booster.run_sums[3 * run + 2]
    if rule.channel:
        magnitude, losses[0], losses[1] = combined_floats(
            rule, grower.signals, magnitude, losses[0], losses[1], FLOAT_SUM
        )
    return rounded_up(magnitude)


@inlined
def _choose_rows(grower: Grower, booster: Booster, start: int, stop: int, seed: int) -> int:
    """Put the rows that this tree learns from first, and give the position after them."""
    rows, idle = grower.rows, address(grower.spare_rows, start)
    if booster.subsample == 1 and not booster.holds_out:
        for row in range(start, stop):
            rows[row] = row
        return stop
    n_idle, bar = 0, int64(booster.subsample * 2**32)
    for row in range(start, stop):
        rows[row - n_idle] = idle[n_idle] = row
        number = booster.numbers[row] if grower.rule.channel else row
        n_idle += (scramble(seed - number - 1) >= bar) | (
            booster.holds_out and booster.roles[row] != TRAINED
        )
    for index in range(n_idle):
        rows[stop - n_idle + index] = idle[index]
    return stop - n_idle


@step
def _set_values(grower: Grower, booster: Booster) -> None:
    rule, nodes = grower.rule, grower.nodes[grower.rule.rank]
    if booster.loss == QUANTILE:  # the step that minimises the loss is the leaf's own quantile
        meet(rule, grower.signals)
        for index in range(rule.rank, rule.n_nodes, rule.team):
            count = 0
            for rank in range(0 if nodes[index].left else rule.team):
                for place in range(grower.nodes[rank, index].start, grower.nodes[rank, index].stop):
                    row = grower.rows[place]
                    booster.picked[2 * count], booster.picked[2 * count + 1] = (
                        booster.residuals[row],
                        mass_of(grower, row),
                    )
                    count += 1
            booster.leaf_values[index] = (
                _quantile(booster.picked, count, booster.quantile) if count else 0.0
            )
        meet(rule, grower.signals)
    for index in range(rule.n_nodes):
        node = nodes[index]
        mean = node.centre + (node.total >> rule.count_bits) * node.unit / max(node.mass, 1)
        step = booster.leaf_values[index] if booster.loss == QUANTILE else mean
        node.value = booster.rate * step * node.mass / max(node.mass + rule.l2, 1.0)
    average_upward(grower)
    if booster.is_monotone:
        _clip_to_order(grower, booster.bounds)
        average_upward(grower)


@inlined
def _clip_to_order(grower: Grower, bounds: Pointer) -> None:
    """Keep everything under each constrained split on its own side of the children's middle."""
    nodes = grower.nodes[grower.rule.rank]
    bounds[0], bounds[1] = -np.inf, np.inf
    for index in range(grower.rule.n_nodes):
        node, low, high = nodes[index], bounds[2 * index], bounds[2 * index + 1]
        node.value = min(max(node.value, low), high)
        if node.left:
            middle = min(max((nodes[node.left].value + nodes[node.left + 1].value) / 2, low), high)
            for side in range(2):
                rises = grower.directions[node.feature] * (2 * side - 1)
                bounds[2 * (node.left + side)] = middle if rises > 0 else low
                bounds[2 * (node.left + side) + 1] = middle if rises < 0 else high


@inlined
def _has_one_scale(grower: Grower) -> bool:
    nodes, same = grower.nodes[grower.rule.rank], True
    for index in range(grower.rule.n_nodes):
        same &= nodes[index].unit == nodes[0].unit
    return same


@step
def _subtract_tree(grower: Grower, residuals: Pointer, idle_start: int, idle_stop: int) -> None:
    """Take the tree off the residuals of its own rows, then of those that it did not learn from."""
    rule, nodes = grower.rule, grower.nodes[grower.rule.rank]
    for is_idle in range(1 + (idle_stop > idle_start)):
        if is_idle:
            nodes[0].start, nodes[0].stop = idle_start, idle_stop
        for index in range(grower.rule.n_nodes):
            node = nodes[index]
            if not node.left:
                value, rows = node.value, address(grower.rows, node.start)
                amount, row = fixed_value(rule, node) if rule.is_carried else 0, rows[0]
                for place in range(node.stop - node.start):
                    following = rows[place + 1]
                    residuals[row] -= value
                    if amount:
                        grower.amounts[row] -= amount
                    row = following
            elif is_idle:
                middle = partition(grower, node, int64(node.start), int64(node.stop))
                nodes[node.left].start, nodes[node.left].stop = node.start, middle
                nodes[node.left + 1].start, nodes[node.left + 1].stop = middle, node.stop


@kernel
def boost_rounds(
    arrays: Grower, state: Booster, room: Output, seeds: np.ndarray, losses: np.ndarray
) -> None:
    """A tree for each seed. `losses` gets the summed training and held-out loss, from before the first."""
    grower, booster, output = addresses(arrays), addresses(state), addresses(room)
    rule = grower.rule
    runs = (rule.n_rows + RUN - 1) // RUN
    start = min(runs * rule.rank // rule.team * RUN, rule.n_rows)
    stop = min(runs * (rule.rank + 1) // rule.team * RUN, rule.n_rows)
    scaled_for = 1.0
    for tree in range(seeds.size + 1):
        magnitude = _assess(grower, booster, start, stop, address(losses, 2 * tree))
        # Rounding adds up, so the targets are put in fixed point anew from time to time.
        rule.is_carried &= (
            tree < seeds.size and tree % MOST_CARRIED != 0 and 0.25 < magnitude / scaled_for < 1.5
        )
        if tree == seeds.size:
            return
        scaled_for = scaled_for if rule.is_carried else magnitude
        rule.random = seeds[tree]
        middle = _choose_rows(grower, booster, start, stop, seeds[tree])
        grow(grower, start, middle, 0.0, max(magnitude, 1e-300), True, None)
        _set_values(grower, booster)
        if rule.rank == 0:
            emit(grower, output, tree)
        rule.is_carried = rule.keeps_leaves and rule.n_nodes > 1 and _has_one_scale(grower)
        if rule.is_carried:
            carry_root(grower)
        _subtract_tree(grower, booster.residuals, middle, stop)
