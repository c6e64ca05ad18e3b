"""A scikit-learn estimator as one of our models, fitted on the design's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.errors import OptionError
from betahat.core.files import FilePath
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.model.base import FlexibleModel, attached


def _matrix(encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
    columns = encoded.map_rows(np.asarray, rows, count, np.zeros(encoded.blueprint.width), 1)
    return columns[encoded.blueprint.intercept :].T


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForeignModel(FlexibleModel):
    """A scikit-learn estimator that was fitted to a formula's columns."""

    estimator: Any

    kind = "scikit-learn"

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        return (
            np.ravel(self.estimator.predict(_matrix(encoded, rows, count))).astype(np.float64)
            if count
            else np.empty(0)
        )

    def _refit(self, design: Design) -> "ForeignModel":
        return fit_foreign(self.estimator, self.formula, design)

    def _validate(self) -> None:
        raise ValueError("no model file holds a scikit-learn estimator")

    def save(self, path: FilePath, *, calibrate: bool = True) -> None:
        raise OptionError(
            "A model file cannot hold a scikit-learn estimator. Save model.estimator with joblib."
        )


def fit_foreign(template: Any, formula: str, design: Design, **options: Any) -> ForeignModel:
    from sklearn.base import clone

    design, weights = build_design(formula, design), design.selection.weights
    matrix = _matrix(design.encoded, design.selection.rows(slice(None)), design.n_rows)
    estimator = clone(template).set_params(**options)
    estimator.fit(
        matrix,
        design.outcome_less_offset(),
        **({} if weights is None else {"sample_weight": weights}),
    )
    return ForeignModel(**attached(design), estimator=estimator)
