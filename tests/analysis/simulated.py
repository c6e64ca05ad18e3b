"""Correct models, and the same with one fault planted. Each gives a table and its options."""

import numpy as np
from scipy.signal import lfilter

FORMULA = "y ~ x + z"


def correct(n, rng):
    x, z, e = rng.normal(size=(3, n))
    return {"x": x, "z": z, "y": 1 + x - 0.5 * z + e}, {}


def correct_skewed(n, rng):
    x, z = rng.lognormal(sigma=0.6, size=n), rng.integers(2, size=n)
    return {"x": x, "z": z, "y": x + z + rng.normal(size=n)}, {}


def correct_over_time(n, rng):
    data, _ = correct(n, rng)
    return data | {"t": np.arange(n)}, {"time": "t"}


def correct_clustered(n, rng):
    count = max(n // 25, 10)
    c = rng.integers(count, size=n)
    x, z, e = rng.normal(size=(3, count))[:, c] + [[0], [1], [1]] * rng.normal(size=(3, n))
    return {"x": x, "z": z, "c": c, "y": x + z + e}, {"cluster": "c"}


def spread(n, rng):
    x, (z, e) = rng.uniform(size=n), rng.normal(size=(2, n))
    return {"x": x, "z": z, "y": x + z + (1 + 2 * x) * e}, {}


def persistence(n, rng):
    x, z, e = rng.normal(size=(3, n))
    return {"x": x, "z": z, "t": np.arange(n), "y": x + z + lfilter([1], [1, -0.5], e)}, {
        "time": "t"
    }


def square(n, rng):
    data, _ = correct(n, rng)  # y has variance 2.25, and x^2 has 2
    return data | {"y": data["y"] + (2.25 / 9 / 2) ** 0.5 * data["x"] ** 2}, {}


def overlap(n, rng):
    x, other, e = rng.normal(size=(3, n))
    z = 0.99 * x + (1 - 0.99**2) ** 0.5 * other
    return {"x": x, "z": z, "y": x + z + e}, {}


def outlier(n, rng):
    data, _ = correct(n, rng)
    data["x"][0], data["z"][0] = 4, 0
    data["y"][0] = 5 + 2 * (n + 16) / (4 * n**0.5)  # moves the slope by 2 / sqrt(n)
    return data, {}


CORRECT = (correct, correct_skewed, correct_over_time, correct_clustered)
PLANTED = {
    spread: "constant variance",
    persistence: "autocorrelation",
    square: "linearity",
    overlap: "multicollinearity",
    outlier: "influence",
}
