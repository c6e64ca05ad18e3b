"""Partial dependence: the mean prediction as one column is varied and the others stay as they are."""

from dataclasses import dataclass
from typing import Any

from betahat.core.arrays import FloatArray
from betahat.core.results import Plottable
from betahat.data.column import shown_values
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.explain.scenarios import Population
from betahat.model.base import Model

_MOST_ROWS, _GRID = 1_000, 40


@dataclass(frozen=True, eq=False, repr=False)
class PartialDependence(Plottable):
    """The mean prediction when one column is set to each of several values."""

    column: str
    response: str
    values: Any
    predictions: FloatArray
    n_rows: int
    _frames: FrameKind

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        return {"value": self.values, "prediction": self.predictions}

    @property
    def table(self) -> Frame:
        """Columns value and prediction."""
        return make_frame(self._columns(), self._frames)


def partial_dependence(model: Model, column: str, data: Data, values: Any) -> PartialDependence:
    population = Population.of(model, data, _MOST_ROWS)
    population.column(column)
    grid = population.grid(column, _GRID) if values is None else population.chosen(column, values)
    predictions = model.predict(population.table({column: grid}, grid.values.size))
    means = predictions.reshape(grid.values.size, population.shares.size) @ population.shares
    return PartialDependence(
        column,
        model._blueprint.response,
        shown_values(grid),
        means,
        population.shares.size,
        model._frames,
    )
