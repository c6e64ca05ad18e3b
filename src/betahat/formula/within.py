"""rank(), winsorize(), scale() and demean(): each value beside the others of its group.

The cross-section of one time is always taken from the rows at hand, so nothing is learned for it.
Any other group, such as a firm, gets its constants from the training rows, and keeps them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Array, FloatArray, IntArray
from betahat.core.errors import DataError, FormulaError, name_rows
from betahat.core.options import flag, number_in
from betahat.core.ranks import group_ranks, padded_groups
from betahat.core.warning import warn
from betahat.data.column import Column
from betahat.formula import functions
from betahat.formula.functions import Site, Value, listed
from betahat.formula.grouping import Extent, Grouping
from betahat.formula.summaries import SAMPLE_SIZE, Values

_EVERYONE = -1.0  # the key of all the training rows together


class _Transform(NamedTuple):
    """Its functions take finite values, and the groups of those values."""

    among: Callable[[FloatArray, IntArray], FloatArray]  # the rows at hand, by codes from 0
    learn: Callable[[FloatArray, IntArray, FloatArray], FloatArray]  # also gets each code's key
    apply: Callable[[FloatArray, FloatArray, FloatArray], FloatArray]  # by keys, from a lesson


def _by_constants(
    constants: Callable[[FloatArray, IntArray], FloatArray],
    change: Callable[..., FloatArray],
) -> _Transform:
    """`constants` has a column for each group, whose entries `change` takes after the values.

    It gets them row by row, in arrays that it may overwrite.
    """

    def learn(values: FloatArray, codes: IntArray, keys: FloatArray) -> FloatArray:
        present = np.flatnonzero(np.bincount(codes))
        present = present[np.argsort(keys[present])]
        pooled = np.append(_EVERYONE, constants(values, np.zeros_like(codes)))
        own = np.vstack([keys[present], constants(values, codes)[:, present]])
        return np.column_stack([pooled, np.where(np.isnan(own), pooled[:, None], own)])

    def apply(values: FloatArray, keys: FloatArray, lesson: FloatArray) -> FloatArray:
        places = np.searchsorted(lesson[0], keys)
        return change(values, *(row.take(places) for row in lesson[1:]))

    def among(values: FloatArray, codes: IntArray) -> FloatArray:
        return change(values, *(row.take(codes) for row in constants(values, codes)))

    return _Transform(among, learn, apply)


def _means(values: FloatArray, codes: IntArray, sizes: IntArray) -> FloatArray:
    """Summed about one of the group's own values, so that a large mean costs no digits."""
    origins = np.zeros(sizes.size)
    origins[codes] = values
    return np.asarray(origins + np.bincount(codes, _less(values, origins.take(codes))) / sizes)


def _less(values: FloatArray, spare: FloatArray) -> FloatArray:
    """Written over `spare`, since on a large panel fresh memory costs more than the arithmetic."""
    return np.subtract(values, spare, out=spare)


def _quantiles(values: FloatArray, codes: IntArray, shares: FloatArray) -> FloatArray:
    """R's and NumPy's default, by share and group."""
    padded, sizes = np.append(values, np.inf), np.bincount(codes)
    quantiles = np.full((shares.size, sizes.size), np.nan)
    for positions in padded_groups(codes):
        ordered, groups = np.sort(padded[positions], axis=1), codes[positions[:, 0]]
        places, rows = shares[:, None] * (sizes[groups] - 1), np.arange(groups.size)
        below, above = (ordered[rows, side(places).astype(int)] for side in (np.floor, np.ceil))
        quantiles[:, groups] = below + (above - below) * (places % 1)
    return quantiles


