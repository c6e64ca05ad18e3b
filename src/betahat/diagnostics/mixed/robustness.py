"""For a mixed model, the units that a conclusion must not rest on, and the errors that it must survive."""

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.design.design import Design
from betahat.design.roles import Groups
from betahat.linear.mixed.deletion import deletion_changes, independent_groups
from betahat.linear.mixed.model import MixedModel

_FEWEST_FOR_A_JACKKNIFE = 10  # groups; with fewer it has too little power to dispute anything
_MOST_CROSSED_LEVELS = 500  # beyond which refits take too long for a search


def outer_groups(model: MixedModel, design: Design) -> Groups | None:
    return independent_groups(design, model._net_of_groups(design))


def rival_errors(model: MixedModel, design: Design) -> list[str]:
    groups = outer_groups(model, design)
    has_enough = groups is not None and groups.count >= _FEWEST_FOR_A_JACKKNIFE
    return list(dict.fromkeys(["classical", "jackknife" if has_enough else model.errors]))


def can_search(model: MixedModel, design: Design) -> bool:
    is_small = sum(model.n_groups.values()) <= _MOST_CROSSED_LEVELS
    return is_small or outer_groups(model, design) is not None


def by_support(
    model: MixedModel, design: Design, groups: Groups, toward: FloatArray
) -> tuple[IntArray, FloatArray]:
    """The groups, from the one that adds most to a contrast, and how much each adds."""
    support = deletion_changes(design, model._net_of_groups(design), groups)[0] @ toward
    order = np.argsort(-support, kind="stable")
    return order, support[order]
