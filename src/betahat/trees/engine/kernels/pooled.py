"""Split search for shallow trees: every feature's histogram at once, kept for the children.

Only the smaller child's rows are read; the larger child's histograms are the parent's less those.
"""

import numpy as np
from numba import int64

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, add_pair, address, load_word, prefetch
from betahat.trees.engine.kernels.cluster import INTEGER_SUM, combine
from betahat.trees.engine.kernels.layout import BYTE_CODES, CHUNK, NUMERIC, Grower, Record
from betahat.trees.engine.kernels.splitting import adopt, count_of, split_category, split_number
from betahat.trees.engine.kernels.team import draw_feature, meet

_ROWS_TO_SHARE_OUT = 8192  # below this, threads divide a node's features instead of its rows


@inlined
def _add_words(
    grower: Grower,
    bins: Pointer,
    upcoming: Pointer,
    start: int,
    skipped: int,
    count: int,
    width: int,
    lanes: int,
) -> None:
    """Add the gathered rows for `width` features, whose codes are bytes of one word a row.

    Meanwhile the same codes of the `upcoming` rows are fetched.
    """
    amounts = grower.gathered
    words = address(grower.gathered, 2 * CHUNK)
    stride = grower.rule.n_features
    bins = address(bins, (start + skipped) * BYTE_CODES * lanes)
    codes = address(grower.by_row, start)
    word, following = words[0], words[1]
    for index in range(count):
        after_that = words[index + 2]
        amount = amounts[index * lanes]
        mass = amounts[index * lanes + lanes - 1]
        prefetch(codes, upcoming[index] * stride)
        own = word >> 8 * skipped
        for byte in range(width):
            place = byte * BYTE_CODES + ((own >> 8 * byte) & 255)
            if lanes == 1:
                bins[place] += amount
            else:
                add_pair(bins, 2 * place, amount, mass)
        word, following = following, after_that


@inlined
def _add_chunk(
    grower: Grower, bins: Pointer, rows: Pointer, count: int, first: int, last: int, lanes: int
) -> None:
    """Gather the rows, then add them eight features at a time, whose histograms fit the fastest cache."""
    stride = grower.rule.n_features
    amounts = grower.gathered
    words = address(grower.gathered, 2 * CHUNK)
    for index in range(count):
        for lane in range(lanes):
            amounts[index * lanes + lane] = grower.amounts[rows[index] * lanes + lane]
    upcoming = address(rows, CHUNK if count == CHUNK else 0)
    for start in range(first, last, 8):
        codes, size = address(grower.by_row, start), min(last - start, 8)
        for index in range(count):
            words[index] = load_word(codes, rows[index] * stride)
        if size & 8:
            _add_words(grower, bins, upcoming, start, 0, count, 8, lanes)
        if size & 4:
            _add_words(grower, bins, upcoming, start, 0, count, 4, lanes)
        if size & 2:
            _add_words(grower, bins, upcoming, start, size & 4, count, 2, lanes)
        if size & 1:
            _add_words(grower, bins, upcoming, start, size & 6, count, 1, lanes)


@inlined
def _slot(grower: Grower, slot: int, feature: int) -> Pointer:
    rule = grower.rule
    return address(grower.histograms, (slot * rule.n_features + feature) * BYTE_CODES * rule.lanes)


@inlined
def _own_features(rule: Record) -> tuple[int, int]:
    return rule.n_features * rule.rank // rule.team, rule.n_features * (rule.rank + 1) // rule.team


@inlined
def fixed_value(rule: Record, node: Record) -> int:
    """A leaf's value in the form of an amount, with a count of 0."""
    return int64(np.rint(node.value / node.unit)) << rule.count_bits


@step
def _fill(
    grower: Grower, slot: int, index: int, first_rank: int, last_rank: int, first: int, last: int
) -> None:
    """Sum the rows of a node that these threads own, for these features."""
    lanes, bins = grower.rule.lanes, _slot(grower, slot, 0)
    for feature in range(first, last):
        own = _slot(grower, slot, feature)
        for place in range(grower.n_codes[feature] * lanes):
            own[place] = 0
    for rank in range(first_rank, last_rank if first < last else 0):
        node = grower.nodes[rank, index]
        for start in range(node.start, node.stop, CHUNK):
            rows, count = address(grower.rows, start), min(CHUNK, node.stop - start)
            if lanes == 1:
                _add_chunk(grower, bins, rows, count, first, last, 1)
            else:
                _add_chunk(grower, bins, rows, count, first, last, 2)


