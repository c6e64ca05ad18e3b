"""A series and its regressors on a regular grid of periods."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import DataError
from betahat.design.design import Design

MAX_MISSING = 1_000


@dataclass(frozen=True, eq=False)
class Grid:
    """A series with NaN in its missing periods, and its regressors, one to a row."""

    outcome: FloatArray
    regressors: FloatArray

    def head(self, count: int) -> "Grid":
        return Grid(self.outcome[:count], self.regressors[:, :count])

    def filled(self) -> FloatArray:
        places, present = np.arange(self.outcome.size), ~np.isnan(self.outcome)
        return (
            self.outcome
            if present.all()
            else np.interp(places, places[present], self.outcome[present])
        )


def grid_of(design: Design) -> Grid:
    periods = design.periods()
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
