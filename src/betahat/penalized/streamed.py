"""Penalised problems on data that comes in parts, from the moments of each segment of the rows."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.threads import spans
from betahat.design.design import Design
from betahat.design.encoding import block_rows
from betahat.design.rows import Rows
from betahat.lstsq.moments import block_moments, choose_shift, moments
from betahat.lstsq.units import require_ordinary_units
from betahat.penalized.problems import MomentProblem, Problem, Squares, squares_from
from betahat.resampling.segments import Segments

_FEWEST_ROWS = 4_096


def _segment_moments(
    segments: Segments, shift: FloatArray, part: Design
) -> tuple[FloatArray, FloatArray]:
    labels = segments.label(part).astype(np.min_scalar_type(segments.count))  # sorts by counting
    cross = np.zeros((segments.count, shift.size, shift.size))
    # Rows are sorted within a block, while it is in cache.
    for span in spans(part.n_rows, max(block_rows(shift.size) // 4, _FEWEST_ROWS)):
        block = part.block(span, shift).take(np.argsort(labels[span], kind="stable"), axis=1)
        ends = np.bincount(labels[span], minlength=segments.count).cumsum()
        for segment_cross, rows in zip(cross, np.split(block, ends, axis=1), strict=False):
            segment_cross += block_moments(rows) if rows.size else 0.0
    return cross, np.bincount(labels, part.selection.weights, segments.count).astype(np.float64)


@dataclass(eq=False)
class StreamedProblems:
    """As `Problems`. Knots and scales are those of all the rows, and are not learned in each fold."""

    design: Rows
    segments: Segments | None
    standardize: bool
    is_wide = False
    shares_sums = True

    def __post_init__(self) -> None:
        self.shift = choose_shift(self.design)
        if self.segments is not None:
            self.cross, self.weights = self.design.summed(
                functools.partial(_segment_moments, self.segments, self.shift)
            )

    def whole(self) -> Problem:
        cross = moments(self.design, self.shift)
        require_ordinary_units(self.design, self.shift, cross.diagonal())
        return MomentProblem(
            self.design, self.shift, cross, self.design.total_weight(), self.standardize
        )

    def of_fold(self, index: int) -> tuple[Rows, Problem, Squares]:
        assert self.segments is not None
        train, test = self.segments.folds[index]
        problem = MomentProblem(
            self.design,
            self.shift,
            self.cross[train].sum(axis=0),
            self.weights[train].sum(),
            self.standardize,
        )
        return (
            self.design,
            problem,
            functools.partial(
                squares_from, problem, self.cross[test].sum(axis=0), float(self.weights[test].sum())
            ),
        )
