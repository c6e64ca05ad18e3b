"""Slow, obvious versions of the kernels."""

import itertools
import math

import numpy as np


def squared_error(y, w):
    return w @ (y - np.average(y, weights=w)) ** 2


def left_sides(values, is_category):
    """Every way to send rows left, missing ones to either side."""
    missing, distinct = np.isnan(values), np.unique(values[~np.isnan(values)])
    if is_category:
        sides = (
            np.isin(values, chosen)
            for size in range(len(distinct))
            for chosen in itertools.combinations(distinct, size + 1)
        )
    else:
        sides = (values <= cut for cut in distinct)
    return [side | extra for side in sides for extra in (missing, False)]


def best_split(x, categories, y, w, min_leaf):
    options = [
        (
            squared_error(y, w)
            - squared_error(y[left], w[left])
            - squared_error(y[~left], w[~left]),
            left,
        )
        for index, values in enumerate(x.T)
        for left in left_sides(values, index in categories)
        if min_leaf <= left.sum() <= len(y) - min_leaf
    ]
    return max(options, key=lambda option: option[0], default=(-1, None))


def grown(x, categories, y, w, leaves, min_leaf):
    """The fitted values of a tree grown best split first."""

    def candidate(rows):
        return rows, *best_split(x[rows], categories, y[rows], w[rows], min_leaf)

    tips = [candidate(np.arange(len(y)))]
    while len(tips) < leaves and max(tip[1] for tip in tips) > 0:
        rows, _, left = tips.pop(int(np.argmax([tip[1] for tip in tips])))
        tips += [candidate(rows[left]), candidate(rows[~left])]
    fitted = np.empty(len(y))
    for rows, *_ in tips:
        fitted[rows] = np.average(y[rows], weights=w[rows])
    return fitted


def expected_value(tree, row, known, node=0):
    """Follow the row where its feature is known, and average by the training rows elsewhere."""
    threshold, test, left = tree.nodes[node].tolist()
    if left == node:
        return tree.values[node]
    if test >> 2 not in known:
        return (
            sum(tree.covers[c] * expected_value(tree, row, known, c) for c in (left, left + 1))
            / tree.covers[node]
        )
    value = row[test >> 2]
    if test & 2:
        right = int(tree.subsets[int(threshold) + int(value) // 64]) >> int(value) % 64 & 1
    else:
        right = test & 1 if np.isnan(value) else int(value > threshold)
    return expected_value(tree, row, known, left + right)


def shapley_values(tree, row):
    count, values = len(row), np.zeros(len(row))
    for order in itertools.permutations(range(count)):
        values[list(order)] += np.diff(
            [expected_value(tree, row, order[:size]) for size in range(count + 1)]
        )
    return values / math.factorial(count)
