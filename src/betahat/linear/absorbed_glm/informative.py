"""Leaving out the rows that infinite effects would fit perfectly, which tell nothing of the slopes."""

from dataclasses import replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.errors import DataError
from betahat.design.design import Design
from betahat.families.family import Family


def without(design: Design, is_dropped: BoolArray) -> Design:
    if is_dropped.all():
        names = " or ".join(design.blueprint.absorbed_names)
        raise DataError(
            f"The effects of {names} can predict {design.blueprint.response} perfectly, alone or with"
            " the predictors, so no row is left to estimate a slope from. Absorb coarser groups,"
            " or use fewer terms."
        )
    if not is_dropped.any():
        return design
    rest = design.narrowed(np.flatnonzero(~is_dropped))
    count = design.sample.n_uninformative + int(is_dropped.sum())
    sample = replace(rest.sample, n_uninformative=count)
    return replace(rest, sample=sample, is_training_fold=design.is_training_fold)


def informative_rows(design: Design, family: Family) -> Design:
    """Without the groups whose outcomes are all at one limit. Dropping some may expose others."""
    plan, y = design.blueprint, design.observed()
    low, high = family.link.mean_range
    sides = [is_off for is_off in (y > low, y < high) if not is_off.all()]
    is_kept, count = np.ones(y.size, bool), -1
    while count != (count := int(is_kept.sum())):
        for index in plan.absorbed:
            codes = design.selection.take(design.encoded.values[index])
            for is_off_limit in sides:
                is_mixed = np.zeros(len(plan.variables[index].levels), bool)
                is_mixed[codes[is_off_limit & is_kept]] = True
                if not is_mixed.all():
                    is_kept &= is_mixed[codes]
    return without(design, ~is_kept)


def limits_of_levels(design: Design, family: Family, factors: tuple[int, ...]) -> FloatArray:
    """For each level, the infinite effect toward which its outcomes lean."""
    is_high = design.observed() >= family.link.mean_range[1]
    leanings = [
        np.bincount(
            design.selection.take(design.encoded.values[index]),
            is_high - 0.5,
            len(design.blueprint.variables[index].levels),
        )
        for index in factors
    ]
    return np.where(np.concatenate(leanings) > 0, np.inf, -np.inf)
