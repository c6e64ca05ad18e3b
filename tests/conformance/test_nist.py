"""NIST's certified least-squares problems, when the reference folder has them."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import REFERENCES, close, column

import betahat as bh

CERTIFIED = max((folder / "nist/certified.json" for folder in REFERENCES), key=Path.exists)
PROBLEMS = json.loads(CERTIFIED.read_text()) if CERTIFIED.exists() else {}


@pytest.mark.parametrize(("rows", "digits"), [(1, 13), (1_000_000, 11)], ids=["plain", "1M"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_certified_digits(name, rows, digits):
    problem = PROBLEMS[name]
    data = bh.read(CERTIFIED.with_name(problem["data"]))
    repeats = -(-rows // data.height)
    model = bh.ols(problem["formula"], {c.name: np.tile(c.to_numpy(), repeats) for c in data})
    close(column(model), problem["coef"], rtol=10.0 ** -(7 if name == "Filip" else digits))
    if repeats == 1:
        tolerance = 1e-6 if name == "Filip" else 1e-9
        close(column(model, "std_error"), problem["se"], tolerance, atol=1e-14)
        close(
            [model.stats.sigma, model.stats.r2],
            [problem["residual_sd"], problem["r2"]],
            tolerance,
            1e-14,
        )
