"""The check that keeps every other kernel in bounds, whatever a model file holds."""

import numpy as np
from numba import int64

from betahat.core.arrays import BoolArray, IntArray
from betahat.core.jit import kernel
from betahat.trees.engine.kernels.layout import BY_SUBSET, Records

FAULTS = (
    "a node's children are outside its tree",
    "its nodes do not form trees",
    "a node tests a feature that does not exist",
    "a node's levels are outside the file",
)
_OUTSIDE, _NO_TREE, _NO_FEATURE, _NO_LEVELS = range(1, 5)


@kernel
def find_fault(
    nodes: Records, starts: IntArray, n_codes: IntArray, n_words: int, has_parent: BoolArray
) -> int:
    """The first fault's place among `FAULTS`, from 1; or 0. `starts` must already be sound."""
    for tree in range(starts.size - 1):
        start, stop = starts[tree], starts[tree + 1]
        for index in range(start, stop):
            node = nodes[index]
            left, feature, threshold = start + int64(node.left), node.test >> 2, node.threshold
            if index > start and not has_parent[index]:
                return _NO_TREE
            if left == index:
                if node.test or threshold != np.inf:
                    return _NO_TREE
                continue
            if left < index or left + 1 >= stop:
                return _OUTSIDE
            if has_parent[left] or has_parent[left + 1]:
                return _NO_TREE
            has_parent[left] = has_parent[left + 1] = True
            if feature >= n_codes.size or threshold != threshold:
                return _NO_FEATURE
            words = (n_codes[feature] + 63) >> 6
            if node.test & BY_SUBSET and not (words and 0 <= threshold <= n_words - words):
                return _NO_LEVELS
    return 0