def _thinned(values: FloatArray) -> FloatArray:
    """In order; of very many, the middle one of each of `SAMPLE_SIZE` equal runs."""
    count = min(values.size, SAMPLE_SIZE)
    return np.sort(values)[(2 * np.arange(count) + 1) * values.size // (2 * count)]


def _places_among(ordered: Array, values: Array) -> FloatArray:
    """How many lie below each value, counting half of those that equal it."""
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / 2


def _learn_ranks(values: FloatArray, codes: IntArray, keys: FloatArray) -> FloatArray:
    # Complex numbers sort by their real parts first.
    ordered = np.append(_EVERYONE + 1j * _thinned(values), np.sort(keys[codes] + 1j * values))
    return np.array([ordered.real, ordered.imag])


def _apply_ranks(values: FloatArray, keys: FloatArray, lesson: FloatArray) -> FloatArray:
    starts, stops = (np.searchsorted(lesson[0], keys + side) for side in (0, 0.5))
    places = _places_among(lesson[0] + 1j * lesson[1], keys + 1j * values)
    return (places - starts) / (stops - starts)


def _ranks_among(values: FloatArray, codes: IntArray) -> FloatArray:
    return np.asarray((group_ranks(values, codes) - 0.5) / np.bincount(codes)[codes])


def _as_learned(
    site: Site, transform: _Transform, values: FloatArray, rows: IntArray | slice, by: Grouping
) -> FloatArray:
    """For `rows`, which have a group and a finite value."""
    text, keys, n_rows = site.node.text, by.keys(), values.size
    values, codes = values[rows], by.codes[rows]
    if text not in site.learned:
        is_training = np.zeros(n_rows, bool)
        is_training[site.rows_to_learn_from()] = True
        if not (is_training := is_training[rows]).any():
            raise DataError(f"{text} needs values to learn from, and has none. Remove it.")
        site.learned[text] = transform.learn(values[is_training], codes[is_training], keys)
        if is_training.all():
            return transform.among(values, codes)
    lesson = site.learned[text]
    is_new = ~np.isin(keys, lesson[0])
    changed = transform.apply(values, np.where(is_new, _EVERYONE, keys)[codes], lesson)
    # Over time, a new group's own rows would include later ones.
    if by.extent == Extent.UNKNOWN:
        is_own = is_new & (np.bincount(codes, minlength=by.count) > 1)
        if (own := is_own[codes]).any():
            changed[own] = transform.among(values[own], codes[own])
        is_new &= ~is_own
    if site.training is None and (pooled := is_new[codes]).any():
        warn(
            f"The model has not seen the {by.by.text} of {name_rows(np.arange(n_rows)[rows][pooled])},"
            f" so {text} compares with all the training rows there. Refit to learn the new groups."
        )
    return changed


def _within(site: Site, transform: _Transform, x: Value, by: Grouping) -> Column:
    """A value that is missing or infinite stays so, and counts for nothing in its group."""
    values, has_group = site.vector(x), by.codes < by.count
    if not (is_counted := np.isfinite(values) & has_group).any():
        return Column(np.where(has_group, values, np.nan))
    rows = slice(None) if is_counted.all() else np.flatnonzero(is_counted)
    if by.extent == Extent.ONE_TIME:
        changed = transform.among(values[rows], by.codes[rows])
    else:
        changed = _as_learned(site, transform, values, rows, by)
    if isinstance(rows, slice):
        return Column(changed)
    every = np.where(has_group, values, np.nan)
    every[rows] = changed
    return Column(every)


def rank(site: Site, x: Value, by: Grouping | None = None) -> Column:
    """As a share, (rank - 1/2) / n, which means the same in groups of any size."""
    if by is not None:
        return _within(site, _Transform(_ranks_among, _learn_ranks, _apply_ranks), x, by)
    values = site.vector(x)
    ordered = site.learn(values, lambda known: _thinned(known.points))
    shares = _places_among(ordered, values) / ordered.size
    return Column(np.where(np.isfinite(values), shares, values))


def demean(site: Site, x: Value, by: Grouping | None = None) -> Value:
    return scale(site, x, scale=False, by=by)


def scale(
    site: Site, x: Value, center: Value = True, scale: Value = True, by: Grouping | None = None
) -> Value:
    if by is None:
        return functions.scale(site, x, center, scale)
    is_centred, is_scaled = flag("center", center), flag("scale", scale)

    def constants(values: FloatArray, codes: IntArray) -> FloatArray:
        sizes = np.bincount(codes)
        means = _means(values, codes, sizes) if is_centred else np.zeros(sizes.size)
        if not is_scaled:
            return means[None]
        gaps = _less(values, means.take(codes))
        spreads = np.sqrt(np.bincount(codes, np.square(gaps, out=gaps)) / (sizes - 1))
        return np.array([means, np.where((spreads > 0) & (sizes > 1), spreads, np.nan)])

    def change(values: FloatArray, mean: FloatArray, sd: FloatArray | None = None) -> FloatArray:
        gaps = _less(values, mean)
        if sd is not None:
            gaps /= sd
            gaps[np.isnan(sd)] = 0.0  # in a group that does not vary
        return gaps

    return _within(site, _by_constants(constants, change), x, by)


def _limits(site: Site, lower: Value, upper: Value | None) -> FloatArray:
    given = [*listed(lower), *(() if upper is None else listed(upper))]
    shares = [number_in("each limit", share, 0, 1, ends="[]") for share in given]
    if len(shares) == 1:
        shares.append(1 - shares[0])
    if len(shares) != 2 or shares[0] >= shares[1]:
        raise FormulaError(
            f"{site.node.text} needs the share to pull in at each end, as in winsorize(x, 0.01), or"
            " a lower and a higher quantile, as in winsorize(x, 0.01, 0.99)."
        )
    return np.array(shares)


def winsorize(
    site: Site,
    x: Value,
    lower: Value = 0.01,
    upper: Value | None = None,
    by: Grouping | None = None,
) -> Column:
    shares = _limits(site, lower, upper)
    if by is not None:
        limits = _by_constants(lambda values, codes: _quantiles(values, codes, shares), np.clip)
        return _within(site, limits, x, by)

    def quantiles(known: Values) -> FloatArray:
        return np.quantile(known.points, shares)

    values = site.vector(x)
    low, high = site.learn(values, quantiles)
    return Column(np.where(np.isfinite(values), np.clip(values, low, high), values))
