"""A series and its regressors on a regular grid of periods."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import DataError
from betahat.data.calendar.frequency import Frequency
from betahat.design.design import Design

MAX_MISSING = 1_000


@dataclass(frozen=True, eq=False)
class Grid:
    """A series with NaN in its missing periods, and its regressors, one to a row."""

    outcome: FloatArray
    regressors: FloatArray

    @classmethod
    def of(cls, values: FloatArray) -> "Grid":
        """One with no regressors."""
        return cls(values, np.empty((0, values.size)))

    def head(self, count: int) -> "Grid":
        return Grid(self.outcome[:count], self.regressors[:, :count])

    def filled(self) -> FloatArray:
        places, present = np.arange(self.outcome.size), ~np.isnan(self.outcome)
        return (
            self.outcome
            if present.all()
            else np.interp(places, places[present], self.outcome[present])
        )


def about_moving_average(values: FloatArray, period: int) -> FloatArray:
    """The values less their centred mean over a period, with a row for each cycle.

    The first is that of `values[period // 2]`, and NaN pads the last row.
    """
    window = np.convolve(np.ones(period), np.ones(2 - period % 2))
    rest = values[period // 2 : values.size - period // 2] - np.convolve(
        values, window / window.sum(), "valid"
    )
    return np.append(rest, np.full(-rest.size % period, np.nan)).reshape(-1, period)


def frequency_of(design: Design) -> Frequency | None:
    return None if design.roles.time is None else design.evaluator.timeline().frequency


def calendar_season(design: Design) -> int:
    """The periods in the most usual cycle of its dates; 1 if there is none."""
    return 1 if (frequency := frequency_of(design)) is None else frequency.season


def grid_of(design: Design, periods: IntArray | None = None) -> Grid:
    """`periods` number the rows from 0; by default as the design does."""
    periods = design.periods() if periods is None else periods
    block = design.block(slice(None), np.zeros(design.blueprint.width + 1))
    if (missing := periods[-1] + 1 - design.n_rows) > min(MAX_MISSING, design.n_rows):
        raise DataError(
            f"The series lacks {missing:,} of its {periods[-1] + 1:,} periods; the limit is half,"
            f" and {MAX_MISSING:,}. Use a later stretch or a coarser frequency."
        )
    rows = block[design.blueprint.intercept :]
    if missing:
        every = np.arange(periods[-1] + 1)
        rows = np.array([np.interp(every, periods, row) for row in rows])
        rows[-1, np.setdiff1d(every, periods, assume_unique=True)] = np.nan
    return Grid(rows[-1], rows[:-1])
