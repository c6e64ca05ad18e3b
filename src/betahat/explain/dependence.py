"""Partial dependence: the mean prediction as one column is varied and the others stay as they are."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.results import Plottable
from betahat.data.column import shown_values
from betahat.data.frames import Frame, FrameKind, make_frame
from betahat.data.table import Data
from betahat.explain.scenarios import Population, what_is_predicted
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
    _lines: dict[str, tuple[Any, ...]]  # what the columns of `predictions` are, if it has several

    def _columns(self) -> dict[str, Any]:
        """The columns of `table`, by name."""
        if not self._lines:
            return {"value": self.values, "prediction": self.predictions}
        ((name, labels),), count = self._lines.items(), len(self.values)
        is_text = isinstance(self.values, list)
        return {
            "value": self.values * len(labels) if is_text else np.tile(self.values, len(labels)),
            name: [label for label in labels for _ in range(count)],
            "prediction": self.predictions.T.ravel(),
        }

    @property
    def table(self) -> Frame:
        """Columns value and prediction, with class or quantile between if there are several."""
        return make_frame(self._columns(), self._frames)


def partial_dependence(model: Model, column: str, data: Data, values: Any) -> PartialDependence:
    population = Population.of(model, data, _MOST_ROWS)
    population.column(column)
    grid = population.grid(column, _GRID) if values is None else population.chosen(column, values)
    predictions = model.predict(population.table({column: grid}, grid.values.size))
    means = population.shares @ predictions.reshape(grid.values.size, population.shares.size, -1)
    lines = model._lines
    return PartialDependence(
        column,
        what_is_predicted(model),
        shown_values(grid),
        means if lines else means[:, 0],
        population.shares.size,
        model._frames,
        lines,
    )
