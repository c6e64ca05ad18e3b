"""The check that a design's sums of squares neither overflowed nor vanished."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.magnitudes import SQUARES_RANGE, unsquarable
from betahat.design.rows import Rows
from betahat.lstsq.moments import sum_blocks


def require_ordinary_units(design: Rows, shift: FloatArray, squares: FloatArray) -> None:
    """`squares` are the sums for each shifted column, with the outcome's last."""
    suspects = np.flatnonzero(~((squares > SQUARES_RANGE[0]) & (squares < SQUARES_RANGE[1])))
    if not suspects.size:
        return
    varies = (
        sum_blocks(design, lambda block, _: np.abs(np.sign(block[suspects])).sum(axis=1), shift) > 0
    )
    if np.any(varies):
        column = suspects[np.argmax(varies)]
        name = (*design.blueprint.column_names, design.blueprint.response)[column]
        raise unsquarable(name, is_small=squares[column] < 1)
