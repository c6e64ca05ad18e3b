"""The records and bundles of arrays that the kernels share.

Gradients and Hessians are integers, so their sums do not depend on their order: a histogram can be
the exact difference of two others, and the number of threads changes nothing.

A *packed* value holds a fixed-point gradient in its high bits and a count of rows in its low
`count_bits`, so that one addition sums both. Unless every row's Hessian is 1, a second *lane* holds
the Hessian. Under squared loss that is the row's weight. Gradients have the sign of the step to take.

Code 0 of every feature means missing.
"""

from typing import Any, NamedTuple

import numpy as np

from betahat.core.machine import Pointer

Record = Any
Records = Any

# A penalised category pays for its many possible splits.
NUMERIC, CATEGORY, PENALISED_CATEGORY = range(3)
BYTE_CODES = 256
CHUNK = 512  # rows gathered at a time; loops may read this far past a node's rows
PADDING = 16  # int64s between values that different threads write, to keep their cache lines apart

# A finished node. Its right child follows its left, and a leaf is its own left child.
# `test` is feature * 4 + BY_SUBSET + MISSING_RIGHT; for a subset, `threshold` is its first word.
NODE = np.dtype([("threshold", "<f8"), ("test", "<u4"), ("left", "<u4")])
MISSING_RIGHT, BY_SUBSET = 1, 2
# One class's share of a leaf. `count` is of the leaf's entries from this one on.
SHARE = np.dtype([("share", "<f8"), ("label", "<u4"), ("count", "<u4")])

_SPLIT_FIELDS = [
    ("score", "f8"),  # see `splitting.split_score`
    ("left_packed_sum", "i8"),
    ("left_sum_hessians", "i8"),
    ("feature", "i4"),  # -1 for none
    ("cut", "i4"),  # the highest code that goes left
    ("missing_right", "i4"),
    ("subset", "i4"),  # where its bits start, with 1 for right; -1 for a numeric split
]
SPLIT = np.dtype([*_SPLIT_FIELDS, ("padding", "i8", (PADDING,))], align=True)
GROWING_NODE = np.dtype(
    [
        *_SPLIT_FIELDS,
        ("gain", "f8"),
        ("packed_sum", "i8"),
        ("sum_hessians", "i8"),
        ("centre", "f8"),  # a row's target is centre + unit * its gradient / its Hessian
        ("unit", "f8"),
        ("mean_abs_gradient", "f8"),  # when the gradients were last quantised
        ("value", "f8"),
        ("start", "i4"),  # this thread's rows of the node
        ("stop", "i4"),
        ("above", "i4"),  # the lowest code that went right; -1 if it must be quantised anew
        ("left", "i4"),  # 0 for a leaf
        ("depth", "i4"),
        ("slot", "i4"),  # of its histograms, in the pool
    ],
    align=True,
)

# What is fixed for a whole fit. No kernel writes to it.
PARAMS = np.dtype(
    [
        ("n_rows", "i8"),  # in this process
        ("n_features", "i8"),
        ("lanes", "i8"),  # 1 if every Hessian is 1, and otherwise 2
        ("count_bits", "i8"),
        ("subset_words", "i8"),  # 64-bit words in the widest category's subset
        ("subset_room", "i8"),  # words for all the subsets of one tree
        ("max_depth", "i8"),
        ("max_leaves", "i8"),
        ("min_samples_leaf", "i8"),
        ("min_samples_split", "i8"),
        ("max_features", "i8"),
        ("best_first", "i8"),
        ("mixes_cuts", "i8"),  # bagged trees with odd seeds take random cuts
        ("exact", "i8"),  # every distinct value is tried as a cut
        ("keeps_leaves", "i8"),  # their histograms, from which the next root's are made
        ("n_slots", "i8"),  # in the pool of histograms; 0 for the columnwise search
        # Each row's weighted gradient awaits quantising as a float in its first lane; no `targets`.
        ("takes_gradients", "i8"),
        ("dispersion", "f8"),  # if so: the gradients' variance over their Hessian
        ("l2", "f8"),  # in the Hessians' units
        ("hessian_unit", "f8"),  # an average row's weight, and so a Hessian of 1
    ],
    align=True,
)
# What one thread changes as it grows a tree.
STATE = np.dtype(
    [
        ("n_nodes", "i8"),
        ("n_subset_words", "i8"),
        ("random", "i8"),  # the counter from which random numbers are made
        ("random_cuts", "i8"),  # this tree tries one random cut of each feature
        ("root_is_carried", "i8"),  # its gradients and histograms are left by the last tree
        ("noise", "f8"),  # the gain that a pointless split of the present node would have
    ],
    align=True,
)
# One thread's place among those that grow the same tree.
TEAM = np.dtype(
    [
        ("rank", "i8"),
        ("size", "i8"),
        ("channel", "i8"),  # to the processes that have the other rows; 0 if there are none
        ("waited_until", "i8"),  # the end of this thread's last long wait at the barrier, in ns
        ("lateness", "f8"),  # the ns by which such waits have put the team behind one thread
        ("patience", "f8"),  # the lateness at which the team gives up
    ],
    align=True,
)


class Grower(NamedTuple):
    """One thread's view of a fit. Threads of a team each own a range of the rows."""

    params: Record
    state: Record
    team: Record
    # The features, shared and never written.
    by_column: Pointer
    by_row: Pointer
    n_codes: Pointer
    kinds: Pointer
    has_missing: Pointer
    directions: Pointer  # of monotone constraints
    edge_starts: Pointer
    lows: Pointer
    highs: Pointer
    # Shared by the team.
    targets: Pointer  # what the tree is to fit: each row's gradient over its Hessian
    gradients: Pointer  # each row's packed gradient, and then its Hessian if there are two lanes
    rows: Pointer  # row numbers, of which each node has a range
    spare_rows: Pointer
    signals: Pointer  # for each thread, its arrivals at the barrier and a few numbers to pass on
    nodes: Records  # a row for each thread
    proposals: Records  # each thread's best split of each of two siblings
    proposed_subsets: Pointer
    histograms: Pointer
    # This thread's own.
    subsets: Pointer
    waiting: Pointer  # the leaves that may yet be split
    free_slots: Pointer
    features: Pointer  # in the order in which they are drawn
    gathered: Pointer
    gathered_codes: Pointer
    marks: Pointer
    bins: Pointer
    labels: Pointer  # the highest code of each of the `bins`
    running_packed_sums: Pointer
    running_hessians: Pointer
    scores: Pointer
    sort_keys: Pointer
    sort_order: Pointer


class ClassWork(NamedTuple):
    """One thread's memory for an outcome of classes."""

    n_classes: int
    # For each class: its score, and its weight in the node and on the left of a split.
    scores: Pointer
    totals: Pointer
    lefts: Pointer
    # For the exact search: the node's rows as a linked list for each code, and an order of codes.
    first_rows: Pointer
    next_rows: Pointer
    order: Pointer
    # Room for the finished leaves' classes, and the count written so far.
    shares: Records
    used: Pointer


class Output(NamedTuple):
    """Room for finished trees. `used` counts the nodes and the words of subsets written so far."""

    nodes: Records
    values: Pointer
    covers: Pointer
    subsets: Pointer
    sizes: Pointer
    used: Pointer
