"""What trees split on: the formula's variables themselves, with categories as codes."""

from dataclasses import dataclass, field

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import FormulaError
from betahat.core.tags import saved_as, tagged
from betahat.design.blueprint import Blueprint
from betahat.design.encoding import Encoded, RowIndex


@tagged("Feature")
@dataclass(frozen=True, eq=False)
class Feature:
    """A number, one function of a basis, or a category.

    A category's values are its codes, from 1 up with 0 for missing, unless it has too many levels
    for its rows: then they are numbers, which `target_encoding` holds by code.
    """

    name: str
    variable: int
    part: int = 0
    target_encoding: FloatArray | None = field(default=None, metadata=saved_as("level_scores"))

    def n_codes(self, blueprint: Blueprint) -> int:
        """For a category that splits by subsets; otherwise 0."""
        variable = blueprint.variables[self.variable]
        return (
            len(variable.levels) + 1
            if variable.kind == "factor" and self.target_encoding is None
            else 0
        )

    def values(self, encoded: Encoded, rows: RowIndex) -> FloatArray:
        values = encoded.values[self.variable]
        kind = encoded.blueprint.variables[self.variable].kind
        if kind != "factor":
            return (values[self.part] if kind == "basis" else values)[rows].astype(
                np.float64, copy=False
            )
        # A level that only held-out rows have counts as missing.
        codes = np.maximum(values[rows] + 1, 0)
        return (
            codes.astype(np.float64)
            if self.target_encoding is None
            else self.target_encoding[codes]
        )


def features_of(blueprint: Blueprint) -> tuple[Feature, ...]:
    """Trees find interactions themselves, so only the variables matter, not the terms."""
    if not blueprint.variables:
        raise FormulaError(f"{blueprint.formula} has no predictor for a tree to split on. Add one.")
    return tuple(
        Feature(variable.name + suffix, index, part)
        for index, variable in enumerate(blueprint.variables)
        for part, suffix in enumerate(variable.levels if variable.kind == "basis" else [""])
    )


def feature_matrix(
    features: tuple[Feature, ...], encoded: Encoded, rows: RowIndex, count: int
) -> FloatArray:
    matrix = np.empty((len(features), count))
    for row, feature in zip(matrix, features, strict=True):
        row[:] = feature.values(encoded, rows)
    return matrix
