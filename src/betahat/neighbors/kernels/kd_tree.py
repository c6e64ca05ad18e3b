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
PACKET = 16  # queries that go through the tree together, one in each lane of a vector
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


def _box_distances(_: Any, packet: Any, box: Any, width: Any, bounds: Any) -> Any:
    """The queries of a packet that are nearer to the box than their bounds, as bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        packet, box, width, bounds = values
        vector = ir.VectorType(ir.DoubleType(), PACKET)
        sums = cgutils.alloca_once_value(builder, vector(None))
        with cgutils.for_range(builder, width) as loop:
            axis = builder.gep(builder.bitcast(packet, vector.as_pointer()), [loop.index])
            nearest = queries = builder.load(axis, align=8)
            for beyond, place in (("<", loop.index), (">", builder.add(loop.index, width))):
                side = splat(builder, builder.load(builder.gep(box, [place])), PACKET)
                nearest = builder.select(builder.fcmp_ordered(beyond, nearest, side), side, nearest)
            gaps = builder.fsub(nearest, queries)
            builder.store(builder.fadd(builder.load(sums), builder.fmul(gaps, gaps)), sums)
        limits = builder.load(builder.bitcast(bounds, vector.as_pointer()), align=8)
        is_near = builder.fcmp_ordered("<", builder.load(sums), limits)
        return builder.zext(builder.bitcast(is_near, ir.IntType(PACKET)), ir.IntType(64))

    return types.int64(packet, box, types.int64, bounds), generate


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


_reaching: Any = intrinsic(_box_distances)
_near: Any = intrinsic(_leaf_distances)


@kernel
def locate(queries: FloatArray, links: IntArray, boxes: FloatArray, places: IntArray) -> None:
    """Where each query would stand among the points: at the start of its leaf."""
    for first in range(0, len(queries), 64):  # a level at a time, so that the waits overlap
        last, is_moving = min(first + 64, len(queries)), True
        for query in range(first, last):
            places[query] = 0
        while is_moving:
            is_moving = False
            for query in range(first, last):
                node = places[query]
                left, axis = links[node, LEFT], links[node, AXIS]
                child = left + (queries[query, axis] > boxes[left, 1, axis])
                places[query] = child if left else node
                is_moving |= left > 0
        for query in range(first, last):
            places[query] = links[places[query], START]


@kernel
def search_tree(
    queries: FloatArray,
    places: IntArray,
    columns: FloatArray,
    links: IntArray,
    boxes: FloatArray,
    scratch: FloatArray,
    pending: IntArray,
    distances: FloatArray,
    indices: IntArray,
    length: int,
) -> int:
    """Fill each query's list, and give the number of leaves read. `columns` is padded by a leaf.

    Consecutive queries in one place need much the same nodes, so they share the walk.
    """
    width, room, visited, first = len(columns), distances.shape[1], 0, 0
    found, bounds = address(scratch, 0), address(scratch, LEAF)
    packet = address(bounds, PACKET)
    while first < len(queries):
        count = 1
        while count < min(PACKET, len(queries) - first) and places[first + count] == places[first]:
            count += 1
        for lane in range(PACKET):
            bounds[lane] = np.inf if lane < count else 0.0
        for lane in range(count):
            for axis in range(width):
                packet[axis * PACKET + lane] = queries[first + lane, axis]
        depth, pending[0] = 1, 0
        while depth:
            depth -= 1
            node = pending[depth]
            lanes = _reaching(packet, address(boxes, 2 * node * width), width, bounds)
            left, axis, start = links[node, LEFT], links[node, AXIS], links[node, START]
            if left:
                is_right = queries[first, axis] > boxes[left, 1, axis]
                pending[depth], pending[depth + 1] = left + 1 - is_right, left + is_right
                depth += 2 * (lanes != 0)
                continue
            corner, points = address(columns, start), (1 << links[node, STOP] - start) - 1
            while lanes:
                lane, lanes, visited = lowest_bit(lanes), lanes & (lanes - 1), visited + 1
                row = first + lane
                query, nearest = address(queries, row * width), address(distances, row * room)
                near = _near(corner, columns.shape[1], query, width, bounds[lane], found) & points
                while near:
                    index, near = lowest_bit(near), near & (near - 1)
                    insert(nearest, address(indices, row * room), room, found[index], start + index)
                bounds[lane] = nearest[length - 1]
        first += count
    return visited
