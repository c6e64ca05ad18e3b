"""Split search for deep trees: one feature at a time, binned afresh over the node's own range.

Small nodes so keep their resolution, and mark the bins that they touch to visit only those.
"""

from numba import int32, int64, uint32

from betahat.core.jit import inlined, step
from betahat.core.machine import Pointer, add_pair, address, bit_length, lowest_bit
from betahat.trees.engine.kernels.layout import NUMERIC, PENALISED_CATEGORY, Grower, Record
from betahat.trees.engine.kernels.packing import sum_gradients_of
from betahat.trees.engine.kernels.sampling import draw_feature
from betahat.trees.engine.kernels.splitting import (
    MOST_UNPENALISED_LEVELS,
    split_category,
    split_number,
    take_best_split,
)

ALL_BITS = 32
_SPARSE = 24  # a node with under one row in so many reads its codes by row
_ROWS_TO_REFINE = 64
_ROWS_TO_SPREAD = 128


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
    params = grower.params
    if count * _SPARSE < params.n_rows and params.n_slots == 0:
        return address(grower.by_row, feature), params.n_features
    return address(grower.by_column, feature * params.n_rows), 1


@inlined
def _fill_buckets(
    grower: Grower,
    count: int,
    lift: int,
    shift: int,
    spread: int,
    summary: Pointer,
    marks_all: bool,
) -> int:
    """Gives the marks of the first 64 buckets; `marks_all` also sets those of any number.

    With a `spread` of 48, the rows take turns among four copies of 16 buckets.
    """
    codes, gathered, touched = grower.gathered_codes, grower.gathered, 0
    for index in range((count + 7) & ~7):
        bucket = uint32(max(int32(codes[index] + lift), int32(0))) >> uint32(shift & 31)
        touched |= 1 << (bucket & 63)
        codes[index] = bucket | (uint32(index << 4) & uint32(spread))
    bucket, following = codes[0], codes[1]
    for index in range(count):
        after_that = codes[index + 2]
        add_pair(grower.histograms, 2 * bucket, gathered[2 * index], gathered[2 * index + 1])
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
def list_bins(
    grower: Grower, rows: Pointer, count: int, feature: int, bits: int
) -> tuple[int, int]:
    """List the sums of up to 2^bits buckets, after the missing values'; give their count and width."""
    column, stride = codes_of(grower, feature, count)
    codes, marks = grower.gathered_codes, grower.marks
    for index in range(count):  # written so that the compiler makes a loop with no multiplying
        codes[index] = column[rows[index]] if stride == 1 else column[rows[index] * stride]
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
        # Among few buckets, each addition would wait for the last one to the same bucket.
        spread = 48 * ((n_buckets <= 16) & (count >= _ROWS_TO_SPREAD))
        touched = _fill_buckets(grower, count, lift, shift, spread, summary, False)
        for bucket in range(16, 16 + spread):
            sums = address(grower.histograms, 2 * bucket)
            add_pair(grower.histograms, 2 * (bucket & 15), sums[0], sums[1])
            sums[0] = sums[1] = 0
        if n_buckets <= 64:
            n_bins = _move_marked(grower, touched & ~1, 0, base, shift, 1)
        else:
            for bucket in range(1, n_buckets):
                _move(grower, bucket, base + (bucket << shift), bucket)
            n_bins = n_buckets
    else:
        _fill_buckets(grower, count, lift, shift, 0, summary, True)
        marks[0] &= ~1
        for top in range((n_buckets >> 12) + 1):
            words, summary[top] = summary[top], 0
            while words:
                word, words = (top << 6) + lowest_bit(words), words & (words - 1)
                n_bins = _move_marked(grower, marks[word], word << 6, base, shift, n_bins)
                marks[word] = 0
    _move(grower, 0, 0, 0)
    return n_bins, 1 << shift


