"""A k-d tree, for data that has few dimensions, or lies in few."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.jit import inlined, kernel, vector_kernel
from betahat.core.machine import Pointer, address, lowest_bit, splat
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
                low = low if low < values[index] else values[index]
                high = high if high > values[index] else values[index]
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


def _leaf_distances(
    _: Any, corner: Any, stride: Any, query: Any, width: Any, bound: Any, found: Any
) -> Any:
    """Write a leaf's squared distances, summed in registers, and give those under `bound` as bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        corner, stride, query, width, bound, found = values
        vector = ir.VectorType(ir.DoubleType(), LEAF)
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, width) as loop:
            start = builder.bitcast(
                builder.gep(corner, [builder.mul(loop.index, stride)]), vector.as_pointer()
            )
            gaps = builder.fsub(
                builder.load(start, align=8),
                splat(builder, builder.load(builder.gep(query, [loop.index])), LEAF),
            )
            builder.store(builder.fadd(builder.load(sums), builder.fmul(gaps, gaps)), sums)
        builder.store(builder.load(sums), builder.bitcast(found, vector.as_pointer()), align=8)
        is_near = builder.fcmp_ordered("<", builder.load(sums), splat(builder, bound, LEAF))
        return builder.zext(builder.bitcast(is_near, ir.IntType(LEAF)), ir.IntType(64))

    return types.int64(corner, types.int64, query, types.int64, types.float64, found), generate


_near: Any = intrinsic(_leaf_distances)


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
    length: int,
) -> int:
    """Fill each query's list, and give the number of leaves read. `columns` is padded by a leaf."""
    width, room, visited = len(columns), distances.shape[1], 0
    found, pending = address(scratch, 0), address(scratch, LEAF)
    for row in range(len(queries)):
        query = address(queries, row * width)
        nearest = address(distances, row * room)
        members = address(indices, row * room)
        bound, depth, node = np.inf, 0, 0
        while True:
            left = links[node, LEFT]
            if left:
                first = _to_box(query, address(boxes, 2 * left * width), width)
                second = _to_box(query, address(boxes, 2 * (left + 1) * width), width)
                is_right = second < first
                pending[depth], pending[depth + 1] = max(first, second), left + (not is_right)
                depth += 2 * (max(first, second) < bound)
                node = left + is_right
                if min(first, second) < bound:
                    continue
            else:
                start, visited = links[node, START], visited + 1
                corner = address(columns, start)
                near = _near(corner, columns.shape[1], query, width, bound, found) & (
                    (1 << links[node, STOP] - start) - 1
                )
                while near:
                    index, near = lowest_bit(near), near & (near - 1)
                    insert(nearest, members, room, found[index], start + index)
                bound = nearest[length - 1]
            while depth and pending[depth - 2] >= bound:
                depth -= 2
            if not depth:
                break
            depth -= 2
            node = int(pending[depth + 1])
    return visited
