"""A k-d tree, for data that has few dimensions, or lies in few."""

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.jit import inlined, kernel, vector_kernel
from betahat.core.machine import Pointer, address
from betahat.neighbors.kernels.nearest import insert

LEAF = 32
START, STOP, LEFT, AXIS = range(4)


@vector_kernel
def build(
    columns: FloatArray, order: IntArray, links: IntArray, boxes: FloatArray, spare: FloatArray
) -> int:
    """Split each box at the mean of its longest side, reordering `columns` and `order`.

    Gives the number of nodes. `boxes` gets each one's lowest and highest coordinates.
    """
    width, count, node = len(columns), 1, 0
    links[0, START], links[0, STOP] = 0, order.size
    while node < count:
        start, size, longest = links[node, START], links[node, STOP] - links[node, START], 0.0
        for axis in range(width):
            values, low, high = address(columns, axis * columns.shape[1] + start), np.inf, -np.inf
            for index in range(size):
                low, high = (
                    low if low < values[index] else values[index],
                    high if high > values[index] else values[index],
                )
            boxes[node, 0, axis], boxes[node, 1, axis] = low, high
            if high - low > longest:
                longest, links[node, AXIS] = high - low, axis
        links[node, LEFT] = 0
        if size > LEAF:
            axis = links[node, AXIS] if longest else 0
            keys, cut = address(columns, axis * columns.shape[1] + start), 0.0
            for index in range(size):
                cut += keys[index] / size
            n_left, places = 0, address(spare, order.size)
            for index in range(size):
                n_left += keys[index] < cut
            left, right = 0, n_left
            for index in range(size):
                is_left = keys[index] < cut
                places[index] = left if is_left else right
                left, right = left + is_left, right + (not is_left)
            for axis in range(width):
                _permute(
                    address(columns, axis * columns.shape[1] + start),
                    places,
                    address(spare, 0),
                    size,
                )
            _permute(address(order, start), places, address(spare, 0), size)
            middle = start + (n_left if 0 < n_left < size else size // 2)
            links[node, LEFT], links[count, START], links[count, STOP] = count, start, middle
            links[count + 1, START], links[count + 1, STOP], count = middle, start + size, count + 2
        node += 1
    return count


@inlined
def _permute(values: Pointer, places: Pointer, spare: Pointer, count: int) -> None:
    for index in range(count):
        spare[int(places[index])] = values[index]
    for index in range(count):
        values[index] = spare[index]


@inlined
def _to_box(query: Pointer, box: Pointer, width: int) -> float:
    total = 0.0
    for axis in range(width):
        below, above = box[axis] - query[axis], query[axis] - box[width + axis]
        gap = below if below > above else above
        total += (gap + abs(gap)) ** 2
    return total / 4


@kernel
def locate(queries: FloatArray, links: IntArray, boxes: FloatArray, places: IntArray) -> None:
    """Where each query would stand among the points. Searched in that order, queries share cache lines."""
    for query in range(len(queries)):
        node = 0
        while links[node, LEFT]:
            left, axis = links[node, LEFT], links[node, AXIS]
            node = left + (queries[query, axis] > boxes[left, 1, axis])
        places[query] = links[node, START]


@kernel
def search_tree(
    queries: FloatArray,
    columns: FloatArray,
    links: IntArray,
    boxes: FloatArray,
    scratch: FloatArray,
    distances: FloatArray,
    indices: IntArray,
) -> int:
    """Fill each query's list, and give the number of leaves read. `columns` is padded by a leaf."""
    width, length, visited = len(columns), distances.shape[1], 0
    found, pending = address(scratch, 0), address(scratch, LEAF)
    for row in range(len(queries)):
        query, nearest, members = (
            address(queries, row * width),
            address(distances, row * length),
            address(indices, row * length),
        )
        bound, depth, node = np.inf, 0, 0
        while True:
            left = links[node, LEFT]
            if left:
                first, second = (
                    _to_box(query, address(boxes, 2 * left * width), width),
                    _to_box(query, address(boxes, 2 * (left + 1) * width), width),
                )
                is_right = second < first
                pending[depth], pending[depth + 1] = max(first, second), left + (not is_right)
                depth += 2 * (max(first, second) < bound)
                node = left + is_right
                if min(first, second) < bound:
                    continue
            else:
                start, visited = links[node, START], visited + 1
                for index in range(LEAF):
                    found[index] = 0.0
                for axis in range(width):
                    values, own = address(columns, axis * columns.shape[1] + start), query[axis]
                    for index in range(links[node, STOP] - start + 3 & ~3):
                        found[index] += (values[index] - own) ** 2
                for index in range(links[node, STOP] - start):
                    if found[index] < bound:
                        insert(nearest, members, length, found[index], start + index)
                        bound = nearest[length - 1]
            while depth and pending[depth - 2] >= bound:
                depth -= 2
            if not depth:
                break
            depth -= 2
            node = int(pending[depth + 1])
    return visited
