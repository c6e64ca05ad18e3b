"""For a mixed model, the search for a few groups on which a conclusion rests."""

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.linear.mixed.deletion import deletion_changes
from betahat.linear.mixed.model import MixedModel

_MOST_CROSSED_LEVELS = 500  # beyond which refits take too long for a search


def can_search(model: MixedModel, design: Design) -> bool:
    is_small = sum(model.n_groups.values()) <= _MOST_CROSSED_LEVELS
    return is_small or model._independent_groups(design) is not None


def by_support(
    model: MixedModel, design: Design, groups: Groups, toward: FloatArray
) -> tuple[IntArray, FloatArray]:
    """The groups, from the one that adds most to a contrast, and how much each adds."""
    support = deletion_changes(design, model._net_of_groups(design), groups)[0] @ toward
    order = np.argsort(-support, kind="stable")
    return order, support[order]
