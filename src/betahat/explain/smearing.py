"""The mean of an outcome whose log or root was fitted, with errors whose size differs by row."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import FloatArray, sample_of
from betahat.design.encoding import Encoded, RowIndex
from betahat.linear.linear_model import LinearModel
from betahat.model.calibration import Shape, values_of
from betahat.model.original_units import BackTransform

_NUDGE = 1e-4  # in the log of the errors' size
_MOST_ROWS_BY_SCORE = 500
_RANK_SHAPES: tuple[Shape, ...] = ("rising", "outward", "tails")


class Smeared(NamedTuple):
    """A weighted sum of rows' means, with its derivatives."""

    total: float
    by_prediction: FloatArray  # one for each row
    by_spread: FloatArray  # one for each parameter of the errors' size
    by_score: FloatArray  # the sum if every error had one score, for each of the calibration's


@dataclass(frozen=True, eq=False)
class Smearing:
    """The means are those of `predict(original_units=True)`."""

    model: LinearModel
    inverse: BackTransform

    def _spread_columns(
        self, encoded: Encoded, rows: RowIndex, predictions: FloatArray
    ) -> FloatArray:
        """Those in which the log of the errors' size is linear.

        A variable's shape was chosen among several, so the others' uncertainty counts too.
        """
        terms = {
            (term.variable, shape, term.knots[0]): replace(term, shape=shape)
            for term in self.model._calibration.terms
            for shape in (_RANK_SHAPES if term.shape in _RANK_SHAPES else (term.shape,))
        }
        columns = [
            term.column(values_of(term.variable, encoded, rows, predictions))
            for term in terms.values()
        ]
        return np.array([np.ones(predictions.size), *columns])

    def summed(self, encoded: Encoded, shares: FloatArray) -> Smeared:
        calibration, rows = self.model._calibration, np.arange(shares.size)
        before_offset, scores = self.model._predict_held_out(encoded, rows), calibration.scores
        sizes = calibration.size(encoded, rows, before_offset)
        predictions = before_offset if encoded.offset is None else before_offset + encoded.offset
        means = self.inverse.mean(predictions, sizes, scores)
        by_size = (self.inverse.mean(predictions, sizes, scores * (1 + _NUDGE)) - means) / _NUDGE
        some = sample_of(shares.size, _MOST_ROWS_BY_SCORE)
        outcomes = self.inverse(predictions[some] + np.outer(scores, sizes[some]))
        return Smeared(
            float(means @ shares),
            self.inverse.slope_of_mean(predictions, sizes, scores) * shares,
            self._spread_columns(encoded, rows, before_offset) @ (by_size * shares),
            outcomes @ shares[some] * (shares.size / some.size),
        )

    @functools.cached_property
    def _spread_covariance(self) -> FloatArray:
        """The sandwich covariance of the parameters of the errors' size."""
        model, design = self.model, self.model._training_rows().sampled
        rows, residuals = design.selection.positions, model._residuals_of(design)
        fitted = design.outcome_less_offset() - residuals
        ratios = np.abs(residuals) / model._calibration.size(design.encoded, rows, fitted)
        columns = self._spread_columns(design.encoded, rows, fitted)
        influence = np.linalg.pinv(columns.T, 1e-6) * (ratios / (ratios.mean() or 1.0) - 1)
        # The size at the average row is the scores' to settle, and is counted with them.
        influence[0] -= columns.mean(axis=1) @ influence
        # The calibration may rest on fewer rows than the fit.
        return np.asarray(influence @ influence.T * rows.size / model._calibration.n_scored)

    def variance_between(self, low: Smeared, high: Smeared) -> float:
        """What the errors' estimated size and shape add to the variance of a difference."""
        calibration = self.model._calibration
        by_spread, by_score = high.by_spread - low.by_spread, high.by_score - low.by_score
        # The part that is linear in the scores is already in the coefficients' variance.
        line = np.vander(calibration.scores, 2)
        curved = by_score - line @ np.linalg.lstsq(line, by_score, rcond=None)[0]
        from_size = by_spread @ self._spread_covariance @ by_spread
        return float(from_size + curved.var() / calibration.n_scored)
