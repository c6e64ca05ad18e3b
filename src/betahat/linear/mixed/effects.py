"""The estimated variances and the predicted effects, and what they add to a row's prediction.

Effects are those of each grouping's whitened columns. A `change` is what one standard error of the
variances brings; there is a line of them for each independent direction of that uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray, require_shapes
from betahat.core.tags import tagged
from betahat.inference.satterthwaite import (
    SatterthwaiteCovariance,
    guarded_errors,
    satterthwaite_df,
)
from betahat.inference.variability import quadratic_form
from betahat.linear.mixed.groupings import Grouping, GroupRows


@tagged("GroupEffects")
@dataclass(frozen=True, eq=False)
class GroupEffects:
    grouping: Grouping
    covariance: FloatArray  # from which a level's effects are drawn
    covariance_changes: FloatArray
    rank: int  # of that covariance
    predicted: FloatArray  # [level, column]
    predicted_changes: FloatArray  # [level, column, change]
    loadings: FloatArray  # [level, column, coordinate]: how they fall as the coefficients rise

    @property
    def is_singular(self) -> bool:
        return self.rank < len(self.covariance)

    @property
    def user_covariance(self) -> FloatArray:
        """For the columns as the formula writes them."""
        to_user = self.grouping.to_user
        return np.asarray(to_user @ self.covariance @ to_user.T)


@tagged("CellCovariances")
@dataclass(frozen=True, eq=False)
class CellCovariances:
    """Between the effects of two groupings' levels that share a row, if the coefficients were known."""

    first: int
    second: int
    keys: IntArray  # as in `Cells`
    blocks: FloatArray  # [column, column, cell]


@tagged("RandomEffects")
@dataclass(frozen=True, eq=False)
class RandomEffects:
    """Each method takes the same rows of every grouping. A new level has the effect zero."""

    groups: tuple[GroupEffects, ...]
    cells: tuple[CellCovariances, ...]
    residual_variance: float
    residual_changes: FloatArray
    coefficient_changes: FloatArray  # [coordinate, change]
    is_identified: bool  # whether the data settle every variance and correlation

    def mean_variances(self, n_rows: int) -> FloatArray:
        """What each grouping adds to an average weighted row. Its columns' lengths are known."""
        sums = [group.covariance.trace() * group.grouping.n_levels for group in self.groups]
        return np.array(sums) / n_rows

    def each_level(self, index: int, columns: FloatArray) -> list[GroupRows]:
        """A row for each level of one grouping, with these values of its columns and no others."""
        count = self.groups[index].grouping.n_levels
        rows = [
            GroupRows(np.full(count, -1), np.zeros((len(group.covariance), count)))
            for group in self.groups
        ]
        rows[index] = GroupRows(np.arange(count), np.tile(columns[:, None], count))
        return rows

    def summed(self, field: str, rows: Sequence[GroupRows]) -> FloatArray:
        """For each row, its columns times its levels' values of a field of `GroupEffects`."""
        parts = (
            np.einsum(
                "ki,ik...->i...", columns * (codes >= 0), getattr(group, field)[codes.clip(0)]
            )
            for group, (codes, columns) in zip(self.groups, rows, strict=True)
        )
        return np.asarray(sum(parts))

    def known_variance(self, rows: Sequence[GroupRows]) -> FloatArray:
        """That of the error in the known levels' effects, if the coefficients were known.

        Two levels that never met are taken as uncorrelated, which errs a little on the wide side.
        """
        variance = np.zeros(rows[0].codes.size)
        for cells in self.cells:
            one, other = rows[cells.first], rows[cells.second]
            keys = one.codes * self.groups[cells.second].grouping.n_levels + other.codes
            places = np.searchsorted(cells.keys, keys).clip(max=cells.keys.size - 1)
            has_met = (one.codes >= 0) & (other.codes >= 0) & (cells.keys[places] == keys)
            part = np.einsum("ai,bi,abi->i", one.columns, other.columns, cells.blocks[..., places])
            variance += has_met * part * (1 if cells.first == cells.second else 2)
        return np.maximum(variance, 0.0)

    def new_variance(self, rows: Sequence[GroupRows]) -> FloatArray:
        """That of the new levels' effects, and then a line for each of its changes."""
        parts = (
            np.einsum(
                "ai,cab,bi->ci",
                columns * (codes < 0),
                np.array([group.covariance, *group.covariance_changes]),
                columns,
            )
            for group, (codes, columns) in zip(self.groups, rows, strict=True)
        )
        return np.asarray(sum(parts))

    def validate(self, rank: int, n_changes: int) -> None:
        require_shapes(
            (self.residual_changes, (n_changes,)), (self.coefficient_changes, (rank, n_changes))
        )
        widths = [len(group.grouping.terms) for group in self.groups]
        for group, width in zip(self.groups, widths, strict=True):
            group.grouping.validate()
            shape = group.grouping.n_levels, width
            require_shapes(
                (group.covariance, (width, width)),
                (group.covariance_changes, (n_changes, width, width)),
                (group.predicted, shape),
                (group.predicted_changes, (*shape, n_changes)),
                (group.loadings, (*shape, rank)),
            )
        for cells in self.cells:
            if not (0 <= cells.first <= cells.second < len(widths) and cells.keys.size):
                raise ValueError("its covariances belong to no grouping")
            shape = widths[cells.first], widths[cells.second]
            require_shapes((cells.blocks, (*shape, cells.keys.size)))


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The errors of predictions. `cautious` are the effects off the boundary, or `random` again."""

    covariance: SatterthwaiteCovariance
    random: RandomEffects
    cautious: RandomEffects

    def errors(
        self, rows: Sequence[GroupRows], coordinates: FloatArray, noise: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """For each row, the standard error of its prediction and the df of that.

        `coordinates` are the rows' fixed columns, as contrasts. `noise` is each row's multiple of
        the residual variance, and 0 for a mean. The variances' being estimated is allowed for as in
        Kackar and Harville (1984) and Prasad and Rao (1990).
        """
        random, cautious, covariance = self.random, self.cautious, self.covariance
        contrasts, of_new = coordinates - random.summed("loadings", rows), random.new_variance(rows)
        moves = coordinates @ random.coefficient_changes + random.summed("predicted_changes", rows)
        shares = random.known_variance(rows) / random.residual_variance + noise
        variances = shares * random.residual_variance + of_new[0] + covariance.variance(contrasts)
        variances += 2 * np.square(moves).sum(axis=1)
        changes = np.outer(random.residual_changes, shares) + of_new[1:]
        changes += covariance.variance_changes(contrasts)
        df = satterthwaite_df(variances, changes, covariance.residual_df)

        larger = cautious.known_variance(rows) + cautious.new_variance(rows)[0]
        larger += noise * cautious.residual_variance
        larger += quadratic_form(
            coordinates - cautious.summed("loadings", rows), covariance.cautious_meat
        )
        larger += np.square(cautious.summed("predicted", rows) - random.summed("predicted", rows))
        return guarded_errors(variances, larger, df), df
