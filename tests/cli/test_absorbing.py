import json

import pytest
from support import close, column, wave

import betahat as bh


@pytest.mark.parametrize(
    ("model", "formula", "with_dummies"),
    [("ols", "y ~ x", "y ~ x + g"), ("iv", "y ~ x | z", "y ~ x + g | z + g")],
)
def test_fit_absorbs(run, model, formula, with_dummies):
    output = run("fit", "wave.csv", formula, "--model", model, "--absorb", "g", "--json")[1]
    (slope,) = json.loads(output)["coefficients"]
    close(slope["estimate"], column(getattr(bh, model)(with_dummies, wave()))[1], 1e-7)


def test_analyze_absorbs(run):
    code, output, _ = run("analyze", "wave.csv", "y ~ x", "--absorb", "g", "--no-compare")
    assert code == 0
    assert f"g ({wave().g.nunique()} levels)" in output
