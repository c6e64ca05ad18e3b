"""Regression that you can trust. Each name loads its module on first use, to start quickly."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from betahat.analysis.analyze import analyze as analyze
    from betahat.core.errors import BetahatError as BetahatError
    from betahat.core.errors import BetahatWarning as BetahatWarning
    from betahat.data.files import example as example
    from betahat.data.files import read as read
    from betahat.linear.anova import anova as anova
    from betahat.linear.correlation import correlation as correlation
    from betahat.linear.ols import ols as ols
    from betahat.resampling.folds import Holdout as Holdout
    from betahat.resampling.folds import KFold as KFold
    from betahat.resampling.folds import LeaveOneOut as LeaveOneOut
    from betahat.resampling.folds import WalkForward as WalkForward
    from betahat.storage.model_file import load as load
    from betahat.trees.boost import boost as boost
    from betahat.trees.forests import bagging as bagging
    from betahat.trees.forests import forest as forest
    from betahat.trees.single import tree as tree

_HOMES = {
    "BetahatError": "core.errors",
    "BetahatWarning": "core.errors",
    "Holdout": "resampling.folds",
    "KFold": "resampling.folds",
    "LeaveOneOut": "resampling.folds",
    "WalkForward": "resampling.folds",
    "analyze": "analysis.analyze",
    "anova": "linear.anova",
    "bagging": "trees.forests",
    "boost": "trees.boost",
    "correlation": "linear.correlation",
    "example": "data.files",
    "forest": "trees.forests",
    "load": "storage.model_file",
    "ols": "linear.ols",
    "read": "data.files",
    "tree": "trees.single",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"betahat.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
