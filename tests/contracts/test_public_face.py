"""An editor offers, on each result, only what a user may rely on."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil

import pytest
from support import wave

import betahat as bh
from betahat.core import upward
from betahat.core.results import Result

PLUMBING = {"blueprint", "columns", "design", "frames", "row_names", "sample", "settings"}
EVERY_RESULT = {"plot", "to_dict"}
EVERY_FIT = EVERY_RESULT | {"fitted", "formula", "kind", "residuals", "save", "stats"}
EVERY_MODEL = EVERY_FIT | {
    *("extrapolates", "family", "importance", "n_jobs", "partial_dependence", "predict"),
    *("predict_interval", "predictions", "rows", "with_data"),
}
FACES = {
    "knn": (
        lambda: bh.knn("y ~ x", wave()),
        EVERY_MODEL | {"n_neighbors", "validation"} | {"classes", "predict_class", "predict_set"},
    ),
    "ridge": (
        lambda: bh.ridge("y ~ x", wave()),
        EVERY_MODEL
        | {"coefficient_path", "coefficients", "effective_df", "estimate", "max_penalty"}
        | {"objective", "path", "penalty", "selected", "terms"},
    ),
    "arima": (
        lambda: bh.arima("e ~ 1", wave(), order=(1, 0, 0)),
        EVERY_FIT
        | {"coefficients", "estimate", "evaluate", "forecast", "order", "terms", "tests", "vcov"},
    ),
    "compare": (
        lambda: bh.compare("y ~ x", wave(), ["ols"]),
        EVERY_RESULT
        | {"benchmark", "best", "clark_west", "diebold_mariano", "failures", "leader", "level"}
        | {"left_out"}
        | {"leaderboard", "recommended", "recommends_baseline", "scheme", "tied", "timing"}
        | {"confusion", "left_out", "metric", "predictions"},
    ),
}


@pytest.mark.parametrize("name", FACES)
def test_a_result_shows_its_promised_names_and_no_others(name):
    make, promised = FACES[name]
    assert {name for name in dir(make()) if not name.startswith("_")} == promised


def test_no_class_of_result_shows_its_plumbing():
    for module in pkgutil.walk_packages(bh.__path__, "betahat."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    classes, shown = [Result], set()
    for result in classes:
        classes += result.__subclasses__()
        fields = dataclasses.fields(result) if dataclasses.is_dataclass(result) else ()
        for name in {*dir(result), *(field.name for field in fields)}:
            if name in PLUMBING or (name.endswith("_columns") and not name.startswith("_")):
                shown.add(f"{result.__module__}:{result.__name__}.{name}")
    assert not shown, sorted(shown)


@pytest.mark.parametrize("module", [bh, upward], ids=["betahat", "upward"])
def test_an_editor_sees_the_same_lazy_names_as_a_program_does(module):
    statements = ast.parse(inspect.getsource(module)).body
    (for_editors,) = (node.body for node in statements if isinstance(node, ast.If))
    seen = {alias.name: line.module for line in for_editors for alias in line.names}
    assert seen == {name: f"betahat.{home}" for name, home in module._HOMES.items()}
