"""Each query's list of nearest points, and the predictions that follow from it."""

import math

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.jit import inlined, kernel
from betahat.core.machine import Pointer

_TIED = 1 + 1e-9  # squared distances this close differ only by the rounding of the scaling


@inlined
def insert(distances: Pointer, indices: Pointer, count: int, distance: float, index: int) -> None:
    """Into a sorted list, whose last entry drops out."""
    place = count - 1
    while place and distances[place - 1] > distance:
        distances[place], indices[place] = distances[place - 1], indices[place - 1]
        place -= 1
    distances[place], indices[place] = distance, index


@kernel
def average_neighbors(
    distances: FloatArray,
    indices: IntArray,
    points: FloatArray,
    left_out: FloatArray,
    ks: IntArray,
    by_distance: bool,
    out: FloatArray,
    is_settled: BoolArray,
) -> None:
    """For each query and each k, the mean outcome of the k nearest rows; tied ones share a place.

    `points` holds each point's rows, weight and weighted outcome. `left_out`, if it has rows,
    holds each query's own weight and weighted outcome, which do not count. A query is not
    settled if a tie runs to the end of its list.
    """
    length = distances.shape[1]
    for query in range(len(distances)):
        place = done = 0
        rows = weight = total = 0.0
        is_exact = False
        while done < ks.size and place < length:
            distance, own_rows, own_weight, own_total = distances[query, place], 0.0, 0.0, 0.0
            if place == 0 and len(left_out):
                own_rows, own_weight, own_total = -1.0, -left_out[query, 0], -left_out[query, 1]
            while place < length and distances[query, place] <= distance * _TIED:
                point = indices[query, place]
                own_rows = own_rows + points[point, 0]
                own_weight = own_weight + points[point, 1]
                own_total = own_total + points[point, 2]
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
