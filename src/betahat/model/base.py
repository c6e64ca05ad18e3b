"""Predictions, intervals and explanations, for every model that predicts rows."""

import contextlib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from betahat.core import upward
from betahat.core.arrays import BoolArray, FloatArray, IntArray
from betahat.core.caller import option
from betahat.core.errors import DataError, OptionError, TooFewRowsError
from betahat.core.files import FilePath, as_path
from betahat.core.options import confidence_level, flag, strict_options
from betahat.core.tags import tagged
from betahat.data.frames import Frame
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.design.rows import Rows
from betahat.families.family import Family
from betahat.families.gaussian import LEAST_SQUARES
from betahat.families.links import Identity
from betahat.families.metrics import Metric, metric_of, pinball
from betahat.model.calibration import AnyCalibration, Calibration, SetCalibration
from betahat.model.fit_stats import ClassStats, FitStats, error_sums, stats_of
from betahat.model.lazy_rows import by_parts
from betahat.model.new_rows import NewRows
from betahat.model.original_units import BackTransform
from betahat.model.ranges import outside_ranges, training_ranges, warn_if_far_outside
from betahat.model.row_fit import RowFit

if TYPE_CHECKING:
    from betahat.explain.dependence import PartialDependence
    from betahat.explain.importance import Importance
    from betahat.explain.predictions import Predictions


def attached(rows: Rows) -> dict[str, Any]:
    """The fields of a fit to `rows`."""
    return {"_blueprint": rows.blueprint, "_sample": rows.sample, "_rows": rows}


def offsets_at(encoded: Encoded, rows: RowIndex) -> FloatArray | float:
    return 0.0 if encoded.offset is None else encoded.offset[rows]