@step
def _propose(grower: Grower, node: Record, side: int, first: int, last: int) -> None:
    rule, chosen = grower.rule, grower.marks
    best = grower.proposals[rule.rank, side]
    rule.random += 1
    rule.noise = 1.57 * node.typical**2 * count_of(rule, node.total) / node.mass
    samples = rule.max_features < rule.n_features
    mark = rule.random
    for drawn in range(rule.max_features if samples else 0):
        chosen[draw_feature(rule, grower.features, drawn)] = mark
    for feature in range(first, last):
        if samples and chosen[feature] != mark:
            continue
        bins, n_bins = _slot(grower, node.slot, feature), grower.n_codes[feature]
        if grower.kinds[feature] != NUMERIC:
            split_category(grower, node, side, bins, n_bins, feature)
            continue
        position = split_number(grower, node, best, bins, n_bins, feature, 0, 0, rule.lanes)
        if position >= 0:  # cut in the middle of the empty bins that follow
            following = position + 1
            while following < n_bins and bins[following * rule.lanes] == 0:
                following += 1
            best.cut = (position + following - 1) // 2 if following < n_bins else n_bins - 1


@step
def search_pooled(grower: Grower, small: int, large: int, wanted: tuple[bool, bool]) -> None:
    """Find the splits of node `small` and, unless it is -1, its sibling in their parent's slot."""
    rule, nodes = grower.rule, grower.nodes[grower.rule.rank]
    first, last = _own_features(rule)
    slot = int64(nodes[small].slot)
    is_new, rule.is_carried = not rule.is_carried, False
    by_rows = is_new and rule.team > 1 and count_of(rule, nodes[small].total) >= _ROWS_TO_SHARE_OUT
    if by_rows:
        _fill(grower, rule.n_slots + rule.rank, small, rule.rank, rule.rank + 1, 0, rule.n_features)
    meet(rule, grower.signals)
    if is_new:
        _fill(grower, slot, small, 0, 0 if by_rows else rule.team, first, last)
    for feature in range(first, last):
        bins, size = _slot(grower, slot, feature), grower.n_codes[feature] * rule.lanes
        for rank in range(rule.team if by_rows else 0):
            part = _slot(grower, rule.n_slots + rank, feature)
            for place in range(size):
                bins[place] += part[place]
    if rule.channel and is_new:
        size = rule.n_features * BYTE_CODES * rule.lanes
        combine(rule, grower.signals, _slot(grower, slot, 0), size, INTEGER_SUM)
    for feature in range(first, last if large >= 0 else 0):
        bins, sibling = _slot(grower, slot, feature), _slot(grower, nodes[large].slot, feature)
        for place in range(grower.n_codes[feature] * rule.lanes):
            sibling[place] -= bins[place]
    for side in range(2):
        best = grower.proposals[rule.rank, side]
        best.score, best.feature = -1.0, -1
        if wanted[side]:
            _propose(grower, nodes[large if side else small], side, first, last)
    meet(rule, grower.signals)
    for side in range(2):
        if wanted[side]:
            adopt(grower, nodes[large if side else small], side)


@step
def carry_root(grower: Grower) -> None:
    """Make the next tree's root histograms from this one's leaves, without reading a row.

    Each leaf's `value` is about to come off its rows' targets, so its sums fall by that times its counts.
    """
    rule, nodes = grower.rule, grower.nodes[grower.rule.rank]
    first, last = _own_features(rule)
    count_mask, total = (1 << rule.count_bits) - 1, 0
    for is_in_place in range(1, -1, -1):  # the leaf that has the root's slot goes first
        for index in range(rule.n_nodes):
            node = nodes[index]
            if node.left or (node.slot == 0) != is_in_place:
                continue
            step, kept = fixed_value(rule, node), is_in_place - 1
            total += node.total - (node.total & count_mask) * step
            for feature in range(first, last):
                root, own = _slot(grower, 0, feature), _slot(grower, node.slot, feature)
                for place in range(grower.n_codes[feature]):
                    root[place] = (
                        (root[place] & kept) + own[place] - (own[place] & count_mask) * step
                    )
    nodes[0].total = total
