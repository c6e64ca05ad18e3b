"""A fitted robust regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray, IntArray
from betahat.core.errors import name_rows
from betahat.core.tags import tagged
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.inference.error_choice import ErrorChoice
from betahat.linear.m_estimation.columns import Columns
from betahat.linear.m_estimation.model import MEstimate
from betahat.linear.robust.errors import robust_errors, weights_of
from betahat.linear.robust.estimation import estimate
from betahat.linear.robust.losses import LOSSES, Loss
from betahat.lstsq.solve import Solution
from betahat.model.base import Model, attached
from betahat.model.fit_stats import FitStats

_MOST_KEPT = 100
DISCOUNTED = 0.5  # a weight; about 1 row in 100 falls below it by chance, if errors are normal


@tagged("RobustStats")
@dataclass(frozen=True)
class RobustStats(FitStats):
    """`rmse` and `r2` count every row, and `robust_r2` each by its weight in the fit.

    `scale` estimates the errors' SD, without the wild ones. `n_discounted` rows weigh under a half.
    """

    scale: float
    robust_r2: float
    df_resid: int
    n_discounted: int


@tagged("RobustModel")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RobustModel(MEstimate):
    """An MM or Huber fit with its inference. `betahat.robust_regression` makes one."""

    method: str
    tuning: float
    stats: RobustStats
    _seed: int
    _farthest: IntArray  # the first of the discounted rows, by position in the data
    _named_rows: str  # all of them, in a phrase
    _scaled_by: Solution  # the fit whose residuals set the scale

    kind = "robust_regression"

    @property
    def _loss(self) -> Loss:
        return LOSSES[self.method](self.tuning)

    @property
    def is_exact(self) -> bool:
        """Whether over half of the rows lie exactly on the fit, which then supports no test."""
        return self.stats.scale == 0

    def _validate(self) -> None:
        super()._validate()
        if self.method not in LOSSES:
            raise ValueError("its method is unknown")

    def _refit(self, design: Design) -> "RobustModel":
        """With classical errors, as only its predictions are wanted."""
        choice = ErrorChoice("classical")
        return fit_robust(design, self.method, self._loss, choice, self.level, self._seed)

    def _errors_on(self, design: Design, choice: ErrorChoice) -> dict[str, Any]:
        columns = Columns.of(design, self._solution)
        fits = self._solution, self._scaled_by
        return robust_errors(design, columns, fits, self._loss, self.stats.scale, choice)

    def _interval_of_outcome(self, data: Data, level: float, original_units: bool) -> Frame:
        """Where too few rows can be held out, it takes the errors to be normal, with the robust SD."""
        if self._can_calibrate(level):
            return Model.predict_interval(self, data, level=level, original_units=original_units)
        sd, df = self.stats.scale, self.stats.df_resid
        return self._normal_interval(data, level, sd, df, None, original_units)

    def _weights_on(self, design: Design) -> tuple[FloatArray, FloatArray]:
        """In fitting order, the residuals times the roots of the caller's weights, and the fit's own."""
        columns = Columns.of(design, self._solution)
        return weights_of(columns, self._solution, self._loss, self.stats.scale)

    def _discounted_on(self, design: Design) -> IntArray:
        """Positions in fitting order, the farthest first."""
        return _farthest_first(*self._weights_on(design))

    @property
    def robustness_weights(self) -> FloatArray:
        """How much each row used counts in the fit, from 0 to 1. They follow `rows`."""
        design = self._given_design()
        return design.selection.in_input_order(self._weights_on(design)[1])

    @property
    def discounted(self) -> Frame:
        """The rows that count for less than half, the farthest first.

        The columns are row (its position in the data), outcome, fitted, residual and weight.
        """
        design = self._given_design()
        positions = self._discounted_on(design)
        outcome, residuals = design.observed(positions), self._residuals_of(design)[positions]
        rows = design.selection.positions[positions]
        columns = {
            "row": design.row_numbers(rows),
            "outcome": outcome,
            "fitted": outcome - residuals,
            "residual": residuals,
            "weight": self._weights_on(design)[1][positions],
        }
        return design.table.frame(columns, rows)


def _farthest_first(residuals: FloatArray, weights: FloatArray) -> IntArray:
    positions = np.flatnonzero(weights < DISCOUNTED)
    return positions[np.argsort(-np.abs(residuals[positions]), kind="stable")]


def fit_robust(
    design: Design, method: str, loss: Loss, choice: ErrorChoice, level: float, seed: int
) -> RobustModel:
    columns, effects, scale, start = estimate(design, loss, seed)
    solution = columns.solution(effects)
    scaled_by = solution if start is None else columns.solution(start)
    residuals, weights = weights_of(columns, solution, loss, scale)
    rows = design.row_numbers(design.selection.positions[_farthest_first(residuals, weights)])
    stats = RobustStats(
        **vars(columns.fit_stats(residuals)),
        scale=scale,
        robust_r2=columns.fit_stats(residuals, weights).r2,
        df_resid=design.n_rows - columns.rank,
        n_discounted=rows.size,
    )
    return RobustModel(
        **attached(design),
        **robust_errors(design, columns, (solution, scaled_by), loss, scale, choice),
        _choice=choice,
        level=level,
        method=method,
        tuning=loss.tuning,
        stats=stats,
        _seed=seed,
        _farthest=rows[:_MOST_KEPT].astype(np.int64),
        _named_rows=name_rows(rows, design.row_names) if rows.size else "",
        _scaled_by=scaled_by,
    )
