"""Split search for shallow trees: every feature's histogram at once, kept for the children.

Only the smaller child's rows are read; the larger child's histograms are the parent's less those.
"""

from numba import int64

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, add_pair, address, load_word, prefetch
from betahat.trees.engine.kernels.all_reduce import INTEGER_SUM, all_reduce
from betahat.trees.engine.kernels.barrier import barrier
from betahat.trees.engine.kernels.layout import BYTE_CODES, CHUNK, NUMERIC, Grower, Record
from betahat.trees.engine.kernels.packing import count_of, packed_value
from betahat.trees.engine.kernels.sampling import draw_feature
from betahat.trees.engine.kernels.splitting import split_category, split_number, take_best_split

_ROWS_TO_SHARE_OUT = 8192  # below this, threads divide a node's features instead of its rows
_VARIANCE_PER_SQUARED_MEAN_SIZE = 1.57  # pi / 2, as for normal values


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

    Meanwhile the gradients and the same codes of the `upcoming` rows are fetched.
    """
    gathered = grower.gathered
    words = address(grower.gathered, 2 * CHUNK)
    stride = grower.params.n_features
    bins = address(bins, (start + skipped) * BYTE_CODES * lanes)
    codes = address(grower.by_row, start)
    word, following = words[0], words[1]
    for index in range(count):
        after_that = words[index + 2]
        packed = gathered[index * lanes]
        hessian = gathered[index * lanes + lanes - 1]
        prefetch(codes, upcoming[index] * stride)
        prefetch(grower.gradients, upcoming[index] * lanes)
        shifted = word >> 8 * skipped
        for byte in range(width):
            place = byte * BYTE_CODES + ((shifted >> 8 * byte) & 255)
            if lanes == 1:
                bins[place] += packed
            else:
                add_pair(bins, 2 * place, packed, hessian)
        word, following = following, after_that


@inlined
def _add_chunk(
    grower: Grower, bins: Pointer, rows: Pointer, count: int, first: int, last: int, lanes: int
) -> None:
    """Gather the rows, then add them eight features at a time, whose histograms fit the fastest cache."""
    stride = grower.params.n_features
    gathered = grower.gathered
    words = address(grower.gathered, 2 * CHUNK)
    for index in range(count):
        row = address(grower.gradients, rows[index] * lanes)
        gathered[index * lanes], gathered[index * lanes + lanes - 1] = row[0], row[lanes - 1]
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
def _histogram(grower: Grower, slot: int, feature: int) -> Pointer:
    params = grower.params
    return address(
        grower.histograms, (slot * params.n_features + feature) * BYTE_CODES * params.lanes
    )


@inlined
def _share_of_features(grower: Grower) -> tuple[int, int]:
    """The range of features whose histograms this thread works on."""
    n_features, team = grower.params.n_features, grower.team
    return n_features * team.rank // team.size, n_features * (team.rank + 1) // team.size


@step
def _build_histograms(
    grower: Grower, slot: int, index: int, first_rank: int, last_rank: int, first: int, last: int
) -> None:
    """Sum the rows of a node that these threads own, for these features."""
    if first == last:
        return
    lanes, bins = grower.params.lanes, _histogram(grower, slot, 0)
    for feature in range(first, last):
        histogram = _histogram(grower, slot, feature)
        for place in range(grower.n_codes[feature] * lanes):
            histogram[place] = 0
    for rank in range(first_rank, last_rank):
        node = grower.nodes[rank, index]
        for start in range(node.start, node.stop, CHUNK):
            rows, count = address(grower.rows, start), min(CHUNK, node.stop - start)
            if lanes == 1:
                _add_chunk(grower, bins, rows, count, first, last, 1)
            else:
                _add_chunk(grower, bins, rows, count, first, last, 2)


@step
def _propose(grower: Grower, node: Record, side: int, first: int, last: int) -> None:
    """This thread's best split of the node, among its share of the features."""
    params, state, chosen = grower.params, grower.state, grower.marks
    best = grower.proposals[grower.team.rank, side]
    variance = _VARIANCE_PER_SQUARED_MEAN_SIZE * node.mean_abs_gradient**2
    state.noise = variance * count_of(params, node.packed_sum) / node.sum_hessians
    if params.takes_gradients:  # a rare class's gradients are nothing like normal
        state.noise = params.dispersion * params.hessian_unit / node.unit**2
    state.random += 1
    mark = state.random  # new for each node, so old marks need no clearing
    samples = params.max_features < params.n_features
    if samples:
        for drawn in range(params.max_features):
            chosen[draw_feature(params, state, grower.features, drawn)] = mark
    for feature in range(first, last):
        if samples and chosen[feature] != mark:
            continue
        bins, n_bins = _histogram(grower, node.slot, feature), grower.n_codes[feature]
        if grower.kinds[feature] != NUMERIC:
            split_category(grower, node, side, bins, n_bins, feature)
            continue
        position = split_number(grower, node, best, bins, n_bins, feature, 0, 0, params.lanes)
        if position >= 0:  # cut in the middle of the empty bins that follow
            following = position + 1
            while following < n_bins and bins[following * params.lanes] == 0:
                following += 1
            best.cut = (position + following - 1) // 2 if following < n_bins else n_bins - 1


