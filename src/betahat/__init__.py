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
    from betahat.storage.model_file import load as load

_HOMES = {
    "BetahatError": "core.errors",
    "BetahatWarning": "core.errors",
    "analyze": "analysis.analyze",
    "anova": "linear.anova",
    "correlation": "linear.correlation",
    "example": "data.files",
    "load": "storage.model_file",
    "ols": "linear.ols",
    "read": "data.files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"betahat.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
