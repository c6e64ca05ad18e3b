"""Exact Shapley values of a tree, in time proportional to its nodes times its depth.

Let z be the share of the training rows that pass a leaf's tests on one feature, and o be 1 if the
row in hand does. The leaf's value v gives that feature v (o - z) times the integral over [0, 1] of
the other features' factors z + t (o - z). That is a polynomial, so Gauss-Legendre points give it exactly.
"""

from numba import int64

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.jit import kernel
from betahat.core.machine import address
from betahat.trees.engine.kernels.layout import Records
from betahat.trees.engine.kernels.predicting import goes_right

PASSED, JUST_FAILED, FAILED_BEFORE = range(3)


@kernel
def trace_features(
    nodes: Records, covers: FloatArray, parents: IntArray, earlier: IntArray, shares: FloatArray
) -> None:
    """For the edge into each node: the nearest edge above on the same feature (or 0), and z."""
    parents[0], earlier[0], shares[0] = 0, 0, 1.0
    for index in range(nodes.size):
        left = int64(nodes[index].left)
        if left == index:
            continue
        above = index
        while above and nodes[parents[above]].test >> 2 != nodes[index].test >> 2:
            above = parents[above]
        for child in range(left, left + 2):
            parents[child], earlier[child] = index, above
            shares[child] = shares[above] * covers[child] / covers[index]


@kernel
def add_contributions(
    nodes: Records,
    values: FloatArray,
    subsets: IntArray,
    earlier: IntArray,
    factors: FloatArray,
    credits: FloatArray,
    matrix: FloatArray,
    states: Array,
    products: FloatArray,
    out: FloatArray,
) -> None:
    """`factors` and `credits` hold, by node, state and point, each edge's change to the product
    and to its feature's share of it."""
    points, words = products.shape[1], address(subsets, 0)
    for row in range(matrix.shape[1]):
        states[0] = PASSED
        for point in range(points):
            products[0, point] = 1.0
        for index in range(nodes.size):
            node, product = nodes[index], address(products, index * points)
            if node.left == index:
                for point in range(points):
                    product[point] *= values[index]
                continue
            taken = node.left + goes_right(node, matrix[node.test >> 2, row], words)
            for child in range(node.left, node.left + 2):
                state = int64(child != taken) if states[earlier[child]] == PASSED else FAILED_BEFORE
                states[child] = state
                below = address(products, child * points)
                factor = address(factors, (3 * child + state) * points)
                for point in range(points):
                    below[point] = product[point] * factor[point]
        for index in range(nodes.size - 1, -1, -1):
            left = int64(nodes[index].left)
            if left == index:
                continue
            product, first = address(products, index * points), address(products, left * points)
            first_credit = address(credits, (3 * left + states[left]) * points)
            second_credit = address(credits, (3 * left + 3 + states[left + 1]) * points)
            total = 0.0
            for point in range(points):
                product[point] = first[point] + first[points + point]
                total += (
                    first[point] * first_credit[point]
                    + first[points + point] * second_credit[point]
                )
            out[nodes[index].test >> 2, row] += total
