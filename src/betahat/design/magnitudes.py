"""The refusal of values whose squares leave the range of floating point."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError

SQUARES_RANGE = (1e-250, 1e250)


def unsquarable(name: str, is_small: bool) -> DataError:
    return DataError(
        f"The values of {name} are too {'small' if is_small else 'large'} to be "
        "squared in floating point. Rescale them, or the weights, to within 1e-100 to 1e100."
    )


def require_squarable(name: str, values: FloatArray) -> None:
    least, most = np.sqrt(SQUARES_RANGE)
    size = max(values.max(initial=0), -values.min(initial=0))
    if size > most or 0 < size < least:
        raise unsquarable(name, is_small=size < least)
