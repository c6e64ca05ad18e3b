"""Penalised problems on data that comes in parts, from the moments of each segment of the rows."""

import functools
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.formula.design import Design
from betahat.formula.stream import Stream
from betahat.linear.moments import choose_shift, moments
from betahat.penalized.problems import MomentProblem, Problem, Squares, moments_of, squares_from
from betahat.resampling.segments import Segments


def _segment_moments(
    segments: Segments, shift: FloatArray, part: Design
) -> tuple[FloatArray, FloatArray]:
    labels = segments.label(part)
    members = [np.flatnonzero(labels == segment) for segment in range(segments.count)]
    return np.array(moments_of(part, shift, members)), np.bincount(
        labels, part.selection.weights, segments.count
    ).astype(np.float64)


@dataclass(eq=False)
class StreamedProblems:
    """As `Problems`. Knots and scales are those of all the rows, and are not learned in each fold."""

    design: Stream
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
        return MomentProblem(
            self.design, self.shift, cross, self.design.total_weight(), self.standardize
        )

    def of_fold(self, index: int) -> tuple[Stream, Problem, Squares]:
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
