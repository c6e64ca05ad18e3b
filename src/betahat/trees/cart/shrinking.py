"""A classification tree's probabilities. A node's own shares of the classes are too sure."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.trees.engine.flat import Trees
from betahat.trees.engine.kernels.pruning import sum_downward

# In rows, for validation to choose among.
SHRINKAGES = (0.25, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 256.0, 1024.0)


def shrunken_shares(tree: Trees, shares: FloatArray, shrinkage: float) -> FloatArray:
    """Each node's probabilities, from its `shares`, which have a line for each class.

    A split's steps from the parent to its children are scaled by n / (n + shrinkage), where the
    smaller child has n rows. So a small leaf leans on the nodes above it, and each class keeps
    its frequency on average. Last, all lean a little on equal shares, so that none is 0.
    """
    inner = np.flatnonzero(~tree.is_leaf)
    left, steps = tree.lefts[inner], shares.copy()
    smaller = np.minimum(tree.covers[left], tree.covers[left + 1])
    for child in (left, left + 1):
        steps[:, child] = (shares[:, child] - shares[:, inner]) * (smaller / (smaller + shrinkage))
    sum_downward(tree.nodes, steps)
    steps = np.maximum(steps, 0)
    floor = 1 / (tree.covers[0] + 2)
    return np.asarray(steps * ((1 - floor) / steps.sum(axis=0)) + floor / len(shares))
