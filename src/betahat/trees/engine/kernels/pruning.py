"""The whole cost-complexity sequence of a tree, in one pass."""

from numba import int64

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.jit import kernel, step
from betahat.trees.engine.kernels.layout import Records


@step
def _meld(children: IntArray, keys: FloatArray, first: int, second: int) -> int:
    """Merge two skew heaps, with the greatest key on top. -1 is the empty heap."""
    root = last = -1
    while True:
        if first < 0 or (second >= 0 and keys[second] > keys[first]):
            first, second = second, first
        if last < 0:
            root = first
        else:
            children[0, last] = first
        if second < 0:
            return root
        last, first = first, children[1, first]
        children[1, last] = children[0, last]


@kernel
def collapse_costs(nodes: Records, gains: FloatArray, work: IntArray, costs: FloatArray) -> None:
    """For each split, the cost per leaf at which pruning removes it.

    A weak split is kept for the sake of stronger ones beneath it, so it pools its gain with those
    for as long as that raises the average. `gains` is overwritten with the pools' sums.
    """
    heaps, sizes = work[2], work[3]
    for index in range(nodes.size - 1, -1, -1):
        left = int64(nodes[index].left)
        heaps[index], sizes[index], costs[index] = -1, 1, gains[index]
        if left == index:
            continue
        top = _meld(work, costs, heaps[left], heaps[left + 1])
        while top >= 0 and costs[top] > costs[index]:
            gains[index] += gains[top]
            sizes[index] += sizes[top]
            costs[index] = gains[index] / sizes[index]
            top = _meld(work, costs, work[0, top], work[1, top])
        work[0, index], work[1, index], heaps[index] = top, -1, index
    for index in range(nodes.size):
        left = int64(nodes[index].left)
        for child in range(left, left + 2 * (left != index)):
            costs[child] = min(costs[child], costs[index])


@kernel
def sum_upward(nodes: Records, sums: FloatArray) -> None:
    """Give each inner node the sum of its children, in each row of `sums`."""
    for index in range(nodes.size - 1, -1, -1):
        left = int64(nodes[index].left)
        for row in range(len(sums) if left != index else 0):
            sums[row, index] = sums[row, left] + sums[row, left + 1]


@kernel
def sum_downward(nodes: Records, sums: FloatArray) -> None:
    """Add to each node all those above it, in each row of `sums`."""
    for row in range(len(sums)):
        for index in range(nodes.size):
            left = int64(nodes[index].left)
            for child in range(left, left + 2 * (left != index)):
                sums[row, child] += sums[row, index]
