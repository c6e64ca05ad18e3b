"""Each query's list of nearest points, and the predictions that follow from it."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.jit import kernel
from betahat.core.machine import splat

_TIED = 1 + 1e-9  # squared distances this close differ only by the rounding of the scaling
LANES = 8  # a list is padded to a multiple of this


def _insert(_: Any, distances: Any, indices: Any, size: Any, distance: Any, index: Any) -> Any:
    """Into a sorted list, whose last entry drops out. A loop's end would be mispredicted each time,
    so every place instead takes its own entry, the new one, or the one before, a vector at a time."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lists, size, added = values[:2], values[2], [splat(builder, v, LANES) for v in values[3:]]
        moved_up = ir.VectorType(ir.IntType(32), LANES)(list(range(LANES - 1, 2 * LANES - 1)))
        last = [cgutils.alloca_once_value(builder, new) for new in added]
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LANES)) as (start, _):
            places = [
                builder.bitcast(builder.gep(entries, [start]), new.type.as_pointer())
                for entries, new in zip(lists, added, strict=True)
            ]
            own = [builder.load(place, align=8) for place in places]
            before = [
                builder.shuffle_vector(builder.load(earlier), vector, moved_up)
                for earlier, vector in zip(last, own, strict=True)
            ]
            changes, moves = (builder.fcmp_ordered(">", v[0], added[0]) for v in (own, before))
            for which in range(2):
                other = builder.select(moves, before[which], added[which])
                builder.store(builder.select(changes, other, own[which]), places[which], align=8)
                builder.store(own[which], last[which])

    return types.void(distances, indices, types.int64, types.float64, types.int64), generate


insert: Any = intrinsic(_insert)


@kernel
def average_neighbors(
    distances: FloatArray,
    indices: IntArray,
    length: int,
    points: FloatArray,
    line: int,
    left_out: FloatArray,
    ks: IntArray,
    by_distance: bool,
    out: FloatArray,
    is_settled: BoolArray,
) -> None:
    """For each query and each k, the mean outcome of the k nearest rows; tied ones share a place.

    `points` holds each point's rows and weight, and then its weighted outcomes, of which this is
    for one `line`. `left_out`, if it has rows, holds the same of each query's own row, which does
    not count. A query is not settled if a tie runs to the end of its list.
    """
    for query in range(len(distances)):
        place = done = 0
        rows = weight = total = 0.0
        is_exact = False
        while done < ks.size and place < length:
            distance, own_rows, own_weight, own_total = distances[query, place], 0.0, 0.0, 0.0
            if place == 0 and len(left_out):
                own_rows, own_weight, own_total = (
                    -1.0,
                    -left_out[query, 1],
                    -left_out[query, 2 + line],
                )
            while place < length and distances[query, place] <= distance * _TIED:
                point = indices[query, place]
                own_rows = own_rows + points[point, 0]
                own_weight = own_weight + points[point, 1]
                own_total = own_total + points[point, 2 + line]
                place += 1
            if own_rows == 0:
                continue
            # Rows at the query itself outweigh all others.
            nearness = (
                1.0
                if not by_distance or distance == 0
                else 0.0
                if is_exact
                else 1 / math.sqrt(distance)
            )
            is_exact |= distance == 0
            while done < ks.size and ks[done] <= rows + own_rows:
                share = nearness * (ks[done] - rows) / own_rows
                out[done, query] = (total + share * own_total) / (weight + share * own_weight)
                done += 1
            rows = rows + own_rows
            weight = weight + nearness * own_weight
            total = total + nearness * own_total
        is_settled[query] = place < length or length == len(points)
        for rest in range(done, ks.size):
            out[rest, query] = total / weight if weight else np.nan
