"""Finding each row's leaf, without a branch that depends on the row."""

from numba import int64, uint8, uint32

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import inlined, kernel
from betahat.core.machine import Pointer, address
from betahat.trees.engine.kernels.layout import BY_SUBSET, MISSING_RIGHT, Record, Records

WALKERS = 512
_STEPS_BETWEEN_SORTING = 5
SWEPT_ROWS = 2048


@inlined
def goes_right(node: Record, value: float, subsets: Pointer) -> int:
    """It reads a word of `subsets` even for a number, to do without a branch."""
    by_subset = bool(node.test & BY_SUBSET)
    code, first = int64(value if by_subset else 0.0), int64(node.threshold if by_subset else 0.0)
    is_member = (subsets[first + (code >> 6)] >> (code & 63)) & 1
    is_above = (value > node.threshold) | ((value != value) & bool(node.test & MISSING_RIGHT))
    return (is_member & by_subset) | (is_above & (not by_subset))


@inlined
def _walk(
    nodes: Records,
    subsets: Pointer,
    matrix: FloatArray,
    walkers: Pointer,
    count: int,
    leaves: Pointer,
    is_plain: bool,
) -> None:
    """Step many rows down a level at a time, so that their waits for memory overlap.

    A walker is a row in its upper half and a node in its lower.
    """
    values, stride = address(matrix, 0), matrix.shape[1]
    while count:
        for _ in range(_STEPS_BETWEEN_SORTING):
            for index in range(count):
                walker = walkers[index]
                node = nodes[uint32(walker)]
                value = values[(node.test >> 2) * stride + (walker >> 32)]
                right = (
                    int64(value > node.threshold) if is_plain else goes_right(node, value, subsets)
                )
                walkers[index] = (walker & ~0xFFFFFFFF) + node.left + right
        still = 0
        for first in range(0, count, 64):
            run, size, moving = address(walkers, first), min(64, count - first), 0
            for index in range(size):
                moving |= int64(nodes[uint32(run[index])].left != uint32(run[index])) << index
            for index in range(size):
                walkers[still] = walker = run[index]
                leaves[walker >> 32] = uint32(walker)
                still += (moving >> index) & 1
        count = still


@kernel
def walk_trees(
    nodes: Records,
    values: FloatArray,
    shares: Records | None,
    subsets: IntArray,
    starts: IntArray,
    n_sums: int,
    matrix: FloatArray,
    is_plain: bool,
    skipped: Array,
    scratch: IntArray,
    out: FloatArray,
) -> None:
    """Add each tree's values to `out`: to its one row, or to the tree's own if `n_sums` is more.

    With `shares`, `out` has such rows for each class in turn.
    `matrix` has a row for each feature. If `skipped` has rows, it marks what each tree leaves out.
    `is_plain` promises no subsets and no missing values. `scratch[WALKERS:]` gets the last tree's leaves.
    """
    walkers, leaves, n_rows = address(scratch, 0), address(scratch, WALKERS), matrix.shape[1]
    for tree in range(starts.size - 1):
        tree_nodes, tree_values = (
            nodes[starts[tree] : starts[tree + 1]],
            address(values, starts[tree]),
        )
        sums = address(out, tree * n_rows if n_sums > 1 else 0)
        for first in range(0, n_rows, WALKERS):
            count, last = 0, min(first + WALKERS, n_rows)
            for row in range(first, last):
                walkers[count], leaves[row] = row << 32, 0
                count += len(skipped) == 0 or skipped[tree, row] == 0
            if is_plain:
                _walk(tree_nodes, address(subsets, 0), matrix, walkers, count, leaves, True)
            else:
                _walk(tree_nodes, address(subsets, 0), matrix, walkers, count, leaves, False)
            if shares is None:
                for row in range(first, last):
                    is_out = len(skipped) == 0 or skipped[tree, row] == 0
                    sums[row] += tree_values[leaves[row]] * is_out
            else:
                stride = n_sums * n_rows
                for row in range(first, last):
                    if len(skipped) == 0 or skipped[tree, row] == 0:
                        place = int64(tree_values[leaves[row]])
                        for entry in shares[place : place + shares[place].count]:
                            sums[entry.label * stride + row] += entry.share


@kernel
def sweep_trees(
    nodes: Records,
    cuts: Array,
    values: FloatArray,
    subsets: IntArray,
    starts: IntArray,
    codes: Array,
    scratch: Array,
    out: FloatArray,
) -> None:
    """The same sums for small trees on byte codes: each node moves on all its rows, 32 at a time."""
    places, sides, n_rows = scratch[:SWEPT_ROWS], scratch[SWEPT_ROWS:], codes.shape[1]
    for first in range(0, n_rows, SWEPT_ROWS):
        count, sums = min(SWEPT_ROWS, n_rows - first), out[first:]
        for tree in range(starts.size - 1):
            start = starts[tree]
            for row in range(count):
                places[row] = 0
            for index in range(starts[tree + 1] - start):
                node = nodes[start + index]
                if node.left == index:
                    continue
                column = codes[node.test >> 2, first:]
                here, left, cut = uint8(index), uint8(node.left), cuts[start + index]
                wrap = uint8(node.test & MISSING_RIGHT)
                if node.test & BY_SUBSET:
                    _look_up(subsets[int64(node.threshold) :], cut, column, count, sides)
                    column, cut, wrap = sides, uint8(0), uint8(0)
                limit = uint8(cut - wrap)
                for row in range(count):
                    moved = uint8(left + (uint8(column[row] - wrap) > limit))
                    places[row] = moved if places[row] == here else places[row]
            tree_values = values[start:]
            for row in range(count):
                sums[row] += tree_values[places[row]]


@inlined
def _look_up(subset: IntArray, top_code: int, codes: Array, count: int, sides: Array) -> None:
    if top_code < 32:  # one word, which vectorises
        word = uint32(subset[0])
        for row in range(count):
            sides[row] = uint32(word >> (codes[row] & uint32(31))) & uint32(1)
    else:
        for row in range(count):
            sides[row] = (subset[codes[row] >> 6] >> (codes[row] & 63)) & 1
