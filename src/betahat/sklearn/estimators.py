"""The estimators. Their parameters and defaults are those of the formula functions."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.core.arrays import FloatArray
from betahat.core.options import flag
from betahat.resampling.folds import SchemeOption
from betahat.sklearn.base import Classifier, Estimator, Regressor, parameters
from betahat.trees.engine.limits import MaxFeatures

RandomState = int | np.random.RandomState | None


@parameters
class _Linear(Estimator):
    fit_intercept: bool = True

    def _has_intercept(self) -> bool:
        return flag("fit_intercept", self.fit_intercept)

    def _estimates(self) -> FloatArray:
        solution = self._fitted_model()._solution
        # NaN would spoil whatever reads coef_, such as the threshold of SelectFromModel.
        return np.nan_to_num(solution.per_column(solution.estimate))

    @property
    def coef_(self) -> FloatArray:
        """The slopes, a category's dummies included, in the order of `model_.terms`."""
        return self._estimates()[self.model_._blueprint.intercept :].copy()

    @property
    def intercept_(self) -> float:
        """The intercept, or 0 if none was fitted."""
        return float(self._estimates()[0]) if self._fitted_model()._blueprint.intercept else 0.0


@parameters
class OLS(Regressor, _Linear):
    """Least squares, as `betahat.ols`. A column that repeats others has 0 in `coef_`."""

    errors: str | None = None

    _function = "ols"


@parameters
class _Generalized(_Linear):
    link: str | None = None
    method: str = "auto"
    errors: str | None = None

    _function = "glm"


@parameters
class _OfFamily(Regressor):
    family: str | None = None
    theta: float | None = None
    power: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family not in (None, "gaussian")
        return tags


@parameters
class GLM(_OfFamily, _Generalized):
    """A generalised linear model, as `betahat.glm`. `predict` gives the outcome's mean."""

    family: str = "gaussian"


@parameters
class _LinearClassifier(Classifier, _Linear):
    @property
    def coef_(self) -> FloatArray:
        """As in scikit-learn: one row for two classes, and otherwise one for each class."""
        return self._by_class()[:, self._fitted_model()._blueprint.intercept :]

    @property
    def intercept_(self) -> FloatArray:  # type: ignore[override]
        """One for each row of `coef_`."""
        estimates = self._by_class()
        return estimates[:, 0] if self._has_intercept() else np.zeros(len(estimates))

    def _by_class(self) -> FloatArray:
        return self._estimates().reshape(-1, self._fitted_model()._blueprint.width)

    def decision_function(self, X: Any) -> FloatArray:
        """The linear predictor: of the second class, or of each of more than two."""
        return self._linear_predictor(X).T


@parameters
class Logistic(_LinearClassifier, _Generalized):
    """Logistic regression with no penalty, as `betahat.glm`; Firth's where classes are separated."""

    def _by_class(self) -> FloatArray:
        estimates = super()._by_class()
        return estimates if len(estimates) == 1 else np.insert(estimates, 0, 0.0, axis=0)

    def decision_function(self, X: Any) -> FloatArray:
        """The linear predictor: of the second class, or of each of more than two against the first."""
        predictor = super().decision_function(X)
        return predictor if predictor.ndim == 1 else np.insert(predictor, 0, 0.0, axis=1)


@parameters
class _Penalized(_Linear):
    link: str | None = None
    penalty: float | Sequence[float] | None = None
    cv: SchemeOption = None
    rule: str = "min"
    standardize: bool = True
    unpenalized: str | Sequence[str] = ()
    random_state: RandomState = 0

    def _estimates(self) -> FloatArray:
        return self._fitted_model().estimate

    @property
    def penalty_(self) -> float:
        """The penalty, as given or as chosen."""
        return self._fitted_model().penalty


@parameters
class Ridge(_OfFamily, _Penalized):
    """Ridge regression, as `betahat.ridge`. Without a `penalty`, validation chooses it."""

    _function = "ridge"


