"""The best split of one feature, from the node's sums in each of its bins.

With sums s, t and masses a, b (each plus the L2 penalty) on the two sides, the fall in squared
error is (sb - ta)^2 / ab, the *score*, over a + b, plus a constant of the node.
"""

from numba import int64, uint64

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, address, reinterpret
from betahat.trees.engine.kernels.layout import CHARGED_CATEGORY, Grower, Record
from betahat.trees.engine.kernels.team import below

# A later split must beat an earlier by this factor, so that rounding never settles a tie.
CLEARLY_MORE = 1 + 1e-9
# Among L levels of pure noise, the best subset gains about 2/pi (L - 1) variances, and the best
# cut of a number about 5. A charged category pays the difference.
_CHARGE_PER_LEVEL, _FREE_CHARGE = 0.6366, 5.0


@inlined
def count_of(rule: Record, total: int) -> int:
    return total & ((1 << rule.count_bits) - 1)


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
    total: int,
    mass: int,
    direction: int,
) -> int:
    """Try each running sum from `first` on, plus `total` and `mass`, as the left side.

    Gives the first position that is as good as any, if it improves `best`; else -1.
    """
    rule, count = grower.rule, last - first
    totals = address(grower.running_totals, first)
    masses = address(grower.running_masses, first)
    scores = grower.scores
    bits, l2, sign = rule.count_bits & 63, rule.l2, float(direction)
    count_mask, lift = (1 << bits) - 1, float(1 << (63 - bits))
    least, most = rule.min_leaf, (node.total & count_mask) - rule.min_leaf
    node_sum, node_mass, top = float(node.total >> bits), node.mass + 2 * l2, -1
    for index in range(count):
        left_total = totals[index] + total
        left_sum = _as_float(int64((uint64(left_total) + uint64(1 << 63)) >> uint64(bits))) - lift
        left = _as_float(masses[index] + mass) + l2
        right, left_count = node_mass - left, left_total & count_mask
        gap = (node_sum - left_sum) * left - left_sum * right
        is_allowed = (left_count >= least) & (left_count <= most) & (gap * sign >= 0)
        # Positive floats are in the same order as their bits.
        scores[index] = score = reinterpret(gap * gap / (left * right)) | (is_allowed - 1)
        top = max(top, score)
    if top < 0 or reinterpret(top) <= best.score * CLEARLY_MORE:
        return -1
    index, enough = 0, reinterpret(reinterpret(top) / CLEARLY_MORE)
    while scores[index] < enough:
        index += 1
    best.score = reinterpret(top)
    best.left_total = totals[index] + total
    best.left_mass = masses[index] + mass
    return first + index


@inlined
def _mass_in(rule: Record, bins: Pointer, index: int, lanes: int) -> int:
    return count_of(rule, bins[index]) if lanes == 1 else bins[2 * index + 1]


@inlined
def _is_right_heavier(node: Record, best: Record) -> bool:
    return 2 * best.left_mass < node.mass


@inlined
def split_number(
    grower: Grower,
    node: Record,
    best: Record,
    bins: Pointer,
    n_bins: int,
    feature: int,
    total: int,
    mass: int,
    lanes: int,
) -> int:
    """Improve `best` if this feature can, and give the last bin on its left; else -1.

    `total` and `mass` are those of any rows that are left of all the bins.
    """
    rule, totals, masses = grower.rule, grower.running_totals, grower.running_masses
    first, last, count_mask = 1, n_bins, (1 << rule.count_bits) - 1
    if rule.random_cuts:
        while first < last and bins[first * lanes] == 0:
            first += 1
        while last > first and bins[(last - 1) * lanes] == 0:
            last -= 1
        chosen = first + below(rule.random + (feature << 32), max(last - first - (bins[0] == 0), 1))
        for index in range(first, min(chosen, last)):
            total, mass = total + bins[index * lanes], mass + bins[index * lanes + lanes - 1]
        first, last = chosen, min(chosen + 1, last)
    for index in range(first, last):
        total += bins[index * lanes]
        mass = total & count_mask if lanes == 1 else mass + bins[2 * index + 1]
        totals[index], masses[index] = total, mass
    position = -1
    for missing_left in range(1 + (bins[0] != 0)):
        total, mass = missing_left * bins[0], missing_left * _mass_in(rule, bins, 0, lanes)
        found = _scan(grower, node, best, first, last, total, mass, grower.directions[feature])
        if found >= 0:
            position, best.feature, best.subset = found, feature, -1
            best.missing_right = 1 - missing_left if bins[0] else _is_right_heavier(node, best)
    return position


@inlined
def _sort(keys: Pointer, order: Pointer, count: int) -> None:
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
    rule, keys, order = grower.rule, grower.sort_keys, grower.sort_order
    best, lanes, present = grower.proposals[rule.rank, side], rule.lanes, 0
    for index in range(n_bins):
        total = bins[index * lanes]
        if total:
            mass = _mass_in(rule, bins, index, lanes)
            keys[present], order[present] = (total >> rule.count_bits) / mass, index
            present += 1
    if present < 2 or rule.n_subset_words + 2 * rule.subset_words > rule.subset_room:
        return
    _sort(keys, order, present)
    total = mass = 0
    for place in range(present):
        total = total + bins[order[place] * lanes]
        mass = mass + _mass_in(rule, bins, order[place], lanes)
        grower.running_totals[place], grower.running_masses[place] = total, mass
    before, charge = best.score, 0.0
    if grower.kinds[feature] == CHARGED_CATEGORY:
        charge = max(_CHARGE_PER_LEVEL * (present - 1) - _FREE_CHARGE, 0.0) * rule.noise * node.mass
    if charge:
        best.score = max(before, 0.0) + charge
    position = _scan(grower, node, best, 0, present - 1, 0, 0, 0)
    if position < 0:
        best.score = before
        return
    best.score, best.feature, best.subset = best.score - charge, feature, 0
    # Levels that the node has no rows of go with the majority.
    others_right = _is_right_heavier(node, best)
    subset = address(grower.proposed_subsets, (2 * rule.rank + side) * rule.subset_words)
    for word in range((grower.n_codes[feature] + 63) >> 6):
        subset[word] = -1 if others_right else 0
    for place in range(present):
        if (place > position) != others_right:
            code = grower.labels[order[place]]
            subset[code >> 6] ^= 1 << (code & 63)
    best.missing_right = subset[0] & 1


@inlined
def adopt(grower: Grower, node: Record, side: int) -> None:
    """Give the node the best of the team's proposals."""
    rule, winner = grower.rule, 0
    for rank in range(1, rule.team):
        if grower.proposals[rank, side].score > grower.proposals[winner, side].score * CLEARLY_MORE:
            winner = rank if grower.proposals[rank, side].feature >= 0 else winner
    best = grower.proposals[winner, side]
    node.feature = best.feature
    node.cut = best.cut
    node.above = best.cut + 1
    node.subset = best.subset
    node.left_total = best.left_total
    node.left_mass = best.left_mass
    node.missing_right = best.missing_right
    node.score = best.score
    shrinkage = float(node.total >> rule.count_bits) ** 2 * rule.l2 / (node.mass + rule.l2)
    node.gain = (best.score - shrinkage) / (node.mass + 2 * rule.l2) * node.unit**2
    if best.feature >= 0 and best.subset >= 0:
        subset = address(grower.proposed_subsets, (2 * winner + side) * rule.subset_words)
        node.subset = rule.n_subset_words
        for word in range((grower.n_codes[best.feature] + 63) >> 6):
            grower.subsets[rule.n_subset_words] = subset[word]
            rule.n_subset_words += 1
