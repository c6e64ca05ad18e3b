"""Split search for deep trees: one feature at a time, binned afresh over the node's own range.

Small nodes so keep their resolution, and mark the bins that they touch to visit only those.
"""

from numba import int32, int64, uint32

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, add_pair, address, bit_length, lowest_bit
from betahat.trees.engine.kernels.layout import NUMERIC, Grower, Record
from betahat.trees.engine.kernels.splitting import adopt, split_category, split_number
from betahat.trees.engine.kernels.team import draw_feature

_ALL_BITS = 32
_SPARSE = 24
_ROWS_TO_REFINE = 64


@inlined
def _move(grower: Grower, bucket: int, label: int, n_bins: int) -> None:
    """Take one bucket's sums to the list of bins, and leave the bucket empty for the next use."""
    sums = address(grower.histograms, 2 * bucket)
    grower.bins[2 * n_bins], grower.bins[2 * n_bins + 1] = sums[0], sums[1]
    grower.labels[n_bins] = label
    sums[0] = sums[1] = 0


@inlined
def codes_of(grower: Grower, feature: int, count: int) -> tuple[Pointer, int]:
    """A feature's codes and their stride: by row for a small node, whose rows then stay in cache."""
    rule = grower.rule
    if count * _SPARSE < rule.n_rows and rule.n_slots == 0:
        return address(grower.by_row, feature), rule.n_features
    return address(grower.by_column, feature * rule.n_rows), 1


@inlined
def _fill_buckets(
    grower: Grower, count: int, lift: int, shift: int, summary: Pointer, marks_all: bool
) -> int:
    """Gives the marks of the first 64 buckets; `marks_all` also sets those of any number."""
    codes, amounts, touched = grower.gathered_codes, grower.gathered, 0
    for index in range((count + 7) & ~7):
        codes[index] = uint32(max(int32(codes[index] + lift), int32(0))) >> uint32(shift)
    bucket, following = codes[0], codes[1]
    for index in range(count):
        after_that = codes[index + 2]
        add_pair(grower.histograms, 2 * bucket, amounts[2 * index], amounts[2 * index + 1])
        touched |= 1 << (bucket & 63)
        if marks_all:
            grower.marks[bucket >> 6] |= 1 << (bucket & 63)
            summary[bucket >> 12] |= 1 << ((bucket >> 6) & 63)
        bucket, following = following, after_that
    return touched


@inlined
def _move_marked(
    grower: Grower, touched: int, first: int, base: int, shift: int, n_bins: int
) -> int:
    while touched:
        bucket = first + lowest_bit(touched)
        _move(grower, bucket, base + (bucket << shift), n_bins)
        n_bins, touched = n_bins + 1, touched & (touched - 1)
    return n_bins


@inlined
def _list_bins(
    grower: Grower, rows: Pointer, count: int, feature: int, bits: int
) -> tuple[int, int]:
    """List the sums of up to 2^bits buckets, after the missing values'; give their count and width."""
    column, stride = codes_of(grower, feature, count)
    codes, marks = grower.gathered_codes, grower.marks
    for index in range(count):
        codes[index] = column[rows[index] * stride]
    for index in range(8):  # so that the next loop runs in whole vectors
        codes[count + index] = codes[0]
    lowest, top = uint32(0xFFFFFFFF), uint32(0)
    for index in range((count + 7) & ~7):
        lowest, top = min(lowest, uint32(codes[index] - 1)), max(top, codes[index])
    highest = int64(top)
    base = min(int64(lowest), highest)  # one less than the lowest code that is present
    span = highest - base
    if span <= 1 and (span == 0 or not grower.has_missing[feature]):
        return 0, 0
    shift = max(bit_length(span + (span >> (bits - 1))) - bits, 0) & 63
    lift, n_bins = (1 << shift) - 1 - base, 1
    n_buckets = ((highest + lift) >> shift) + 1
    summary = address(marks, (n_buckets >> 6) + 1)  # a bit for each word of marks
    if n_buckets <= max(64, 2 * count):
        touched = _fill_buckets(grower, count, lift, shift, summary, False)
        if n_buckets <= 64:
            n_bins = _move_marked(grower, touched & ~1, 0, base, shift, 1)
        else:
            for bucket in range(1, n_buckets):
                _move(grower, bucket, base + (bucket << shift), bucket)
            n_bins = n_buckets
    else:
        _fill_buckets(grower, count, lift, shift, summary, True)
        marks[0] &= ~1
        for top in range((n_buckets >> 12) + 1):
            words, summary[top] = summary[top], 0
            while words:
                word, words = (top << 6) + lowest_bit(words), words & (words - 1)
                n_bins, marks[word] = (
                    _move_marked(grower, marks[word], word << 6, base, shift, n_bins),
                    0,
                )
    _move(grower, 0, 0, 0)
    return n_bins, 1 << shift


