"""The models as scikit-learn estimators. Nothing else in betahat imports this."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        'betahat.sklearn needs scikit-learn. Add it with: pip install "betahat[sklearn]"',
        name="sklearn",
    )

from betahat.sklearn.base import EXPECTED_FAILED_CHECKS
from betahat.sklearn.estimators import (
    GLM,
    KNN,
    OLS,
    Bagging,
    Boost,
    BoostClassifier,
    ElasticNet,
    ElasticNetClassifier,
    Forest,
    ForestClassifier,
    KNNClassifier,
    Lasso,
    LassoClassifier,
    Logistic,
    Ridge,
    RidgeClassifier,
    Tree,
    TreeClassifier,
)

__all__ = [
    "EXPECTED_FAILED_CHECKS",
    "GLM",
    "KNN",
    "OLS",
    "Bagging",
    "Boost",
    "BoostClassifier",
    "ElasticNet",
    "ElasticNetClassifier",
    "Forest",
    "ForestClassifier",
    "KNNClassifier",
    "Lasso",
    "LassoClassifier",
    "Logistic",
    "Ridge",
    "RidgeClassifier",
    "Tree",
    "TreeClassifier",
]
