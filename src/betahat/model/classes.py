"""What a model gains where its outcome is one of some classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import OptionError
from betahat.core.options import number_in, strict_options
from betahat.data.table import Data
from betahat.model.base import Model
from betahat.model.lazy_rows import probability_names


def probability_columns(classes: Sequence[Any], probabilities: FloatArray) -> dict[str, Any]:
    """For a table, from a column of `probabilities` for each class."""
    return dict(zip(probability_names(classes), probabilities.T, strict=True))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Classifier(Model):
    """For a class of models some of whose fits predict classes."""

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
        return (False, True) if outcome.classes else (0, 1)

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
