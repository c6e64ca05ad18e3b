"""TreeSHAP: each prediction as a baseline plus one contribution for each feature."""

import functools

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.progress import progress
from betahat.core.threads import map_ordered, spans
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.explaining import add_contributions, trace_features

_STEPS_PER_CALL = 5_000_000


@functools.cache
def _quadrature(count: int) -> tuple[FloatArray, FloatArray]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def _add_tree(tree: Trees, matrix: FloatArray, out: FloatArray) -> None:
    size = tree.nodes.size
    parents = np.empty(size, np.int64)
    earlier = np.empty(size, np.int64)
    shares = np.empty(size)
    trace_features(tree.nodes, tree.covers, parents, earlier, shares)
    distinct, above = np.zeros(size, np.int64), np.arange(size)
    while above.any():  # count the features on each node's path
        distinct, above = distinct + ((earlier[above] == 0) & (above > 0)), parents[above]
    points, weights = _quadrature(int(distinct.max()) // 2 + 1)
    gap = np.array([1 - shares, -shares]).T[:, :, None]  # o - z, for o = 1 and o = 0
    factor = shares[:, None, None] + points * gap
    before = earlier[:, None], [0, 0, 1]
    factors = factor[:, [0, 1, 1]] / factor[before]
    credits = ((gap / factor)[:, [0, 1, 1]] - (gap / factor)[before]) * weights
    tables = np.ascontiguousarray(factors), np.ascontiguousarray(credits)
    states, products = np.empty(size, np.uint8), np.empty((size, points.size))
    lines = tree.node_values()
    for values, parts in list(zip(lines, out, strict=True))[1 if tree.n_classes else 0 :]:
        add_contributions(
            tree.nodes, values, tree.words, earlier, *tables, matrix, states, products, parts
        )


def contributions(trees: Trees, matrix: FloatArray, n_jobs: int | None) -> FloatArray:
    """By line, feature and row. With the trees' root values, they sum to the trees' total."""
    n_rows = matrix.shape[1]
    rows_at_once = max(_STEPS_PER_CALL // int(np.diff(trees.starts).max(initial=1)), 1)
    trees_at_once = min(max(rows_at_once // max(n_rows, 1), 1), 32)
    tasks = [
        (rows, run)
        for rows in spans(n_rows, rows_at_once)
        for run in spans(len(trees), trees_at_once)
    ]

    def of_task(task: tuple[slice, slice]) -> FloatArray:
        block = matrix[:, task[0]].copy()
        part = np.zeros((trees.n_lines, *block.shape))
        for index in range(task[1].start, task[1].stop):
            _add_tree(trees.between(index, index + 1), block, part)
        return part

    out = np.zeros((trees.n_lines, *matrix.shape))
    with progress("Explaining", len(tasks)) as advance:
        for (rows, _), part in zip(tasks, map_ordered(of_task, tasks, n_jobs), strict=True):
            out[..., rows] += part
            advance(1)
    if trees.n_classes:  # what the other classes gain, the first loses
        out[0] = -out[1:].sum(axis=0)
    return out
