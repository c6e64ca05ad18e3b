"""The records and bundles of arrays that the kernels share.

Sums are integers, so they do not depend on their order: a histogram can be an exact difference of
two others, and the number of threads changes nothing. A row's *amount* packs its fixed-point
target above a count of 1. With weights, a second lane holds the row's integer *mass*.

Code 0 of every feature means missing.
"""

from typing import Any, NamedTuple

import numpy as np

from betahat.core.machine import Pointer

Record = Any
Records = Any

NUMERIC, CATEGORY, CHARGED_CATEGORY = range(3)  # a charged one pays for its many possible splits
BYTE_CODES = 256
CHUNK = 512  # rows gathered at a time; loops may read this far past a node's rows
PADDING = 16  # int64s between values that different threads write, to keep their cache lines apart

# A finished node. Its right child follows its left, and a leaf is its own left child.
# `test` is feature * 4 + BY_SUBSET + MISSING_RIGHT; for a subset, `threshold` is its first word.
NODE = np.dtype([("threshold", "<f8"), ("test", "<u4"), ("left", "<u4")])
MISSING_RIGHT, BY_SUBSET = 1, 2

_SPLIT_FIELDS = [
    ("score", "f8"),  # the gain, up to constants of the node
    ("left_total", "i8"),
    ("left_mass", "i8"),
    ("feature", "i4"),  # -1 for none
    ("cut", "i4"),  # the highest code that goes left
    ("missing_right", "i4"),
    ("subset", "i4"),  # where its bits start, with 1 for right; -1 for a numeric split
]
SPLIT = np.dtype([*_SPLIT_FIELDS, ("padding", "i8", (PADDING,))], align=True)
GROWING = np.dtype(
    [
        *_SPLIT_FIELDS,
        ("gain", "f8"),
        ("total", "i8"),
        ("mass", "i8"),
        ("centre", "f8"),  # a target is centre + unit * its fixed-point value / its mass
        ("unit", "f8"),
        ("typical", "f8"),  # the mean size of those values when they were last scaled
        ("value", "f8"),
        ("start", "i4"),  # this thread's rows of the node
        ("stop", "i4"),
        ("above", "i4"),  # the lowest code that went right; -1 while the targets need scaling anew
        ("left", "i4"),  # 0 for a leaf
        ("depth", "i4"),
        ("slot", "i4"),  # of its histograms
    ],
    align=True,
)
RULE = np.dtype(
    [
        *(
            (name, "i8")
            for name in (
                "n_rows",
                "n_features",
                "lanes",
                "count_bits",
                "subset_words",
                "subset_room",
            )
        ),
        *(
            (name, "i8")
            for name in ("max_depth", "max_leaves", "min_leaf", "min_split", "max_features")
        ),
        *(
            (name, "i8")
            for name in (
                "best_first",
                "random_cuts",
                "mixes_cuts",
                "exact",
                "has_charge",
                "keeps_leaves",
                "is_carried",
                "n_slots",
            )
        ),
        *((name, "i8") for name in ("rank", "team", "random", "n_nodes", "n_subset_words")),
        ("channel", "i8"),  # to the processes that have the other rows; 0 if there are none
        ("waited_until", "i8"),  # the end of this thread's last long wait for the team, in ns
        ("lateness", "f8"),  # the ns by which such waits have put the team behind one thread
        ("patience", "f8"),  # the lateness at which the team gives up
        ("l2", "f8"),
        ("mass_unit", "f8"),  # the mass of a row of average weight
        ("noise", "f8"),  # the gain that a pointless split of the present node would have
    ],
    align=True,
)


class Grower(NamedTuple):
    """One thread's view of a fit. Threads of a team each own a run of the rows."""

    rule: Record
    # The features, shared and never written.
    by_column: Pointer
    by_row: Pointer
    n_codes: Pointer
    kinds: Pointer
    has_missing: Pointer
    directions: Pointer
    edge_starts: Pointer
    lows: Pointer
    highs: Pointer
    # Shared by the team.
    targets: Pointer
    amounts: Pointer
    rows: Pointer
    spare_rows: Pointer
    signals: Pointer
    nodes: Records  # a row for each thread
    proposals: Records  # two for each thread
    proposed_subsets: Pointer
    histograms: Pointer
    # This thread's own.
    subsets: Pointer
    waiting: Pointer
    free_slots: Pointer
    features: Pointer
    gathered: Pointer
    gathered_codes: Pointer
    marks: Pointer
    bins: Pointer
    labels: Pointer
    running_totals: Pointer
    running_masses: Pointer
    scores: Pointer
    sort_keys: Pointer
    sort_order: Pointer


class Output(NamedTuple):
    """Room for finished trees. `used` counts the nodes and the words of subsets written so far."""

    nodes: Records
    values: Pointer
    covers: Pointer
    subsets: Pointer
    sizes: Pointer
    used: Pointer
