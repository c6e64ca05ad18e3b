"""Search in many dimensions: screen every point in float32, and confirm the few that pass in float64.

A point x can be within squared distance b of a query q only if q.x - |x|^2 / 2 >= (|q|^2 - b) / 2.
Both sides are loosened by more than float32 can err, so the answer is exact.
"""

import functools
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import kernel
from betahat.core.machine import address, lowest_bit, splat
from betahat.neighbors.kernels.nearest import insert

QUERIES, POINTS = 4, 24  # a tile, whose sums fill twelve vector registers
_LANES = 8
_TILES_IN_CACHE = 8


def _tile(_: Any, queries: Any, points: Any, width: Any, bars: Any, marks: Any) -> Any:
    """Whether any point of a tile passes; if so, `marks` gets each query's points as bits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        queries, points, width, bars, marks = values
        index, vector = ir.IntType(64), ir.VectorType(ir.FloatType(), _LANES)
        fused = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), "llvm.fmuladd.v8f32"
        )

        def spread(pointer: Any, at: Any) -> Any:
            return splat(builder, builder.load(builder.gep(pointer, [at])), _LANES)

        def row(axis: Any) -> list[Any]:
            start = builder.bitcast(
                builder.gep(points, [builder.mul(axis, index(POINTS))]), vector.as_pointer()
            )
            return [
                builder.load(builder.gep(start, [index(part)]), align=4)
                for part in range(POINTS // _LANES)
            ]

        sums = [
            [cgutils.alloca_once_value(builder, first) for first in row(width)]
            for _ in range(QUERIES)
        ]
        with cgutils.for_range(builder, width) as loop:
            coordinates = row(loop.index)
            for query, of_query in enumerate(sums):
                factor = spread(
                    queries, builder.add(builder.mul(loop.index, index(QUERIES)), index(query))
                )
                for cell, coordinate in zip(of_query, coordinates, strict=True):
                    builder.store(
                        builder.call(fused, [factor, coordinate, builder.load(cell)]), cell
                    )
        passes = [
            [
                builder.fcmp_unordered(">=", builder.load(cell), spread(bars, index(query)))
                for cell in of_query
            ]
            for query, of_query in enumerate(sums)
        ]
        either = functools.reduce(builder.or_, [part for of_query in passes for part in of_query])
        has_any = builder.icmp_unsigned(
            "!=", builder.bitcast(either, ir.IntType(_LANES)), ir.IntType(_LANES)(0)
        )
        with builder.if_then(has_any, likely=False):
            for query, of_query in enumerate(passes):
                bits = (
                    builder.shl(
                        builder.zext(builder.bitcast(part, ir.IntType(_LANES)), index),
                        index(_LANES * at),
                    )
                    for at, part in enumerate(of_query)
                )
                builder.store(
                    functools.reduce(builder.or_, bits), builder.gep(marks, [index(query)])
                )
        return has_any

    return types.boolean(queries, points, types.int64, bars, marks), generate


_screen_tile: Any = intrinsic(_tile)


@kernel
def search_all(
    queries: FloatArray,
    query_tiles: Array,
    half_norms: FloatArray,
    points: FloatArray,
    point_tiles: Array,
    half_scale: float,
    bars: Array,
    marks: IntArray,
    distances: FloatArray,
    indices: IntArray,
    length: int,
) -> None:
    """Tiles hold scaled coordinates by axis; a point tile's last axis is -|x|^2 / 2."""
    width, room = points.shape[1], distances.shape[1]
    for first in range(0, len(point_tiles), _TILES_IN_CACHE):
        for group in range(len(query_tiles)):
            query_tile = address(query_tiles, group * width * QUERIES)
            query_bars = address(bars, group * QUERIES)
            for tile in range(first, min(first + _TILES_IN_CACHE, len(point_tiles))):
                if not _screen_tile(
                    query_tile,
                    address(point_tiles, tile * (width + 1) * POINTS),
                    width,
                    query_bars,
                    address(marks, 0),
                ):
                    continue
                for row in range(group * QUERIES, min((group + 1) * QUERIES, len(queries))):
                    passed, nearest = marks[row - group * QUERIES], address(distances, row * room)
                    while passed:
                        point, passed = tile * POINTS + lowest_bit(passed), passed & (passed - 1)
                        distance = 0.0 if point < len(points) else np.inf
                        for axis in range(width if point < len(points) else 0):
                            distance += (points[point, axis] - queries[row, axis]) ** 2
                        if distance < nearest[length - 1]:
                            insert(nearest, address(indices, row * room), room, distance, point)
                            bars[row] = half_norms[row] - nearest[length - 1] * half_scale
