"""How large a model's errors are at a given row. `model.conformal` learns it; models keep it."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from scipy import special

from betahat.core.arrays import Array, BoolArray, FloatArray
from betahat.core.caller import option
from betahat.core.errors import DataError
from betahat.core.tags import tagged
from betahat.design.encoding import Encoded, RowIndex
from betahat.model.amounts import Scatter

if TYPE_CHECKING:
    from betahat.model.new_rows import NewRows

PREDICTION = -1
Shape = Literal["rising", "outward", "tails", "power", "missing", "level"]


@tagged("SpreadTerm")
@dataclass(frozen=True, eq=False)
class SpreadTerm:
    """One term of the log of the errors' size, in a variable's rank, its log or one of its levels."""

    variable: int  # or PREDICTION
    shape: Shape
    knots: FloatArray  # evenly spaced quantiles, or the level's code
    weight: float = 0.0

    def column(self, values: Array) -> FloatArray:
        if self.shape == "level":
            return (values == self.knots[0]).astype(np.float64)
        if self.shape == "missing":
            return np.isnan(values).astype(np.float64)
        if self.shape == "power":  # ranks would flatten the long tail of a skewed variable
            middle = self.knots[self.knots.size // 2]
            return np.nan_to_num(np.log(np.maximum(values, self.knots[0]) / middle))
        rank = np.nan_to_num(np.interp(values, self.knots, np.linspace(-1, 1, self.knots.size)))
        return {"rising": rank, "outward": np.abs(rank), "tails": rank**3}[self.shape]


def values_of(variable: int, encoded: Encoded, rows: RowIndex, predictions: FloatArray) -> Array:
    if variable == PREDICTION:
        return predictions
    return np.atleast_2d(encoded.values[variable])[0, rows]  # a basis's first function will do


@tagged("Calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """`scores` are evenly spaced quantiles of outcome less prediction, over the errors' size.

    Where the errors move together, in groups or over time, they are worth only `df` independent ones.
    """

    terms: tuple[SpreadTerm, ...]
    log_limits: tuple[float, float]
    scores: FloatArray
    n_scored: int
    source: str
    df: float = math.inf

    def size(self, encoded: Encoded, rows: RowIndex, predictions: FloatArray) -> FloatArray:
        logs = np.zeros(predictions.size)
        for term in self.terms:
            logs += term.weight * term.column(values_of(term.variable, encoded, rows, predictions))
        return np.exp(np.clip(logs, *self.log_limits))

    def _rank(self, level: float) -> int:
        return math.ceil((self.n_scored + 1) * level - 1e-9)

    def reaches(self, level: float) -> bool:
        return self._rank(level) <= self.n_scored

    def half_width(self, level: float) -> float:
        """The conformal quantile of the scores' sizes, widened as Student's t is if they are dependent."""
        if not self.reaches(level):
            most = math.floor(100 * self.n_scored / (self.n_scored + 1)) / 100
            raise DataError(
                f"Only {self.n_scored:,} rows could be held out, too few to calibrate a"
                f" {level * 100:g}% interval or set. Use {option('level', most)} or less, or more rows."
            )
        sizes = np.sort(np.abs(self.scores))
        place = math.ceil(self._rank(level) * sizes.size / self.n_scored)
        if self.df >= self.n_scored:
            return float(sizes[place - 1])
        # A quantile of few independent values tends to fall short by half of one of them.
        place += round(sizes.size * (1 / self.df - 1 / self.n_scored) / 2)
        dependent, independent = special.stdtrit([self.df, self.n_scored], (1 + level) / 2)
        return float(sizes[min(place, sizes.size) - 1] * dependent / independent)

    def ends(
        self, level: float, new: "NewRows", predictors: FloatArray, means: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """`predictors` are for the rows that can be predicted, and `means` for all."""
        margins = self.half_width(level) * new.spread(self.size(new.encoded, new.rows, predictors))
        return means - margins, means + margins


@tagged("AmountCalibration")
@dataclass(frozen=True, eq=False)
class AmountCalibration:
    """For an outcome that cannot be negative. The scores are those of `scatter`."""

    scatter: Scatter
    tails: Calibration

    def reaches(self, level: float) -> bool:
        return self.tails.reaches(level)

    def ends(
        self, level: float, new: "NewRows", predictors: FloatArray, means: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        score = self.tails.half_width(level)
        return self.scatter.outcomes_at(-score, means), self.scatter.outcomes_at(score, means)


@tagged("SetCalibration")
@dataclass(frozen=True, eq=False)
class SetCalibration:
    """The scores are held-out rows' log losses: those of each class's rows, and of all together."""

    by_class: tuple[Calibration, ...]
    pooled: Calibration

    def reaches(self, level: float) -> bool:
        return self.pooled.reaches(level)

    def members(self, lines: FloatArray, level: float, by_class: bool) -> BoolArray:
        """Whether each class is in each row's set, given a line of probabilities for each class.

        Nothing rules a class out if it has too few rows, or if the row cannot be predicted.
        """
        most = np.full(len(lines), self.pooled.half_width(level))
        if by_class:
            most[:] = [c.half_width(level) if c.reaches(level) else np.inf for c in self.by_class]
        least = np.exp(-most) - 2 * np.finfo(np.float64).eps  # rounding must not break a tie
        return np.asarray(~(lines < least[:, None]) | (lines == lines.max(axis=0)))


AnyCalibration = Calibration | AmountCalibration | SetCalibration
