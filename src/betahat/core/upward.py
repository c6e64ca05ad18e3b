"""The only imports that point up the layers, made late, for methods such as `model.check()`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from betahat.analysis.fixes import try_fixes as try_fixes
    from betahat.diagnostics.checks import check as check
    from betahat.diagnostics.class_checks import check_classes as check_classes
    from betahat.diagnostics.influence import dfbetas_table as dfbetas_table
    from betahat.diagnostics.influence import influence_table as influence_table
    from betahat.diagnostics.m_estimates import check_m_estimate as check_m_estimate
    from betahat.diagnostics.robustness import robustness as robustness
    from betahat.explain.classes import class_effects as class_effects
    from betahat.explain.classes import class_predictions as class_predictions
    from betahat.explain.dependence import partial_dependence as partial_dependence
    from betahat.explain.effects import effects as effects
    from betahat.explain.importance import importance as importance
    from betahat.explain.partial_fits import added_variable as added_variable
    from betahat.explain.partial_fits import partial_residuals as partial_residuals
    from betahat.explain.predictions import predictions as predictions
    from betahat.explain.questions.estimates import estimate as estimate
    from betahat.explain.questions.event_study import event_study_of as event_study_of
    from betahat.explain.questions.means import means as means
    from betahat.explain.questions.pairs import pairs as pairs
    from betahat.explain.questions.standardized import standardized as standardized
    from betahat.model.conformal import calibrate as calibrate
    from betahat.report.class_page import save_class_page as save_class_page
    from betahat.report.page import save_page as save_page
    from betahat.report.plots import plot as plot
    from betahat.report.signal_page import save_signal_page as save_signal_page
    from betahat.report.views import as_data as as_data
    from betahat.report.views import as_html as as_html
    from betahat.report.views import as_text as as_text
    from betahat.report.wording.classes import class_verdict_of as class_verdict_of
    from betahat.report.wording.verdict import verdict_of as verdict_of
    from betahat.storage.model_file import save as save

_HOMES = {
    "added_variable": "explain.partial_fits",
    "as_data": "report.views",
    "as_html": "report.views",
    "as_text": "report.views",
    "calibrate": "model.conformal",
    "check": "diagnostics.checks",
    "check_classes": "diagnostics.class_checks",
    "check_m_estimate": "diagnostics.m_estimates",
    "class_effects": "explain.classes",
    "class_predictions": "explain.classes",
    "class_verdict_of": "report.wording.classes",
    "dfbetas_table": "diagnostics.influence",
    "effects": "explain.effects",
    "estimate": "explain.questions.estimates",
    "event_study_of": "explain.questions.event_study",
    "importance": "explain.importance",
    "influence_table": "diagnostics.influence",
    "means": "explain.questions.means",
    "pairs": "explain.questions.pairs",
    "partial_dependence": "explain.dependence",
    "partial_residuals": "explain.partial_fits",
    "plot": "report.plots",
    "predictions": "explain.predictions",
    "robustness": "diagnostics.robustness",
    "save": "storage.model_file",
    "save_class_page": "report.class_page",
    "save_page": "report.page",
    "save_signal_page": "report.signal_page",
    "standardized": "explain.questions.standardized",
    "try_fixes": "analysis.fixes",
    "verdict_of": "report.wording.verdict",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"betahat.{_HOMES[name]}"), name)
