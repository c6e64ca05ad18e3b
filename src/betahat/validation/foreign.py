"""A scikit-learn estimator as one of our models, fitted on the design's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import OptionError
from betahat.core.files import FilePath
from betahat.design.assembly import build_design
from betahat.design.design import Design
from betahat.design.encoding import Encoded, RowIndex
from betahat.model.base import FlexibleModel, attached
from betahat.model.classes import Classifier


def _matrix(encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
    columns = encoded.map_rows(np.asarray, rows, count, np.zeros(encoded.blueprint.width), 1)
    return columns[encoded.blueprint.intercept :].T


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ForeignModel(FlexibleModel, Classifier):
    """A scikit-learn estimator that was fitted to a formula's columns."""

    estimator: Any

    kind = "scikit-learn"

    def _predict_encoded(self, encoded: Encoded, rows: RowIndex, count: int) -> FloatArray:
        matrix, n_classes = _matrix(encoded, rows, count), len(self.classes)
        if not n_classes:
            return np.ravel(self.estimator.predict(matrix) if count else []).astype(np.float64)
        lines = np.zeros((n_classes, count))
        if count:
            lines[self.estimator.classes_] = self.estimator.predict_proba(matrix).T
        return lines if n_classes > 2 else lines[1]

    def _inverse_link(self, predictors: FloatArray) -> FloatArray:
        return predictors

    def _refit(self, design: Design) -> "ForeignModel":
        return fit_foreign(self.estimator, self.formula, design)

    def _validate(self) -> None:
        raise ValueError("no model file holds a scikit-learn estimator")

    def save(self, path: FilePath, *, calibrate: bool = True) -> None:
        raise OptionError(
            "A model file cannot hold a scikit-learn estimator. Save model.estimator with joblib."
        )


def is_classifier(estimator: Any) -> bool:
    from sklearn import base

    return isinstance(estimator, base.BaseEstimator) and bool(base.is_classifier(estimator))


def _as_classes(template: Any, formula: str, design: Design) -> Design:
    design = build_design(formula, design, outcomes=("number", "labels"))
    if not design.blueprint.outcome.classes or design.blueprint.offsets:
        raise OptionError(
            f"{type(template).__name__} needs an outcome of classes, and no offset. Use a regressor."
        )
    if not hasattr(template, "predict_proba"):
        raise OptionError(
            f"{type(template).__name__} gives no probabilities. Wrap it in scikit-learn's"
            " CalibratedClassifierCV."
        )
    return design


def fit_foreign(template: Any, formula: str, design: Design, **options: Any) -> ForeignModel:
    from sklearn.base import clone

    outcome: Array
    if is_classifier(template):
        design = _as_classes(template, formula, design)
        outcome = design.observed().astype(np.int64)
    else:
        design = build_design(formula, design).with_classes(())
        outcome = design.outcome_less_offset()
    weights = design.selection.weights
    matrix = _matrix(design.encoded, design.selection.rows(slice(None)), design.n_rows)
    estimator = clone(template).set_params(**options)
    estimator.fit(
        matrix,
        outcome,
        **({} if weights is None else {"sample_weight": weights}),
    )
    return ForeignModel(**attached(design), estimator=estimator)
