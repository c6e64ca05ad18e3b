"""What one fit, of all the rows or of a fold, knows before its first step."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from betahat.core.arrays import BoolArray, FloatArray
from betahat.core.threads import spans
from betahat.lstsq.units import require_ordinary_units
from betahat.penalized.choice import PenaltySettings, penalized_columns
from betahat.penalized.glm.deviances import Deviance
from betahat.penalized.glm.pieces import Piece, Pieces
from betahat.penalized.glm.quadratics import Sample
from betahat.penalized.problems import is_varying

_PRIOR_SD = 4.0  # of the change in the linear predictor over a column's reach


@dataclass(eq=False)
class Training:
    """Arrays have an entry for each coefficient. Standard coefficients are those times `scales`."""

    pieces: Pieces
    sample: Sample
    n_rows: float
    weight: float
    start: FloatArray  # the same mean for every row
    scales: FloatArray  # 0 for a column that does not vary
    reaches: FloatArray  # how far out a column's influential rows lie: E|x|^3 / E x^2
    penalty_weights: FloatArray  # on the standard coefficients; 0 for a free one
    l1_ratio: float
    axes: FloatArray | None = None  # its columns as combinations of the design's, once rotated
    curvature: float = 0.0  # the mean at the start
    has_prior: bool = False

    @property
    def is_free_slope(self) -> BoolArray:
        is_free = (self.penalty_weights == 0) & (self.scales > 0)
        first = int(self.pieces.rows.blueprint.intercept)
        is_free.reshape(self.sample.deviance.n_lines, -1)[:, :first] = False
        return is_free

    def ridges(self, penalty: float) -> FloatArray:
        """The L2 penalty on each standard coefficient.

        Free slopes that separate the outcome have no finite estimate, and then get a weak prior.
        """
        ridges = penalty * (1 - self.l1_ratio) * np.square(self.penalty_weights)
        if self.has_prior:
            free = self.is_free_slope
            precision = np.square(self.reaches[free] / self.scales[free] / _PRIOR_SD)
            ridges[free] = 4 * self.curvature * precision / self.n_rows  # 4: as for even odds
        return ridges

    def cost(self, coefficients: FloatArray, penalty: float) -> float:
        """What the penalty adds to the objective."""
        standard = np.abs(coefficients * self.scales)
        lasso = penalty * self.l1_ratio * (self.penalty_weights @ standard)
        return float(lasso + self.ridges(penalty) @ np.square(standard) / 2)

    def on_design(self, coefficients: FloatArray) -> FloatArray:
        """With a line for each linear predictor, and an entry for each of the design's columns."""
        lines = coefficients.reshape(*coefficients.shape[:-1], self.sample.deviance.n_lines, -1)
        return lines if self.axes is None else lines @ self.axes


@np.errstate(over="ignore", invalid="ignore")  # overflow is reported by name later
def _sums(deviance: Deviance, sets: BoolArray, piece: Piece) -> tuple[FloatArray, ...]:
    is_in = sets[:, piece.segments]
    weights = is_in * piece.weights
    powers = np.empty((3, len(sets), len(piece.block)))
    for span in spans(len(piece.block), 100_000 // piece.y.size + 1):
        columns = piece.block[span]
        squares = np.square(columns)
        for power, values in zip(powers, (columns, squares, squares * abs(columns)), strict=True):
            power[:, span] = weights @ values.T
    # Summed alike, so that a mean of ones is exactly 1.
    lines = (np.ones(piece.y.size), piece.offset, *deviance.targets(piece.y))
    totals = np.array([(weights * line).sum(axis=1) for line in lines])
    return is_in.sum(axis=1), totals[0], totals[1], totals[2:].T, *powers


def trainings(
    pieces: Pieces, deviance: Deviance, sets: BoolArray, settings: PenaltySettings
) -> list[Training]:
    """One for each line of `sets`, which marks the segments to fit."""
    rows, n_lines = pieces.rows, deviance.n_lines
    first = int(rows.blueprint.intercept)
    is_penalized = np.append(np.zeros(first, bool), penalized_columns(rows, settings))
    sums = pieces.summed(functools.partial(_sums, deviance, sets))
    require_ordinary_units(rows, pieces.shift, np.append(sums[-2][0], 1.0))
    found = []
    for segments, count, weight, *totals in zip(sets, *sums, strict=True):
        offset, target, means, squares, cubes = (total / weight for total in totals)
        # A class that no row has would get a probability of 0. It gets half a row's worth.
        is_absent = deviance.is_at_limit(target)
        added = is_absent * 0.5 / (count + is_absent.sum())
        kept = 1 - added.sum() * (2 if n_lines == 1 else 1)
        start = np.zeros((n_lines, means.size))
        if first:
            start[:, 0] = deviance.predictors(kept * target + added) - offset
        variances = squares - first * np.square(means)
        varies = is_varying(variances, squares, pieces.shift[:-1])
        scales = np.sqrt(np.where(varies, variances, 0.0))
        scales[:first] = 1.0
        with np.errstate(all="ignore"):
            reaches = np.fmax(np.nan_to_num(cubes / squares, posinf=0.0), scales)
            weights = np.where(scales > 0, 1.0 if settings.standardize else 1 / scales, 0.0)
        found.append(
            Training(
                pieces,
                Sample(deviance, segments, kept, added),
                count,
                weight,
                start.ravel(),
                np.tile(scales, n_lines),
                np.tile(reaches, n_lines),
                np.tile(weights * is_penalized, n_lines),
                settings.l1_ratio,
            )
        )
    return found


def rotated(training: Training) -> Training:
    """For ridge on more columns than rows: the same problem, on the penalised columns' principal axes."""
    piece, n_lines = training.pieces.only_piece, training.sample.deviance.n_lines
    assert piece is not None
    width = len(piece.block)
    units = (training.scales * training.penalty_weights)[:width]
    free = np.flatnonzero((units == 0) & (training.scales[:width] > 0))
    factors = 1 / np.where(units > 0, units, np.inf)
    fitted = piece.only(training.sample.segments)
    columns = fitted.block * factors[:, None] * np.sqrt(fitted.weights / training.weight)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > 1e-13 * values[-1]
    lengths = np.sqrt(values[kept])
    principal = (vectors[:, kept] / lengths).T @ columns.T * factors
    axes = np.vstack([free[:, None] == np.arange(width), principal])

    def extended(values: FloatArray, of_axes: FloatArray) -> FloatArray:
        by_line = values.reshape(n_lines, -1)[:, free]
        return np.hstack([by_line, np.tile(of_axes, (n_lines, 1))]).ravel()

    old = training.pieces
    return replace(
        training,
        pieces=Pieces(
            old.rows, old.shift, old.segments, [piece._replace(block=axes @ piece.block)]
        ),
        start=extended(training.start, np.zeros(lengths.size)),
        scales=extended(training.scales, lengths),
        reaches=extended(training.reaches, lengths),
        penalty_weights=extended(training.penalty_weights, 1 / lengths),
        axes=axes,
    )
