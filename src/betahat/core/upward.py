"""The only imports that point up the layers, made late, for methods such as `model.check()`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from betahat.diagnostics.checks import check as check
    from betahat.diagnostics.influence import dfbetas_table as dfbetas_table
    from betahat.diagnostics.influence import influence_table as influence_table
    from betahat.explain.dependence import partial_dependence as partial_dependence
    from betahat.explain.importance import importance as importance
    from betahat.report.page import save_page as save_page
    from betahat.report.plots import plot as plot
    from betahat.report.views import as_data as as_data
    from betahat.report.views import as_html as as_html
    from betahat.report.views import as_text as as_text
    from betahat.resampling.conformal import calibrate as calibrate
    from betahat.storage.model_file import save as save

_HOMES = {
    "as_data": "report.views",
    "as_html": "report.views",
    "as_text": "report.views",
    "calibrate": "resampling.conformal",
    "check": "diagnostics.checks",
    "dfbetas_table": "diagnostics.influence",
    "importance": "explain.importance",
    "influence_table": "diagnostics.influence",
    "partial_dependence": "explain.dependence",
    "plot": "report.plots",
    "save": "storage.model_file",
    "save_page": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"betahat.{_HOMES[name]}"), name)