@inlined
def _rows_near_cut(
    grower: Grower, best: Record, rows: Pointer, count: int, width: int
) -> tuple[int, int, int]:
    """Keep only the rows in the two buckets at the cut; give their count and the sums left of them."""
    column, stride = codes_of(grower, best.feature, count)
    gathered, lowest, near = grower.gathered, max(best.cut - width + 1, 1), 0
    packed_sum, sum_hessians, reach = (
        best.left_packed_sum,
        best.left_sum_hessians,
        best.cut + width - lowest,
    )
    for index in range(count):
        code = column[rows[index] * stride]
        if uint32(code - lowest) <= reach:
            packed, hessian = gathered[2 * index], gathered[2 * index + 1]
            if code <= best.cut:
                packed_sum -= packed
                sum_hessians -= hessian
            grower.spare_rows[near] = rows[index]
            gathered[2 * near], gathered[2 * near + 1] = packed, hessian
            near += 1
    return near, packed_sum, sum_hessians


@inlined
def _bucket_bits(count: int) -> int:
    """Larger nodes get more buckets: 64, 256 or 1,024."""
    if count < 192:
        return 6
    return 8 if count < 2048 else 10


@inlined
def gather_rows(grower: Grower, node: Record) -> None:
    gathered, rows = grower.gathered, address(grower.rows, node.start)
    for index in range(node.stop - node.start):
        lanes = address(grower.gradients, 2 * int64(rows[index]))
        gathered[2 * index], gathered[2 * index + 1] = lanes[0], lanes[1]


@step
def search_columnwise(grower: Grower, node: Record, enough: float) -> None:
    """Of a node whose rows have been gathered. No score can be clearly more than `enough`."""
    params, gathered, best = grower.params, grower.gathered, grower.proposals[0, 0]
    rows, count = address(grower.rows, node.start), node.stop - node.start
    grower.state.noise = 0.0
    bits = ALL_BITS if params.exact else _bucket_bits(count)
    best.score, best.feature, drawn, is_final = -1.0, -1, 0, False
    packed_sum = sum_hessians = width = missing_right = 0
    while not is_final:
        wants_more = ((drawn < params.max_features) & (best.score < enough)) | (best.feature < 0)
        if wants_more & (drawn < params.n_features):
            feature = draw_feature(params, grower.state, grower.features, drawn)
            drawn += 1
        elif width > 1 and best.subset < 0 and count >= _ROWS_TO_REFINE:
            # A coarse cut would leave a sliver too thin to split off, so the winner's is placed exactly.
            count, packed_sum, sum_hessians = _rows_near_cut(grower, best, rows, count, width)
            rows = grower.spare_rows
            feature = best.feature
            bits = ALL_BITS
            is_final = True
            missing_right = best.missing_right
        else:
            break
        is_number = grower.kinds[feature] == NUMERIC
        n_bins, bucket_width = list_bins(
            grower, rows, count, feature, bits if is_number else ALL_BITS
        )
        if n_bins == 0:  # the feature is constant here
            continue
        if not is_number:
            is_penalised = grower.kinds[feature] == PENALISED_CATEGORY
            has_many = n_bins - 1 + (grower.bins[0] != 0) > MOST_UNPENALISED_LEVELS
            if is_penalised & has_many & (grower.state.noise == 0):
                mean, squares = sum_gradients_of(params, node.packed_sum) / node.sum_hessians, 0.0
                for index in range(count):
                    gradient = sum_gradients_of(params, gathered[2 * index])
                    hessian = gathered[2 * index + 1]
                    squares += (gradient - mean * hessian) ** 2 / hessian
                grower.state.noise = squares / (count - 1)
            split_category(grower, node, 0, grower.bins, n_bins, feature)
            continue
        position = split_number(
            grower, node, best, grower.bins, n_bins, feature, packed_sum, sum_hessians, 2
        )
        if position >= 0:
            best.cut, width = grower.labels[position], bucket_width
            if is_final:
                best.missing_right = missing_right
    take_best_split(grower, node, 0)
