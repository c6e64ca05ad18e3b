"""Which rows a fit uses, and in what order. This is the one place that drops missing rows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Array, BoolArray, FloatArray, IntArray
from betahat.core.errors import DataError, TooFewRowsError, counted
from betahat.core.tags import tagged
from betahat.data.calendar.timeline import in_time_order, shared_times
from betahat.design.roles import Groups, RoleNames, Roles, require_counts, require_valid_weights

_MOST_REPEATED = 20_000_000


@tagged("Sample")
@dataclass(frozen=True)
class SampleSummary:
    """A record of the rows used, without the rows."""

    n_input: int
    n_used: int
    missing: dict[str, int]  # by column; a row may count under several
    n_zero_weight: int
    roles: RoleNames
    checksums: dict[str, float]
    weights_checksum: float
    notes: tuple[str, ...]
    n_uninformative: int = 0  # rows that absorbed effects would fit perfectly
    total_frequency: int = 0  # of the rows used, if they have frequency weights

    @property
    def n_obs(self) -> int:
        """The observations that the rows stand for."""
        return self.total_frequency or self.n_used

    @property
    def n_dropped(self) -> int:
        return self.n_input - self.n_used

    def require_rows(self) -> None:
        if not self.n_used:
            worst = max(self.missing, key=self.missing.__getitem__, default=None)
            cause = (
                f"{worst!r} is missing in {counted(self.missing[worst], 'row')}"
                if worst
                else "all weights are 0"
            )
            raise TooFewRowsError(
                f"No row is left to fit: {cause}, of {self.n_input:,}. Leave that column out."
            )

    def summary(self) -> str:
        standing = f" for {self.n_obs:,} observations" if self.total_frequency else ""
        return f"{self.n_used:,} used{standing}, {self.dropped_summary()}"

    def dropped_summary(self) -> str:
        reasons = [f"{count:,} missing {name}" for name, count in self.missing.items()]
        if self.n_zero_weight:
            reasons.append(f"{self.n_zero_weight:,} with zero weight")
        if self.n_uninformative:
            reasons.insert(0, f"{self.n_uninformative:,} that carry no information")
        if len(reasons) > 8:
            reasons[8:] = [f"and {len(reasons) - 8} more columns"]
        return f"{self.n_dropped:,} dropped" + (f" ({', '.join(reasons)})" if reasons else "")


def usable_rows(
    n_rows: int, gaps: Mapping[str, BoolArray], roles: Roles
) -> tuple[BoolArray | None, dict[str, int], int]:
    """The rows to keep (None for all), the missing counts by column, and the zero weights."""
    keep, counts, n_zero = None, {}, 0
    for name, missing in gaps.items():
        if count := int(np.count_nonzero(missing)):
            counts[name] = count
            keep = ~missing if keep is None else keep & ~missing
    for weights, require_valid in (
        (roles.weights, require_valid_weights),
        (roles.frequency_weights, require_counts),
    ):
        if weights is not None:
            considered = np.ones(n_rows, bool) if keep is None else keep
            require_valid(weights.values, considered)
            if count := int(np.count_nonzero(zero := considered & (weights.values == 0))):
                keep, n_zero = considered & ~zero, n_zero + count
    return keep, counts, n_zero


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows in fitting order: by unit and time if there is a time, else as they came."""

    count: int
    index: IntArray | None  # positions in the table; None for all rows as they came
    weights: FloatArray | None = None  # times any frequencies
    clusters: tuple[Groups, ...] = ()
    periods: Groups | None = None
    units: Groups | None = None
    frequencies: FloatArray | None = None

    def rows(self, part: slice | IntArray) -> slice | IntArray:
        return part if self.index is None else self.index[part]

    def take(self, values: Array) -> Array:
        return values if self.index is None else values[..., self.index]

    @property
    def positions(self) -> IntArray:
        return np.arange(self.count) if self.index is None else self.index

    @property
    def is_dependent(self) -> bool:
        """Whether rows are tied to each other, so that leaving single ones out proves nothing."""
        return bool(self.clusters) or self.periods is not None

    def total_weight(self) -> float:
        return self.count if self.weights is None else float(self.weights.sum())

    def log_weights(self) -> float:
        """Summed over the observations that the rows stand for."""
        if self.weights is None:
            return 0.0
        if self.frequencies is None:
            return float(np.log(self.weights).sum())
        return float(self.frequencies @ np.log(self.weights / self.frequencies))

    def marks(self, n_rows: int) -> BoolArray:
        """For each of the table's `n_rows`, whether it is used."""
        is_used = np.zeros(n_rows, bool)
        is_used[self.positions] = True
        return is_used

    def spread(self, values: FloatArray, n_rows: int) -> FloatArray:
        """From fitting order to the table's `n_rows`, with NaN in those that are not used."""
        if self.index is None:
            return values
        by_row = np.full(n_rows, np.nan)
        by_row[self.index] = values
        return by_row

    def subset(self, part: IntArray) -> "Selection":
        def narrowed(groups: Groups) -> Groups:
            return Groups.of(groups.name, groups.codes[part])

        return Selection(
            part.size,
            self.positions[part],
            None if self.weights is None else self.weights[part],
            tuple(map(narrowed, self.clusters)),
            self.periods and narrowed(self.periods),
            self.units and narrowed(self.units),
            None if self.frequencies is None else self.frequencies[part],
        )

    def in_input_order(self, values: Array) -> Array:
        """Per-row values, from fitting order back to the order of the table."""
        return (
            values
            if self.periods is None
            else values[..., np.argsort(self.positions, kind="stable")]
        )


def _repeated(positions: IntArray, frequencies: FloatArray) -> IntArray:
    if frequencies.sum() > _MOST_REPEATED:
        raise DataError(
            f"This looks at each of the {frequencies.sum():,.0f} observations that the rows stand"
            f" for, and the limit is {_MOST_REPEATED:,}. Try it on a sample of them."
        )
    return positions.repeat(frequencies.astype(np.int64))


def select(n_rows: int, keep: BoolArray | None, roles: Roles) -> Selection:
    index = None if keep is None else np.flatnonzero(keep)
    if roles.time is not None and (index is None or index.size):
        index = in_time_order(np.arange(n_rows) if index is None else index, roles.time, roles.unit)
    frequencies = None
    if roles.frequency_weights is not None:
        frequencies = roles.frequency_weights.values[slice(None) if index is None else index]
        if roles.repeats_rows:
            index, frequencies = (
                _repeated(np.arange(n_rows) if index is None else index, frequencies),
                None,
            )
    rows = slice(None) if index is None else index
    weights = None if roles.weights is None else roles.weights.values[rows]
    if frequencies is not None:
        weights = frequencies if weights is None else weights * frequencies

    units = None if roles.unit is None else Groups.of(roles.names.unit, roles.unit.ids[rows])
    periods = None if roles.time is None else Groups.of(roles.names.time, roles.time.values[rows])
    if units and periods and periods.count > units.sizes.max(initial=0):
        assert roles.time is not None
        assert index is not None
        periods = Groups.of(periods.name, shared_times(roles.time, roles.unit, index).values)
    clusters = zip(roles.names.cluster, roles.cluster, strict=True)
    return Selection(
        n_rows if index is None else index.size,
        index,
        weights,
        tuple(Groups.of(name, column.ids[rows]) for name, column in clusters),
        periods,
        units,
        frequencies,
    )
