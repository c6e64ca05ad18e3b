"""The best split of one feature, from the node's sums in each of its bins."""

from numba import int64, uint64

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address, reinterpret
from betahat.trees.engine.kernels.layout import PENALISED_CATEGORY, Grower, Record
from betahat.trees.engine.kernels.packing import count_of, sum_gradients_of
from betahat.trees.engine.kernels.sampling import random_below

# A later split must beat an earlier by this factor, so that rounding never settles a tie.
CLEARLY_MORE = 1 + 1e-9
# Among L levels of pure noise, the best subset gains about 2/pi (L - 1) variances, and the best
# cut of a number about 5. A penalised category pays the difference.
_NOISE_PER_LEVEL, _NOISE_OF_A_NUMBER = 0.6366, 5.0
MOST_UNPENALISED_LEVELS = 8  # the best subset of so few finds no more in noise than a cut does


@inlined
def _step_gap(
    gradients_left: float, hessians_left: float, gradients_right: float, hessians_right: float
) -> float:
    """The right side's step less the left's, times both sums of Hessians."""
    return gradients_right * hessians_left - gradients_left * hessians_right


@inlined
def split_score(
    gradients_left: float, hessians_left: float, gradients_right: float, hessians_right: float
) -> float:
    """The part of `split_gain` that differs between the splits of one node.

    It is (GR HL - GL HR)^2 / (HL HR), where each sum of Hessians includes the L2 penalty. That
    takes one division, and nothing in it cancels when a split gains little.
    """
    gap = _step_gap(gradients_left, hessians_left, gradients_right, hessians_right)
    return gap * gap / (hessians_left * hessians_right)


@inlined
def split_gain(score: float, sum_gradients: float, sum_hessians: float, l2: float) -> float:
    """GL^2 / (HL + l2) + GR^2 / (HR + l2) - G^2 / (H + l2), from the split's `split_score`.

    That is twice the fall in loss: equation 7 of Chen and Guestrin, "XGBoost: a scalable tree
    boosting system" (2016). Under squared loss with no penalty, it is the fall in squared error.
    """
    shrinkage = sum_gradients**2 * l2 / (sum_hessians + l2)
    return (score - shrinkage) / (sum_hessians + 2 * l2)


@inlined
def _as_float(small: int) -> float:
    """An integer from 0 to 2^52. Unlike a plain conversion, this has a vector form on all processors."""
    return reinterpret(small | 0x4330000000000000) - 2.0**52


@inlined
def _scan(
    grower: Grower,
    node: Record,
    best: Record,
    first: int,
    last: int,
    extra_packed_sum: int,
    extra_hessians: int,
    direction: int,
) -> int:
    """Try each running sum from `first` on, plus the extra sums, as the left side.

    Gives the first position that is as good as any, if it improves `best`; else -1.
    """
    params, scores = grower.params, grower.scores
    packed_sums = address(grower.running_packed_sums, first)
    hessians = address(grower.running_hessians, first)
    bits, l2, sign = params.count_bits & 63, params.l2, float(direction)
    count_mask, bias = (1 << bits) - 1, float(1 << (63 - bits))
    fewest = params.min_samples_leaf
    most = (node.packed_sum & count_mask) - fewest
    node_gradients, node_hessians = float(node.packed_sum >> bits), node.sum_hessians + 2 * l2
    # Scores are compared by their bits, which vectorises: positive floats are in the same order.
    top = -1
    for index in range(last - first):
        packed = packed_sums[index] + extra_packed_sum
        # The bias makes the sum positive, since vectors have no signed shift of 64 bits.
        biased = int64((uint64(packed) + uint64(1 << 63)) >> uint64(bits))
        gradients_left = _as_float(biased) - bias
        hessians_left = _as_float(hessians[index] + extra_hessians) + l2
        gradients_right = node_gradients - gradients_left
        hessians_right = node_hessians - hessians_left
        count_left = packed & count_mask
        gap = _step_gap(gradients_left, hessians_left, gradients_right, hessians_right)
        is_allowed = (count_left >= fewest) & (count_left <= most) & (gap * sign >= 0)
        score = split_score(gradients_left, hessians_left, gradients_right, hessians_right)
        scores[index] = score_bits = reinterpret(score) | (is_allowed - 1)  # -1 if not allowed
        top = max(top, score_bits)
    if top < 0 or reinterpret(top) <= best.score * CLEARLY_MORE:
        return -1
    index, enough = 0, reinterpret(reinterpret(top) / CLEARLY_MORE)
    while scores[index] < enough:
        index += 1
    best.score = reinterpret(top)
    best.left_packed_sum = packed_sums[index] + extra_packed_sum
    best.left_sum_hessians = hessians[index] + extra_hessians
    return first + index


@inlined
def _sum_hessians_in(params: Record, bins: Pointer, index: int, lanes: int) -> int:
    return count_of(params, bins[index]) if lanes == 1 else bins[2 * index + 1]


@inlined
def _is_right_heavier(node: Record, best: Record) -> bool:
    return 2 * best.left_sum_hessians < node.sum_hessians


