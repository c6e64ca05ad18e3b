"""The options that limit a tree's growth, checked once for all four models."""

import math
from dataclasses import dataclass

from betahat.core.options import number_in, one_of, whole_number
from betahat.core.tags import tagged

MAX_TREES = 100_000
MaxFeatures = int | float | str | None
"""A count, a share, "sqrt", "log2" or "all"."""


@tagged("Limits")
@dataclass(frozen=True)
class Limits:
    """None leaves a limit to the model. Row counts ignore weights and repeated draws."""

    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | None = None
    min_samples_split: int | None = None
    max_features: int | None = None

    def filled(self, defaults: "Limits") -> "Limits":
        return Limits(
            **{name: value or getattr(defaults, name) for name, value in vars(self).items()}
        )


def check_limits(n_features: int, max_features: MaxFeatures, *sizes: int | None) -> Limits:
    """`sizes` are the first four fields of `Limits`."""
    least = {"max_depth": 1, "max_leaf_nodes": 2, "min_samples_leaf": 1, "min_samples_split": 2}
    given = {
        name: whole_number(name, size, least[name])
        for name, size in zip(least, sizes, strict=True)
        if size is not None
    }
    if max_features is not None:
        given["max_features"] = _feature_count(max_features, n_features)
    return Limits(**given)


def _feature_count(option: MaxFeatures, n_features: int) -> int:
    if isinstance(option, str):
        named = {"sqrt": math.sqrt(n_features), "log2": math.log2(n_features), "all": n_features}
        return max(int(named[one_of("max_features", option, list(named))]), 1)
    if isinstance(option, float):
        return max(int(number_in("max_features", option, 0, 1, "(]") * n_features), 1)
    return whole_number("max_features", option, 1, n_features)