@tagged("Deferred")
@dataclass(eq=False)
class Deferred:
    """Work that a plain fit does not need. It is done when first asked for, and saved."""

    stats: FitStats | ClassStats | None = None
    ranges: dict[str, tuple[float, float]] | None = None
    calibration: AnyCalibration | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(RowFit):
    """A fit that predicts rows. A subclass gives `_predict_encoded`, `_refit` and `_validate`."""

    _deferred: Deferred = field(default_factory=Deferred)

    @abstractmethod
    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        """The linear predictor, without any offset, for `count` rows that have every needed value.

        With several classes or quantiles, each has a line.
        """

    @abstractmethod
    def _refit(self, design: Design) -> "Model":
        """A model of other rows, with the caller's options and all else chosen afresh."""

    def _predict_held_out(self, encoded: Encoded, rows: IntArray) -> FloatArray:
        """Predictions for validation, which needs a number for every row."""
        return self._predict_encoded(encoded, rows, rows.size)

    def _out_of_bag_errors(self, design: Design) -> FloatArray | None:
        """Prediction less outcome for each training row, if the fit got them for free."""
        return None

    def _out_of_bag_probabilities(self, design: Design) -> FloatArray | None:
        """The same for a classifier, with NaN for a row that was never held out."""
        return None

    def _out_of_bag_losses(self, design: Design, groups: list[list[int]]) -> FloatArray | None:
        """Rises in error from shuffling each group of variables, if no refit is needed for them."""
        return None

    @property
    def _other_columns(self) -> list[str]:
        """Those that a prediction reads beside the blueprint's."""
        return []

    @property
    def _family(self) -> Family:
        return LEAST_SQUARES

    @property
    def family(self) -> str:
        """The distribution that the fit assumes of the outcome: "gaussian" for least squares."""
        return self._family.name

    @property
    def _classifies(self) -> bool:
        """Whether each row's outcome is one class, and the predictions are probabilities."""
        return False

    @property
    def _quantiles(self) -> tuple[float, ...]:
        """The quantiles of the outcome that it predicts; none if it predicts the mean."""
        return ()

    @property
    def _metric(self) -> Metric:
        """What validation and importance score it by."""
        return pinball(self._quantiles) if self._quantiles else metric_of(self._family)

    @property
    def _lines(self) -> dict[str, tuple[Any, ...]]:
        """If it makes several predictions for a row: what they are, with a label for each."""
        return {"quantile": self._quantiles} if len(self._quantiles) > 1 else {}

    def _inverse_link(self, predictors: FloatArray) -> FloatArray:
        """Predictions, from linear predictors that have any offset added."""
        return self._family.link.inverse(predictors)

    @property
    def _adds_offset(self) -> bool:
        """Whether its linear predictor is on the outcome's own scale."""
        return isinstance(self._family.link, Identity)

    def _comparable(
        self, outcomes: FloatArray, predictors: FloatArray, offsets: FloatArray | float
    ) -> tuple[FloatArray, FloatArray]:
        """Outcomes and predictions on one scale. An offset that adds to both is left out of both."""
        if self._adds_offset:
            return outcomes - offsets, predictors
        return outcomes, self._inverse_link(predictors + offsets)

    @strict_options
    @by_parts
    def predict(self, data: Data, *, original_units: bool = False) -> FloatArray:
        """One prediction for each row, on the scale of the formula's left side.

        Columns are matched by name, and a row that lacks a needed value gives NaN, with a warning;
        trees predict without it. For an outcome such as log(y), `original_units` gives the mean of
        y, corrected for the retransformation.
        """
        new = self._new_rows(data)
        predictions = self._predict_encoded(new.encoded, new.rows, new.count)
        if flag("original_units", original_units):
            return self._in_original_units(new, predictions)
        return np.ascontiguousarray(self._inverse_link(new.spread(predictions, with_offset=True)).T)

    def _in_original_units(self, new: NewRows, predictions: FloatArray) -> FloatArray:
        if not self._adds_offset:
            raise OptionError(
                f"The {self.family} family predicts the mean of its left side as written. Remove"
                f" {option('original_units')}."
            )
        inverse = BackTransform.of(self._blueprint.response)
        sizes = self._calibration.size(new.encoded, new.rows, predictions)
        return inverse.mean(
            new.spread(predictions, with_offset=True), new.spread(sizes), self._calibration.scores
        )

    @strict_options
    @by_parts
    def predict_interval(
        self, data: Data, *, level: float = 0.95, original_units: bool = False
    ) -> Frame:
        """Columns prediction, low and high, calibrated on rows that the model had not seen.

        The intervals widen where errors are larger, and keep to what the family allows: counts
        get whole numbers, and never a negative one. Their coverage holds for rows like the
        training rows; over time, only as long as the future resembles the past.
        """
        level = confidence_level(level)
        new = self._new_rows(data)
        calibration = self._calibrated()
        assert not isinstance(calibration, SetCalibration)
        present = self._central(self._predict_encoded(new.encoded, new.rows, new.count))
        predictions = self._inverse_link(new.spread(present, with_offset=True))
        low, high = np.clip(
            calibration.ends(level, new, present, predictions), *self._family.mean_range
        )
        return self._interval_frame(new, predictions, low, high, original_units)

    def _central(self, predictors: FloatArray) -> FloatArray:
        """Of several quantiles, their lines interpolated at the median."""
        if len(self._quantiles) < 2:
            return predictors
        order, rising = np.argsort(self._quantiles), np.sort(self._quantiles)
        weights = [np.interp(0.5, rising, one) for one in np.eye(order.size)]
        return np.asarray(weights @ predictors[order])

    def _interval_frame(
        self,
        new: NewRows,
        predictions: FloatArray,
        low: FloatArray,
        high: FloatArray,
        original_units: bool,
    ) -> Frame:
        if flag("original_units", original_units):
            inverse = BackTransform.of(self._blueprint.response)
            if new.encoded.offset is not None:
                predictions = predictions - new.encoded.offset
            predictions = self._in_original_units(new, predictions[new.rows])
            low, high = inverse(low), inverse(high)
        return new.table.frame({"prediction": predictions, "low": low, "high": high})

    def _calibrated(self) -> AnyCalibration:
        """What conformal intervals or sets rest on; worked out when first needed."""
        if self._deferred.calibration is None:
            self._deferred.calibration = upward.calibrate(self, self._training_rows().sampled)
        return self._deferred.calibration

    @property
    def _calibration(self) -> Calibration:
        """That of a model whose errors add to its predictions."""
        calibration = self._calibrated()
        assert isinstance(calibration, Calibration)
        return calibration

    def _can_calibrate(self, level: float) -> bool:
        """Whether enough rows can be held out for a conformal interval at that level."""
        try:
            return self._calibrated().reaches(level)
        except TooFewRowsError:
            return False

    @property
    def _ranges(self) -> dict[str, tuple[float, float]]:
        """Each numeric predictor's least and greatest training value."""
        if self._deferred.ranges is None and self._rows is not None:
            self._deferred.ranges = training_ranges(self._rows)
        return self._deferred.ranges or {}

    def _needs_calibration(self, method: str, options: dict[str, Any]) -> bool:
        """Whether calling that method with those options uses `calibration`."""
        return method in ("predict_interval", "predict_set") or bool(options.get("original_units"))

    def _new_rows(self, data: Data) -> NewRows:
        """Rows to predict, with a warning if they lack values or lie far outside the training range."""
        new = NewRows.of(self._blueprint, data, self._keeps_missing)
        new.warn_of_gaps()
        warn_if_far_outside(self._blueprint, self._ranges, new.table, self.kind)
        return new

    @strict_options
    @by_parts
    def extrapolates(self, data: Data) -> BoolArray:
        """For each row, whether any numeric predictor is outside its training range."""
        return outside_ranges(
            self._blueprint, self._ranges, NewRows.of(self._blueprint, data).table
        )

    @strict_options
    def importance(
        self, data: Data = None, *, method: str = "permutation", random_state: int = 0
    ) -> "Importance":
        """How much the model's loss rises out of sample when each predictor is shuffled.

        `data` is a test set; without one, the rows are those left out of bag or of a refit.
        For trees, method="error_reduction" gives each predictor's share of the training gain.
        """
        return upward.importance(self, data, method, random_state)

    @strict_options
    def partial_dependence(
        self, column: str, data: Data = None, *, values: Any = None
    ) -> "PartialDependence":
        """The mean prediction as `column` is set to each of `values`, over the training rows or `data`."""
        return upward.partial_dependence(self, column, data, values)

    @strict_options
    def predictions(
        self,
        column: str,
        data: Data = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float | None = None,
    ) -> "Predictions":
        """The mean prediction along `column`, with a confidence band where the model has one.

        Args:
            column: The predictor to follow, across its range or its levels.
            data: The rows to average the other predictors over; by default, the training rows.
            by: Predictors whose groups get a curve each. A continuous one is set to its quartiles.
            at: Values at which to hold predictors, as in {"age": [30, 60]}; those of `column` too.
            level: The level of the band; by default, the model's.
        """
        level = None if level is None else confidence_level(level)
        return upward.predictions(self, column, data, by, at, level)

    @property
    def fitted(self) -> FloatArray:
        """The fitted value of each row used, on the scale of the formula's left side."""
        design = self._given_design()
        design.table.warn_if_unordered()
        fitted = self._predict_held_out(design.encoded, design.selection.positions)
        if design.encoded.offset is not None:
            fitted += design.selection.take(design.encoded.offset)
        return design.selection.in_input_order(self._inverse_link(fitted)).T

    @property
    def residuals(self) -> FloatArray:
        """Outcome less fitted value, not weighted."""
        design = self._given_design()
        design.table.warn_if_unordered()
        return design.selection.in_input_order(self._residuals_of(design)).T

    def _residuals_of(self, design: Design) -> FloatArray:
        """Residuals in fitting order."""
        rows = design.selection.rows(slice(0, design.n_rows))
        outcomes, predictions = self._comparable(
            design.response[rows],
            self._predict_encoded(design.encoded, rows, design.n_rows),
            offsets_at(design.encoded, rows),
        )
        return outcomes - predictions

    def _stats_on(self, rows: Rows) -> FitStats:
        """How well its predictions fit the training rows."""
        model = self._detached()
        centre = rows.first(lambda part: float(part.outcome_less_offset().mean()))

        def sums(part: Design) -> FloatArray:
            residuals = model._central(model._residuals_of(part))
            outcomes = part.outcome_less_offset() if model._adds_offset else part.observed()
            return error_sums(residuals, outcomes - centre, part.selection.weights)

        return stats_of(rows.summed(sums))

    def _complete(self) -> None:
        """Do the deferred work that a saved model cannot do without its rows."""
        self._deferred.ranges = self._ranges

    @strict_options
    def save(self, path: FilePath, *, calibrate: bool = True) -> None:
        """Write the model, without its training rows, to a file that `betahat.load` opens.

        With `calibrate`, the file can give intervals; for some models that takes several refits.
        """
        as_path(path)
        self._complete()
        if flag("calibrate", calibrate) and self._rows is not None:
            # Too few rows, or edited ones, must not cost the model.
            with contextlib.suppress(DataError):
                self._calibrated()
        upward.save(self, path)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlexibleModel(Model):
    """A model that is judged by its predictions, having no sampling theory of its own."""

    @property
    def stats(self) -> FitStats:
        """nobs, rmse and r2 on the training rows, which flatter a flexible model."""
        if self._deferred.stats is None:
            self._deferred.stats = self._stats_on(self._training_rows())
        return self._deferred.stats

    def _complete(self) -> None:
        super()._complete()
        self._deferred.stats = self.stats