@inlined
def _rows_near_cut(
    grower: Grower, best: Record, rows: Pointer, count: int, width: int
) -> tuple[int, int, int]:
    """Keep only the rows in the two buckets at the cut; give their count and the sums left of them."""
    column, stride = codes_of(grower, best.feature, count)
    amounts, lowest, near = grower.gathered, max(best.cut - width + 1, 1), 0
    total, mass, reach = best.left_total, best.left_mass, best.cut + width - lowest
    for index in range(count):
        code = column[rows[index] * stride]
        if uint32(code - lowest) <= reach:
            amount, own = amounts[2 * index], amounts[2 * index + 1]
            total, mass = total - amount * (code <= best.cut), mass - own * (code <= best.cut)
            grower.spare_rows[near], amounts[2 * near], amounts[2 * near + 1] = (
                rows[index],
                amount,
                own,
            )
            near += 1
    return near, total, mass


@step
def search_columnwise(grower: Grower, node: Record) -> None:
    rule, amounts, best = grower.rule, grower.gathered, grower.proposals[0, 0]
    rows, count = address(grower.rows, node.start), node.stop - node.start
    for index in range(count):
        own = address(grower.amounts, 2 * int64(rows[index]))
        amounts[2 * index], amounts[2 * index + 1] = own[0], own[1]
    if rule.has_charge:
        mean, squares = (node.total >> rule.count_bits) / node.mass, 0.0
        for index in range(count):
            mass = amounts[2 * index + 1]
            squares += ((amounts[2 * index] >> rule.count_bits) - mean * mass) ** 2 / mass
        rule.noise = squares / (count - 1)
    bits = _ALL_BITS if rule.exact else 6 if count < 192 else 8 if count < 2048 else 10
    best.score, best.feature, drawn, is_final = -1.0, -1, 0, False
    total = mass = width = missing_right = 0
    while not is_final:
        if drawn < rule.n_features and (drawn < rule.max_features or best.feature < 0):
            feature = draw_feature(rule, grower.features, drawn)
            drawn += 1
        elif width > 1 and best.subset < 0 and count >= _ROWS_TO_REFINE:
            # A coarse cut would leave a sliver too thin to split off, so the winner's is placed exactly.
            count, total, mass = _rows_near_cut(grower, best, rows, count, width)
            rows = grower.spare_rows
            feature = best.feature
            bits = _ALL_BITS
            is_final = True
            missing_right = best.missing_right
        else:
            break
        is_number = grower.kinds[feature] == NUMERIC
        n_bins, bucket_width = _list_bins(
            grower, rows, count, feature, bits if is_number else _ALL_BITS
        )
        if n_bins == 0:  # the feature is constant here
            continue
        if not is_number:
            split_category(grower, node, 0, grower.bins, n_bins, feature)
            continue
        position = split_number(grower, node, best, grower.bins, n_bins, feature, total, mass, 2)
        if position >= 0:
            best.cut, width = grower.labels[position], bucket_width
            best.missing_right = missing_right if is_final else best.missing_right
    adopt(grower, node, 0)