@inlined
def split_number(
    grower: Grower,
    node: Record,
    best: Record,
    bins: Pointer,
    n_bins: int,
    feature: int,
    packed_sum: int,
    sum_hessians: int,
    lanes: int,
) -> int:
    """Improve `best` if this feature can, and give the last bin on its left; else -1.

    `packed_sum` and `sum_hessians` are those of any rows that are left of all the bins.
    """
    params, state = grower.params, grower.state
    packed_sums, hessians = grower.running_packed_sums, grower.running_hessians
    first, last, count_mask = 1, n_bins, (1 << params.count_bits) - 1
    has_missing = bins[0] != 0
    if state.random_cuts:
        while first < last and bins[first * lanes] == 0:
            first += 1
        while last > first and bins[(last - 1) * lanes] == 0:
            last -= 1
        n_cuts = last - first if has_missing else last - first - 1
        chosen = first + random_below(state.random + (feature << 32), max(n_cuts, 1))
        for index in range(first, min(chosen, last)):
            packed_sum += bins[index * lanes]
            sum_hessians += bins[index * lanes + lanes - 1]
        first, last = chosen, min(chosen + 1, last)
    for index in range(first, last):
        packed_sum += bins[index * lanes]
        sum_hessians = packed_sum & count_mask if lanes == 1 else sum_hessians + bins[2 * index + 1]
        packed_sums[index], hessians[index] = packed_sum, sum_hessians
    position, direction = -1, grower.directions[feature]
    for missing_left in range(2 if has_missing else 1):
        extra_packed_sum = bins[0] if missing_left else 0
        extra_hessians = _sum_hessians_in(params, bins, 0, lanes) if missing_left else 0
        found = _scan(grower, node, best, first, last, extra_packed_sum, extra_hessians, direction)
        if found >= 0:
            position, best.feature, best.subset = found, feature, -1
            best.missing_right = missing_left == 0 if has_missing else _is_right_heavier(node, best)
    return position


@inlined
def shell_sort(keys: Pointer, order: Pointer, count: int) -> None:
    """Shell's sort of `keys`, moving `order` along."""
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, count):
            key, item, place = keys[index], order[index], index
            while place >= gap and keys[place - gap] > key:
                keys[place], order[place] = keys[place - gap], order[place - gap]
                place -= gap
            keys[place], order[place] = key, item
        gap //= 3


@step
def split_category(
    grower: Grower, node: Record, side: int, bins: Pointer, n_bins: int, feature: int
) -> None:
    """The best subset is a run of the levels in the order of their means (Fisher, 1958)."""
    params, state, team = grower.params, grower.state, grower.team
    keys, order = grower.sort_keys, grower.sort_order
    best, lanes, present = grower.proposals[team.rank, side], params.lanes, 0
    for index in range(n_bins):
        packed_sum = bins[index * lanes]
        if packed_sum:
            sum_hessians = _sum_hessians_in(params, bins, index, lanes)
            keys[present] = sum_gradients_of(params, packed_sum) / sum_hessians
            order[present] = index
            present += 1
    if present < 2 or state.n_subset_words + 2 * params.subset_words > params.subset_room:
        return
    shell_sort(keys, order, present)
    packed_sum = sum_hessians = 0
    for place in range(present):
        packed_sum += bins[order[place] * lanes]
        sum_hessians += _sum_hessians_in(params, bins, order[place], lanes)
        grower.running_packed_sums[place] = packed_sum
        grower.running_hessians[place] = sum_hessians
    before, penalty = best.score, 0.0
    if grower.kinds[feature] == PENALISED_CATEGORY:
        excess = max(_NOISE_PER_LEVEL * (present - 1) - _NOISE_OF_A_NUMBER, 0.0)
        penalty = excess * state.noise * node.sum_hessians
    if penalty:
        best.score = max(before, 0.0) + penalty
    position = _scan(grower, node, best, 0, present - 1, 0, 0, 0)
    if position < 0:
        best.score = before
        return
    best.score, best.feature, best.subset = best.score - penalty, feature, 0
    # Levels that the node has no rows of go with the majority.
    others_right = _is_right_heavier(node, best)
    subset = address(grower.proposed_subsets, (2 * team.rank + side) * params.subset_words)
    for word in range((grower.n_codes[feature] + 63) >> 6):
        subset[word] = -1 if others_right else 0
    for place in range(present):
        if (place > position) != others_right:
            code = grower.labels[order[place]]
            subset[code >> 6] ^= 1 << (code & 63)
    best.missing_right = subset[0] & 1


@inlined
def take_best_split(grower: Grower, node: Record, side: int) -> None:
    """Give the node the best of the team's proposals."""
    params, state, winner = grower.params, grower.state, 0
    for rank in range(1, grower.team.size):
        rival = grower.proposals[rank, side]
        if rival.feature >= 0 and rival.score > grower.proposals[winner, side].score * CLEARLY_MORE:
            winner = rank
    best = grower.proposals[winner, side]
    node.feature = best.feature
    node.cut = best.cut
    node.above = best.cut + 1
    node.subset = best.subset
    node.left_packed_sum = best.left_packed_sum
    node.left_sum_hessians = best.left_sum_hessians
    node.missing_right = best.missing_right
    node.score = best.score
    sum_gradients = float(sum_gradients_of(params, node.packed_sum))
    node.gain = split_gain(best.score, sum_gradients, node.sum_hessians, params.l2) * node.unit**2
    if best.feature >= 0 and best.subset >= 0:
        subset = address(grower.proposed_subsets, (2 * winner + side) * params.subset_words)
        node.subset = state.n_subset_words
        for word in range((grower.n_codes[best.feature] + 63) >> 6):
            grower.subsets[state.n_subset_words] = subset[word]
            state.n_subset_words += 1
