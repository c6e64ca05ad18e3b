"""The registry tells the truth about each model, and costs nothing until a model is needed."""

import subprocess
import sys

import pytest
from saved_models import MODELS, table

import betahat as bh
from betahat.core.options import option_names
from betahat.model import registry


def test_the_public_names_and_the_command_load_no_model():
    script = (
        "import sys, betahat, betahat.cli.main; dir(betahat);"
        " print(*{'polars', 'scipy', 'numba'} & sys.modules.keys())"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == ""


@pytest.mark.parametrize("name", registry.names_where(lambda spec: spec.is_public))
def test_a_spec_describes_its_function_and_its_fits(name):
    spec, model = registry.MODELS[name], MODELS[name](table())
    assert getattr(bh, name) is spec.function
    assert model.kind == name
    assert hasattr(model, "predict") == spec.predicts_rows
    assert getattr(model, "_keeps_missing", False) == spec.keeps_missing
    assert spec.usual_setting in (None, "degree", *option_names(spec.function))
