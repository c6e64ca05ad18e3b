"""What the estimators share: from X and y to a formula and a design, and back."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from betahat.core.arrays import Array, FloatArray
from betahat.core.errors import DataError, TooFewRowsError, counted, name_rows
from betahat.core.options import one_of, require_known, strict_options
from betahat.data.column import Column
from betahat.data.inputs import as_table
from betahat.data.table import Table
from betahat.design.assembly import build_design
from betahat.design.response import ANY_OUTCOME
from betahat.formula.syntax import quote
from betahat.model.new_rows import NewRows
from betahat.model.registry import MODELS
from betahat.resampling.folds import WalkForward
from betahat.sklearn.inputs import Features, has_names, numbered, read_features
from betahat.sklearn.unknowns import with_unknowns

EXPECTED_FAILED_CHECKS = dict.fromkeys(
    (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")),
    "A weight is not a count of repeats: folds, samples, leaf sizes and neighbours count rows, and "
    "least squares refuses this check's table, which has more columns than rows.",
)
"""For the `expected_failed_checks` of scikit-learn's `check_estimator`."""

_OWN_PARAMETERS = ("categorical_features", "fit_intercept", "handle_unknown", "n_jobs")
_IMPUTE = "Fill them in with SimpleImputer, drop those rows, or use Tree, Forest or Boost."
E = TypeVar("E", bound=type)


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(kind: E) -> E:
    """Makes a class's annotated attributes its parameters, and refuses misspelt ones."""
    made: Any = dataclass(kw_only=True, eq=False, repr=False)(kind)
    made.__init__.__name__ = kind.__name__
    made.__init__ = strict_options(made.__init__)
    return kind


