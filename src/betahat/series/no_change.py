"""The forecast that nothing changes, which every other has to beat."""

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.model.base import FlexibleModel, attached
from betahat.series.grid import Grid

NO_CHANGE = "no change"


def no_change_forecast(past: Grid, season: int, steps: int) -> FloatArray:
    """The last season over again; for a season of 1, the last value."""
    return past.filled()[np.arange(steps) % season - season]


@tagged("NoChangeModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NoChangeModel(FlexibleModel):
    """It predicts the outcome by an earlier value of it, which is its formula's one term."""

    kind = NO_CHANGE

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        return np.array(encoded.values[0][rows], np.float64)

    def _refit(self, design: Design) -> "NoChangeModel":
        return NoChangeModel(**attached(design))

    def _validate(self) -> None:
        if [variable.kind for variable in self._blueprint.variables] != ["number"]:
            raise ValueError("it does not have one numeric term")
