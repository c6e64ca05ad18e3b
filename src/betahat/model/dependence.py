"""How much less errors tell when they move together, in groups or over time."""

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.design.roles import Groups
from betahat.design.selection import Selection


def effective_size(errors: FloatArray, selection: Selection) -> float:
    """How many independent errors would measure their spread as well. They are in fitting order.

    For normal errors, that is n² over the sum of all their squared correlations.
    """
    centred = errors - errors.mean()
    if not selection.is_dependent or not centred.any():
        return float(errors.size)
    centred /= np.abs(centred).max()  # so that no square overflows
    excess = [_within_groups(centred, groups) for groups in selection.clusters]
    if selection.periods is not None:
        excess += [_within_groups(centred, selection.periods), _over_time(centred, selection)]
    return errors.size / (1 + sum(excess))


def _within_groups(centred: FloatArray, groups: Groups) -> float:
    """A row's squared correlations with the rest of its group, summed."""
    pairs = float(groups.sizes @ (groups.sizes - 1.0))
    if not pairs:
        return 0.0
    squares = centred @ centred
    products = np.square(np.bincount(groups.codes, centred)).sum() - squares
    correlation = np.clip(products / pairs / (squares / centred.size), 0, 1)
    return float(correlation**2 * pairs / centred.size)


def _over_time(centred: FloatArray, selection: Selection) -> float:
    """The same with the rest of its unit's series, taken as an AR(1)."""
    units = selection.units
    products = centred[1:] * centred[:-1]
    if units is not None:
        products = products[units.codes[1:] == units.codes[:-1]]
    if not products.size:
        return 0.0
    length = centred.size / (1 if units is None else units.count)
    correlation = np.clip(products.mean() / np.square(centred).mean(), 0, 1)
    lags = np.arange(1, length)
    return float(2 * (1 - lags / length) @ correlation ** (2 * lags))
