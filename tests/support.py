"""Inputs and small helpers that many tests share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from betahat.data.files import example_path

BUNDLED_REFERENCE = Path(__file__).parent / "conformance/reference"
REFERENCES = [
    Path(folder) for folder in os.environ.get("BETAHAT_REFERENCE", "").split(os.pathsep) if folder
] or [BUNDLED_REFERENCE]
BASE_ESTIMATES = (0.9459617, 2.0196309, -0.8088207)
BASE_ERRORS = (0.0518379, 0.0735105, 0.0730942)


def wave(n=40):
    """A table without random numbers; R's fit of y ~ x + z on 40 rows is the base fit above."""
    i = np.arange(n)
    x, z, e = np.sin(i), np.cos(2.3 * i), np.sin(i * i)
    labels = np.array(list("abcd"))[i % 4]
    return pd.DataFrame({"i": i, "x": x, "z": z, "e": e, "g": labels, "y": 1 + 2 * x - z + 0.5 * e})


def autoregress(shocks, phi):
    series = np.zeros(len(shocks))
    for step in range(1, len(shocks)):
        series[step] = phi * series[step - 1] + shocks[step]
    return series


def reference_path(file, folder):
    path = folder / "data" / file
    return path if path.exists() else example_path(Path(file).stem)


def column(model, name="estimate"):
    return np.asarray(model.coefficients[name])


def close(got, want, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(want, float), rtol, atol)


def printed(got, want):
    """Equal to a figure that is quoted to six or seven digits."""
    close(got, want, rtol=5e-6)