@step
def search_pooled(grower: Grower, small: int, large: int, wanted: tuple[bool, bool]) -> None:
    """Find the splits of node `small` and, unless it is -1, its sibling in their parent's slot."""
    params, state, team = grower.params, grower.state, grower.team
    nodes = grower.nodes[team.rank]
    first, last = _share_of_features(grower)
    slot = int64(nodes[small].slot)
    must_build = not state.root_is_carried
    state.root_is_carried = False
    has_many_rows = count_of(params, nodes[small].packed_sum) >= _ROWS_TO_SHARE_OUT
    by_rows = must_build and team.size > 1 and has_many_rows
    if by_rows:  # each thread sums its own rows, in a spare slot after the pool's
        spare = params.n_slots + team.rank
        _build_histograms(grower, spare, small, team.rank, team.rank + 1, 0, params.n_features)
    barrier(team, grower.signals)
    if must_build:
        _build_histograms(grower, slot, small, 0, 0 if by_rows else team.size, first, last)
    if by_rows:
        for feature in range(first, last):
            bins, size = _histogram(grower, slot, feature), grower.n_codes[feature] * params.lanes
            for rank in range(team.size):
                part = _histogram(grower, params.n_slots + rank, feature)
                for place in range(size):
                    bins[place] += part[place]
    if team.channel and must_build:
        size = params.n_features * BYTE_CODES * params.lanes
        all_reduce(team, grower.signals, _histogram(grower, slot, 0), size, INTEGER_SUM)
    if large >= 0:  # histogram subtraction
        for feature in range(first, last):
            bins = _histogram(grower, slot, feature)
            sibling = _histogram(grower, nodes[large].slot, feature)
            for place in range(grower.n_codes[feature] * params.lanes):
                sibling[place] -= bins[place]
    for side in range(2):
        best = grower.proposals[team.rank, side]
        best.score, best.feature = -1.0, -1
        if wanted[side]:
            _propose(grower, nodes[large if side else small], side, first, last)
    barrier(team, grower.signals)
    for side in range(2):
        if wanted[side]:
            take_best_split(grower, nodes[large if side else small], side)


@step
def carry_root(grower: Grower) -> None:
    """Make the next tree's root histograms from this one's leaves, without reading a row.

    Each leaf's `value` is about to come off its rows' gradients, so its sums fall by that times
    its counts.
    """
    params, nodes = grower.params, grower.nodes[grower.team.rank]
    first, last = _share_of_features(grower)
    count_mask, packed_sum = (1 << params.count_bits) - 1, 0
    for is_in_place in range(1, -1, -1):  # the leaf that has the root's slot goes first
        for index in range(grower.state.n_nodes):
            node = nodes[index]
            if node.left or (node.slot == 0) != is_in_place:
                continue
            value = packed_value(params, node)
            kept = 0 if is_in_place else -1  # a mask: that leaf overwrites, and the others add
            packed_sum += node.packed_sum - (node.packed_sum & count_mask) * value
            for feature in range(first, last):
                root, leaf = _histogram(grower, 0, feature), _histogram(grower, node.slot, feature)
                for place in range(grower.n_codes[feature]):
                    remainder = leaf[place] - (leaf[place] & count_mask) * value
                    root[place] = (root[place] & kept) + remainder
    nodes[0].packed_sum = packed_sum