@parameters
class Estimator(BaseEstimator):  # type: ignore[misc]
    categorical_features: Sequence[str | int] | None = None
    handle_unknown: str = "error"
    n_jobs: int | None = None

    _function: ClassVar[str]

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        time: Any = None,
        unit: Any = None,
        group: Any = None,
    ) -> Self:
        """Fit to an array or a frame. The fitted betahat model is then `model_`.

        `time`, `unit` and `group` have a value for each row, and shape the validation by which a
        model tunes itself, as in `betahat.cross_validate`.
        """
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        self._averages_unknown()
        n_jobs, options = self._threads(), self._options()
        features = read_features(X, n_jobs)
        formula, table = self._problem(features, y)
        weights = (
            None if sample_weight is None else features.numbers(sample_weight, "sample_weight")
        )
        if weights is not None and not weights.any():
            raise DataError("Every sample_weight is zero. Give some rows a weight above zero.")
        if time is None and isinstance(options.get("cv"), WalkForward):
            time = np.arange(features.n_rows)
        design = build_design(
            formula,
            table,
            weights=weights,
            cluster=None if group is None else features.per_row(group, "group"),
            time=None if time is None else features.per_row(time, "time"),
            unit=None if unit is None else features.per_row(unit, "unit"),
            n_jobs=n_jobs,
            keep_missing=MODELS[self._function].keeps_missing,
            outcomes=ANY_OUTCOME,
        )
        # A formula's result says which rows it dropped, but nobody would read that here.
        for name, count in design.sample.missing.items():
            cure = _IMPUTE if name in table.names[:-1] else "Drop those rows."
            raise DataError(f"{name!r} is missing (NaN) in {counted(count, 'row')}. {cure}")
        if (outcome := design.blueprint.outcome).kind == "labels" and len(outcome.classes) < 2:
            raise DataError(
                f"The rows that have any weight hold only one class, {outcome.classes[0]!r}. A fit"
                " needs two or more."
            )
        fit = MODELS[self._function].function
        self.model_ = fit(design.blueprint.formula, design, **options)
        self.n_features_in_ = len(features.columns)
        for stale in ("feature_names_in_", "feature_importances_"):
            self.__dict__.pop(stale, None)
        if features.names is not None:
            self.feature_names_in_ = np.array(features.names, object)
        return self

    def _linear_predictor(self, X: Any) -> FloatArray:
        model, averages = self._fitted_model(), self._averages_unknown()
        table = self._new_table(X)
        if averages:
            new = with_unknowns(model, table)
        else:
            new = NewRows.of(model._blueprint, table, model._keeps_missing)
        if new.count < new.table.n_rows:
            rows = np.delete(np.arange(new.table.n_rows), new.rows)
            where = name_rows(rows, table.row_names)
            raise DataError(f"X has missing values (NaN) in {where}. {_IMPUTE}")
        if averages or len(getattr(self, "classes_", ())) > 2:
            return model._predict_held_out(new.encoded, np.arange(new.count))
        return new.spread(model._predict_encoded(new.encoded, new.rows, new.count))

    def set_params(self, **params: Any) -> Self:
        require_known(type(self).__name__, params, list(self.get_params()))
        return super().set_params(**params)

    def _averages_unknown(self) -> bool:
        return one_of("handle_unknown", self.handle_unknown, ("error", "average")) == "average"

    def _fitted_model(self) -> Any:
        if not hasattr(self, "model_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.model_

    def _threads(self) -> int | None:
        """joblib tells each worker its share of the cores through this variable."""
        share = os.environ.get("OMP_NUM_THREADS", "") if self.n_jobs is None else ""
        return max(int(share), 1) if share.isdecimal() else self.n_jobs

    def _options(self) -> dict[str, Any]:
        """The parameters that the formula function takes."""
        options = {
            name: getattr(self, name)
            for name in self.__dataclass_fields__
            if name not in _OWN_PARAMETERS and not name.startswith("_")
        }
        state = options.get("random_state", 0)
        if state is None or isinstance(state, np.random.RandomState):
            options["random_state"] = check_random_state(state).randint(2**31 - 1)
        return options

    def _has_intercept(self) -> bool:
        return True

    def _outcome(self, features: Features, y: Any) -> Column:
        return Column(features.numbers(y, "y"))

    def _problem(self, features: Features, y: Any) -> tuple[str, Table]:
        """The formula of y on every column, and a table that has y last."""
        names, outcome = features.names or numbered(len(features.columns)), "y"
        if features.n_rows < 2 or not names:
            raise TooFewRowsError(
                f"X has {counted(features.n_rows, 'sample')} and {counted(len(names), 'column')}. "
                "A fit needs at least two rows and one column."
            )
        if self.categorical_features is not None:
            features.declare_categorical(self.categorical_features, names)
        while outcome in names:
            outcome += "_"
        # The dot is quicker to parse, but it leaves out a column named as a saved row index is.
        terms = "." if all(map(str.isidentifier, names)) else " + ".join(map(quote, names))
        table = features.table(names, **{outcome: self._outcome(features, y)})
        return f"{outcome} ~ {'' if self._has_intercept() else '0 + '}{terms}", table

    def _new_table(self, X: Any) -> Table:
        names, is_named = getattr(self, "feature_names_in_", None), has_names(X)
        if names is not None and is_named:
            return as_table(X)
        features = read_features(X, self._threads())
        if len(features.columns) != self.n_features_in_:
            raise DataError(
                f"X has {len(features.columns)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns that it was fitted on."
            )
        if names is not None or is_named:  # scikit-learn warns that the columns go by position
            validate_data(self, X, reset=False, skip_check_array=True)
        return features.table(numbered(self.n_features_in_) if names is None else names.tolist())

    def __getstate__(self) -> dict[str, Any]:
        """Like a model file, a pickled estimator leaves the training rows behind."""
        state = dict(super().__getstate__())
        if "model_" in state and self.model_._design is not None:
            with contextlib.suppress(DataError):  # edited rows must not cost the estimator
                self.model_._complete()
            state["model_"] = self.model_._detached()
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = (
            MODELS[self._function].keeps_missing,
            True,
        )
        return tags


@parameters
class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> FloatArray:
        """One prediction for each row. After a fit to a frame, a frame's columns go by name."""
        predictor = self._linear_predictor(X)
        return self._fitted_model()._inverse_link(predictor).T


@parameters
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    def _outcome(self, features: Features, y: Any) -> Column:
        """The model's classes are named as `classes_` are, and in their order."""
        self.classes_, codes = np.unique(features.labels(y), return_inverse=True)
        return Column(codes, "category", tuple(map(str, self.classes_)))

    def predict_proba(self, X: Any) -> FloatArray:
        """For each row, the probability of each of `classes_`."""
        predictor, model = self._linear_predictor(X), self._fitted_model()
        found = model._comparable(np.empty(0), predictor, 0.0)[1]
        # A class whose rows all had a weight of zero is not among the model's.
        probabilities = np.zeros((found.shape[-1], self.classes_.size))
        is_fitted = np.isin(list(map(str, self.classes_)), model.classes)
        probabilities[:, is_fitted] = np.transpose([1 - found, found] if found.ndim == 1 else found)
        return probabilities

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
