"""The fit of one quantile."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.tags import tagged
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.m_estimation.columns import Columns
from betahat.linear.m_estimation.errors import WorkingRows
from betahat.linear.m_estimation.model import MEstimate, SandwichModel
from betahat.linear.quantile.errors import quantile_errors
from betahat.linear.quantile.program import solve_program
from betahat.model.base import attached
from betahat.model.fit_stats import FitStats
from betahat.model.new_rows import NewRows
from betahat.model.original_units import BackTransform

_FEWEST_IN_A_TAIL = 10  # held-out rows, for the centre of an interval
_FEWEST_BEYOND = 2  # rows for each coefficient, below which intervals cover too little


@tagged("QuantileStats")
@dataclass(frozen=True)
class QuantileStats(FitStats):
    """`objective` is the weighted sum of the pinball losses, and `null_objective` that of a constant.

    `pseudo_r2` is the share of the second that the predictors remove (Koenker and Machado, 1999).
    Of several quantiles, both are summed, and `rmse` and `r2` are those of the most central.
    """

    objective: float
    null_objective: float
    pseudo_r2: float
    df_resid: int

    @classmethod
    def of(cls, fit: FitStats, objective: float, null: float, df_resid: int) -> "QuantileStats":
        pseudo_r2 = 1 - objective / null if null else np.nan
        return cls(fit.nobs, fit.rmse, fit.r2, objective, null, pseudo_r2, df_resid)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OfQuantiles(SandwichModel):
    """How one quantile or several predict."""

    kind = "quantile_regression"

    def _in_original_units(self, new: NewRows, predictions: FloatArray) -> FloatArray:
        """A quantile of log(y) is the log of that of y, so it needs no correction."""
        inverse = BackTransform.of(self._blueprint.response)
        return inverse(new.spread(predictions, with_offset=True)).T

    def _interval_of_outcome(self, data: Data, level: float, original_units: bool) -> Frame:
        """It is centred on the held-out outcomes, since a quantile may lie far to one side."""
        new, calibration = self._new_rows(data), self._calibration
        present = self._central(self._predict_encoded(new.encoded, new.rows, new.count))
        predictions = new.spread(present, with_offset=True)
        tail = min(max((1 - level) / 2, _FEWEST_IN_A_TAIL / calibration.n_scored), 0.5)
        centre = np.quantile(calibration.scores, [tail, 1 - tail]).mean()
        middle = predictions + centre * new.spread(calibration.size(new.encoded, new.rows, present))
        centred = replace(calibration, scores=calibration.scores - centre)
        low, high = centred.ends(level, new, present, middle)
        return self._interval_frame(new, predictions, low, high, original_units)


@tagged("QuantileModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class QuantileModel(MEstimate, OfQuantiles):
    """One quantile's fit with its inference. `betahat.quantile_regression` makes one.

    `is_unique` is False if other coefficients fit as well, as any value between the middle two of
    an even count is a median.
    """

    quantile: float
    stats: QuantileStats
    is_unique: bool
    _is_stepped: bool

    @property
    def _quantiles(self) -> tuple[float, ...]:
        return (self.quantile,)

    @property
    def is_exact(self) -> bool:
        """Whether every row lies on the fit, which then supports no test."""
        return self.stats.objective == 0

    @property
    def _n_beyond(self) -> float:
        """The rows to expect on the quantile's far side."""
        return self.stats.nobs * min(self.quantile, 1 - self.quantile)

    @property
    def _has_thin_tail(self) -> bool:
        return self._n_beyond < _FEWEST_BEYOND * self._solution.rank

    def _refit(self, design: Design) -> "QuantileModel":
        """With classical errors, as only its predictions are wanted."""
        columns, choice = Columns.of(design), ErrorChoice("classical")
        return fit_quantile(design, columns, self.quantile, choice, self.level)[0]

    def _errors_on(self, design: Design, choice: ErrorChoice) -> dict[str, Any]:
        return quantile_errors(design, Columns.of(design), self._solution, self.quantile, choice)[0]


def _objective(residuals: FloatArray, quantile: float, weights: FloatArray | None) -> float:
    weighted = residuals if weights is None else residuals * weights
    return float(weighted @ (quantile - (weighted < 0)))


def _constant(outcome: FloatArray, quantile: float, weights: FloatArray | None) -> float:
    """The best fit without predictors."""
    if weights is not None:
        return float(np.quantile(outcome, quantile, weights=weights, method="inverted_cdf"))
    place = int(quantile * outcome.size)
    return float(np.partition(outcome, place)[place])


def fit_quantile(
    design: Design, columns: Columns, quantile: float, choice: ErrorChoice, level: float
) -> tuple[QuantileModel, WorkingRows | None]:
    """With the working rows of its errors; None if it has none."""
    weights = design.selection.weights
    effects, is_unique = solve_program(*columns.with_linear_weights, quantile)
    solution, residuals = columns.solution(effects), columns.residuals(effects)
    residuals[columns.is_on_fit(effects, residuals)] = 0.0
    outcome = design.outcome_less_offset()
    stats = QuantileStats.of(
        columns.fit_stats(residuals),
        _objective(residuals, quantile, columns.root_weights),
        _objective(outcome - _constant(outcome, quantile, weights), quantile, weights),
        design.n_rows - columns.rank,
    )
    errors, working = quantile_errors(design, columns, solution, quantile, choice)
    model = QuantileModel(
        **attached(design),
        **errors,
        _choice=choice,
        level=level,
        quantile=quantile,
        stats=stats,
        is_unique=is_unique,
    )
    return model, working
