"""Regression that you can trust. Each name loads its module on first use, to start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

from betahat.model.registry import MODELS as _MODELS

__version__ = "0.1.0"

if TYPE_CHECKING:
    from betahat.analysis.analyze import analyze as analyze
    from betahat.core.errors import BetahatError as BetahatError
    from betahat.core.errors import BetahatWarning as BetahatWarning
    from betahat.data.files import example as example
    from betahat.data.files import read as read
    from betahat.explain.questions.staggered import event_study as event_study
    from betahat.finance.factors import factor_model as factor_model
    from betahat.finance.premia import fama_macbeth as fama_macbeth
    from betahat.finance.signals.study import signal as signal
    from betahat.linear.anova import anova as anova
    from betahat.linear.correlation import correlation as correlation
    from betahat.linear.generalized.glm import glm as glm
    from betahat.linear.iv import iv as iv
    from betahat.linear.mixed.fit import mixed as mixed
    from betahat.linear.ols import ols as ols
    from betahat.linear.quantile.fit import quantile_regression as quantile_regression
    from betahat.linear.robust.fit import robust_regression as robust_regression
    from betahat.neighbors.knn import knn as knn
    from betahat.penalized.fits import elastic_net as elastic_net
    from betahat.penalized.fits import lasso as lasso
    from betahat.penalized.fits import ridge as ridge
    from betahat.report.publishing.describe import describe as describe
    from betahat.report.publishing.side_by_side import table as table
    from betahat.resampling.folds import Holdout as Holdout
    from betahat.resampling.folds import KFold as KFold
    from betahat.resampling.folds import LeaveOneOut as LeaveOneOut
    from betahat.resampling.folds import WalkForward as WalkForward
    from betahat.selection.select import select as select
    from betahat.series.arima.fit import arima as arima
    from betahat.series.autocorrelation import acf as acf
    from betahat.series.comovement.granger import granger as granger
    from betahat.series.comovement.relation import cointegration as cointegration
    from betahat.series.ets.model import ets as ets
    from betahat.series.forecasting.forecast import forecast as forecast
    from betahat.series.garch.fit import garch as garch
    from betahat.series.rolling.fit import rolling as rolling
    from betahat.series.stationarity.unit_root import adf as adf
    from betahat.series.stationarity.unit_root import kpss as kpss
    from betahat.series.stationarity.unit_root import phillips_perron as phillips_perron
    from betahat.series.stationarity.verdict import stationarity as stationarity
    from betahat.smooths.gam import gam as gam
    from betahat.storage.model_file import load as load
    from betahat.trees.boosting.model import boost as boost
    from betahat.trees.cart.model import tree as tree
    from betahat.trees.forest.model import bagging as bagging
    from betahat.trees.forest.model import forest as forest
    from betahat.validation.bias_variance import bias_variance as bias_variance
    from betahat.validation.comparison import compare as compare
    from betahat.validation.cross_validation import cross_validate as cross_validate
    from betahat.validation.curves import learning_curve as learning_curve
    from betahat.validation.curves import validation_curve as validation_curve
    from betahat.validation.fitted_curves import fitted_curves as fitted_curves

_HOMES = {
    "BetahatError": "core.errors",
    "BetahatWarning": "core.errors",
    "Holdout": "resampling.folds",
    "KFold": "resampling.folds",
    "LeaveOneOut": "resampling.folds",
    "WalkForward": "resampling.folds",
    "acf": "series.autocorrelation",
    "adf": "series.stationarity.unit_root",
    "analyze": "analysis.analyze",
    "anova": "linear.anova",
    "bias_variance": "validation.bias_variance",
    "cointegration": "series.comovement.relation",
    "compare": "validation.comparison",
    "correlation": "linear.correlation",
    "cross_validate": "validation.cross_validation",
    "describe": "report.publishing.describe",
    "event_study": "explain.questions.staggered",
    "example": "data.files",
    "factor_model": "finance.factors",
    "fama_macbeth": "finance.premia",
    "fitted_curves": "validation.fitted_curves",
    "granger": "series.comovement.granger",
    "kpss": "series.stationarity.unit_root",
    "learning_curve": "validation.curves",
    "load": "storage.model_file",
    "phillips_perron": "series.stationarity.unit_root",
    "read": "data.files",
    "rolling": "series.rolling.fit",
    "select": "selection.select",
    "signal": "finance.signals.study",
    "stationarity": "series.stationarity.verdict",
    "table": "report.publishing.side_by_side",
    "validation_curve": "validation.curves",
} | {name: spec.module for name, spec in _MODELS.items() if spec.is_public}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"betahat.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
