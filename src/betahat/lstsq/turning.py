"""A second pass that takes from a few columns what the columns before them explain.

Cross products lose digits where a column nearly repeats earlier ones, or the predictors nearly give
the outcome. What is left of such a column, formed without cancellation, has digits of its own, and
only its cross products need be summed again.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.lstsq.compensated import combinations, two_product
from betahat.lstsq.moments import inverse_of, total

_WEAK = 0.1  # the share of a column's length that is new in it
_NEGLIGIBLE = 2.0  # a part of a column that is this small beside what is left of it may stay


@dataclass(frozen=True, eq=False)
class Turned:
    """The columns and the outcome after the turn. Both maps are unit upper triangles."""

    cross: FloatArray
    of_shifted: FloatArray  # each as a combination of the shifted columns
    of_unshifted: FloatArray
    sizes: FloatArray  # their lengths, and more where forming them rounded more than usual


def weak_columns(cross: FloatArray, factor: FloatArray) -> tuple[IntArray, FloatArray]:
    """Their places, with the outcome's last, and for each the combination that gives what is left.

    `factor` is Cholesky's for `cross`. It need only be right to a few digits.
    """
    lengths, left = np.sqrt(cross.diagonal()), factor.diagonal()
    weak = np.append(np.flatnonzero(left[:-1] < _WEAK * lengths[:-1]), len(cross) - 1)
    recipes = inverse_of(factor).T[weak] * left[weak, None]
    recipes[np.abs(recipes) * lengths < _NEGLIGIBLE * left[weak, None]] = 0.0
    recipes[np.arange(weak.size), weak] = 1.0
    return weak, recipes


def is_light(recipes: FloatArray) -> bool:
    """Whether most columns take no part."""
    return bool(recipes.any(axis=0).mean() <= 0.5)


def turn(
    design: Rows, shift: FloatArray, cross: FloatArray, weak: IntArray, recipes: FloatArray
) -> Turned:
    # Shifting rounds, so the recipes are applied to the columns as they are stored.
    of_shifted, of_unshifted = np.eye(shift.size), np.eye(shift.size)
    recipes = np.column_stack([recipes[:, 0] - recipes @ shift, recipes[:, 1:]])
    of_unshifted[0] -= shift
    of_shifted[:, weak] = of_unshifted[:, weak] = recipes.T
    constants = np.hstack([recipes[:, :1], *two_product(recipes, shift)])
    of_shifted[0, weak] = list(map(math.fsum, constants.tolist()))

    sums = design.summed(functools.partial(_part_sums, shift, weak, recipes))
    cross = cross.copy()
    cross[weak], cross[:, weak] = sums[:, :-1], sums[:, :-1].T
    squares = cross.diagonal().copy()
    squares[weak] += sums[:, -1]
    return Turned(cross, of_shifted, of_unshifted, np.sqrt(squares))


def _part_sums(shift: FloatArray, weak: IntArray, recipes: FloatArray, part: Design) -> FloatArray:
    """For each weak column, its new cross products, and last the square of what was rounded."""
    used = np.flatnonzero(recipes.any(axis=0)) if is_light(recipes) else slice(None)
    early_shift = shift.copy()
    early_shift[used] = 0.0

    def of_block(block: FloatArray, span: slice) -> FloatArray:
        turned, rounded = combinations(recipes[:, used], block[used])
        block[used] -= shift[used, None]
        block[weak] = turned
        weights = part.weights(span)
        weighted = turned if weights is None else turned * weights
        weight = block.shape[1] if weights is None else weights.sum()
        return np.column_stack([weighted @ block.T, np.square(rounded) * weight])

    return total(part.map_blocks(of_block, early_shift, weighted=False))