@parameters
class Lasso(_OfFamily, _Penalized):
    """The lasso, as `betahat.lasso`. Without a `penalty`, validation chooses it."""

    _function = "lasso"


@parameters
class ElasticNet(_OfFamily, _Penalized):
    """The elastic net, as `betahat.elastic_net`. Without a `penalty`, validation chooses it."""

    l1_ratio: float = 0.5

    _function = "elastic_net"


@parameters
class RidgeClassifier(_LinearClassifier, _Penalized):
    """Logistic regression with the ridge penalty, as `betahat.ridge` of labels."""

    _function = "ridge"


@parameters
class LassoClassifier(_LinearClassifier, _Penalized):
    """Logistic regression with the lasso's penalty, as `betahat.lasso` of labels."""

    _function = "lasso"


@parameters
class ElasticNetClassifier(_LinearClassifier, _Penalized):
    """Logistic regression with both penalties, as `betahat.elastic_net` of labels."""

    l1_ratio: float = 0.5

    _function = "elastic_net"


@parameters
class _Trees(Estimator):
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_leaf: int | None = None
    min_samples_split: int | None = None
    random_state: RandomState = 0

    @functools.cached_property
    def feature_importances_(self) -> FloatArray:
        """Each column's share of the out-of-sample permutation importance, worked out when read."""
        model = self._fitted_model()
        if model._design is None:
            raise AttributeError(
                "feature_importances_ needs the training rows, which a pickled estimator does not "
                "hold. Use sklearn.inspection.permutation_importance."
            )
        importance = model.importance()
        by_name = dict(zip(importance.names, importance.values, strict=True))
        rises = np.maximum([by_name[name] for name in model._blueprint.inputs], 0)
        return rises / (rises.sum() or 1.0)


@parameters
class _SingleTree(_Trees):
    prune: bool | None = None
    ccp_alpha: float | None = None

    _function = "tree"


@parameters
class Tree(Regressor, _SingleTree):
    """One tree, as `betahat.tree`. Without a limit on its size, validation prunes it."""


@parameters
class TreeClassifier(Classifier, _SingleTree):
    """One tree for classes, as `betahat.tree`. Without a limit on its size, validation prunes it."""


@parameters
class _Ensemble(_Trees):
    n_estimators: int | None = None
    max_features: MaxFeatures = None


@parameters
class _Forest(_Ensemble):
    subsample: float = 1.0

    _function = "forest"


@parameters
class Bagging(Regressor, _Forest):
    """Bagged trees, as `betahat.bagging`."""

    _function = "bagging"


@parameters
class Forest(Regressor, _Forest):
    """A random forest, as `betahat.forest`."""


@parameters
class ForestClassifier(Classifier, _Forest):
    """A random forest for classes, as `betahat.forest`, with calibrated probabilities."""


@parameters
class _Boosting(_Ensemble):
    learning_rate: float | None = None
    subsample: float | None = None
    l2_regularization: float | None = None
    monotone: Mapping[str, int] | None = None

    _function = "boost"


@parameters
class Boost(Regressor, _Boosting):
    """Gradient boosting, as `betahat.boost`. Without `n_estimators`, validation stops it."""

    loss: str | None = None
    quantile: float | Sequence[float] | None = None
    power: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags


@parameters
class BoostClassifier(Classifier, _Boosting):
    """Gradient boosting of the log loss, as `betahat.boost`."""


@parameters
class _Neighbors(Estimator):
    n_neighbors: int | None = None
    weights: str = "uniform"
    standardize: bool = True
    random_state: RandomState = 0

    _function = "knn"

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        options["weighting"] = options.pop("weights")
        return options

    @property
    def n_neighbors_(self) -> int:
        """The number of neighbours, as given or as chosen."""
        return self._fitted_model().n_neighbors


@parameters
class KNN(Regressor, _Neighbors):
    """Nearest neighbours, as `betahat.knn`, whose `weighting` is `weights` here."""


@parameters
class KNNClassifier(Classifier, _Neighbors):
    """Nearest neighbours for classes, as `betahat.knn`, with calibrated probabilities."""
