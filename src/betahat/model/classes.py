"""What a model gains where its outcome is one of some classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import OptionError
from betahat.core.options import number_in, strict_options
from betahat.data.column import FLAG_LEVELS
from betahat.data.table import Data
from betahat.design.design import Design
from betahat.design.rows import Rows
from betahat.families.binomial import LOGISTIC
from betahat.families.family import Family
from betahat.families.metrics import LOG_LOSS, Metric
from betahat.model.base import Model, offsets_at
from betahat.model.fit_stats import FitStats, class_stats_of, class_sums
from betahat.model.lazy_rows import probability_names


def probability_columns(classes: Sequence[Any], probabilities: FloatArray) -> dict[str, Any]:
    """For a table, from a column of `probabilities` for each class."""
    return dict(zip(probability_names(classes), probabilities.T, strict=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(Model):
    """For a class of models some of whose fits predict classes.

    A fit does so where its outcome has classes. `_predict_encoded` then gives the log odds of the
    second class or, for more than two, a line for each class of its log probability plus any
    constant. A model that gives something else overrides `_family` or `_inverse_link`.
    """

    @property
    def classes(self) -> tuple[Any, ...]:
        """The outcome's classes, sorted unless declared; of two, `predict` is for the second.

        It is empty where the outcome is an amount.
        """
        outcome = self._blueprint.outcome
        if outcome.kind == "labels":
            return outcome.classes
        if self._family.outcome_kind != "binary":
            return ()
        return (False, True) if outcome.classes == FLAG_LEVELS else (0, 1)

    @property
    def _classifies(self) -> bool:
        return bool(self.classes) and self._blueprint.outcome.kind != "successes"

    @property
    def _family(self) -> Family:
        return LOGISTIC if self._blueprint.outcome.classes else super()._family

    @property
    def family(self) -> str:
        """The distribution that the fit assumes of the outcome: "gaussian" for least squares."""
        return "multinomial" if len(self.classes) > 2 else super().family

    @property
    def _metric(self) -> Metric:
        return LOG_LOSS if self._classifies else super()._metric

    def _inverse_link(self, predictors: FloatArray) -> FloatArray:
        if len(self.classes) > 2:
            return np.asarray(special.softmax(predictors, axis=0))
        return super()._inverse_link(predictors)

    def _training_probabilities(self, design: Design) -> FloatArray:
        """In fitting order."""
        rows = design.selection.positions
        predictors = self._predict_held_out(design.encoded, rows)
        return self._comparable(design.observed(), predictors, offsets_at(design.encoded, rows))[1]

    def _residuals_of(self, design: Design) -> FloatArray:
        if len(self.classes) <= 2:
            return super()._residuals_of(design)
        is_observed = design.observed() == np.arange(len(self.classes))[:, None]
        return np.asarray(is_observed - self._training_probabilities(design))

    def _stats_on(self, rows: Rows) -> FitStats:
        if not self._classifies:
            return super()._stats_on(rows)
        model = self._detached()

        def sums(part: Design) -> FloatArray:
            return class_sums(
                part.observed(), model._training_probabilities(part), part.selection.weights
            )

        return class_stats_of(rows.summed(sums))

    @strict_options
    def predict_class(self, data: Data, *, threshold: float | None = None) -> Array:
        """Each row's likeliest class; None where a row cannot be predicted.

        Of two classes, it is the second where that one's probability exceeds `threshold`, or 0.5.
        """
        if not self.classes:
            raise OptionError(
                f"{self._blueprint.response} was fitted as a number, so it has no classes. Use"
                " predict()."
            )
        if threshold is not None and len(self.classes) > 2:
            raise OptionError("threshold= divides two classes, and there are more. Remove it.")
        threshold = 0.5 if threshold is None else number_in("threshold", threshold, 0, 1)
        probabilities = np.asarray(self.predict(data))
        if probabilities.ndim == 1:
            places, is_unknown = (probabilities > threshold).astype(int), np.isnan(probabilities)
        else:
            places, is_unknown = probabilities.argmax(axis=1), np.isnan(probabilities[:, 0])
        labels = np.array(self.classes)[places]
        if is_unknown.any():
            labels = labels.astype(object)
            labels[is_unknown] = None
        return labels
